"""``skcl history``."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

import skcl
from skcl.cli._figures import share_right
from skcl.cli._models import open_model
from skcl.cli._options import add_json, add_model
from skcl.cli._output import figure_for

SUMMARY = "list the changes that were made to a model, oldest first"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    command.add_argument("--plot", metavar="FILE", help="also draw the learning curve")
    add_json(command, "a JSON list instead")


def run(args: Namespace) -> None:
    figure = None if args.plot is None else figure_for(args.plot, (7, 4))
    entries = open_model(args.model).history()
    if figure is not None:
        skcl.plotting.HistoryDisplay.from_result(entries, ax=figure.subplots())
        figure.savefig(args.plot)
    if args.json:
        print(json.dumps([asdict(entry) | {"interval": entry.interval} for entry in entries]))
        return
    print(f"{'time':18}{'action':9}{'images':>7}  {'right before learning (%)':32}batch")
    for entry in skcl.classifier.with_answers_joined(entries):
        time = (entry.time or "-")[:16].replace("T", " ")
        score = share_right(entry.n_right, entry.n_scored) if entry.n_scored else ""
        print(
            f"{time:18}{entry.action:9}{entry.n_images:7}  {score:32}{entry.batch or ''}".rstrip()
        )
