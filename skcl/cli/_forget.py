"""``skcl forget``."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit, row_facts
from skcl.cli._models import as_labels
from skcl.cli._options import add_model
from skcl.cli._output import counted, say

if TYPE_CHECKING:
    from skcl.pipeline import IncrementalPipeline

SUMMARY = "remove a label's images, single images, or those whose files are gone"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--label", action="append", metavar="NAME", help="may be repeated")
    add(
        "--image",
        action="extend",
        nargs="+",
        metavar="PATH|ID",
        help="learn will pass over these from now on; the files need not exist",
    )
    add("--missing", action="store_true", help="every image whose file is no longer there")
    add_editing(command)


def _missing(model: IncrementalPipeline) -> list[str]:
    rows = skcl.pipeline.rows_of(model)
    paths = {row_id: entry.path for row_id, entry in rows.items() if entry.path is not None}
    if len(paths) < len(rows):
        say(f"the model has no path for {counted(len(rows) - len(paths), 'row')}, which stay")
    gone = [row_id for row_id, path in paths.items() if not os.path.exists(path)]
    if gone and len(gone) == len(rows):
        raise ValueError(
            f"None of the model's images is where it was, such as {paths[gone[0]]}. If they have "
            "moved, run skcl learn where they are now. Nothing was forgotten."
        )
    return gone


def _forget(model: IncrementalPipeline, args: Namespace) -> Outcome:
    rows = skcl.pipeline.rows_of(model)
    if args.label:
        labels = as_labels(model, args.label)
        model.forget_classes(labels)
        ids = [row_id for row_id, entry in rows.items() if entry.label in labels]
        fusion = isinstance(model[-1], skcl.RAILFusion)
        lines = [f"Forgot {', '.join(args.label)}{', which is now predicted zero-shot' * fusion}."]
    else:
        found = skcl.pipeline.rows_named(model, args.image or _missing(model))
        ids, rows = (
            list(dict.fromkeys(i for some in found for i in some)),
            skcl.pipeline.rows_of(model),
        )
        skcl.pipeline.forget_images(model, ids, for_good=not args.missing)
        lines = [f"{rows[i].path or i} ({rows[i].label})" for i in ids]
        lines.append(f"Forgot {counted(len(ids), 'image')}.")
    facts = {"forgotten": [row_facts(i, rows[i]) for i in ids]}
    return Outcome(lines, facts, changed=bool(ids or args.label))


def run(args: Namespace) -> None:
    edit(args, _forget)
