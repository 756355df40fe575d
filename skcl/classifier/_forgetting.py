"""Taking images out of a model, its holdout, and the holdouts that `undo` could bring back."""

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skcl._core import Data, check_labels, check_row_labels, some_of
from skcl._images import as_pictures, digest_at
from skcl._store import Row, Store
from skcl.classifier._adapted import without_stale_adaptation
from skcl.classifier._changes import Change, former_holdouts, rows_lost
from skcl.classifier._correcting import (
    refuse_lost,
    require_correctable,
    required_rows,
    warn_of_lost,
)
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import (
    by_digest,
    count_images,
    digests_of,
    names_of,
    rows_in_folder,
    rows_named,
)
from skcl.classifier._missing import deleted_among, find_missing
from skcl.classifier._names import without_unused_names
from skcl.classifier._recognising import has_rows_without_image, recognised, with_files_recognised
from skcl.classifier._removing import without_copies, without_held_out, without_rows
from skcl.classifier._reports import ForgetReport
from skcl.classifier._state import ModelState
from skcl.classifier._tagging import without_tags
from skcl.datasets import read_image_list, unpacked_folders
from skcl.rail import corrects_rows
from skcl.runtime import in_cache


def _change(
    before: ModelState,
    after: ModelState,
    elsewhere: Iterable[Row] = (),
    notes: Iterable[str] = (),
    n_spared: int = 0,
) -> Change:
    """Describe a forget. Images `elsewhere` are in a former holdout, a cache or a copy."""
    learned = rows_lost(before.rows, after.rows)
    after = without_stale_adaptation(after)
    held_out = rows_lost(before.holdout_rows, after.holdout_rows)
    staying = after.digests
    others = [row for row in elsewhere if row.digest not in staying]
    at_same_paths = after.rows.having("path", {row.path for row in learned} - {None})
    in_use = {row.path for row in at_same_paths if not row.replaced}
    report = ForgetReport(
        forgotten=[{"id": row.id, "label": row.label, "path": row.path} for row in learned],
        n_images=count_images(learned),
        from_holdout=count_images(held_out),
        not_in_model=len({r.digest for r in others} - {r.digest for r in learned + held_out}),
        earlier_images_at=sorted({str(r.path) for r in at_same_paths if r.path not in in_use}),
        spared=n_spared,
        notes=list(notes),
        removed_adapted_part=not after.adapted_like(before),
    )
    erased = learned + held_out + others
    is_changed = (
        after.rows is not before.rows
        or after.holdout is not before.holdout
        or after.forgotten != before.forgotten
        or any(row.digest not in before.forgotten for row in others)
    )
    n_images = count_images(erased) or before.n_images() - after.n_images()
    entry = HistoryEntry.now("forget", n_images) if is_changed else None
    return Change(after, entry, report, erased)


@dataclass
class _Match:
    """The rows that a path, id, digest or folder stands for."""

    learned: list[Row] = field(default_factory=list)
    held_out: list[Row] = field(default_factory=list)
    elsewhere: list[Row] = field(default_factory=list)  # in a former holdout, or outside the model

    @property
    def rows(self) -> list[Row]:
        return self.learned + self.held_out + self.elsewhere


def _files_in(folder: str) -> list[str]:
    walk = os.walk(os.path.abspath(folder))
    return [os.path.join(top, file) for top, _, files in walk for file in files]


def _rows_at(rows: Store, names: Sequence[str]) -> dict[str, list[Row]]:
    """Return those of `rows` that each id, digest, path or folder stands for."""
    if not len(rows):
        return {name: [] for name in names}
    named = dict(zip(names, rows_named(rows, names), strict=True))
    for digest, copies in by_digest(rows, names).items():
        named[str(digest)] += copies
    for folder in names:
        if not named[folder] and not os.path.isfile(folder):
            named[folder] = rows_in_folder(rows, folder)
            # What it holds now may have been learned from a copy elsewhere.
            known = {row.path for row in named[folder]}
            others = [file for file in _files_in(folder) if file not in known]
            named[folder] += [row for copies in rows_named(rows, others) for row in copies]
    return named


def _overwritten(rows: Store, name: str) -> list[Row]:
    """Return the rows of the last image that was learned at a path, and then overwritten."""
    at_path = rows.having("path", [os.path.abspath(name)])
    return rows.having("digest", [at_path[-1].digest]) if at_path else []


def _only_outside(state: ModelState, names: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Make up rows for images that the model lacks, but that are in a cache or were unpacked."""
    at_paths = state.rows.having("path", map(os.path.abspath, names))
    # Such a path names the image that was last seen there, whatever is there now.
    taken = {row.path for row in at_paths if not row.replaced}
    candidates: list[tuple[str, str | None, str | None]] = []  # a name, a digest and a path
    for name in names:
        if not os.path.exists(name):
            candidates.append((name, name, None))
        elif os.path.abspath(name) not in taken:
            paths = _files_in(name) if os.path.isdir(name) else [os.path.abspath(name)]
            candidates += [(name, digest_at(path), path) for path in paths]
    unknown = {digest for _, digest, _ in candidates if digest} - state.digests
    cached = {digest for folder in state.caches for digest in in_cache(folder, unknown)}
    unpacked = unpacked_folders(path for _, _, path in candidates)
    for name, digest, path in candidates:
        if digest in unknown and (digest in cached or os.path.dirname(path or "") in unpacked):
            yield name, Row(str(digest), "", digest=digest, path=path)


def _matches(state: ModelState, names: Sequence[str]) -> dict[str, _Match]:
    matches = {
        name: _Match(held_out=rows) for name, rows in _rows_at(state.holdout_rows, names).items()
    }
    names = list(matches)
    for holdout in former_holdouts(state):
        for name, rows in _rows_at(holdout, names).items():
            matches[name].elsewhere += rows
    for name, row in _only_outside(state, names):
        matches[name].elsewhere.append(row)
    if corrects_rows(state.head):
        for name, rows in _rows_at(state.rows, names).items():
            match = matches[name]
            # An image of a former holdout may have been learned since, from another path.
            match.learned = rows + state.rows.having("digest", digests_of(match.elsewhere))
            if not match.learned and not match.held_out:
                match.learned = _overwritten(state.rows, name)
    return matches


def _lost_among(state: ModelState, matches: Mapping[str, _Match]) -> list[str]:
    """Return the names without rows, or refuse them if the model cannot forget learned images."""
    lost = [name for name, match in matches.items() if not match.rows]
    if lost:
        require_correctable(state)
    return lost


def _forget_for_good(
    before: ModelState, matches: Mapping[str, _Match], notes: Iterable[str] = ()
) -> Change:
    gone = {row.id: row for match in matches.values() for row in match.learned}
    same_images = before.rows.having("digest", digests_of(gone.values()))
    staying = {row.digest for row in same_images if row.id not in gone}
    whole_images = [row for row in gone.values() if row.digest not in staying]
    files = {digest_at(name) or "": name for name in matches} if len(before.rows.dropped) else {}
    state = without_rows(before, whole_images, files)
    state = without_copies(state, [row for row in gone.values() if row.digest in staying])

    held_out = [row for match in matches.values() for row in match.held_out]
    elsewhere = [row for match in matches.values() for row in match.elsewhere]
    their_copies = state.holdout_rows.having("digest", digests_of(held_out + elsewhere))
    state = without_held_out(state, held_out + their_copies)
    forgotten = state.forgotten | digests_of(whole_images + held_out + elsewhere)
    return _change(before, replace(state, forgotten=forgotten), elsewhere, notes)


def forget_images(state: ModelState, images: Data) -> Change:
    """Remove images by path, id, digest or folder, and keep `learn` from taking them again."""
    names = names_of(images)
    state = with_files_recognised(state, names)
    matches = _matches(state, names)
    refuse_lost(_lost_among(state, matches))
    return _forget_for_good(state, matches)


def forget_from(state: ModelState, file: Path, encoding: str | None) -> Change:
    """As `forget_images`, from a list. An image that the model does not have is reported."""
    paths = read_image_list(file, encoding)  # from each name, as if it lay beside the list
    state = with_files_recognised(state, [*paths, *paths.values()])
    beside = _matches(state, list(paths.values()))
    lacking = [name for name, path in paths.items() if not beside[path].rows]
    as_written = _matches(state, lacking)
    lost = _lost_among(state, as_written)
    matches = {name: match for name, match in (beside | as_written).items() if match.rows}
    if not matches:
        refuse_lost(lost)
    warn_of_lost(lost, file)
    return _forget_for_good(state, matches)


def forget_ids(before: ModelState, ids: Data) -> Change:
    """Remove rows by id or path. `learn` may take their images again."""
    before, rows = required_rows(before, names_of(ids))
    return _change(before, without_rows(before, rows))


def forget_labelled(before: ModelState, X: Data, y: Data) -> Change:
    """Remove one row for each image under its label. `learn` may take the image again."""
    pictures = as_pictures(X)
    if before.has_tags:
        raise ValueError("Images with tags are forgotten by forget_images or forget_ids.")
    labels = check_row_labels(y, len(pictures)).tolist()
    require_correctable(before)
    if has_rows_without_image(before):
        before = recognised(before, pictures, before.features(pictures))
    rows_of_image = by_digest(before.rows, (picture.digest for picture in pictures))
    gone = []
    for picture, label in zip(pictures, labels, strict=True):
        remaining = rows_of_image[picture.digest]
        own = next((row for row in remaining if row.label == label), None)
        if own is None:
            raise ValueError(
                f"The model has no image {picture.path or picture.digest} as {label!r}."
            )
        remaining.remove(own)
        gone.append(own)
    files = {picture.digest: picture for picture in pictures}
    return _change(before, without_rows(before, gone, files))


def forget_missing(before: ModelState) -> Change:
    """Remove the images whose files were deleted, or have been seen to hold other images."""
    missing = find_missing(before)
    if missing.learned or not missing.held_out:
        require_correctable(before)
    state = without_held_out(without_rows(before, missing.learned), missing.held_out)
    elsewhere = [row for rows in former_holdouts(before) for row in deleted_among(state, rows)]
    return _change(before, state, elsewhere, missing.notes, missing.n_spared)


def forget_classes(before: ModelState, labels: Data) -> Change:
    """Remove the images of `labels`. A label may be one that only a holdout has."""
    labels, classes = check_labels(labels, "labels").tolist(), set(before.classes)
    if before.has_tags:  # no image goes, so this can be undone
        change = _change(before, without_tags(before, labels))
        return replace(change, entry=HistoryEntry.now("untag", before.n_images(labels)))
    old_names = [old for old, now in before.renames.items() if now in labels and old not in classes]
    held_out = before.holdout_rows.having("label", labels)
    elsewhere = [
        row for rows in former_holdouts(before) for row in rows.having("label", labels + old_names)
    ]
    only_aside = {row.label for row in held_out + elsewhere} - classes
    learned = [label for label in labels if label not in only_aside]
    state = before.with_head(before.head_copy().forget_classes(learned)) if learned else before
    return _change(before, without_held_out(state, held_out), elsewhere)


def forget_holdout(before: ModelState) -> Change:
    if before.holdout is None:
        raise ValueError("The model has no holdout.")
    state = before.with_head(before.head_copy().forget_holdout())
    return _change(before, state, (row for rows in former_holdouts(before) for row in rows))


def forget_before(state: ModelState, date: datetime.date | str) -> Change:
    """Remove images for good, or the next `learn` on their folder would make them new again."""
    try:
        day = datetime.datetime.fromisoformat(str(date)).date().isoformat()
    except ValueError:
        raise ValueError(f"A date is written as 2026-03-01; got {date!r}.") from None
    require_correctable(state)
    dates = state.rows.column("date")
    old = state.rows.having("date", {one for one in dates if one is not None and one < day})
    if old and len(old) == len(dates):
        raise ValueError(f"Every image was learned before {day}, so none would be left.")
    notes = [f"Kept {dates.count(None)} rows that have no date."] if None in dates else []
    return _forget_for_good(state, {day: _Match(learned=old)}, notes)


def forget_batch(before: ModelState, name: str) -> Change:
    require_correctable(before)
    gone = before.rows.having("batch", [name]) if isinstance(name, str) else []
    if not gone:
        batches = list(dict.fromkeys(filter(None, before.rows.column("batch"))))
        hint = (
            f"Its batches are {some_of(batches, 20)}."
            if batches
            else "None of its batches has a name."
        )
        raise ValueError(f"The model has no image from a batch called {name!r}. {hint}")
    state = without_unused_names(without_rows(before, gone), {row.label for row in gone})
    return _change(before, state)
