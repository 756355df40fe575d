"""What an image leaves outside a model: embeddings in caches, and copies that skcl unpacked."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skcl._images import digest_at
from skcl._store import Row
from skcl.classifier._state import ModelState
from skcl.datasets import unpacked_folders
from skcl.embedding import clear_from_cache


@dataclass(frozen=True)
class Erased:
    """Images that a model has forgotten, and whose unpacked copies go once that is saved."""

    digests: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()

    def with_rows(self, rows: Sequence[Row]) -> "Erased":
        digests = self.digests.union(row.digest for row in rows if row.digest)
        return Erased(digests, self.folders | unpacked_folders(row.path for row in rows))


def clear_caches(state: ModelState, digests: Collection[str | None]) -> None:
    """Clear those `digests` that the model does not have from each cache that it has used."""
    if digests and state.caches:
        gone = set(filter(None, digests)) - state.digests
        for folder in sorted(state.caches):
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
