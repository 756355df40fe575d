"""``skcl audit``."""

from __future__ import annotations

import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import skcl
from skcl.cli._html import add_html, write_page
from skcl.cli._models import open_model
from skcl.cli._options import add_device, add_json, add_model
from skcl.cli._output import counted, print_csv, say

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier

SUMMARY = "find labels that look wrong, duplicates, and classes that look like one, as CSV"
_COLUMNS = ("finding", "id", "path", "label", "suggested", "margin", "other")


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_html(command, "a report with the picture of each finding")
    add_json(command)
    add_device(command)


def _rows(facts: Record) -> Iterator[Record]:
    """Yield one table of all findings. Only suspects have a suggestion, which relabel reads."""
    yield from ({"finding": "suspect", **row} for row in facts["suspects"])
    for finding, key in (("two labels", "conflicts"), ("near duplicate", "duplicates")):
        for pair in facts[key]:
            one, other = pair["images"]
            yield {"finding": finding, **one, "other": other["path"] or other["id"]}
    for pair in facts["alike_classes"]:
        yield {"finding": "alike classes", "label": pair["labels"][0], "other": pair["labels"][1]}


def _write(args: Namespace, model: ImageClassifier, facts: Record) -> None:
    path = str(Path(args.model).expanduser().absolute())
    write_page(
        args.html,
        "audit",
        model,
        title=f"Audit of {args.model}",
        quoted_model=f'"{path}"' if os.name == "nt" else shlex.quote(path),
        **facts,
    )


def run(args: Namespace) -> None:
    model = open_model(args.model, args.device)
    facts = skcl.inspection.audit(model).to_dict()
    if args.html is not None:
        _write(args, model, facts)
    if args.json:
        print(json.dumps(facts))
    else:
        print_csv(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in _rows(facts)))
    say(
        f"{counted(len(facts['suspects']), 'suspect label')}, "
        f"{counted(len(facts['conflicts']), 'image')} under two labels, "
        f"{counted(len(facts['duplicates']), 'near duplicate')}, "
        f"{counted(len(facts['alike_classes']), 'pair')} of classes that look like one"
    )
