"""What the commands that mend a model share: ``--dry-run``, and saying what changed."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import skcl
from skcl.cli._figures import say_promise
from skcl.cli._options import add_device, add_json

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


def edit(
    args: Namespace,
    change: Callable[[ImageClassifier, Namespace], Outcome],
    calibrates: bool = False,
) -> None:
    """Load the model, `change` it, save it unless this is a dry run, and then report."""
    with skcl.persistence.locked(args.model, writing=not args.dry_run) as path:
        loaded = skcl.load(path, args.device)
        model = skcl.classifier.image_classifier(loaded)
        embedder, before = skcl.pipeline.embedder_of(model), model.history()
        if args.dry_run:
            skcl.classifier.start_dry_run(model)
        outcome = change(model, args)
        if model.history() != before and not args.dry_run:
            saved = model if embedder else skcl.classifier.as_loaded(model, loaded)
            skcl.save(saved, path, compact=skcl.persistence.is_compact(path))
            if not calibrates:
                say_promise(model)
        elif not args.dry_run:  # an image that was forgotten before may have been unpacked again
            skcl.classifier.finish_forgetting(model)
    if args.json:
        print(json.dumps(outcome.facts | {"dry_run": args.dry_run}))
    else:
        print(
            "\n".join([*outcome.lines, *["This was a dry run: nothing is saved."] * args.dry_run])
        )


def images_by_id(model: ImageClassifier) -> dict[str, Record]:
    """Return the ``id``, ``label`` and ``path`` of each image, to see what a change does."""
    return {row["id"]: {k: row[k] for k in ("id", "label", "path")} for row in model.images()}
