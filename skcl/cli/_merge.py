"""``skcl merge``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import open_model
from skcl.cli._options import add_model
from skcl.cli._output import counted, some_of

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "add other models to a model; an image that several have counts once"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("others", nargs="+", metavar="OTHER", help="these are not changed")
    add_editing(command)


def _merge(model: ImageClassifier, args: Namespace) -> Outcome:
    def digests(some: ImageClassifier) -> set[str]:
        return set(filter(None, skcl.pipeline.capabilities_of(some).rows.column("digest")))

    total_of, classes_of = skcl.classifier.total_of, skcl.classifier.classes_of
    n_before, known, ours = total_of(model), classes_of(model), digests(model)
    others = [open_model(path, args.device) for path in args.others]
    model.merge(*others)
    theirs, now = set[str]().union(*map(digests, others)), digests(model)
    added = total_of(model) - n_before + len(ours - now)
    shared = sum(map(total_of, others)) - added - sum(len(digests(one) - now) for one in others)
    left_out = len((ours | theirs) - now)
    new = [label for label in classes_of(model) if label not in known]
    lines = [f"Added {counted(added, 'image')} and passed over {shared} already learned."]
    lines += [f"Left out {counted(left_out, 'forgotten image')}."] if left_out else []
    lines += [f"New classes: {some_of(new, 20)}."] if new else []
    return Outcome(
        lines, {"added": added, "shared": shared, "left_out": left_out, "new_classes": new}
    )


def run(args: Namespace) -> None:
    edit(args, _merge)
