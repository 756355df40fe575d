"""Corrections of images, made so that a later `learn` on the same folders keeps them."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from skcl._core import ByLabel, Data, Label, check_labels, check_row_labels, some_of
from skcl._holdout import give_holdout, holdout_of
from skcl._images import digest_at
from skcl._store import Row, Store
from skcl.classifier._calibrating import holdout_rows
from skcl.classifier._history import count_images, count_labelled
from skcl.classifier._labels import classes_of, labels_from_file, renames_of, warn_of_look_alikes
from skcl.classifier._names import add_names, drop_unused_names, reword
from skcl.datasets import plain_name, read_corrections
from skcl.pipeline import (
    IncrementalPipeline,
    by_digest,
    caches_of,
    capabilities_of,
    copy_of,
    names_of,
    rows_called,
    rows_named,
)


def rows_to_correct(model: IncrementalPipeline, names: Sequence[str]) -> list[list[Row]]:
    if not (able := capabilities_of(model)).corrects_rows:
        able.require_rows("Correcting an image")
    return rows_called(model, names)


def require_found(names: Sequence[str], found: Sequence[Sequence[Row]]) -> None:
    if lost := [name for name, rows in zip(names, found, strict=True) if not rows]:
        raise ValueError(f"The model has no image {some_of(lost)}. skcl list shows those it has.")


def warn_of_lost(names: Sequence[str], file: Path) -> None:
    if names:
        message = f"The model has no image {some_of(names)}, so {file} is applied without that."
        warnings.warn(message, stacklevel=4)


def remove(
    model: IncrementalPipeline, rows: Sequence[Row], files: Mapping[str | None, object] = {}
) -> None:
    """Take rows out. One that is only in the sums needs its image: from `files`, by digest."""
    dropped = capabilities_of(model).rows.dropped.having("id", [row.id for row in rows])
    again = {}
    for row in dropped:
        if row.digest in files or (row.digest and digest_at(row.path) == row.digest):
            again[row.id] = files.get(row.digest, row.path), row.label, row.weight
    if again:
        model.forget(*map(list, zip(*again.values(), strict=True)))
    if rest := [row.id for row in rows if row.id not in again]:
        model.forget_ids(rest)


def remove_copies(model: IncrementalPipeline, copies: Sequence[Row]) -> None:
    """Remove rows of images that have another row, which then stands for their folders too."""
    remove(model, copies)
    able, changes = capabilities_of(model), {}
    staying = by_digest(able.rows, (copy.digest for copy in copies))
    for digest, gone in _grouped(copies).items():
        if staying[digest]:
            heir = next(
                (r for r in staying[digest] if r.label == gone[0].label), staying[digest][0]
            )
            folders = [label for row in (heir, *gone) for label in row.filed_under]
            changes[heir.id] = {"filed_under": list(dict.fromkeys(folders))}
    able.describe_rows(able.rows.updated(changes))


def _grouped(rows: Iterable[Row]) -> dict[str | None, list[Row]]:
    groups: dict[str | None, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.digest, []).append(row)
    return groups


def count_once(model: IncrementalPipeline, former: Mapping[str, object]) -> None:
    """Leave one row of an image whose labels have become one. `former` has each changed id's."""
    able = capabilities_of(model)
    digests = (row.digest for row in able.rows.having("id", former) if able.corrects_rows)
    copies = []
    for rows in by_digest(able.rows, digests).values():
        first: dict[Label, object] = {}
        for row in sorted(rows, key=lambda row: row.id in former):
            was = former.get(row.id, row.label)
            if first.setdefault(row.label, was) != was:
                copies.append(row)
    if copies:
        remove_copies(model, copies)


def rows_at(rows: Store, names: Sequence[str]) -> dict[str, list[Row]]:
    """Return those of a holdout's `rows` that each path, digest or folder stands for, if any."""
    if not len(rows):
        return {}
    named = dict(zip(names, rows_named(rows, names), strict=True))
    for name in names:
        if not named[name] and not os.path.isfile(name):
            inside = os.path.join(os.path.abspath(name), "")
            named[name] = [row for row in rows if (row.path or "").startswith(inside)]
    return {name: some for name, some in named.items() if some}


def drop_from_holdout(model: IncrementalPipeline, rows: Sequence[Row]) -> None:
    if (holdout := holdout_of(model[-1])) is not None:
        give_holdout(model[-1], holdout.without([row.id for row in rows]))


def _mark(model: IncrementalPipeline, ids: Iterable[str], confirmed: bool) -> int:
    able = capabilities_of(model)
    changed = [row for row in able.rows.having("id", ids) if row.confirmed != confirmed]
    able.describe_rows(able.rows.updated({row.id: {"confirmed": confirmed} for row in changed}))
    return count_images(changed)


def confirm(model: IncrementalPipeline, images: Data) -> int:
    """Mark the labels of images as checked, and return how many were not before."""
    names = names_of([images] if isinstance(images, str | os.PathLike) else images)
    require_found(names, found := rows_to_correct(model, names))
    return _mark(model, (row.id for rows in found for row in rows), confirmed=True)


def _relabel(model: IncrementalPipeline, wanted: Iterable[tuple[Row, Label]]) -> int:
    labels, former = dict[str, Label](), {}
    for row, label in wanted:
        if labels.setdefault(row.id, label) != label:
            raise ValueError(f"{row.path or row.id} is given two labels.")
        if label != row.label:
            former[row.id] = row.label
    n_images = count_images(capabilities_of(model).rows.having("id", former))
    if former:
        new = [labels[row_id] for row_id in former]
        warn_of_look_alikes(set(classes_of(model)).difference(former.values()), new)
        add_names(model, new)
        _mark(model, former, confirmed=False)
        model.relabel(list(former), new)
        count_once(model, former)
        drop_unused_names(model, former.values())
    return n_images


def relabel(model: IncrementalPipeline, images: Data, labels: Data) -> int:
    """Give images other labels, and return how many changed."""
    names = names_of(images)
    found, y = (
        rows_to_correct(model, names),
        check_row_labels(labels, len(names), "labels").tolist(),
    )
    lost = [name for name, rows in zip(names, found, strict=True) if not rows]
    if aside := rows_at(holdout_rows(model), lost):
        raise ValueError(
            f"{some_of(aside)} is in the holdout. Correct its label in the source, and calibrate "
            "on that again."
        )
    require_found(names, found)
    return _relabel(model, ((r, label) for rows, label in zip(found, y, strict=True) for r in rows))


def relabel_from(
    model: IncrementalPipeline, file: Path, encoding: str | None, label_column: str | None
) -> tuple[int, int]:
    """As `relabel`, from a table. An image that the model no longer has is reported.

    An image is confirmed if the table suggests the label that it shows. Returns both counts.
    """
    corrections, column, unused = read_corrections(file, encoding, label_column, classes_of(model))
    names = [correction.image for correction in corrections]
    found, wanted, right = rows_to_correct(model, names), [], []
    if not any(found):
        require_found(names, found)
    labels = labels_from_file(
        model, [correction.label or correction.shown for correction in corrections]
    )
    for (_, new, shown, line), rows, label in zip(corrections, found, labels, strict=True):
        now = {plain_name(str(row.label)) for row in rows}
        if rows and shown and shown != new and not {shown, new} & now:
            raise ValueError(
                f"{file}, line {line}: the model's label is {min(now)!r}, not {shown!r}. Put "
                "corrections in the column suggested, or audit again."
            )
        wanted += [(row, label) for row in rows if new]
        right += [row.id for row in rows if new == shown and row.label == label]
    if unused and not right and all(row.label == label for row, label in wanted):
        raise ValueError(
            f"The column {column!r} of {file} corrects nothing. If the right labels are in "
            f"{some_of(unused)}, say so with --label-column (label_column= in Python)."
        )
    if unused:
        message = f"The labels are from {column!r} in {file}; {some_of(unused)} is not used."
        warnings.warn(message, stacklevel=2)
    pairs = zip(corrections, found, strict=True)
    warn_of_lost([c.image for c, rows in pairs if c.label and not rows], file)
    return _relabel(model, wanted), _mark(model, right, confirmed=True)


def rename(model: IncrementalPipeline, mapping: ByLabel[Label]) -> int:
    """Change labels, and return how many images have one of them."""
    classes, able = classes_of(model), capabilities_of(model)
    former = {row.id: row.label for row in able.rows.having("label", mapping)}
    n_images = count_labelled(model, mapping)
    model.rename_classes(mapping)
    new = [v for v in check_labels(list(mapping.values())).tolist() if v not in classes]
    warn_of_look_alikes(set(classes).difference(mapping), new)
    count_once(model, former)
    reword(model, new)
    return n_images


def _take_groups(model: IncrementalPipeline, theirs: Store) -> None:
    """Give the images that have no group the one that they have in `theirs`."""
    able, groups = capabilities_of(model), {row.id: row.group for row in theirs if row.group}
    lacking = [row.id for row in able.rows.having("id", groups) if row.group is None]
    if lacking and able.takes_groups:
        able.regroup({row_id: groups[row_id] for row_id in lacking})


def _follow_renames(model: IncrementalPipeline, other: IncrementalPipeline) -> None:
    """Rename those of the model's classes that `other` has renamed."""
    classes = set(classes_of(model))
    if mapping := {old: now for old, now in renames_of(other).items() if old in classes}:
        rename(model, mapping)


def merge(model: IncrementalPipeline, other: IncrementalPipeline) -> None:
    """Add another model. What either of them has renamed, or forgotten for good, stays so."""
    other = copy_of(other)
    _follow_renames(other, model)
    _follow_renames(model, other)
    banned = model.state_.banned | other.state_.banned
    ours = set(capabilities_of(model).rows.column("id"))
    model.merge(other)
    theirs = capabilities_of(other).rows.column("id")
    count_once(model, {row_id: None for row_id in theirs if row_id not in ours})
    remove(model, capabilities_of(model).rows.having("digest", banned))
    drop_from_holdout(model, holdout_rows(model).having("digest", banned))
    if capabilities_of(other).rows.has_any("group"):
        _take_groups(model, capabilities_of(other).rows)
    model.state_ = model.state_.banning(banned).with_caches(caches_of(other))
