"""Finding a saved model's embedding caches again, so that forgetting can clear them.

A model has its caches by their absolute paths. Its file also has the way from itself to those that
lie near it, in case they are moved together. A command that does not save the model leaves the
cache that it was given in a note beside the file, which the next save takes in.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from sklearn.base import BaseEstimator

from skcl.classifier import add_caches, caches_of, embedder_of
from skcl.embedding import is_cache
from skcl.persistence._places import ends_of, home_of, ways_to


def _note_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.caches")


def _noted(path: Path) -> set[str]:
    try:
        lines = _note_of(path).read_bytes().splitlines()
    except OSError:
        return set()
    return {os.path.abspath(path.parent / os.fsdecode(line)) for line in lines if line}


def add_to_note(path: Path, folder: str) -> None:
    with _note_of(path).open("ab") as note:
        for line in (folder, *ways_to([folder], home_of(path)).values()):
            note.write(os.fsencode(line) + b"\n")


def drop_spent_note(model: BaseEstimator, path: Path) -> None:
    """Delete the note beside `path`, if the model that was saved there knows all that it says."""
    noted = _noted(path)
    if noted and noted <= caches_of(model):
        with contextlib.suppress(OSError):
            _note_of(path).unlink()


def _place_to_use(folder: str, moved: str) -> str | None:
    """Return where the cache `folder` goes on. It is at `moved` if it came with the model."""
    if moved == os.path.realpath(folder):
        return folder
    in_use = next(filter(is_cache, (moved, folder)), None)
    # If the folder around it is gone too, writing there would bring back what was moved away.
    return in_use or (folder if os.path.isdir(os.path.dirname(folder)) else None)


def find_caches(model: BaseEstimator, path: Path, ways: Mapping[str, str]) -> None:
    """Point a model that was just read from `path` at its caches, wherever they are now."""
    embedder = embedder_of(model)
    moved = ends_of(ways, home_of(path))
    if embedder is None:
        return
    add_caches(model, [*_noted(path), *filter(is_cache, moved.values())])
    if isinstance(embedder.cache_dir, str):
        folder = embedder.cache_dir
        embedder.cache_dir = _place_to_use(folder, moved.get(folder, folder))
