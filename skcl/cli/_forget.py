"""``skcl forget``."""

from __future__ import annotations

import re
import warnings
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import skcl
from skcl.cli._editing import Outcome, add_editing, edit
from skcl.cli._options import add_encoding, add_model
from skcl.cli._output import counted

if TYPE_CHECKING:
    from skcl._core import Record
    from skcl._store import Row, Store
    from skcl.classifier import ImageClassifier

SUMMARY = "remove images for good: single ones, a label's, a batch, or those whose files are gone"


def add_options(command: ArgumentParser) -> None:
    add_model(command)
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--label", action="append", metavar="NAME", help="with its holdout images; may be repeated")
    add(
        "--image",
        action="extend",
        nargs="+",
        metavar="PATH|ID",
        help="images or folders, which learn will pass over from now on; they need not exist",
    )
    add("--from", dest="file", metavar="FILE", help="as --image, from a list of paths or ids")
    add("--batch", metavar="NAME", help="the images that were new in this batch")
    add("--missing", action="store_true", help="images that were deleted from their folders")
    add("--holdout", action="store_true", help="the images that calibrate kept, and its error rate")
    add_encoding(command)
    add_editing(command)


def _forget_missing(model: ImageClassifier) -> Outcome:
    """Return what there is to say of the images that stay."""
    missing = skcl.classifier.find_missing(model)
    with warnings.catch_warnings():
        for note in missing.notes:
            warnings.filterwarnings("ignore", re.escape(note))
        model.forget_missing()
    return Outcome(missing.notes, {"spared": missing.n_spared})


def _earlier_images(model: ImageClassifier, gone: list[Record]) -> Outcome:
    """Return what there is to say of other images that were learned at the paths of those gone."""
    paths = {row["path"] for row in gone} - {None}
    rows = skcl.pipeline.capabilities_of(model).rows.having("path", paths)
    remaining = sorted({str(row.path) for row in rows} - {r.path for r in rows if not r.replaced})
    lines = [
        f"An earlier image that was learned at {path} remains. Forget the path again to remove it."
        for path in remaining
    ]
    return Outcome(lines, {"earlier_images_at": remaining} if remaining else {})


def _removed(before: Store, after: Store) -> list[Row]:
    return list(before.without("id", after.column("id")))


def _forget(model: ImageClassifier, args: Namespace) -> Outcome:
    learned, aside = skcl.pipeline.capabilities_of(model).rows, skcl.classifier.holdout_rows(model)
    staying = Outcome([], {})
    if args.holdout:
        if skcl._holdout.holdout_of(model[-1]) is None:
            raise ValueError(f"{args.model} has no holdout.")
        model.forget_holdout()
    elif args.label:
        model.forget_classes(skcl.classifier.as_labels(model, args.label))
    elif args.batch is not None:
        model.forget_batch(args.batch)
    elif args.missing:
        staying = _forget_missing(model)
    elif args.file is not None:
        model.forget_from(args.file, encoding=args.encoding)
    else:
        model.forget_images(args.image)

    gone = _removed(learned, skcl.pipeline.capabilities_of(model).rows)
    gone_aside = _removed(aside, skcl.classifier.holdout_rows(model))
    n_images, n_aside = map(skcl.classifier.count_images, (gone, gone_aside))
    forgotten = skcl.classifier.forgotten_since_saved(model)
    n_others = len(forgotten - {row.digest for row in gone + gone_aside})
    listed = [{"id": row.id, "label": row.label, "path": row.path} for row in gone]
    if args.image or args.file is not None:
        staying = _earlier_images(model, listed)

    lines = [] if args.label else [f"{row.path or row.id} ({row.label})" for row in gone]
    facts: Record = {"forgotten": listed, "n_images": n_images}
    if n_aside:
        lines.append(f"Forgot {counted(n_aside, 'image')} of the holdout.")
        facts["from_holdout"] = n_aside
    if n_others:
        lines.append(f"Cleared what was left of {counted(n_others, 'image')} not in the model.")
        facts["not_in_model"] = n_others
    if args.label:
        named = ", which is now predicted zero-shot" * skcl.pipeline.capabilities_of(model).fused
        lines.append(f"Forgot {', '.join(args.label)}{named}.")
    elif gone or not lines:
        lines.append(f"Forgot {counted(n_images, 'image')}.")
    return Outcome(lines + staying.lines, facts | staying.facts)


def run(args: Namespace) -> None:
    edit(args, _forget)
