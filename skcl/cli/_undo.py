"""``skcl undo``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._options import add_model
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "reverse the last change, unless it was a forget; may be repeated"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_editing(command)


def _undo(model: ImageClassifier, args: Namespace) -> Outcome:
    last = model.undo().report_
    batch = "" if last.batch is None else f", the batch {last.batch!r}"
    line = f"Undid the {last.action} of {counted(last.n_images, 'image')}{batch}."
    return Outcome([line], {"undone": asdict(last)})


def run(args: Namespace) -> None:
    edit(args, _undo)
