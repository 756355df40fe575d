"""``skcl list``."""

import json
import os
from argparse import ArgumentParser, Namespace

import skcl
from skcl.cli._models import as_labels, require_classifier
from skcl.cli._options import add_json, add_model
from skcl.cli._output import counted, print_csv, say, some_of

SUMMARY = "list the images that a model has learned, as CSV"
_COLUMNS = ("id", "label", "path", "date", "exists")


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("--label", action="append", metavar="NAME", help="only these classes")
    add_json(command, "a JSON list instead")


def run(args: Namespace) -> None:
    model = skcl.pipeline.as_pipeline(skcl.load(args.model))
    require_classifier(model)
    rows, classes = skcl.pipeline.rows_of(model), getattr(model, "classes_", None)
    total = 0 if classes is None else model[-1].class_count_.sum()
    if (unlisted := round(total - sum(entry.weight for entry in rows.values()))) > 0:
        say(f"the model has no id for {counted(unlisted, 'row')} that it no longer holds")
    if args.label:
        labels = as_labels(model, args.label)
        if unknown := [label for label in labels if classes is None or label not in classes]:
            raise ValueError(f"The model has no label {some_of(unknown)}.")
        rows = {row_id: entry for row_id, entry in rows.items() if entry.label in labels}
    if skcl.pipeline.embedder_of(model) and any(entry.path is None for entry in rows.values()):
        say("some images have no path; skcl learn notes it when it next sees them")
    table = [
        [row_id, e.label, e.path, e.date, None if e.path is None else os.path.exists(e.path)]
        for row_id, e in rows.items()
    ]
    if args.json:
        print(json.dumps([dict(zip(_COLUMNS, row, strict=True)) for row in table]))
    else:
        print_csv(_COLUMNS, ([row_id, str(label), *rest] for row_id, label, *rest in table))
