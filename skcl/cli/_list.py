"""``skcl list``."""

import json
import os
from argparse import ArgumentParser, Namespace

import skcl
from skcl.cli._models import open_model, typed_labels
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
    images, n_unlisted = model.images(), skcl.classifier.n_unlisted(model)
    if n_unlisted:
        say(f"the model has no id for {counted(n_unlisted, 'row')} that it no longer holds")
    if args.label:
        labels = typed_labels(model, args.label)
        known = {*skcl.classifier.classes_of(model), *(image["label"] for image in images)}
        unknown = [label for label in labels if label not in known]
        if unknown:
            raise ValueError(f"The model has no label {some_of(unknown)}.")
        wanted = {*labels, *skcl.classifier.labels_with(model, labels)}
        images = [image for image in images if image["label"] in wanted]
    if model.encoder_ is not None and any(image["path"] is None for image in images):
        say("some images have no path; skcl learn notes it when it next sees them")
    for image in images:
        image["exists"] = image["path"] and os.path.exists(image["path"])
    if args.json:
        print(json.dumps(images))
    else:
        print_csv(_COLUMNS, (image | {"label": str(image["label"])} for image in images))
