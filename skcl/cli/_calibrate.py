"""``skcl calibrate``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._figures import figure_line, promise_line
from skcl.cli._models import read_split, reading_images
from skcl.cli._options import add_encoder, add_model, add_reading, fraction
from skcl.cli._output import some_of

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
    former_rate = (skcl.classifier.holdout_facts(model) or {}).get("max_error")
    if args.source is None:
        model.calibrate(max_error=args.max_error)
    else:
        images = read_split(args, skcl.classifier.holdout_images, "taking")
        with reading_images(model, args):
            model.calibrate(
                images, max_error=former_rate if args.max_error is None else args.max_error
            )

    facts = asdict(model.calibration_)
    holdout = skcl.classifier.figures_on_new_images(model)[-1]
    lines = [f"Accuracy (%, with a 95% interval): {figure_line(holdout).strip()}"]
    if facts["max_error"] is not None:
        lines.append(promise_line(facts))
    elif former_rate is not None:
        lines.append(
            f"The error rate of {former_rate:g} is no longer promised. undo brings it back."
        )
    else:
        lines.append("The confidences now follow the holdout. --max-error would promise a rate.")
    if facts["unchecked_classes"]:
        unchecked = some_of(facts["unchecked_classes"])
        lines.append(f"The holdout has no image of {unchecked}, and says nothing of those.")
    return Outcome(lines, facts | {key: holdout[key] for key in ("accuracy", "interval")})


def run(args: Namespace) -> None:
    edit(args, _calibrate)
