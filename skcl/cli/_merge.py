"""``skcl merge``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import require_classifier
from skcl.cli._options import add_model
from skcl.cli._output import counted, some_of

if TYPE_CHECKING:
    from skcl._core import Label
    from skcl.pipeline import IncrementalPipeline

SUMMARY = "add other models to a model; an image that several have counts once"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("others", nargs="+", metavar="OTHER", help="these are not changed")
    add_editing(command)


def _counts(model: IncrementalPipeline) -> dict[Label, float]:
    if not hasattr(model, "classes_"):
        return {}
    return dict(zip(model.classes_.tolist(), model[-1].class_count_.tolist(), strict=True))


def _merge(model: IncrementalPipeline, args: Namespace) -> Outcome:
    before, offered, left_out = _counts(model), 0.0, 0
    for path in args.others:
        other = skcl.pipeline.as_pipeline(skcl.load(path, args.device))
        require_classifier(other)
        banned = model.state_.catalogue.banned
        model.merge(other)
        offered += sum(_counts(other).values())
        back = [i for digest in banned for i in model.state_.catalogue.ids_of(digest)]
        if back:
            skcl.pipeline.forget_images(model, back, for_good=True)
            left_out += len(back)
    after = _counts(model)
    added, new = sum(after.values()) - sum(before.values()), [k for k in after if k not in before]
    shared = offered - added - left_out
    lines = [f"Added {added:.10g} images and passed over {shared:.10g} already learned."]
    lines += [f"Left out {counted(left_out, 'forgotten image')}."] if left_out else []
    lines += [f"New classes: {some_of(new, 20)}."] if new else []
    return Outcome(
        lines, {"added": added, "shared": shared, "left_out": left_out, "new_classes": new}
    )


def run(args: Namespace) -> None:
    edit(args, _merge)
