"""``skcl forget``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import typed_labels
from skcl.cli._options import add_encoding, add_model
from skcl.cli._output import PART_REMOVED, counted

if TYPE_CHECKING:
    from skcl.classifier import ForgetReport, ImageClassifier

SUMMARY = "remove images for good: single or old ones, a label's, a batch, or deleted ones"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--label",
        action="append",
        metavar="NAME",
        help="with its holdout images, or of a tag only that; may be repeated",
    )
    add(
        "--image",
        action="extend",
        nargs="+",
        metavar="PATH|ID",
        help="images or folders, which learn will pass over from now on; they need not exist",
    )
    add("--from", dest="file", metavar="FILE", help="as --image, from a list of paths or ids")
    add("--batch", metavar="NAME", help="the images that were new in this batch")
    add(
        "--before", metavar="DATE", help="as --image, those learned before a day such as 2026-03-01"
    )
    add("--missing", action="store_true", help="images that were deleted from their folders")
    add("--holdout", action="store_true", help="the images that calibrate kept, and its promises")
    add_encoding(command)
    add_editing(command)


def _forget(model: ImageClassifier, args: Namespace) -> Outcome:
    if args.holdout:
        model.forget_holdout()
    elif args.label:
        model.forget_classes(typed_labels(model, args.label))
    elif args.batch is not None:
        model.forget_batch(args.batch)
    elif args.before is not None:
        model.forget_before(args.before)
    elif args.missing:
        model.forget_missing()
    elif args.file is not None:
        model.forget_from(args.file, encoding=args.encoding)
    else:
        model.forget_images(args.image)
    report: ForgetReport = model.report_

    lines = []
    if not args.label:
        lines += [f"{row['path'] or row['id']} ({row['label']})" for row in report.forgotten]
    if report.from_holdout:
        lines.append(f"Forgot {counted(report.from_holdout, 'image')} of the holdout.")
    if args.holdout:
        lines.append("No error rate or limit on misses is promised any more.")
    if report.not_in_model:
        others = counted(report.not_in_model, "image")
        lines.append(f"Cleared what was left of {others} not in the model.")
    if args.label:
        names = ", ".join(args.label)
        if skcl.classifier.has_tags(model):
            lines.append(f"Forgot the tag {names}. Its images stay, with their other tags.")
        elif isinstance(model.head_, skcl.RAILFusion):
            lines.append(f"Forgot {names}, which is now predicted zero-shot.")
        else:
            lines.append(f"Forgot {names}.")
    elif report.forgotten or not lines:
        lines.append(f"Forgot {counted(report.n_images, 'image')}.")
    if args.image or args.file is not None:
        lines += [
            f"An earlier image that was learned at {path} remains. Forget the path again to "
            "remove it."
            for path in report.earlier_images_at
        ]
    if report.removed_adapted_part:
        lines.append(PART_REMOVED)
    return Outcome(lines + report.notes, asdict(report))


def run(args: Namespace) -> None:
    edit(args, _forget)
