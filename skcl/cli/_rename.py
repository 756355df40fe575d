"""``skcl rename``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._options import add_model, name
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "rename a class, or join it to another"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("old", metavar="OLD", help="a label of the model")
    command.add_argument("new", type=name, metavar="NEW", help="a new label, or one that it has")
    add_editing(command)


def _rename(model: ImageClassifier, args: Namespace) -> Outcome:
    old, new = skcl.classifier.as_labels(model, [args.old, args.new])
    count = skcl.classifier.count_labelled(model, [old])
    joined = new in model.classes_.tolist() and new != old
    model.rename_classes({old: new})
    line = f"{'Joined' if joined else 'Renamed'} {old!r} ({counted(count, 'image')}) to {new!r}."
    return Outcome([line], {"old": old, "new": new, "count": count, "joined": joined})


def run(args: Namespace) -> None:
    edit(args, _rename)
