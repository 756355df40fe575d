"""Taking images out of a model and its holdout.

`former` stands for the rows of the holdouts that `undo` could bring back. A forget drops the steps
that have those. A function that takes them returns the images that it forgot there, or outside the
model, so that their traces can be cleared too.
"""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skcl._core import Data, check_labels, some_of
from skcl._images import digest_at
from skcl._store import Row, Store
from skcl.classifier._calibrating import holdout_rows
from skcl.classifier._correcting import (
    drop_from_holdout,
    remove,
    remove_copies,
    require_found,
    rows_at,
    rows_to_correct,
    warn_of_lost,
)
from skcl.classifier._labels import classes_of
from skcl.classifier._missing import deleted_among, find_missing
from skcl.classifier._names import drop_unused_names
from skcl.classifier._traces import cached, digests_in
from skcl.datasets import read_image_list, unpacked_folders
from skcl.pipeline import IncrementalPipeline, by_digest, capabilities_of, names_of


@dataclass
class Match:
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


def _learned(model: IncrementalPipeline, names: Sequence[str]) -> dict[str, list[Row]]:
    """Return the rows of each name. A folder need not exist."""
    named = dict(zip(names, rows_to_correct(model, names), strict=True))
    rows = capabilities_of(model).rows
    for digest, same in by_digest(rows, names).items():
        named[str(digest)] += same
    folders = [name for name in names if not named[name] and not os.path.isfile(name)]
    paths = set(filter(None, rows.column("path"))) if folders else set()
    for name in folders:
        inside = os.path.join(os.path.abspath(name), "")
        named[name] = rows.having("path", (path for path in paths if path.startswith(inside)))
        # What it holds now may have been learned from a copy elsewhere.
        copies = rows_to_correct(model, [file for file in _files_in(name) if file not in paths])
        named[name] += [row for some in copies for row in some]
    return named


def _overwritten(model: IncrementalPipeline, names: Sequence[str]) -> dict[str, list[Row]]:
    """Return the rows of the last image that was learned at each path, and then overwritten."""
    rows = capabilities_of(model).rows
    last = {row.path: row.digest for row in rows.having("path", map(os.path.abspath, names))}
    images = by_digest(rows, last.values())
    return {name: images[last.get(os.path.abspath(name))] for name in names}


def _only_outside(model: IncrementalPipeline, names: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Make up rows for images that the model lacks, but that are in a cache or were unpacked."""
    at_paths = capabilities_of(model).rows.having("path", map(os.path.abspath, names))
    # Such a path names the image that was last seen there, whatever is there now.
    taken = {row.path for row in at_paths if not row.replaced}
    candidates: list[tuple[str, str | None, str | None]] = []  # a name, a digest and a path
    for name in names:
        if not os.path.exists(name):
            candidates.append((name, name, None))
        elif os.path.abspath(name) not in taken:
            paths = _files_in(name) if os.path.isdir(name) else [os.path.abspath(name)]
            candidates += [(name, digest_at(path), path) for path in paths]
    own = digests_in(model).union(model.state_.unplaced.column("digest"))
    in_cache = cached(model, [digest for _, digest, _ in candidates if digest])
    unpacked = unpacked_folders(path for _, _, path in candidates)
    for name, digest, path in candidates:
        is_left = digest in in_cache or os.path.dirname(path or "") in unpacked
        if digest and is_left and digest not in own:
            yield name, Row(digest, "", digest=digest, path=path)


def _matches(
    model: IncrementalPipeline, names: Sequence[str], former: Sequence[Store]
) -> dict[str, Match]:
    matches = {name: Match() for name in names}
    names = list(matches)
    for name, rows in rows_at(holdout_rows(model), names).items():
        matches[name].held_out += rows
    for holdout in former:
        for name, rows in rows_at(holdout, names).items():
            matches[name].elsewhere += rows
    for name, row in _only_outside(model, names):
        matches[name].elsewhere.append(row)
    if capabilities_of(model).corrects_rows:
        learned, overwritten = _learned(model, names), _overwritten(model, names)
        for name, match in matches.items():
            # An image of a former holdout may have been learned since, from another path.
            digests = filter(None, (row.digest for row in match.elsewhere))
            match.learned = learned[name] + capabilities_of(model).rows.having("digest", digests)
            if not match.learned and not match.held_out:
                match.learned = overwritten[name]
    return matches


def _require_correctable(model: IncrementalPipeline, matches: Mapping[str, Match]) -> None:
    """Refuse a model that cannot forget learned images, unless only others are named."""
    if not all(match.rows for match in matches.values()):
        rows_to_correct(model, [])


def _forget_learned(model: IncrementalPipeline, matches: Mapping[str, Match]) -> None:
    rows = capabilities_of(model).rows
    gone = {row.id: row for match in matches.values() for row in match.learned}
    same_images = rows.having("digest", {row.digest for row in gone.values()} - {None})
    staying = {row.digest for row in same_images if row.id not in gone}
    whole = [row for row in gone.values() if row.digest not in staying]
    files = {digest_at(name): name for name in matches} if len(rows.dropped) else {}
    remove(model, whole, {digest: name for digest, name in files.items() if digest})
    remove_copies(model, [row for row in gone.values() if row.digest in staying])
    model.state_ = model.state_.banning(row.digest for row in whole if row.digest)


def _forget_for_good(model: IncrementalPipeline, matches: Mapping[str, Match]) -> list[Row]:
    if any(match.learned for match in matches.values()):
        _forget_learned(model, matches)
    held_out = [row for match in matches.values() for row in match.held_out]
    elsewhere = [row for match in matches.values() for row in match.elsewhere]
    digests = {row.digest for row in held_out + elsewhere if row.digest}
    drop_from_holdout(model, held_out + holdout_rows(model).having("digest", digests))
    model.state_ = model.state_.banning(digests)
    return elsewhere


def forget_images(model: IncrementalPipeline, images: Data, former: Sequence[Store]) -> list[Row]:
    """Remove images by path, id, digest or folder, and keep `learn` from taking them again."""
    names = names_of([images] if isinstance(images, str | os.PathLike) else images)
    matches = _matches(model, names, former)
    _require_correctable(model, matches)
    require_found(list(matches), [match.rows for match in matches.values()])
    return _forget_for_good(model, matches)


def forget_from(
    model: IncrementalPipeline, file: Path, encoding: str | None, former: Sequence[Store]
) -> list[Row]:
    """As `forget_images`, from a list. An image that the model does not have is reported."""
    listed = read_image_list(file, encoding)
    beside = _matches(model, list(listed.values()), former)
    lacking = [name for name, path in listed.items() if not beside[path].rows]
    as_written = _matches(model, lacking, former)
    matches = {name: match for name, match in (beside | as_written).items() if match.rows}
    _require_correctable(model, as_written)
    if not matches:
        require_found(lacking, [as_written[name].rows for name in lacking])
    warn_of_lost([name for name in lacking if name not in matches], file)
    return _forget_for_good(model, matches)


def forget_missing(model: IncrementalPipeline, former: Sequence[Store]) -> list[Row]:
    """Remove the images whose files were deleted, or have been seen to hold other images."""
    missing = find_missing(model)
    if missing.learned or not missing.held_out:
        rows_to_correct(model, [])
    remove(model, missing.learned)
    drop_from_holdout(model, missing.held_out)
    for note in missing.notes:
        warnings.warn(note, stacklevel=3)
    return _no_longer_in(model, (row for rows in former for row in deleted_among(model, rows)))


def _no_longer_in(model: IncrementalPipeline, rows: Iterable[Row]) -> list[Row]:
    own = digests_in(model)
    return [row for row in rows if row.digest not in own]


def forget_classes(model: IncrementalPipeline, labels: Data, former: Sequence[Store]) -> list[Row]:
    """Remove the images of `labels`. A label may be one that only a holdout has."""
    labels, classes = check_labels(labels, "labels").tolist(), classes_of(model)
    renames = model.state_.renames.items()
    old_names = [old for old, now in renames if now in labels and old not in classes]
    held_out = holdout_rows(model).having("label", labels)
    elsewhere = [row for rows in former for row in rows.having("label", labels + old_names)]
    only_aside = {row.label for row in held_out + elsewhere}.difference(classes)
    if learned := [label for label in labels if label not in only_aside]:
        model.forget_classes(learned)
    drop_from_holdout(model, held_out)
    return _no_longer_in(model, elsewhere)


def forget_holdout(model: IncrementalPipeline, former: Sequence[Store]) -> list[Row]:
    model.forget_holdout()
    return _no_longer_in(model, (row for rows in former for row in rows))


def forget_batch(model: IncrementalPipeline, name: str) -> None:
    rows_to_correct(model, [])
    rows = capabilities_of(model).rows
    if not (gone := rows.having("batch", [name]) if isinstance(name, str) else []):
        known = list(dict.fromkeys(filter(None, rows.column("batch"))))
        have = (
            f"Its batches are {some_of(known, 20)}." if known else "None of its batches has a name."
        )
        raise ValueError(f"The model has no image from a batch called {name!r}. {have}")
    remove(model, gone)
    drop_unused_names(model, {row.label for row in gone})
