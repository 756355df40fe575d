"""``skcl calibrate``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._figures import figure_line, promise_line
from skcl.cli._models import read_source, reading_images
from skcl.cli._options import add_encoder, add_model, add_reading, fraction
from skcl.cli._output import counted, say, some_of

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "fit the confidences to images that are never learned, and promise an error rate"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add(
        "source", nargs="?", metavar="SOURCE", help="labelled images (default: the model's holdout)"
    )
    add(
        "--max-error",
        type=fraction,
        metavar="RATE",
        help="mark as sure only answers of which at most this share is wrong, such as 0.05 "
        "(default: with SOURCE the model's own rate, and without it none)",
    )
    add("--group-by", metavar="COLUMN", help="as in learn, to leave out visits that were learned")
    add_encoder(command)
    add_reading(command)
    add_editing(command, device=False)


def _calibrate(model: ImageClassifier, args: Namespace) -> Outcome:
    former = getattr(skcl._holdout.holdout_of(model[-1]), "max_error", None)
    if args.source is None:
        model.calibrate(max_error=args.max_error)
    else:
        every = read_source(args.source, args)
        images = skcl.classifier.holdout_images(every, args.source)
        if len(images) < len(every):
            say(f"taking the {counted(len(images), 'image')} marked {images.splits[0]}")
        with reading_images(model, args):
            model.calibrate(images, max_error=former if args.max_error is None else args.max_error)
    facts = skcl.classifier.holdout_facts(model)
    assert facts is not None
    holdout = skcl.classifier.figures_on_new_images(model)[-1]
    lines = [f"Accuracy (%, with a 95% interval): {figure_line(holdout).strip()}"]
    if facts["max_error"] is None and former is not None:
        lines.append(f"The error rate of {former:g} is no longer promised. undo brings it back.")
    elif facts["max_error"] is None:
        lines.append("The confidences now follow the holdout. --max-error would promise a rate.")
    else:
        lines.append(promise_line(facts))
    if unchecked := facts["unchecked_classes"]:
        lines.append(
            f"The holdout has no image of {some_of(unchecked)}, and says nothing of those."
        )
    return Outcome(lines, facts | {key: holdout[key] for key in ("accuracy", "interval")})


def run(args: Namespace) -> None:
    edit(args, _calibrate, calibrates=True)
