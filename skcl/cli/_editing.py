"""What the commands that mend a model share: ``--dry-run``, and saying what changed."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import skcl
from skcl.cli._models import require_classifier
from skcl.cli._options import add_device, add_json

if TYPE_CHECKING:
    from skcl._core import Label, Record
    from skcl._images import Entry
    from skcl.pipeline import IncrementalPipeline


@dataclass
class Outcome:
    """What a command did, as text and as JSON."""

    lines: list[str]
    facts: Record
    changed: bool = True
    model: IncrementalPipeline | None = None  # if it made a new one


def add_editing(command: ArgumentParser, device: bool = True) -> None:
    command.add_argument(
        "--dry-run", action="store_true", help="say what would change; save nothing"
    )
    add_json(command)
    if device:
        add_device(command)


def edit(args: Namespace, change: Callable[[IncrementalPipeline, Namespace], Outcome]) -> None:
    """Load the model, `change` it, save it unless this is a dry run, and then report."""
    with skcl.persistence.locked(args.model, writing=not args.dry_run) as path:
        loaded = skcl.load(path, args.device)
        require_classifier(loaded)
        model = skcl.pipeline.as_pipeline(loaded)
        outcome = change(model, args)
        if outcome.changed and not args.dry_run:
            new = model if outcome.model is None else outcome.model
            bare = loaded is not model and len(new) == 1 and not new.state_.catalogue.entries
            skcl.save(new[-1] if bare else new, path, compact=skcl.persistence.is_compact(path))
    if args.json:
        print(json.dumps(outcome.facts | {"dry_run": args.dry_run}))
    else:
        print(
            "\n".join([*outcome.lines, *["This was a dry run: nothing is saved."] * args.dry_run])
        )


def row_facts(row_id: str, entry: Entry) -> Record:
    return {"id": row_id, "label": entry.label, "path": entry.path}


def add_names(model: IncrementalPipeline, labels: list[Label]) -> None:
    """Under fusion, embed those of `labels` that the vocabulary lacks."""
    skcl.pipeline.use_prompts(model, model.state_.prompts, labels)
