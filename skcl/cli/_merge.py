"""``skcl merge``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import open_model
from skcl.cli._options import add_model
from skcl.cli._output import PART_REMOVED, counted, some_of

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "add other models to a model; an image that several have counts once"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("others", nargs="+", metavar="OTHER", help="these are not changed")
    add_editing(command)


def _merge(model: ImageClassifier, args: Namespace) -> Outcome:
    report = model.merge(*(open_model(path, args.device) for path in args.others)).report_
    lines = [
        f"Added {counted(report.added, 'image')} and passed over {report.shared} already learned."
    ]
    if report.left_out:
        lines.append(f"Left out {counted(report.left_out, 'forgotten image')}.")
    if report.new_classes:
        lines.append(f"New classes: {some_of(report.new_classes, 20)}.")
    if report.removed_adapted_part:
        lines.append(PART_REMOVED)
    return Outcome(lines, asdict(report))


def run(args: Namespace) -> None:
    edit(args, _merge)
