"""``skcl learn``."""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._cluster import on_cluster
from skcl.cli._figures import say_promise
from skcl.cli._learn_report import print_dry_run, print_report
from skcl.cli._models import (
    hint_at_text_tower,
    new_model,
    open_model,
    read_source,
    read_templates,
    reading_images,
    refuse_other_options,
)
from skcl.cli._options import DEFAULT_ENCODER, add_json, add_model, add_training, fraction, name
from skcl.cli._output import (
    BelowMinimum,
    counted,
    print_outcome,
    say,
)

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier, LearnReport
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder

    Classes = dict[str, tuple[str, ...]] | None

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
    add(
        "--min-accuracy",
        type=fraction,
        metavar="RATE",
        help="learn nothing, and exit with status 3, if the model gets less of the batch right",
    )
    add_json(command)
    add("--dry-run", action="store_true", help="show the classes and their counts, and stop")
    add("--compact", action="store_true", help="from now on, save only what cannot be rebuilt")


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


@contextmanager
def _keeping_embeddings(embedder: Embedder, scratch: Path) -> Iterator[None]:
    """Without a cache, keep the embeddings in `scratch`, for a run that does not get to the end."""
    if embedder.cache_dir is not None:
        yield
        return
    embedder.cache_dir = scratch
    try:
        yield
    except BaseException as error:
        if scratch.exists() and not isinstance(error, skcl.classifier.BatchRefused):
            say(f"the embeddings made so far are kept in {scratch} for the next run")
        raise
    finally:
        embedder.cache_dir = None


def _learn(
    model: ImageClassifier,
    images: ImageSet | None,
    classes: Classes,
    scratch: Path,
    args: Namespace,
) -> LearnReport:
    """Call `learn`, with the encoder running as the options say."""
    fine_tunes = "trainable_blocks" in skcl.classifier.options_of(model)
    if fine_tunes and args.scheduler is not None:
        raise ValueError("--scheduler cannot spread the fine-tuning of --trainable-blocks.")
    with (
        reading_images(model, args, keep_cache=True) as embedder,
        # What DUCT's frozen blocks give is too large to keep unasked.
        nullcontext() if fine_tunes else _keeping_embeddings(embedder, scratch),
        on_cluster(embedder, args.scheduler),
    ):
        return model.learn(
            images,
            batch=args.batch,
            classes=classes,
            templates=read_templates(args),
            relearn=args.relearn,
            groups=args.group,
            min_accuracy=args.min_accuracy,
        )


def run(args: Namespace) -> None:
    path = Path(args.model).expanduser()
    has_edits = any((args.classes, args.template, args.templates, args.compact))
    has_work_without_images = has_edits if path.exists() else args.classes
    if path.is_dir():
        raise ValueError(f"{args.model} is a folder. Give the model file first, then the images.")
    if not (args.sources or has_work_without_images):
        raise ValueError("Give a SOURCE of images, or class names with --classes FILE.")
    if args.label is not None and args.group_by is not None:
        raise ValueError("With --label no columns are read. Use --group NAME for --group-by.")

    images, classes = None, None
    sources = [one for one in args.sources if not skcl.datasets.is_empty_folder(one)]
    if sources:
        images = skcl.datasets.ImageSet.concatenate([_images(one, args) for one in sources])
    elif not has_work_without_images:
        print_outcome(args, {"status": "empty", "n_new": 0}, ["There are no images to learn."])
        return
    if args.classes is not None:
        classes = skcl.datasets.read_classes(Path(args.classes).expanduser(), args.encoding)
    if args.dry_run:
        print_dry_run(images, classes or (), args)
        return

    with skcl.persistence.locked(path) as path:
        is_new = not path.exists()
        if is_new:
            say(f"creating {args.model} with the encoder {args.encoder or DEFAULT_ENCODER}")
            model = new_model(args, keep_rows=not args.keep_no_rows)
        else:
            model = open_model(path, args.device)
            refuse_other_options(model, args)
        history, scratch = model.history(), path.with_name(f".{path.name}.cache")
        try:
            report = _learn(model, images, classes, scratch, args)
        except skcl.classifier.BatchRefused as refusal:
            shutil.rmtree(scratch, ignore_errors=True)
            if args.json:
                counts = {"n_new": 0, "n_scored": refusal.n_scored, "n_right": refusal.n_right}
                print_outcome(args, {"status": "refused", **counts}, [])
            raise BelowMinimum(refusal) from refusal
        if is_new:
            hint_at_text_tower(model)
        if model.history() != history or has_edits or args.encoder or args.cache_dir:
            compact = args.compact or (not is_new and skcl.persistence.is_compact(path))
            skcl.save(model, path, compact=compact)
            say_promise(model)
        shutil.rmtree(scratch, ignore_errors=True)
    print_report(report, model, args)
