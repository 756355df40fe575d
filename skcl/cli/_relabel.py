"""``skcl relabel``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._models import typed_labels
from skcl.cli._options import add_encoding, add_model, name
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl._core import Label
    from skcl.classifier import ImageClassifier, RelabelReport

SUMMARY = "give learned images another label"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("images", nargs="*", metavar="PATH|ID", help="the files need not exist")
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--to",
        type=name,
        metavar="LABEL",
        help="their right label, or all their tags with ; between",
    )
    add("--from", dest="file", metavar="CSV", help="the audit's output, or ids or paths and labels")
    command.add_argument("--label-column", metavar="NAME", help="the header of the right labels")
    add_encoding(command)
    add_editing(command)


def _typed_label(model: ImageClassifier, text: str) -> Label:
    if not skcl.classifier.has_tags(model):
        return typed_labels(model, [text])[0]
    tags = list(map(str, skcl.classifier.classes_of(model)))
    return skcl.datasets.labels_in_lists([text], lambda row: "--to", tags)[0] or "?"


def _relabel(model: ImageClassifier, args: Namespace) -> Outcome:
    if bool(args.images) == (args.file is not None):
        raise ValueError("Give images and --to LABEL, or only --from CSV.")
    if args.file is None:
        model.relabel(args.images, [_typed_label(model, args.to)] * len(args.images))
    else:
        model.relabel_from(args.file, encoding=args.encoding, label_column=args.label_column)
    report: RelabelReport = model.report_

    lines = [
        f"{row['path'] or row['id']}: {row['label']} -> {row['new_label']}"
        for row in report.relabelled
    ]
    lines.append(f"Relabelled {counted(report.n_relabelled, 'image')}.")
    if report.confirmed:
        lines.append(
            f"Confirmed {counted(report.n_confirmed, 'label')}, which audit now passes over."
        )
    return Outcome(lines, asdict(report))


def run(args: Namespace) -> None:
    edit(args, _relabel)
