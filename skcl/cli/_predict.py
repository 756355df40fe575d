"""``skcl predict``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import numpy as np

import skcl
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model, read_source, reading_images
from skcl.cli._options import add_encoder, add_json, add_model, add_reading, fraction, positive
from skcl.cli._output import print_csv

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Record

SUMMARY = "label images, as CSV"
_IMAGES_AT_ONCE = 8192


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", metavar="SOURCE", help="a folder, a CSV manifest or one image")
    add("--top-k", type=positive, default=1, metavar="K", help="labels for each image")
    add("--explain", type=positive, metavar="K", help="also give the K nearest learned images")
    add(
        "--unknown",
        type=fraction,
        metavar="RATE",
        help="give no label where the familiarity is below RATE, such as 0.05",
    )
    add_html(command)
    add_json(command, "a JSON list instead")
    add_encoder(command)
    add_reading(command, labelled=False)


def _answers(model: BaseEstimator, paths: list[str], args: Namespace) -> list[Record]:
    inspection, classifier = skcl.inspection, skcl.pipeline.classifier_of(model)
    option = "--explain" if args.explain else None if args.unknown is None else "--unknown"
    held = None if option is None else inspection.Holdings.of(model, option)
    features, answers = skcl.pipeline.features_of(model, paths), list["Record"]()
    probabilities, classes = classifier.predict_proba(features), classifier.classes_.tolist()
    for path, row in zip(paths, probabilities, strict=True):
        best = (-row).argsort(kind="stable")[: args.top_k]
        top = [{"label": classes[i], "confidence": float(row[i])} for i in best]
        answers.append({"path": path, **top[0], "top": top})
    if held is not None and args.unknown is not None:
        shares = inspection.familiarity_in(held, np.asarray(features)).tolist()
        for answer, share in zip(answers, shares, strict=True):
            unknown = {"label": None, "confidence": None} if share < args.unknown else {}
            answer.update(unknown, familiarity=share)
    if held is not None and args.explain:
        found = inspection.nearest_in(held, np.asarray(features), min(args.explain, len(held.ids)))
        columns = (c.tolist() for c in (found.ids, found.paths, found.labels, found.similarity))
        for answer, *examples in zip(answers, *columns, strict=True):
            keys = "id", "path", "label", "similarity"
            answer["nearest"] = [
                dict(zip(keys, e, strict=True)) for e in zip(*examples, strict=True)
            ]
    return answers


def _cells(answer: Record) -> Record:
    """Return an answer as one row of a table."""
    label = None if answer["label"] is None else str(answer["label"])
    cells = {"path": answer["path"], "label": label, "confidence": answer["confidence"]}
    for rank, guess in enumerate(answer["top"][1:], 2):
        cells |= {f"label_{rank}": str(guess["label"]), f"confidence_{rank}": guess["confidence"]}
    if "familiarity" in answer:
        cells["familiarity"] = answer["familiarity"]
    for rank, example in enumerate(answer.get("nearest", []), 1):
        cells[f"nearest_{rank}"] = example["path"] or example["id"]
        cells[f"nearest_label_{rank}"] = str(example["label"])
        cells[f"similarity_{rank}"] = example["similarity"]
    return cells


def run(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    paths = read_source(args.source, args, labelled=False).paths.tolist()
    with reading_images(model, args):
        # All before any is printed, so that a failure leaves no partial table.
        spans = skcl._core.spans(len(paths), _IMAGES_AT_ONCE)
        answers = [answer for span in spans for answer in _answers(model, paths[span], args)]
    if args.html is not None:
        write_page(args.html, "predict", title=f"Labels from {args.model}", answers=answers)
    if args.json:
        print(json.dumps(answers))
    else:
        print_csv(list(_cells(answers[0])), (list(_cells(answer).values()) for answer in answers))
