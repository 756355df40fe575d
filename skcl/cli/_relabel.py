"""``skcl relabel``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, add_names, edit, row_facts
from skcl.cli._models import as_labels
from skcl.cli._options import add_encoding, add_model, name
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl._core import Label
    from skcl.datasets import Correction
    from skcl.pipeline import IncrementalPipeline

SUMMARY = "give learned images another label"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("images", nargs="*", metavar="PATH|ID", help="the files need not exist")
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--to", type=name, metavar="LABEL", help="their right label")
    add("--from", dest="file", metavar="CSV", help="the audit's output, or ids or paths and labels")
    add_encoding(command)
    add_editing(command)


def _corrections(args: Namespace) -> list[Correction]:
    if bool(args.images) == (args.file is not None):
        raise ValueError("Give images and --to LABEL, or only --from CSV.")
    if args.file is None:
        return [skcl.datasets.Correction(image, args.to) for image in args.images]
    return skcl.datasets.read_corrections(Path(args.file).expanduser(), args.encoding)


def _relabel(model: IncrementalPipeline, args: Namespace) -> Outcome:
    corrections = _corrections(args)
    found = skcl.pipeline.rows_named(model, [correction.image for correction in corrections])
    labels = as_labels(model, [correction.label or correction.shown for correction in corrections])
    rows, wanted = skcl.pipeline.rows_of(model), dict[str, "Label"]()
    for correction, ids, label in zip(corrections, found, labels, strict=True):
        now = {skcl.datasets.plain_name(str(rows[i].label)) for i in ids}
        if (
            correction.shown
            and not {correction.shown, correction.label} & now
            and correction.shown != correction.label
        ):
            raise ValueError(
                f"{args.file}, line {correction.line}: the model's label is {min(now)!r}, not "
                f"{correction.shown!r}. Put corrections in the column suggested, or audit again."
            )
        for row_id in ids if correction.label else ():
            if wanted.setdefault(row_id, label) != label:
                raise ValueError(f"{correction.image} is given two labels.")
    changes = {row_id: label for row_id, label in wanted.items() if label != rows[row_id].label}
    if changes:
        add_names(model, list(changes.values()))
        model.relabel(list(changes), list(changes.values()))
    lines = [f"{rows[i].path or i}: {rows[i].label} -> {label}" for i, label in changes.items()]
    facts = {"relabelled": [row_facts(i, rows[i]) | {"new_label": v} for i, v in changes.items()]}
    return Outcome([*lines, f"Relabelled {counted(len(changes), 'image')}."], facts, bool(changes))


def run(args: Namespace) -> None:
    edit(args, _relabel)
