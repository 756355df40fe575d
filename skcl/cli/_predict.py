"""``skcl predict``."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

import skcl
from skcl.cli._models import read_source, reading_images, require_classifier
from skcl.cli._options import add_encoder, add_json, add_model, add_reading, positive
from skcl.cli._output import print_csv

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Label

SUMMARY = "label images, as CSV"
_IMAGES_AT_ONCE = 8192


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", metavar="SOURCE", help="a folder, a CSV manifest or one image")
    add("--top-k", type=positive, default=1, metavar="K", help="labels for each image")
    add_json(command, "a JSON list instead")
    add_encoder(command)
    add_reading(command, labelled=False)


def _ranked(model: BaseEstimator, paths: list[str], k: int) -> Iterator[list[tuple[Label, float]]]:
    """Yield the best `k` labels of each image, with their probabilities."""
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    for span in skcl._core.spans(len(paths), _IMAGES_AT_ONCE):
        for row in model.predict_proba(paths[span]):
            yield [(classes[i], float(row[i])) for i in (-row).argsort(kind="stable")[:k]]


def run(args: Namespace) -> None:
    model = skcl.load(args.model, args.device)
    require_classifier(model)
    paths = read_source(args.source, args, labelled=False).paths.tolist()
    with reading_images(model, args):
        # All at once, so that a failure prints no partial table.
        results = list(zip(paths, _ranked(model, paths, args.top_k), strict=True))

    if args.json:
        objects = []
        for path, ranked in results:
            top = [{"label": label, "confidence": confidence} for label, confidence in ranked]
            objects.append({"path": path, **top[0], "top": top})
        print(json.dumps(objects))
        return
    suffixes = ["", *(f"_{rank}" for rank in range(2, len(results[0][1]) + 1))]
    print_csv(
        ["path", *(name + suffix for suffix in suffixes for name in ("label", "confidence"))],
        ([path, *(c for label, p in ranked for c in (str(label), p))] for path, ranked in results),
    )
