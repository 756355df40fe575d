"""``skcl learn``."""

from __future__ import annotations

import os
import shutil
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._cluster import on_cluster
from skcl.cli._figures import say_promise
from skcl.cli._models import (
    hint_at_text_tower,
    open_model,
    read_source,
    read_templates,
    reading_images,
)
from skcl.cli._options import DEFAULT_ENCODER, DEFAULT_METHOD, add_model, add_training, name
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier, LearnReport
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder

SUMMARY = "create or update a model; images it has already learned are passed over"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a folder of class folders, or a manifest")
    add("--label", type=name, metavar="NAME", help="take each SOURCE as images of this one class")
    add("--classes", metavar="FILE", help="class names to predict zero-shot, with any descriptions")
    add(
        "--batch",
        type=name,
        metavar="NAME",
        help="a name for the new images, for history and forget",
    )
    together = command.add_mutually_exclusive_group().add_argument
    together(
        "--group-by",
        type=name,
        metavar="COLUMN",
        help="the column that says which images were taken together, or domain for folders",
    )
    together("--group", type=name, metavar="NAME", help="all these images were taken together")
    add_training(command)
    add(
        "--scheduler", metavar="ADDRESS", help="embed on this Dask cluster, such as tcp://HOST:8786"
    )
    add("--keep-no-rows", action="store_true", help="primal: keep no image's features")
    add("--relearn", action="store_true", help="overrule corrections, and the holdout")
    add("--dry-run", action="store_true", help="show the classes and their counts, and stop")
    add("--compact", action="store_true", help="from now on, save only what cannot be rebuilt")
    add(
        "--trust-encoder",
        action="store_true",
        help="accept the encoder, if an old model file does not know it after an upgrade",
    )


def _refuse_other_options(model: ImageClassifier, args: Namespace) -> None:
    able = skcl.pipeline.capabilities_of(model)
    params = able.learner.get_params(deep=False)
    stored = {"method": able.method} | {k: params[k] for k in params.keys() & {"epochs"}}
    if able.backbone is not None:
        stored["trainable_blocks"] = params["trainable_blocks"] or "all"
    if args.keep_no_rows and able.method != "duct" and params.get("buffer_size") != 0:
        raise ValueError(f"{args.model} keeps rows. Leave --keep-no-rows out, or use a new file.")
    if args.tune and not able.self_tuning:
        raise ValueError(f"{args.model} does not tune itself. Leave --tune out, or use a new file.")
    if (width := skcl.classifier.width_of(able.learner)) is not None:
        stored["width"] = width
    if (embedder := skcl.pipeline.embedder_of(model)) is not None:
        stored["resize"] = embedder.resize or "published"
    for key in ("method", "resize", "width", "epochs", "trainable_blocks"):
        if getattr(args, key) not in (None, stored.get(key)):
            flag = f"--{key.replace('_', '-')}"
            how = f"with {flag} {stored[key]}" if key in stored else f"without {flag}"
            other_way = "run skcl refit --width first" if key == "width" else "use a new file"
            raise ValueError(f"{args.model} was made {how}. Leave the option out, or {other_way}.")


def _images(source: str, args: Namespace) -> ImageSet:
    images = read_source(source, args, labelled=args.label is None)
    if args.label is not None:
        images = replace(images, labels=np.full(len(images), args.label))
    training = skcl.classifier.training_images(images, source)
    if len(training) < len(images):
        n_held_out = len(images) - len(training)
        verb = "is" if n_held_out == 1 else "are"
        say(f"{counted(n_held_out, 'image')} marked val or test {verb} not learned")
    return skcl.classifier.with_domains(training, source)


def _show(labels: list[str], classes: Iterable[str], model: Path) -> None:
    counts = Counter(sorted(labels))
    counts.update(dict.fromkeys(classes, 0))
    known = skcl.persistence.read_summary(model)["classes"] if model.exists() else []
    skcl.classifier.warn_of_look_alikes((entry["label"] for entry in known), counts)
    for label, count in counts.items():
        print(f"{count:10}  {label}")
    total, n_classes = counted(counts.total(), "image"), counted(len(counts), "class", "es")
    print(f"{total} in {n_classes}. This was a dry run: nothing is learned.")


@contextmanager
def _keeping_embeddings(embedder: Embedder, model: Path, small: bool) -> Iterator[None]:
    """Without a cache, keep the embeddings beside the model until it has been saved."""
    if embedder.cache_dir is not None or not small:
        yield
        return
    embedder.cache_dir = _scratch_cache(model)
    try:
        yield
    except BaseException:
        if _scratch_cache(model).exists():
            say(f"the embeddings made so far are kept in {_scratch_cache(model)} for the next run")
        raise
    finally:
        embedder.cache_dir = None


def _scratch_cache(model: Path) -> Path:
    return model.with_name(f".{model.name}.cache")


def _print(report: LearnReport, model: ImageClassifier, args: Namespace) -> None:
    if args.sources:
        n_new = counted(report.n_new, "new image")
        print(f"Learned {n_new} and passed over {report.n_known} already learned. ", end="")
    print(f"Classes in {args.model}: {len(model.classes_)}.")
    if report.n_scored:
        low, high = skcl._core.accuracy_interval(report.n_right, report.n_scored)
        print(
            f"Accuracy before learning them: {report.accuracy_before:.1%} (95% interval "
            f"{100 * low:.1f} to {100 * high:.1f}), on {counted(report.n_scored, 'new image')} of "
            "classes that it knew."
        )
    if report.n_regrouped:
        print(f"Put {counted(report.n_regrouped, 'learned image')} into groups.")
    if report.new_classes:
        print(f"New classes: {some_of(report.new_classes, 20)}.")
    if report.new_names:
        print(f"New names, predicted zero-shot: {some_of(report.new_names, 20)}.")
    for old, new in report.renamed.items():
        print(f"Took {old!r} as {new!r}, to which it was renamed.")
    exact = skcl.pipeline.capabilities_of(model).corrects_rows
    both = "" if exact else " The model keeps no rows, so it has both."
    for path, old, new in report.moved[:20]:
        print(f"Relabelled {path}, which moved from {old!r} to {new!r}.{both}")
    if len(report.moved) > 20:
        print(f"Relabelled {len(report.moved) - 20} more that moved.")
    if paths := report.corrected:
        print(f"Kept the corrected label of {counted(len(paths), 'image')}: {some_of(paths)}.")
    if paths := report.forgotten:
        print(f"Left out {counted(len(paths), 'forgotten image')}: {some_of(paths)}.")
    if paths := report.in_holdout:
        print(f"Left out {counted(len(paths), 'image')} of the holdout: {some_of(paths)}.")
    if report.forgotten or report.corrected or report.renamed or report.in_holdout:
        print("--relearn would take them as the source has them.")
    if report.disputed:
        print(f"Passed over {counted(len(report.disputed), 'image')} with two labels:")
        for claims in report.disputed:
            print("  " + "; ".join(f"{label!r} as {path}" for path, label in claims))
        unlearns = "" if exact else " This method cannot change a label that it has learned."
        print(f"Remove the wrong copy or row of each, and learn again.{unlearns}")


def _new_model(args: Namespace) -> ImageClassifier:
    say(f"creating {args.model} with the encoder {args.encoder or DEFAULT_ENCODER}")
    return skcl.ImageClassifier(
        args.encoder or DEFAULT_ENCODER,
        args.method or DEFAULT_METHOD,
        resize=args.resize,
        keep_rows=not args.keep_no_rows,
        tune=args.tune,
        width=args.width,
        epochs=args.epochs,
        trainable_blocks=args.trainable_blocks,
        device=args.device,
    )


def run(args: Namespace) -> None:
    if Path(args.model).is_dir():
        raise ValueError(f"{args.model} is a folder. Give the model file first, then the images.")
    edits = args.classes, args.template, args.templates, args.compact, args.trust_encoder
    if not args.sources and not (any(edits) if Path(args.model).exists() else args.classes):
        raise ValueError("Give a SOURCE of images, or class names with --classes FILE.")
    if args.label is not None and args.group_by is not None:
        raise ValueError("With --label no columns are read. Use --group NAME for --group-by.")
    parts = [_images(source, args) for source in args.sources]
    images, classes = skcl.datasets.ImageSet.concatenate(parts) if parts else None, None
    if args.classes is not None:
        classes = skcl.datasets.read_classes(Path(args.classes).expanduser(), args.encoding)
    if args.dry_run:
        rows = [] if images is None else zip(images.paths, images.labels.tolist(), strict=True)
        labels = [label for _, label in dict.fromkeys(rows)]
        return _show(labels, classes or (), Path(args.model).expanduser())

    with skcl.persistence.locked(args.model) as path:
        exists = path.exists()
        model = open_model(path, args.device) if exists else _new_model(args)
        _refuse_other_options(model, args)
        before, small = model.history(), len(model) > 1  # the output of DUCT's frozen blocks is not
        if args.scheduler is not None and not small:
            raise ValueError("--scheduler cannot spread the fine-tuning of --trainable-blocks.")
        with (
            reading_images(model, args) as embedder,
            _keeping_embeddings(embedder, path, small),
            on_cluster(embedder, args.scheduler),
        ):
            if args.trust_encoder:
                model.trust_encoder()
            options = {"classes": classes, "templates": read_templates(args), "groups": args.group}
            report = model.learn(images, batch=args.batch, relearn=args.relearn, **options)
            if not exists:
                hint_at_text_tower(model)
        if args.cache_dir is not None:
            embedder.cache_dir = os.path.abspath(os.path.expanduser(args.cache_dir))
        if model.history() != before or any(edits) or args.encoder or args.cache_dir:
            compact = args.compact or (exists and skcl.persistence.is_compact(path))
            skcl.save(model, path, compact=compact)
            say_promise(model)
        shutil.rmtree(_scratch_cache(path), ignore_errors=True)
    _print(report, model, args)
