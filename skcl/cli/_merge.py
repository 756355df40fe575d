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
    from skcl._core import Label
    from skcl.classifier import ImageClassifier

SUMMARY = "add other models to a model; an image that several have counts once"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("others", nargs="+", metavar="OTHER", help="these are not changed")
    add_editing(command)


def _counts(model: ImageClassifier) -> dict[Label, float]:
    if not hasattr(model, "classes_"):
        return {}
    return dict(zip(model.classes_.tolist(), model[-1].class_count_.tolist(), strict=True))


def _merge(model: ImageClassifier, args: Namespace) -> Outcome:
    def digests(some: ImageClassifier) -> set[str]:
        return set(filter(None, skcl.pipeline.capabilities_of(some).rows.column("digest")))

    before, ours = _counts(model), digests(model)
    others = [open_model(path, args.device) for path in args.others]
    model.merge(*others)
    offered = sum(sum(_counts(other).values()) for other in others)
    theirs = set[str]().union(*map(digests, others))
    after, now = _counts(model), digests(model)
    added = sum(after.values()) - sum(before.values()) + len(ours - now)
    new, left_out = [label for label in after if label not in before], len((ours | theirs) - now)
    shared = offered - added - len(theirs - now)
    lines = [f"Added {added:.10g} images and passed over {shared:.10g} already learned."]
    lines += [f"Left out {counted(left_out, 'forgotten image')}."] if left_out else []
    lines += [f"New classes: {some_of(new, 20)}."] if new else []
    return Outcome(
        lines, {"added": added, "shared": shared, "left_out": left_out, "new_classes": new}
    )


def run(args: Namespace) -> None:
    edit(args, _merge)
