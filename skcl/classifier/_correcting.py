"""Corrections of labels, made so that a later `learn` on the same folders keeps them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from skcl._core import (
    ByLabel,
    Data,
    Label,
    check_renames,
    check_row_labels,
    check_tags,
    some_of,
    tags_in,
    with_columns,
)
from skcl._store import Row
from skcl.classifier._changes import Change
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import by_digest, count_images, digests_of, names_of, rows_named
from skcl.classifier._labels import labels_from_file, tag_labels, warn_of_look_alikes
from skcl.classifier._names import with_names, with_names_embedded, without_unused_names
from skcl.classifier._recognising import with_files_recognised
from skcl.classifier._removing import without_copies
from skcl.classifier._reports import RelabelReport, RenameReport
from skcl.classifier._state import ModelState
from skcl.datasets import plain_name, read_corrections
from skcl.pipeline import renames_after
from skcl.rail import corrects_rows


def require_correctable(state: ModelState) -> None:
    if not corrects_rows(state.head):
        state.head.require_rows("Correcting an image")


def refuse_lost(names: Sequence[str]) -> None:
    if names:
        raise ValueError(
            f"The model has no image {some_of(names)}. skcl list (images() in Python) shows "
            "those it has."
        )


def warn_of_lost(names: Sequence[str], file: Path) -> None:
    if names:
        message = f"The model has no image {some_of(names)}, so {file} is applied without that."
        warnings.warn(message, stacklevel=4)


def _look_up(
    state: ModelState, names: Sequence[str]
) -> tuple[ModelState, list[list[Row]], list[str]]:
    """Return the state that has the rows of some ids or paths, those rows, and the lost names."""
    require_correctable(state)
    state = with_files_recognised(state, names)
    rows_of_names = rows_named(state.rows, names)
    lost = [name for name, rows in zip(names, rows_of_names, strict=True) if not rows]
    return state, rows_of_names, lost


def required_rows(state: ModelState, names: Sequence[str]) -> tuple[ModelState, list[Row]]:
    """As `_look_up`, with the rows in one list. Refuse a name that has none."""
    state, rows_of_names, lost = _look_up(state, names)
    refuse_lost(lost)
    return state, [row for rows in rows_of_names for row in rows]


def counted_once(state: ModelState, former_labels: Mapping[str, object]) -> ModelState:
    """Leave one row of an image whose labels have become one. `former_labels` are by id."""
    if not corrects_rows(state.head):
        return state
    changed_images = digests_of(state.rows.having("id", former_labels))
    copies = []
    for rows in by_digest(state.rows, changed_images).values():
        origin_of_label: dict[Label, object] = {}
        for row in sorted(rows, key=lambda row: row.id in former_labels):
            origin = former_labels.get(row.id, row.label)
            if origin_of_label.setdefault(row.label, origin) != origin:
                copies.append(row)
    return without_copies(state, copies)


def _corrected(
    state: ModelState, wanted: Iterable[tuple[Row, Label]], checked: Iterable[Row] = ()
) -> Change:
    """Give rows the `wanted` labels, and then mark the `checked` ones as confirmed."""
    labels: dict[str, Label] = {}
    changed: dict[str, Row] = {}
    for row, label in wanted:
        if labels.setdefault(row.id, label) != label:
            raise ValueError(f"{row.path or row.id} is given two labels.")
        if label != row.label:
            changed[row.id] = row
    if changed:
        old_labels = {row.id: row.label for row in changed.values()}
        new_labels = [labels[row_id] for row_id in changed]
        arriving = tags_in(new_labels) if state.has_tags else new_labels
        staying = set(state.classes).difference(() if state.has_tags else old_labels.values())
        warn_of_look_alikes(staying, arriving)
        state = with_names(state, new_labels)
        state = state.with_cells(
            {r.id: {"confirmed": False} for r in changed.values() if r.confirmed}
        )
        state = state.with_head(state.head_copy().relabel(list(changed), new_labels))
        state = without_unused_names(counted_once(state, old_labels), old_labels.values())

    confirmed = [r for r in state.rows.having("id", (row.id for row in checked)) if not r.confirmed]
    state = state.with_cells({row.id: {"confirmed": True} for row in confirmed})
    report = RelabelReport(
        relabelled=[
            {"id": row.id, "label": row.label, "path": row.path, "new_label": labels[row.id]}
            for row in changed.values()
        ],
        confirmed=sorted(row.id for row in confirmed),
        n_relabelled=count_images(changed.values()),
        n_confirmed=count_images(confirmed),
    )
    entry = None
    if changed:
        entry = HistoryEntry.now("relabel", report.n_relabelled)
    elif confirmed:
        entry = HistoryEntry.now("confirm", report.n_confirmed)
    return Change(state, entry, report)


def confirm(state: ModelState, images: Data) -> Change:
    state, rows = required_rows(state, names_of(images))
    return _corrected(state, [], rows)


def relabel(state: ModelState, images: Data, labels: Data, checked: bool = False) -> Change:
    """Give images other labels. If a person has `checked` those, they are also confirmed."""
    names = names_of(images)
    y: list[Label]
    if state.has_tags:
        tagging = check_tags(labels, len(names), state.classes, "labels")
        y, columns = tag_labels(tagging.labels), tagging.columns
    else:
        y, columns = check_row_labels(labels, len(names), "labels").tolist(), None
    state, rows_of_names, lost = _look_up(state, names)
    for name in lost:
        if any(rows_named(state.holdout_rows, [name])):
            raise ValueError(
                f"{name!r} is in the holdout. Correct its label in the source, and calibrate on "
                "that again."
            )
    refuse_lost(lost)
    wanted = [(row, label) for rows, label in zip(rows_of_names, y, strict=True) for row in rows]
    if columns is not None:  # the other tags stay as they are
        state = state.with_head(state.head_copy().add_tags(columns))
        labels_now = {
            row.id: row.label for row in state.rows.having("id", (r.id for r, _ in wanted))
        }
        wanted = [(row, with_columns(labels_now[row.id], label, columns)) for row, label in wanted]
    return _corrected(state, wanted, [row for row, _ in wanted if checked])


def relabel_from(
    state: ModelState, file: Path, encoding: str | None, label_column: str | None
) -> Change:
    """As `relabel`, from a table. An image that the model no longer has is reported.

    An image is confirmed if the table suggests the label that it shows.
    """
    corrections, column, unused = read_corrections(
        file, encoding, label_column, state.classes, state.has_tags
    )
    names = [correction.image for correction in corrections]
    state, rows_of_names, lost = _look_up(state, names)
    if not any(rows_of_names):
        refuse_lost(lost)
    texts = [correction.label or correction.shown for correction in corrections]
    labels = tag_labels(texts) if state.has_tags else labels_from_file(state.classes, texts)

    wanted, checked, not_applied = [], [], []
    for (name, new, shown, line), rows, label in zip(
        corrections, rows_of_names, labels, strict=True
    ):
        present = {plain_name(str(row.label)) for row in rows}
        if rows and shown and shown != new and not {shown, new} & present:
            raise ValueError(
                f"{file}, line {line}: the model's label is {min(present)!r}, not {shown!r}. Put "
                "corrections in the column suggested, or audit again."
            )
        if new:
            wanted += [(row, label) for row in rows]
            not_applied += [] if rows else [name]
        if new == shown:
            checked += [row for row in rows if row.label == label]

    if unused and not checked and all(row.label == label for row, label in wanted):
        raise ValueError(
            f"The column {column!r} of {file} corrects nothing. If the right labels are in "
            f"{some_of(unused)}, say so with --label-column (label_column= in Python)."
        )
    if unused:
        message = f"The labels are from {column!r} in {file}; {some_of(unused)} is not used."
        warnings.warn(message, stacklevel=2)
    warn_of_lost(not_applied, file)
    return _corrected(state, wanted, checked)


def rename(before: ModelState, mapping: ByLabel[Label]) -> Change:
    """Change labels in the head, the holdout and the prompts, and remember the old ones."""
    head = before.head_copy().rename_classes(mapping)
    new_label_of: ByLabel[Label] = check_renames(mapping)
    good = before.patches.label
    old_labels, new_labels = list(new_label_of), list(new_label_of.values())
    state = replace(
        before,
        head=head,
        prompts=before.prompts.renamed(new_label_of),
        patches=before.patches.changed(label=new_label_of.get(good, good)),
        renames=renames_after(before.renames, mapping),
        unasked=before.unasked.difference(old_labels, new_labels),
    )
    staying = set(before.classes).difference(old_labels)
    unknown = [label for label in new_labels if label not in before.classes]
    warn_of_look_alikes(staying, unknown)
    state = counted_once(
        state, {r.id: r.label for r in before.rows.having("label", before.labels_with(old_labels))}
    )
    # A class is embedded by its new name, unless descriptions stand for it.
    state = with_names_embedded(state, [v for v in unknown if v not in state.prompts.descriptions])

    joined = [label for label in dict.fromkeys(new_labels) if label in staying]
    report = RenameReport(n_images=before.n_images(old_labels), joined=joined)
    entry = None if old_labels == new_labels else HistoryEntry.now("rename", report.n_images)
    return Change(state, entry, report)


def edit_vocabulary(state: ModelState, method: str, argument: object) -> Change:
    """Call one of fusion's methods that change only its vocabulary."""
    if not state.has_vocabulary:
        raise ValueError(f"{method} needs a RAIL model on an encoder that embeds text.")
    head = getattr(state.head_copy(), method)(argument)
    return Change(state.with_head(head), HistoryEntry.now("edit", 0))
