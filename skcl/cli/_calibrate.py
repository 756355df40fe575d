"""``skcl calibrate``."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._figures import figure_line, limit_line, promise_line
from skcl.cli._models import read_split, reading_images, typed_labels
from skcl.cli._options import add_encoder, add_model, add_reading, fraction
from skcl.cli._output import some_of

if TYPE_CHECKING:
    from skcl._core import Label, Record
    from skcl.classifier import ImageClassifier

SUMMARY = "fit the confidences to images that are never learned, and promise rates of error"


def _label_and_rate(text: str) -> tuple[str, float]:
    label, _, rate = text.rpartition("=")
    if not label.strip():
        raise ArgumentTypeError(f"expected a label and a rate, such as crack=0.02; got {text!r}")
    return label.strip(), fraction(rate)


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
        help="mark as sure only answers of which at most this share is wrong, such as 0.05",
    )
    add(
        "--max-miss",
        type=_label_and_rate,
        action="append",
        metavar="LABEL=RATE",
        help="answer with LABEL so readily that at most this share of it is missed, such as "
        "crack=0.02; may be repeated",
    )
    add("--group-by", metavar="COLUMN", help="as in learn, to leave out visits that were learned")
    add_encoder(command)
    add_reading(command)
    add_editing(command, device=False)


def _limits(model: ImageClassifier, args: Namespace, former: Record) -> dict[Label, float]:
    """Return the limits that are given, and those of the model's own that can still be shown."""
    classes = skcl.classifier.classes_of(model)
    kept = {
        limit["label"]: limit["max_miss"]
        for limit in former["limits"]
        if limit["holds"] or (args.source is not None and limit["label"] in classes)
    }
    pairs = args.max_miss or []
    given = {typed_labels(model, [name])[0]: rate for name, rate in pairs}
    if len(given) < len(pairs):
        raise ValueError("--max-miss names a label twice. Give each one rate.")
    return kept | given


def _calibrate(model: ImageClassifier, args: Namespace) -> Outcome:
    """What is not given stays as it was, unless nothing at all is given."""
    former = skcl.classifier.holdout_facts(model) or {"max_error": None, "limits": []}
    former_rate = former["max_error"]
    max_error = former_rate if args.max_error is None else args.max_error
    max_miss = _limits(model, args, former)
    if args.source is not None:
        images = read_split(args, skcl.classifier.holdout_images, "taking")
        with reading_images(model, args):
            model.calibrate(images, max_error=max_error, max_miss=max_miss)
    elif args.max_error is None and args.max_miss is None:
        model.calibrate()
    else:
        model.calibrate(max_error=max_error, max_miss=max_miss)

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
    lines += map(limit_line, facts["limits"])
    limited = {limit["label"] for limit in facts["limits"]}
    ended = [limit["label"] for limit in former["limits"] if limit["label"] not in limited]
    if ended:
        lines.append(f"Misses of {some_of(ended)} are no longer limited. undo brings that back.")
    if facts["unchecked_classes"]:
        unchecked = some_of(facts["unchecked_classes"])
        lines.append(f"The holdout has no image of {unchecked}, and says nothing of those.")
    return Outcome(lines, facts | {key: holdout[key] for key in ("accuracy", "interval")})


def run(args: Namespace) -> None:
    edit(args, _calibrate)
