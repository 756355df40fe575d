"""What ``skcl learn`` prints."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._models import reads_tags, stored_classes
from skcl.cli._output import (
    PART_REMOVED,
    counted,
    grades_line,
    print_outcome,
    some_of,
    warn,
)

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier, LearnReport
    from skcl.datasets import ImageSet


def print_dry_run(images: ImageSet | None, names: Iterable[str], args: Namespace) -> None:
    are_tags = reads_tags(args)
    pairs = set() if images is None else set(zip(images.labels.tolist(), images.paths, strict=True))
    n_images = len({file for _, file in pairs} if are_tags else pairs)
    if are_tags:
        pairs = {
            (tag, file) for label, file in pairs for tag in skcl._core.TagSet.of(label).present
        }
    counts = Counter(label for label, _ in sorted(pairs))
    counts.update(dict.fromkeys(names, 0))
    skcl.classifier.warn_of_look_alikes(stored_classes(args), counts)
    total, n_classes = counted(n_images, "image"), counted(len(counts), "class", "es")
    lines = [f"{count:10}  {label}" for label, count in counts.items()]
    lines.append(f"{total} in {n_classes}. This was a dry run: nothing is learned.")
    print_outcome(args, {"status": "dry run", "n_images": n_images, "counts": counts}, lines)


def _lines(report: LearnReport, model: ImageClassifier, args: Namespace) -> Iterator[str]:
    n_new = counted(report.n_new, "new image")
    learned = f"Learned {n_new} and passed over {report.n_known} already learned. "
    kind = "tags" if skcl.classifier.has_tags(model) else "classes"
    yield (
        f"{learned if args.sources else ''}{kind.title()} in {args.model}: {len(model.classes_)}."
    )
    if report.n_scored:
        low, high = skcl._compute.accuracy_interval(report.n_right, report.n_scored)
        yield (
            f"Accuracy before learning them: {report.accuracy_before:.1%} (95% interval "
            f"{100 * low:.1f} to {100 * high:.1f}), on {counted(report.n_scored, 'new image')} "
            + ("and every tag that it knew." if kind == "tags" else "of classes that it knew.")
        )
    elif args.min_accuracy is not None and report.n_new:
        yield "The batch was not judged: it has no new image of a known class, in a new group."
    if report.n_regrouped:
        yield f"Put {counted(report.n_regrouped, 'learned image')} into groups."
    if report.removed_adapted_part:
        yield f"Too few images are in groups that did not train the encoder. {PART_REMOVED}"
    if report.new_classes:
        yield f"New {kind}: {some_of(report.new_classes, 20)}."
    if report.unlearned_tags:
        unlearned = some_of(report.unlearned_tags, 20)
        yield f"Never given, until it has learned images with and without each: {unlearned}."
    if report.unknown_tags:
        unknown = ", ".join(f"{tag!r} for {n}" for tag, n in report.unknown_tags.items())
        yield f"Unknown among these images: {unknown}."
        yield "If the source lists all the tags of earlier images too, --relearn takes it so."
    grades = skcl.classifier.grades_of(model)
    if report.new_classes and grades:
        yield grades_line(grades)
    if report.new_names:
        yield f"New names, predicted zero-shot: {some_of(report.new_names, 20)}."
    for old, new in report.renamed.items():
        yield f"Took {old!r} as {new!r}, to which it was renamed."
    can_relabel = skcl.rail.corrects_rows(skcl.classifier.head_of(model))
    both = "" if can_relabel else " The model keeps no rows, so it has both."
    for path, old, new in report.moved[:20]:
        yield f"Relabelled {path}, which moved from {old!r} to {new!r}.{both}"
    if len(report.moved) > 20:
        yield f"Relabelled {len(report.moved) - 20} more that moved."
    passed_over = {
        "Kept the corrected label of {}": (report.corrected, "image"),
        "Left out {}": (report.forgotten, "forgotten image"),
        "Left out {} of the holdout": (report.in_holdout, "image"),
    }
    for words, (paths, noun) in passed_over.items():
        if paths:
            yield f"{words.format(counted(len(paths), noun))}: {some_of(paths)}."
    if report.forgotten or report.corrected or report.renamed or report.in_holdout:
        yield "--relearn would take them as the source has them."
    if report.disputed:
        yield f"Passed over {counted(len(report.disputed), 'image')} with two labels:"
        for claims in report.disputed:
            yield "  " + "; ".join(f"{label!r} as {path}" for path, label in claims)
        unlearns = "" if can_relabel else " This method cannot change a label that it has learned."
        yield f"Remove the wrong copy or row of each, and learn again.{unlearns}"


def print_report(report: LearnReport, model: ImageClassifier, args: Namespace) -> None:
    if args.quiet and report.disputed:
        warn(f"passed over {counted(len(report.disputed), 'image')} with two labels")
    if args.quiet and report.removed_adapted_part:
        warn(PART_REMOVED)
    facts = asdict(report) | {"accuracy_before": report.accuracy_before}
    print_outcome(args, {"status": "learned", **facts}, _lines(report, model, args))
