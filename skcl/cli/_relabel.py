"""``skcl relabel``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit, images_by_id
from skcl.cli._options import add_encoding, add_model, name
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl.classifier import ImageClassifier

SUMMARY = "give learned images another label"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("images", nargs="*", metavar="PATH|ID", help="the files need not exist")
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--to", type=name, metavar="LABEL", help="their right label")
    add("--from", dest="file", metavar="CSV", help="the audit's output, or ids or paths and labels")
    command.add_argument("--label-column", metavar="NAME", help="the header of the right labels")
    add_encoding(command)
    add_editing(command)


def _confirmed(model: ImageClassifier) -> set[str]:
    return {row.id for row in skcl.pipeline.capabilities_of(model).rows.having("confirmed", [True])}


def _relabel(model: ImageClassifier, args: Namespace) -> Outcome:
    if bool(args.images) == (args.file is not None):
        raise ValueError("Give images and --to LABEL, or only --from CSV.")
    before, checked = images_by_id(model), _confirmed(model)
    if args.file is None:
        model.relabel(args.images, skcl.classifier.as_labels(model, [args.to]) * len(args.images))
    else:
        model.relabel_from(args.file, encoding=args.encoding, label_column=args.label_column)
    after = images_by_id(model)
    changed = [
        before[row_id] | {"new_label": row["label"]}
        for row_id, row in after.items()
        if row["label"] != before.get(row_id, row)["label"]
    ]
    lines = [f"{row['path'] or row['id']}: {row['label']} -> {row['new_label']}" for row in changed]
    count = model.history()[-1].n_images if after != before else 0
    lines.append(f"Relabelled {counted(count, 'image')}.")
    if confirmed := sorted(_confirmed(model) - checked):
        rows = skcl.pipeline.capabilities_of(model).rows.having("id", confirmed)
        count = skcl.classifier.count_images(rows)
        lines.append(f"Confirmed {counted(count, 'label')}, which audit now passes over.")
    return Outcome(lines, {"relabelled": changed, "confirmed": confirmed})


def run(args: Namespace) -> None:
    edit(args, _relabel)
