"""``skcl suggest``."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import skcl
from skcl.cli._models import (
    new_model,
    open_model,
    read_source,
    reading_images,
    refuse_other_options,
)
from skcl.cli._options import (
    add_bands_and_range,
    add_encoder,
    add_json,
    add_model,
    add_multilabel,
    add_reading,
    positive,
)
from skcl.cli._output import counted, print_csv, say

SUMMARY = "choose the images whose labels will help most, as a CSV to fill in"
_COLUMNS = ("path", "label", "guess", "guess_confidence")


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_argument
    add("source", metavar="INBOX", help="a folder of unlabelled images, or a CSV manifest")
    add("-n", type=positive, default=50, metavar="N", help="how many (default: 50)")
    add_json(command, "a JSON list instead")
    add_encoder(command, "if there is no model yet, or its own has moved")
    add_multilabel(command)
    add_bands_and_range(command)
    add_reading(command, labelled=False)


def _print(rows: list[dict[str, Any]], args: Namespace) -> None:
    if args.json:
        print(json.dumps(rows))
    else:
        print_csv(_COLUMNS, rows)


def run(args: Namespace) -> None:
    if Path(args.model).expanduser().exists():
        model = open_model(args.model, args.device)
        refuse_other_options(model, args)
    elif args.encoder is not None:
        model = new_model(args)
    else:
        raise FileNotFoundError(
            f"There is no model file {args.model}. To choose the first images for a new one, give "
            "its encoder, such as --encoder clip."
        )
    if skcl.datasets.is_empty_folder(args.source):
        _print([], args)
        return
    paths = read_source(args.source, args, labelled=False).paths
    has_tags = skcl.classifier.has_tags(model)  # for which an empty cell would mean no tag
    with reading_images(model, args):
        picks, chosen = skcl.inspection.suggest_with_inputs(model, paths, args.n)
        # Whole paths, so that the table can be saved in any folder.
        empty = dict.fromkeys(_COLUMNS) | {"label": "?" if has_tags else None}
        rows = [empty | {"path": os.path.abspath(paths[i])} for i in picks]
        if rows and skcl.classifier.can_answer(model):
            answers = model.answer(chosen)
            for row, answer in zip(rows, answers, strict=True):
                guess = ";".join(map(str, answer["labels"])) if has_tags else answer["label"]
                row.update(guess=guess, guess_confidence=answer["confidence"])
    _print(rows, args)
    if len(rows) < min(args.n, len(paths)):
        say("the other images are copies, or are learned, forgotten or in the holdout")
    say(
        f"chose {len(rows)} of {counted(len(paths), 'image')}. Fill in the column label, and give "
        f"the table to skcl learn; it passes over rows that are left {'?' if has_tags else 'empty'}"
    )
