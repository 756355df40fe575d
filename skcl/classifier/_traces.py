"""What an image leaves outside a model: embeddings, adapted weights, and unpacked copies."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skcl._images import digest_at
from skcl._store import Row
from skcl.classifier._image_rows import digests_of
from skcl.classifier._state import ModelState
from skcl.datasets import unpacked_folders
from skcl.runtime import Provenance, clear_from_cache, conversions_folder, delete_adapted


@dataclass(frozen=True)
class Erased:
    """Images that a model has forgotten, and whose unpacked copies go once that is saved."""

    digests: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()

    def with_rows(self, rows: Sequence[Row]) -> "Erased":
        digests = self.digests | digests_of(rows)
        return Erased(digests, self.folders | unpacked_folders(row.path for row in rows))


def clear_caches(before: ModelState, after: ModelState, digests: Collection[str]) -> None:
    """Clear those `digests` that a model no longer has from each cache that it has used.

    With them goes what any adapted part that they trained has left there, or as a conversion. So
    does all of the part that the model had `before`, if it now has another.
    """
    former = None if after.adapted_like(before) else before.adaptation
    gone = set(digests) - after.digests if digests else set()
    if not gone and former is None:
        return

    def must_go(part: Provenance) -> bool:
        is_former = former is not None and part.name == former.provenance.name
        return is_former or not part.trained_on.isdisjoint(gone)

    delete_adapted([conversions_folder(), *after.caches], must_go)
    for folder in sorted(after.caches):
        clear_from_cache(folder, gone)


def delete_copies(state: ModelState, folders: Collection[str], digests: Collection[str]) -> None:
    """Delete each copy in the unpacked `folders` of those `digests` that the model does not have.

    Files go by their content, since a source may hold one image under several names.
    """
    if not folders or not digests:
        return
    gone = set(digests) - state.digests
    in_use = {*state.rows.column("path"), *state.holdout_rows.column("path")}
    for folder in folders:
        try:
            for file in Path(folder).glob("*"):
                if os.fspath(file) not in in_use and digest_at(os.fspath(file)) in gone:
                    file.unlink(missing_ok=True)
        except OSError as error:
            message = f"Cannot delete {error.filename}, a forgotten image: {error.strerror}."
            warnings.warn(message, stacklevel=1)


def delete_copies_read_again(state: ModelState, paths: Iterable[str | None]) -> None:
    """Delete the forgotten images that were unpacked again with the source that has `paths`."""
    folders = unpacked_folders(paths) if state.forgotten else set()
    if folders:
        other_splits = unpacked_folders(state.holdout_rows.column("path"))
        delete_copies(state, folders | other_splits, state.forgotten)
