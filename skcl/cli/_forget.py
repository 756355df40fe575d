"""``skcl forget``."""

from argparse import ArgumentParser, Namespace

import skcl
from skcl.cli._models import as_labels, require_classifier
from skcl.cli._options import add_device, add_model

SUMMARY = "remove every image of a label from a model"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument(
        "--label", action="append", required=True, metavar="NAME", help="may be repeated"
    )
    add_device(command)


def run(args: Namespace) -> None:
    with skcl.persistence.editing(args.model, args.device) as model:
        require_classifier(model)
        model.forget_classes(as_labels(model, args.label))
    fusion = isinstance(skcl.pipeline.classifier_of(model), skcl.RAILFusion)
    print(
        f"Forgot {', '.join(args.label)}{', which is now predicted zero-shot' if fusion else ''}."
    )
