"""``skcl evaluate``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

import skcl
from skcl.cli._models import (
    hint_at_text_tower,
    new_model,
    read_source,
    read_templates,
    reading_images,
)
from skcl.cli._options import DEFAULT_METHOD, add_json, add_training, flag_of, given, positive
from skcl.cli._output import figure_for, say

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Data
    from skcl.datasets import ImageSet
    from skcl.model_selection import (
        ClassIncrementalSplit,
        OrdersResult,
        SequentialDomainSplit,
        SequentialResult,
    )

    Splitter = SequentialDomainSplit | ClassIncrementalSplit
    Result = SequentialResult | OrdersResult
    Results = dict[str, Result]

SUMMARY = "learn one domain at a time, and print the accuracy matrix"
_USUAL_STEPS = 5


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "folder",
        nargs="?",
        metavar="FOLDER",
        help="images by domain and class, or a manifest (default: bundled digits)",
    )
    add_training(command)
    add("--shots", type=positive, metavar="N", help="training images for each class and domain")
    add(
        "--protocol",
        choices=("sequential", "xtail", "mtil", "dil", "cil"),
        default="sequential",
        help="sequential: domains share labels (default); xtail: each has its own; mtil: with the "
        "domain given at test time; dil: sequential over five orders; cil: new classes in turn",
    )
    add("--steps", type=positive, metavar="N", help="cil or --multilabel: how many (default: 5)")
    add("--scoring", metavar="NAME", help="a scorer of scikit-learn's, such as f1_macro")
    add(
        "--order",
        help="the domains, or the classes or tags, with commas; or I or II for X-TAIL's orders",
    )
    add("--seed", type=int, default=0, help="seed of the split and of training (default: 0)")
    add("--plot", metavar="FILE", help="write the accuracy matrix as a picture")
    add(
        "--baselines",
        action="store_true",
        help="also run refitted logistic regression, class means and nearest neighbours",
    )
    add_json(command)


def _evaluate(
    model: BaseEstimator, X: Data, y: Data, groups: Data, cv: Splitter, args: Namespace
) -> Result:
    name = {"dil": "orders", "cil": "sequential"}.get(args.protocol, args.protocol)
    evaluate = getattr(skcl.model_selection, f"evaluate_{name}")
    return evaluate(model, X, y, groups, cv, scoring=args.scoring)


def _typed_order(args: Namespace) -> list[Any] | None:
    if args.order is None:
        return None
    return [skcl.datasets.plain_name(name.strip()) for name in args.order.split(",")]


def _splitter(
    args: Namespace, y: np.ndarray, groups: np.ndarray, mask: np.ndarray | None = None
) -> Splitter:
    """Return the splitter that the options ask for."""
    shared = {"test_mask": mask, "n_shots": args.shots, "random_state": args.seed}
    order = _typed_order(args)
    if args.protocol == "cil":
        classes = np.unique(y).tolist()
        order = order and skcl.classifier.as_labels(classes, order)
        n_steps = args.steps or min(_USUAL_STEPS, len(classes))
        return skcl.model_selection.ClassIncrementalSplit(n_steps, class_order=order, **shared)
    if args.steps is not None:
        raise ValueError("--steps is for --protocol cil. The others have a step for each domain.")
    if args.order in ("I", "II") and args.order not in groups:
        order = skcl.model_selection.xtail_order(groups.tolist(), args.order)
    return skcl.model_selection.SequentialDomainSplit(order=order, **shared)


def _with_test_rows(images: ImageSet, seed: int) -> tuple[ImageSet, np.ndarray | None]:
    """Choose each domain's test rows: its test split, else its val split, else a random quarter."""
    if not np.isin(images.splits, ("val", "test")).any():
        return images, None  # the splitter chooses, as it does in Python
    test, used = np.zeros(len(images), bool), np.ones(len(images), bool)
    for domain in np.unique(images.domains):
        rows = np.flatnonzero(images.domains == domain)
        splits = images.splits[rows]
        if "test" in splits:
            test[rows], used[rows] = splits == "test", splits != "val"
        elif "val" in splits:
            test[rows] = splits == "val"
        else:
            cv = skcl.model_selection.SequentialDomainSplit(random_state=seed)
            test[rows[next(cv.split(rows, images.labels[rows], images.domains[rows]))[1]]] = True
    if not used.all():
        say(f"{np.sum(~used)} validation images are not used")
    return images[used], test[used]


def _baselines(args: Namespace) -> Mapping[str, BaseEstimator]:
    return skcl.model_selection.baselines() if args.baselines else {}


def _seed(model: BaseEstimator, args: Namespace) -> None:
    """Of the methods, only DUCT trains by chance."""
    if args.method == "duct":
        skcl.classifier.head_of(model).set_params(random_state=args.seed)


def _on_digits(args: Namespace) -> tuple[Results, Results]:
    from sklearn.linear_model import SGDClassifier

    for option in (
        "encoder",
        "resize",
        "bands",
        "value_range",
        "trainable_blocks",
        "template",
        "templates",
    ):
        if getattr(args, option):
            raise ValueError(f"{flag_of(option)} needs a FOLDER of images.")
    X, y, groups = skcl.datasets.load_digit_domains()
    classifier = skcl.classifier.new_classifier(
        args.method or DEFAULT_METHOD,
        args.device,
        **given(args, ("tune", "width", "ordered", "epochs")),
    )
    _seed(classifier, args)
    models = {type(classifier).__name__: classifier}
    if not args.json:
        models["SGDClassifier.partial_fit"] = SGDClassifier(random_state=args.seed)
    cv = _splitter(args, y, groups)
    results = {f"{k} on digits": _evaluate(m, X, y, groups, cv, args) for k, m in models.items()}
    return results, {k: _evaluate(m, X, y, groups, cv, args) for k, m in _baselines(args).items()}


def _on_images(args: Namespace) -> tuple[Results, Results]:
    """Return the method's result under its title, and those of the baselines."""
    model = new_model(args, templates=read_templates(args))
    _seed(model, args)
    images = skcl.classifier.with_domains(read_source(args.folder, args), args.folder)
    images, test = _with_test_rows(images, args.seed)
    cv = _splitter(args, images.labels, images.domains, test)
    # Splitting here also refuses a bad split before the encoder is loaded.
    *_, (train_rows, test_rows) = cv.split(images.paths, images.labels, images.domains)
    say(f"{len(train_rows)} training and {len(test_rows)} test images")
    if args.protocol != "mtil":  # which has one model for each domain
        skcl.rail.require_room(model.head_, len(train_rows))

    task = images.paths, images.labels, images.domains, cv, args
    with reading_images(model, args) as embedder, TemporaryDirectory() as scratch:
        if args.baselines and embedder.cache_dir is None:  # embed each image once
            embedder.cache_dir = scratch
        hint_at_text_tower(model)
        pipeline = skcl.classifier.untrained_pipeline(
            model,
            images.labels.tolist(),
            images.domains.tolist(),
            apart=args.protocol in ("xtail", "mtil"),
        )
        result = _evaluate(pipeline, *task)
        final_features = slice((embedder.parts() or [None])[0])
        others = {}
        for name, baseline in _baselines(args).items():
            baseline.set_params(columns=final_features)
            others[name] = _evaluate(skcl.pipeline.make_pipeline(embedder, baseline), *task)

    title = type(skcl.rail.adapter_of(model.head_)).__name__
    if isinstance(model.head_, skcl.RAILFusion):
        title += " with zero-shot fusion"
    return {f"{title} on {args.folder}": result}, others


def _on_tags(args: Namespace) -> tuple[Results, Results]:
    """Tags arrive in turn. A source's rows for one image are joined, and its domains ignored."""
    if args.folder is None or args.protocol != "sequential" or args.shots or args.baselines:
        raise ValueError(
            "--multilabel needs a FOLDER, and takes no --protocol, --shots or --baselines."
        )
    model, images = new_model(args, templates=read_templates(args)), read_source(args.folder, args)
    paths, labels, is_tested = skcl.classifier.tagged_images(model, images)
    with reading_images(model, args) as embedder:
        result = skcl.model_selection.evaluate_tags(
            model.set_params(encoder=embedder),
            paths,
            labels,
            test_mask=is_tested if is_tested.any() else None,
            n_steps=args.steps,
            order=_typed_order(args),
            scoring=args.scoring or "average_precision",
            random_state=args.seed,
        )
    return {f"RAILMultiLabel on {args.folder}": result}, {}


def _each_order(result: Result) -> list[SequentialResult]:
    return result.results if hasattr(result, "results") else [result]


def _side_by_side(results: Results) -> str:
    lines = [f"{'':32}{'Last':>8}{'Average':>9}"]
    for name, result in results.items():
        orders = _each_order(result)
        means = np.mean([(order.last, order.average) for order in orders], axis=0)
        last, average = map(orders[0].as_text, means)
        lines.append(f"{name.replace('_', ' '):32}{last:>8}{average:>9}")
    return "\n".join(lines)


def run(args: Namespace) -> None:
    figure = None if args.plot is None else figure_for(args.plot, (7.5, 6.5))
    evaluate = _on_digits if args.folder is None else _on_images
    results, baselines = _on_tags(args) if args.multilabel else evaluate(args)
    title, main = next(iter(results.items()))
    first_order = _each_order(main)[0]
    if args.json:
        others = {name: result.to_dict() for name, result in baselines.items()}
        print(json.dumps(main.to_dict() | ({"baselines": others} if others else {})))
    else:
        blocks, measure = [], first_order.scoring or "accuracy (%)"
        for name, result in results.items():
            tables = [*result.results, result] if hasattr(result, "results") else [result]
            block = f"{name}, {measure}\n" + "\n\n".join(map(str, tables))
            if args.protocol == "cil" or args.multilabel:
                [steps] = _each_order(result)
                block += (
                    f"\nOn all classes so far: {steps.as_text(steps.a_bar)} on average over the "
                    f"steps, and {steps.as_text(steps.a_b)} after the last"
                )
            blocks.append(block)
        if baselines:
            beside = _side_by_side({title.partition(" on ")[0]: main} | baselines)
            blocks.append(f"Beside refitting on every image so far, {measure}\n{beside}")
        print(*blocks, sep="\n\n")
    if figure is not None:
        display = skcl.plotting.AccuracyMatrixDisplay.from_result(first_order, ax=figure.subplots())
        display.ax_.set_title(title, parse_math=False, wrap=True)
        figure.savefig(args.plot)
