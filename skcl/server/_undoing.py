"""Saying what an undo would do, before it is done."""

from collections import defaultdict
from pathlib import Path

from skcl._core import Label, some_of
from skcl._store import Row, Store
from skcl.classifier import ImageClassifier, classes_of, has_tags, rows_of

_MOST_GROUPS = 6  # of each kind of effect
_BESIDES_IMAGES = {
    "adapt": "Removes the encoder's adapted part, and brings back any earlier one.",
    "calibrate": "Brings back the earlier holdout and its rates, if there were any.",
    "refit": "Brings back the earlier method, encoder and settings.",
}


def _images(rows: list[Row]) -> str:
    if len(rows) > 1:
        return f"{len(rows):,} images"
    return Path(rows[0].path).name if rows[0].path else "1 image"


def _first_few(sentences: list[str]) -> list[str]:
    if len(sentences) <= _MOST_GROUPS + 1:
        return sentences
    return [*sentences[:_MOST_GROUPS], f"And {len(sentences) - _MOST_GROUPS} more like these."]


def _only_in(rows: Store, others: Store, verb: str) -> list[str]:
    by_label: dict[Label, list[Row]] = defaultdict(list)
    other_ids = set(others.column("id"))
    for row in rows:
        if row.id not in other_ids:
            by_label[row.label].append(row)
    return _first_few([f"{verb} {_images(some)} as {label!r}." for label, some in by_label.items()])


def _changed(now: Store, before: Store) -> list[str]:
    earlier = {row.id: row for row in before}
    moves: dict[tuple[Label, Label], list[Row]] = defaultdict(list)
    confirmed = []
    for row in now.having("id", earlier):
        if row.label != earlier[row.id].label:
            moves[row.label, earlier[row.id].label].append(row)
        elif row.confirmed and not earlier[row.id].confirmed:
            confirmed.append(row)
    sentences = _first_few(
        [
            f"Moves {_images(some)} from {new!r} back to {old!r}."
            for (new, old), some in moves.items()
        ]
    )
    if confirmed:
        sentences.append(f"Lets Review list {_images(confirmed)} again.")
    return sentences


def effects_of_undo(model: ImageClassifier) -> list[str]:
    """Return a sentence for each effect. Raises ValueError if there is no way back."""
    before = model.dry_run().undo()
    rows = rows_of(model)
    earlier_rows = rows_of(before)
    if has_tags(model):  # that a new tag was unknown for the other images goes without saying
        new_tags = set(map(str, classes_of(model))).difference(map(str, classes_of(before)))
        rows = rows.with_tags_changed(lambda tags: tags.without(new_tags & tags.unknown))
    effects = [
        *_only_in(rows, earlier_rows, "Unlearns"),
        *_only_in(earlier_rows, rows, "Brings back"),
        *_changed(rows, earlier_rows),
    ]
    classes = set(classes_of(model))
    earlier_classes = set(classes_of(before))
    removed = sorted(classes - earlier_classes)
    added = sorted(earlier_classes - classes)
    if removed:
        effects.append(f"Removes from the classes: {some_of(removed)}.")
    if added:
        effects.append(f"Adds to the classes: {some_of(added)}.")
    if before.report_.action in _BESIDES_IMAGES:
        effects.append(_BESIDES_IMAGES[before.report_.action])
    return effects
