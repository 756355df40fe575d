"""``skcl list``."""

import json
import os
from argparse import ArgumentParser, Namespace

import skcl
from skcl.cli._models import open_model
from skcl.cli._options import add_json, add_model
from skcl.cli._output import counted, print_csv, say, some_of

SUMMARY = "list the images that a model has learned, as CSV"
_COLUMNS = ("id", "label", "path", "date", "exists", "batch")


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("--label", action="append", metavar="NAME", help="only these classes")
    add_json(command, "a JSON list instead")


def run(args: Namespace) -> None:
    model = open_model(args.model)
    images, classes = model.images(), getattr(model, "classes_", None)
    total = 0 if classes is None else model[-1].class_count_.sum()
    weights = skcl.pipeline.capabilities_of(model).rows.column("weight")
    if (unlisted := round(total - sum(weights))) > 0:
        say(f"the model has no id for {counted(unlisted, 'row')} that it no longer holds")
    if args.label:
        labels = skcl.classifier.as_labels(model, args.label)
        if unknown := [label for label in labels if classes is None or label not in classes]:
            raise ValueError(f"The model has no label {some_of(unknown)}.")
        images = [image for image in images if image["label"] in labels]
    if skcl.pipeline.embedder_of(model) and any(image["path"] is None for image in images):
        say("some images have no path; skcl learn notes it when it next sees them")
    for image in images:
        image["exists"] = None if image["path"] is None else os.path.exists(image["path"])
    table = [[image[name] for name in _COLUMNS] for image in images]
    if args.json:
        print(json.dumps([dict(zip(_COLUMNS, row, strict=True)) for row in table]))
    else:
        print_csv(_COLUMNS, ([row_id, str(label), *rest] for row_id, label, *rest in table))
