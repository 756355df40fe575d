"""``skcl rename``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import typed_labels
from skcl.cli._options import add_model, name
from skcl.cli._output import counted, grades_line

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "rename a class, or join it to another"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("old", metavar="OLD", help="a label of the model")
    command.add_argument("new", type=name, metavar="NEW", help="a new label, or one that it has")
    add_editing(command)


def _rename(model: ImageClassifier, args: Namespace) -> Outcome:
    old, new = typed_labels(model, [args.old, args.new])
    report = model.rename_classes({old: new}).report_
    verb = "Joined" if report.joined else "Renamed"
    line = f"{verb} {old!r} ({counted(report.n_images, 'image')}) to {new!r}."
    facts = {"old": old, "new": new, "count": report.n_images, "joined": bool(report.joined)}
    grades = skcl.classifier.grades_of(model)
    return Outcome([line, grades_line(grades)] if grades else [line], facts)


def run(args: Namespace) -> None:
    edit(args, _rename)
