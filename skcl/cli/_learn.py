"""``skcl learn``."""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._cluster import on_cluster
from skcl.cli._figures import say_promise
from skcl.cli._models import (
    hint_at_text_tower,
    new_model,
    open_model,
    read_source,
    read_templates,
    reading_images,
    reads_tags,
    refuse_other_options,
)
from skcl.cli._options import DEFAULT_ENCODER, add_model, add_training, name
from skcl.cli._output import PART_REMOVED, counted, grades_line, say, some_of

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


def _print_dry_run(
    images: ImageSet | None, names: Iterable[str], path: Path, are_tags: bool
) -> None:
    pairs = set() if images is None else set(zip(images.labels.tolist(), images.paths, strict=True))
    n_images = len({file for _, file in pairs} if are_tags else pairs)
    if are_tags:
        pairs = {
            (tag, file) for label, file in pairs for tag in skcl._core.TagSet.of(label).present
        }
    counts = Counter(label for label, _ in sorted(pairs))
    counts.update(dict.fromkeys(names, 0))
    known = skcl.persistence.read_summary(path)["classes"] if path.exists() else []
    skcl.classifier.warn_of_look_alikes((entry["label"] for entry in known), counts)
    for label, count in counts.items():
        print(f"{count:10}  {label}")
    total, n_classes = counted(n_images, "image"), counted(len(counts), "class", "es")
    print(f"{total} in {n_classes}. This was a dry run: nothing is learned.")


@contextmanager
def _keeping_embeddings(embedder: Embedder, scratch: Path) -> Iterator[None]:
    """Without a cache, keep the embeddings in `scratch`, for a run that does not get to the end."""
    if embedder.cache_dir is not None:
        yield
        return
    embedder.cache_dir = scratch
    try:
        yield
    except BaseException:
        if scratch.exists():
            say(f"the embeddings made so far are kept in {scratch} for the next run")
        raise
    finally:
        embedder.cache_dir = None


def _print_report(report: LearnReport, model: ImageClassifier, args: Namespace) -> None:
    if args.sources:
        n_new = counted(report.n_new, "new image")
        print(f"Learned {n_new} and passed over {report.n_known} already learned. ", end="")
    kind = "tags" if skcl.classifier.has_tags(model) else "classes"
    print(f"{kind.title()} in {args.model}: {len(model.classes_)}.")
    if report.n_scored:
        low, high = skcl._core.accuracy_interval(report.n_right, report.n_scored)
        print(
            f"Accuracy before learning them: {report.accuracy_before:.1%} (95% interval "
            f"{100 * low:.1f} to {100 * high:.1f}), on {counted(report.n_scored, 'new image')} "
            + ("and every tag that it knew." if kind == "tags" else "of classes that it knew.")
        )
    if report.n_regrouped:
        print(f"Put {counted(report.n_regrouped, 'learned image')} into groups.")
    if report.removed_adapted_part:
        print(f"Too few images are in groups that did not train the encoder. {PART_REMOVED}")
    if report.new_classes:
        print(f"New {kind}: {some_of(report.new_classes, 20)}.")
    if report.unlearned_tags:
        unlearned = some_of(report.unlearned_tags, 20)
        print(f"Never given, until it has learned images with and without each: {unlearned}.")
    if report.unknown_tags:
        unknown = ", ".join(f"{tag!r} for {n}" for tag, n in report.unknown_tags.items())
        print(f"Unknown among these images: {unknown}.")
        print("If the source lists all the tags of earlier images too, --relearn takes it so.")
    grades = skcl.classifier.grades_of(model)
    if report.new_classes and grades:
        print(grades_line(grades))
    if report.new_names:
        print(f"New names, predicted zero-shot: {some_of(report.new_names, 20)}.")
    for old, new in report.renamed.items():
        print(f"Took {old!r} as {new!r}, to which it was renamed.")
    can_relabel = skcl.rail.corrects_rows(skcl.classifier.head_of(model))
    both = "" if can_relabel else " The model keeps no rows, so it has both."
    for path, old, new in report.moved[:20]:
        print(f"Relabelled {path}, which moved from {old!r} to {new!r}.{both}")
    if len(report.moved) > 20:
        print(f"Relabelled {len(report.moved) - 20} more that moved.")
    passed_over = {
        "Kept the corrected label of {}": (report.corrected, "image"),
        "Left out {}": (report.forgotten, "forgotten image"),
        "Left out {} of the holdout": (report.in_holdout, "image"),
    }
    for words, (paths, noun) in passed_over.items():
        if paths:
            print(f"{words.format(counted(len(paths), noun))}: {some_of(paths)}.")
    if report.forgotten or report.corrected or report.renamed or report.in_holdout:
        print("--relearn would take them as the source has them.")
    if report.disputed:
        print(f"Passed over {counted(len(report.disputed), 'image')} with two labels:")
        for claims in report.disputed:
            print("  " + "; ".join(f"{label!r} as {path}" for path, label in claims))
        unlearns = "" if can_relabel else " This method cannot change a label that it has learned."
        print(f"Remove the wrong copy or row of each, and learn again.{unlearns}")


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
        )


def run(args: Namespace) -> None:
    path = Path(args.model).expanduser()
    has_edits = any((args.classes, args.template, args.templates, args.compact))
    if path.is_dir():
        raise ValueError(f"{args.model} is a folder. Give the model file first, then the images.")
    if not args.sources and not (has_edits if path.exists() else args.classes):
        raise ValueError("Give a SOURCE of images, or class names with --classes FILE.")
    if args.label is not None and args.group_by is not None:
        raise ValueError("With --label no columns are read. Use --group NAME for --group-by.")

    images, classes = None, None
    if args.sources:
        images = skcl.datasets.ImageSet.concatenate([_images(one, args) for one in args.sources])
    if args.classes is not None:
        classes = skcl.datasets.read_classes(Path(args.classes).expanduser(), args.encoding)
    if args.dry_run:
        _print_dry_run(images, classes or (), path, reads_tags(args))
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
        report = _learn(model, images, classes, scratch, args)
        if is_new:
            hint_at_text_tower(model)
        if model.history() != history or has_edits or args.encoder or args.cache_dir:
            compact = args.compact or (not is_new and skcl.persistence.is_compact(path))
            skcl.save(model, path, compact=compact)
            say_promise(model)
        shutil.rmtree(scratch, ignore_errors=True)
    _print_report(report, model, args)
