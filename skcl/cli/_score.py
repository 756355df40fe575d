"""``skcl score``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._figures import drift_warning, figure_line, with_interval
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model, read_source, reading_images
from skcl.cli._options import add_encoder, add_json, add_model, add_reading, fraction
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Label, Record
    from skcl.inspection import Comparison

SUMMARY = "measure a model's accuracy, on labelled images or by leave-one-out"
BELOW_MINIMUM = 3  # the exit status
_LINES = 20  # of each list
_RIGHT_ONES = 8  # pictures of each class
_ON_DRIFT = (
    "The accuracy on these images does. skcl calibrate on them would make the confidences honest, "
    "and skcl learn on more like them would make the model better."
)


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", nargs="?", metavar="SOURCE", help="labelled images (default: leave-one-out)")
    add("--against", metavar="OLD", help="another model, to see which images it gets differently")
    add(
        "--min-accuracy",
        type=fraction,
        metavar="A",
        help=f"exit with status {BELOW_MINIMUM} unless a holdout, new images or whole groups that "
        "are left out show this accuracy, such as 0.9",
    )
    add("--group-by", metavar="COLUMN", help="as in learn, to leave out visits that were learned")
    add_html(command)
    add_json(command)
    add_encoder(command)
    add_reading(command)


class _NoFigure(ValueError):
    """There is nothing on which the model could be measured fairly."""


def _on_images(
    model: BaseEstimator, old: BaseEstimator | None, args: Namespace
) -> tuple[Comparison, list[Record], Record]:
    every = read_source(args.source, args)
    images = skcl.classifier.scored_images(every, args.source)
    if len(images) < len(every):
        say(f"scoring the {counted(len(images), 'image')} marked {images.splits[0]}")
    source = skcl.classifier.examples_of(model, images, None, choose=skcl.classifier.scored_images)
    with reading_images(model, args):
        features = skcl.pipeline.features_of(model, source.pictures)
        models = [model] if old is None else [model, old]
        sorted_out = skcl.inspection.images_to_score(models, source, features)
        left_out = {
            "learned": sorted_out.learned,
            "of learned groups": sorted_out.of_learned_groups,
            "with two labels": sorted_out.disputed,
        }
        without = " and ".join(f"{len(some)} {kind}" for kind, some in left_out.items() if some)
        if not (fair := sorted_out.fair):
            raise _NoFigure(
                f"No image in {args.source} can be scored: it has {without}. Give images that no "
                "model here has learned, or leave SOURCE out for leave-one-out."
            )
        pictures, labels = ([some[at] for at in fair] for some in (source.pictures, source.labels))
        features = skcl._core.take(features, np.array(fair))
        result = skcl.inspection.compare_features(model, pictures, features, labels, old)
    warnings = []
    if sorted_out.disputed:
        warnings.append(f"{some_of(list(map(source.name, sorted_out.disputed)))} has two labels")
    if unknown := sorted(set(result.labels.tolist()).difference(model.classes_.tolist())):
        warnings.append(f"the model has no label {some_of(unknown)}")
    for warning in warnings:
        say(f"warning: {warning}")
    drift = skcl.inspection.drift_if_cheap(model, np.asarray(features), len(labels))
    drifted = drift_warning(drift, _ON_DRIFT)
    more = {
        "measured_on": f"the images in {args.source}" + (f", without {without}" if without else ""),
        "n_learned": len(sorted_out.learned),
        "n_of_learned_groups": len(sorted_out.of_learned_groups),
        "n_disputed": len(sorted_out.disputed),
        "drift": drift and asdict(drift),
        "warning": drifted,
        "warnings": [f"Warning: {text}." for text in warnings] + ([drifted] if drifted else []),
    }
    return result, [{"path": source.name(at)} for at in fair], more


def _without_images(
    model: BaseEstimator, old: BaseEstimator | None
) -> tuple[Comparison, list[Record], Record]:
    """Score by leave-one-out, or where that cannot be done on the holdout."""
    inspection = skcl.inspection
    try:
        result = (
            inspection.leave_one_out(model)
            if old is None
            else inspection.compare_left_out(model, old)
        )
    except skcl.persistence.ModelFileError:
        raise
    except ValueError as error:
        if old is not None or (on_holdout := inspection.on_holdout(model)) is None:
            raise _NoFigure(str(error)) from error
        rows = skcl.classifier.holdout_rows(model)
        images = [{"id": row.id, "path": row.path} for row in rows]
        return on_holdout, images, {"measured_on": "the holdout, which is never learned"}
    more = {
        "measured_on": skcl.classifier.how_left_out(model),
        "n_groups": result.n_groups,
        "unscored": [{"label": label, "count": n} for label, n in result.unscored.items()],
    }
    images = [{"id": i, "path": p} for i, p in zip(result.ids, result.paths, strict=True)]
    return result, images, more


def _facts(result: Comparison, images: list[Record]) -> Record:
    columns = {"label": result.labels, "predicted": result.predicted}
    lists = {"mistakes": np.flatnonzero(result.predicted != result.labels)}
    if result.predicted_before is not None:
        columns["predicted_before"] = result.predicted_before
        lists |= {"fixed": result.fixed, "broken": result.broken}
    return result.to_dict() | {
        name: [images[i] | {k: column[i].item() for k, column in columns.items()} for i in rows]
        for name, rows in lists.items()
    }


def _galleries(result: Comparison, images: list[Record]) -> dict[Label, list[Record]]:
    """Return the pictures of each class: those of each of its confusions, then some right ones."""
    by_answer, galleries = defaultdict(list), defaultdict(list)
    for image, *pair in zip(images, result.labels.tolist(), result.predicted.tolist(), strict=True):
        by_answer[tuple(pair)].append(image)
    most, confusions = skcl._pages.MOST_ITEMS, result.confusions
    each = most if sum(count for *_, count in confusions) <= most else 1 + most // len(confusions)
    for number, (label, predicted, count) in enumerate(confusions[:most], 1):
        group = {"confusion": number, "predicted": predicted, "count": count}
        galleries[label].append(group | {"images": by_answer[label, predicted][:each]})
    classes = list(result.class_accuracy)
    for label in classes:
        if right := by_answer[label, label]:
            shown = right[: min(_RIGHT_ONES, 1 + most // len(classes))]
            galleries[label].append({"count": len(right), "images": shown})
    return galleries


def _figure(entry: Record) -> str:
    before = f", was {100 * entry['accuracy_before']:.1f}" if "accuracy_before" in entry else ""
    return with_interval(entry) + before


def _print_list(title: str, lines: list[str], limit: int | None = _LINES) -> None:
    if lines:
        print(f"\n{title}:", *lines[:limit], sep="\n  ")
    if limit is not None and len(lines) > limit:
        print(f"  and {len(lines) - limit} more, which --json and --html have")


def _print(facts: Record, title: str) -> None:
    print(f"{title} (%, with a 95% interval): {_figure(facts).strip()}")
    print(f"Measured on {facts['measured_on']}.")
    _print_list("The model's own figures", list(map(figure_line, facts["figures"])))
    unscored = [f"{entry['count']:5}  {entry['label']}" for entry in facts.get("unscored", [])]
    _print_list("Not scored, as each has a single group", unscored)
    classes = [f"{_figure(entry):44}{entry['label']}" for entry in facts["classes"]]
    _print_list("Classes, worst first", classes, None)
    confusions = [f"{c['count']:5}  {c['label']} -> {c['predicted']}" for c in facts["confusions"]]
    _print_list("Confusions", confusions, 10)
    for name in ("fixed", "broken"):
        rows = facts.get(name, [])
        lines = [
            f"{r['path'] or r['id']}: {r['predicted_before']} -> {r['predicted']}" for r in rows
        ]
        _print_list(f"{name.title()} {len(rows)}", lines)


def run(args: Namespace) -> int:
    try:
        return _score(args)
    except _NoFigure as error:
        if args.min_accuracy is None:
            raise
        say(f"the minimum cannot be checked. {error}")
        return BELOW_MINIMUM


def _score(args: Namespace) -> int:
    model = open_model(args.model, args.device)
    old = None if args.against is None else open_model(args.against, args.device)
    if args.source is None:
        result, images, more = _without_images(model, old)
    else:
        result, images, more = _on_images(model, old, args)
    left_out = isinstance(result, skcl.inspection.LeaveOneOutResult)
    own = skcl.classifier.figures_on_new_images if left_out else skcl.classifier.figures_of
    facts = _facts(result, images) | {"leave_one_out": left_out, "figures": own(model), **more}
    title = "Leave-one-out accuracy" if left_out else "Accuracy"
    if args.html is not None:
        page = {"title": f"{title} of {args.model}", "galleries": _galleries(result, images)}
        write_page(args.html, "score", model, against=args.against, **page, **facts)
    if args.json:
        print(json.dumps(facts))
    else:
        _print(facts, title)
    if args.min_accuracy is None:
        return 0
    reason = skcl.inspection.why_below(model, result, args.min_accuracy)
    if reason is not None:
        say(reason)
    return 0 if reason is None else BELOW_MINIMUM
