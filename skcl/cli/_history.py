"""``skcl history``."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from skcl.cli._models import open_model
from skcl.cli._options import add_json, add_model

SUMMARY = "list the changes that were made to a model, oldest first"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add_json(command, "a JSON list instead")


def run(args: Namespace) -> None:
    entries = open_model(args.model).history()
    if args.json:
        print(json.dumps([asdict(entry) for entry in entries]))
        return
    print(f"{'time':18}{'action':9}{'images':>7}  batch")
    for entry in entries:
        time = (entry.time or "-")[:16].replace("T", " ")
        print(f"{time:18}{entry.action:9}{entry.n_images:7}  {entry.batch or ''}".rstrip())
