"""What the commands that mend a model share: ``--dry-run``, and saying what changed."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import skcl
from skcl.cli._figures import say_promise
from skcl.cli._options import add_device, add_json
from skcl.cli._output import PART_REMOVED, print_outcome, warn

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl.classifier import ImageClassifier


@dataclass
class Outcome:
    """What a command did, as text and as JSON."""

    lines: list[str]
    facts: Record


def add_editing(command: ArgumentParser, device: bool = True) -> None:
    command.add_argument(
        "--dry-run", action="store_true", help="say what would change; save nothing"
    )
    add_json(command)
    if device:
        add_device(command)


def edit(args: Namespace, change: Callable[[ImageClassifier, Namespace], Outcome]) -> None:
    """Load the model, `change` it, save it unless this is a dry run, and then report."""
    with skcl.persistence.locked(args.model, writing=not args.dry_run) as path:
        loaded = skcl.load(path, args.device)
        model = skcl.classifier.as_classifier(loaded)
        history = model.history()
        if args.dry_run:
            outcome = change(model.dry_run(), args)
            outcome.lines.append("This was a dry run: nothing is saved.")
        else:
            outcome = change(model, args)
        if model.history() != history:
            compact = skcl.persistence.is_compact(path)
            skcl.save(skcl.classifier.as_loaded(model, loaded), path, compact=compact)
            if args.command != "calibrate":
                say_promise(model)
        # An image that was forgotten before is no change, but may have been unpacked again.
        skcl.classifier.finish_forgetting(model)
    if args.quiet and PART_REMOVED in outcome.lines:
        warn(PART_REMOVED)
    print_outcome(args, outcome.facts | {"dry_run": args.dry_run}, outcome.lines)
