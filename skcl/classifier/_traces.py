"""What an image leaves outside a model: embeddings in caches, and copies that skcl unpacked."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skcl._images import digest_at
from skcl._store import Row, Store
from skcl.classifier._calibrating import holdout_rows
from skcl.datasets import unpacked_folders
from skcl.embedding import clear_from_cache, in_cache
from skcl.pipeline import IncrementalPipeline, caches_of, capabilities_of


@dataclass(frozen=True)
class Forgotten:
    """Enough to find the unpacked copies of forgotten images, without keeping their names."""

    digests: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()

    def with_rows(self, rows: Sequence[Row]) -> Self:
        return type(self)(
            self.digests.union(row.digest for row in rows if row.digest),
            self.folders.union(unpacked_folders(row.path for row in rows)),
        )


def _all_rows(model: IncrementalPipeline) -> Store:
    return Store(capabilities_of(model).rows.blocks + holdout_rows(model).blocks)


def digests_in(model: IncrementalPipeline) -> set[str]:
    """Return the images that a model has learned, and those of its holdout."""
    return set(filter(None, _all_rows(model).column("digest")))


def cached(model: IncrementalPipeline, digests: Collection[str]) -> set[str]:
    """Return those `digests` that are in any cache that the model has used."""
    return {digest for folder in caches_of(model) for digest in in_cache(folder, digests)}


def clear_caches(model: IncrementalPipeline, digests: Iterable[str | None]) -> None:
    """Clear those `digests` that the model does not have from each cache that it has used."""
    gone = set(filter(None, digests))
    if gone:
        gone -= digests_in(model)
        for folder in sorted(caches_of(model)):
            clear_from_cache(folder, gone)


def delete_copies(
    model: IncrementalPipeline, folders: Collection[str], digests: Collection[str]
) -> None:
    """Delete each copy in the unpacked `folders` of those `digests` that the model does not have.

    Files go by their content, since a source may hold one image under several names.
    """
    if not folders or not digests:
        return
    gone, in_use = set(digests) - digests_in(model), set(_all_rows(model).column("path"))
    for folder in folders:
        try:
            for file in Path(folder).glob("*"):
                if os.fspath(file) not in in_use and digest_at(os.fspath(file)) in gone:
                    file.unlink(missing_ok=True)
        except OSError as error:
            message = f"Cannot delete {error.filename}, a forgotten image: {error.strerror}."
            warnings.warn(message, stacklevel=1)


def delete_copies_read_again(model: IncrementalPipeline, paths: Iterable[str | None]) -> None:
    """Delete the forgotten images that were unpacked again with the source that has `paths`."""
    if model.state_.banned and (folders := unpacked_folders(paths)):
        folders |= unpacked_folders(holdout_rows(model).column("path"))  # the source's other splits
        delete_copies(model, folders, model.state_.banned)
