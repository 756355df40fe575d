"""Telling images that were deleted from those that moved, or whose disk is not mounted.

A model does not record the folders that it was given, so an image's *source folder* is inferred
from its path: the folder that holds its class folder, or else the one that holds the image.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skcl._core import some_of
from skcl._images import digest_at
from skcl._store import Row
from skcl.classifier._image_rows import count_images
from skcl.classifier._state import ModelState
from skcl.datasets import is_litter, plain_name, unpacked_folders


@dataclass
class Missing:
    """The rows whose files were deleted, and what there is to say of images that stay."""

    learned: list[Row]
    held_out: list[Row]
    n_spared: int  # images whose files are gone
    notes: list[str]


@dataclass
class _Survey:
    """What has become of the files that are not where they were, and were not plainly deleted."""

    away: list[Row] = field(default_factory=list)  # with their whole source folder
    gone_folders: set[str] = field(default_factory=set)  # of those
    moved: list[Row] = field(default_factory=list)  # within their source folder
    copies: list[Row] = field(default_factory=list)  # unpacked by skcl, and gone
    doubts: dict[str, str] = field(default_factory=dict)  # why each source folder is unclear


def _by_source(state: ModelState, rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group rows by source folder. A class folder is one that is named for every image below it."""
    old_names = defaultdict(list)
    for old, now in state.renames.items():
        old_names[now].append(old)
    by_folder, shared_names = defaultdict(list), dict[str, set[str]]()
    for row in rows:
        folder = os.path.dirname(str(row.path))
        labels = [one for label in (row.label, *row.filed_under) for one in state.classes_in(label)]
        labels += [row.label, *(old for label in labels for old in old_names[label])]
        names = {plain_name(str(label)) for label in labels}
        by_folder[folder].append(row)
        shared_names[folder] = shared_names.get(folder, names) & names

    upwards = {folder: (Path(folder), *Path(folder).parents) for folder in by_folder}
    other_folders = {
        above
        for folder, names in shared_names.items()
        for above in upwards[folder]
        if plain_name(above.name) not in names
    }
    sources = defaultdict[str, list[Row]](list)
    for folder, inside in by_folder.items():
        class_folder = next(
            (above for above in upwards[folder] if above not in other_folders), None
        )
        sources[folder if class_folder is None else str(class_folder.parent)] += inside
    return sources


def _is_there(path: str) -> bool:
    """Unlike ``os.path.exists``, raise OSError where the answer cannot be known."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        last_there = next(filter(os.path.lexists, (Path(path), *Path(path).parents)), None)
        if last_there is not None and not last_there.exists():
            raise OSError(0, "it is a link that leads nowhere", str(last_there)) from None
        return False
    return True


def _has_files(folder: str) -> bool:
    with os.scandir(folder) as entries:
        visible = (entry for entry in entries if not is_litter(entry.name))
        return any(not e.is_dir(follow_symlinks=False) or _has_files(e.path) for e in visible)


def _lost_folder(rows: Sequence[Row], absent: Sequence[Row]) -> str | None:
    """Return a folder that has lost all of several images. It may have been a source of its own."""
    had, lost = (Counter(os.path.dirname(str(row.path)) for row in some) for some in (rows, absent))
    return min((folder for folder in lost if lost[folder] == had[folder] > 1), default=None)


def _digests_at_new_paths(rows: Sequence[Row]) -> set[str | None]:
    """Return what the other files hold, of the kinds that `rows` are, in the rows' own folders."""
    in_place = {row.path for row in rows if not row.replaced}
    paths = [Path(str(row.path)) for row in rows]
    suffixes = {path.suffix for path in paths}
    files = (file for folder in {path.parent for path in paths} for file in folder.glob("*"))
    others = (str(file) for file in files if file.suffix in suffixes)
    return {digest_at(file) for file in others if file not in in_place}


def _deleted_from(source: str, rows: Sequence[Row], survey: _Survey) -> list[Row]:
    """As `_deleted`, for the rows of one source folder."""
    replaced = [row for row in rows if row.replaced]
    absent = [row for row in rows if not row.replaced and not _is_there(str(row.path))]
    if not absent:
        return replaced
    if not _is_there(source):
        survey.away += rows
        survey.gone_folders.add(source)
    elif not _has_files(source):
        survey.doubts[source] = f"{source} is empty"
    elif len(absent) == len(rows) > 1:
        survey.doubts[source] = f"{source} has none of the model's {len(rows)} images from there"
    elif folder := _lost_folder(rows, absent):
        survey.doubts[folder] = f"{folder} has none of the model's images from there"
    else:
        lost, elsewhere = replaced + absent, _digests_at_new_paths(rows)
        survey.moved += [row for row in lost if row.digest in elsewhere]
        return [row for row in lost if row.digest not in elsewhere]
    return []


def _deleted(state: ModelState, rows: Iterable[Row], survey: _Survey) -> list[Row]:
    """As `deleted_among`. The other rows whose files are gone are added to `survey`."""
    deleted, users_own = [], []
    rows = [row for row in rows if row.path]
    unpacked = unpacked_folders(row.path for row in rows)
    for row in rows:
        # A copy says nothing of its source. Another model may have forgotten it, and so deleted it.
        path = str(row.path)
        if os.path.dirname(path) not in unpacked:
            users_own.append(row)
        elif not os.path.exists(path):
            survey.copies.append(row)
    for source, inside in _by_source(state, users_own).items():
        try:
            deleted += _deleted_from(source, inside, survey)
        except OSError as error:
            survey.doubts[source] = f"{error.filename} cannot be read ({error.strerror})"
    return deleted


def deleted_among(state: ModelState, rows: Iterable[Row]) -> list[Row]:
    """Return those `rows` whose files were beyond doubt deleted."""
    return _deleted(state, rows, _Survey())


def find_missing(state: ModelState) -> Missing:
    """Look for the files of a model's images and of its holdout's. Refuse if that is unclear."""
    rows, survey = state.rows, _Survey()
    learned = _deleted(state, rows, survey)
    if rows and len(learned + survey.away) == len(rows):
        raise ValueError(
            f"None of the model's images is where it was, such as {rows.column('path')[0]}. If "
            "they have moved, run skcl learn where they are now. If they are gone for good, name "
            "their folder with --image. Nothing was forgotten."
        )
    held_out = _deleted(state, state.holdout_rows, survey)
    if survey.doubts:
        source, doubt = min(survey.doubts.items())
        raise ValueError(
            f"Cannot tell which images were deleted: {doubt}. Mount its disk or make it readable. "
            "If they have moved, run skcl learn or calibrate where they are now. If they are gone "
            f"for good, name them or {source} with --image. Nothing was forgotten."
        )

    notes = []
    away, copies, moved = survey.away, survey.copies, survey.moved
    if away:
        folders = some_of(sorted(survey.gone_folders))
        notes.append(
            f"Kept {_images(away)} whose whole folder is gone, as it may only have moved: "
            f"{folders}. forget --image FOLDER forgets them."
        )
    if copies:
        notes.append(
            f"Kept {_images(copies)} that skcl had unpacked. Reading the source again puts the "
            "files back, and forget --image forgets them."
        )
    if moved:
        notes.append(f"Kept {_images(moved)} with a new name or place, which skcl learn notes.")
    if pathless := rows.having("path", [None]):
        notes.append(f"Kept {_images(pathless)} for which the model has no path.")
    return Missing(learned, held_out, count_images(away + copies + moved), notes)


def _images(rows: Sequence[Row]) -> str:
    count = count_images(rows)
    return "1 image" if count == 1 else f"{count} images"
