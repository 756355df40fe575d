"""``skcl score``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model, read_source, reading_images
from skcl.cli._options import add_encoder, add_json, add_model, add_reading, fraction
from skcl.cli._output import counted, say

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Record
    from skcl.inspection import Comparison

SUMMARY = "measure a model's accuracy, on labelled images or by leave-one-out"
BELOW_MINIMUM = 3  # the exit status
_LINES = 20  # of each list


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", nargs="?", metavar="SOURCE", help="labelled images (default: leave-one-out)")
    add("--against", metavar="OLD", help="another model, to see which images it gets differently")
    add(
        "--min-accuracy",
        type=fraction,
        metavar="A",
        help=f"exit with status {BELOW_MINIMUM} if the accuracy is below this, such as 0.9",
    )
    add_html(command)
    add_json(command)
    add_encoder(command)
    add_reading(command)


def _on_images(
    model: BaseEstimator, old: BaseEstimator | None, args: Namespace
) -> tuple[Comparison, list[Record]]:
    images = read_source(args.source, args)
    split = next((name for name in ("test", "val") if name in images.splits), None)
    if split is not None:
        images = images[images.splits == split]
        say(f"scoring the {counted(len(images), 'image')} marked {split}")
    labels = skcl.classifier.labels_for(model, images)
    pictures = skcl._images.as_pictures(images.paths)
    with reading_images(model, args):
        result = skcl.inspection.compare(model, pictures, labels, against=old)
    if seen := skcl.pipeline.count_learned(model, pictures):
        say(f"warning: the model has learned {seen} of these images, which flatters it")
    if unknown := sorted(set(labels).difference(model.classes_.tolist())):
        say(f"warning: the model has no label {skcl._core.some_of(unknown)}")
    return result, [{"path": path} for path in images.paths.tolist()]


def _left_out(model: BaseEstimator, old: BaseEstimator | None) -> tuple[Comparison, list[Record]]:
    inspection = skcl.inspection
    result = (
        inspection.leave_one_out(model) if old is None else inspection.compare_left_out(model, old)
    )
    return result, [{"id": i, "path": p} for i, p in zip(result.ids, result.paths, strict=True)]


def _facts(result: Comparison, images: list[Record]) -> Record:
    columns = {"label": result.labels, "predicted": result.predicted}
    lists = {"mistakes": np.flatnonzero(result.predicted != result.labels)}
    if result.predicted_before is not None:
        columns["predicted_before"] = result.predicted_before
        lists |= {"fixed": result.fixed, "broken": result.broken}
    return result.to_dict() | {
        name: [images[i] | {k: column[i].item() for k, column in columns.items()} for i in rows]
        for name, rows in lists.items()
    }


def _figure(entry: Record) -> str:
    low, high = (100 * value for value in entry["interval"])
    before = f", was {100 * entry['accuracy_before']:.1f}" if "accuracy_before" in entry else ""
    return f"{100 * entry['accuracy']:5.1f} ({low:.1f} to {high:.1f}) of {entry['count']}{before}"


def _print_list(title: str, lines: list[str], limit: int | None = _LINES) -> None:
    if lines:
        print(f"\n{title}:", *lines[:limit], sep="\n  ")
    if limit is not None and len(lines) > limit:
        print(f"  and {len(lines) - limit} more, which --json and --html have")


def _print(facts: Record, title: str) -> None:
    print(f"{title} (%, with a 95% interval): {_figure(facts).strip()}")
    classes = [f"{_figure(entry):44}{entry['label']}" for entry in facts["classes"]]
    _print_list("Classes, worst first", classes, None)
    confusions = [f"{c['count']:5}  {c['label']} -> {c['predicted']}" for c in facts["confusions"]]
    _print_list("Confusions", confusions, 10)
    for name in ("fixed", "broken"):
        rows = facts.get(name, [])
        lines = [
            f"{r['path'] or r['id']}: {r['predicted_before']} -> {r['predicted']}" for r in rows
        ]
        _print_list(f"{name.title()} {len(rows)}", lines)


def run(args: Namespace) -> int:
    model = open_model(args.model, args.device)
    old = None if args.against is None else open_model(args.against, args.device)
    result, images = _left_out(model, old) if args.source is None else _on_images(model, old, args)
    facts = _facts(result, images) | {"leave_one_out": args.source is None}
    title = "Leave-one-out accuracy" if args.source is None else "Accuracy"
    if args.html is not None:
        write_page(args.html, "score", title=f"{title} of {args.model}", **facts)
    if args.json:
        print(json.dumps(facts))
    else:
        _print(facts, title)
    if args.min_accuracy is not None and result.accuracy < args.min_accuracy:
        say(f"the accuracy, {result.accuracy:.4f}, is below the minimum of {args.min_accuracy}")
        return BELOW_MINIMUM
    return 0
