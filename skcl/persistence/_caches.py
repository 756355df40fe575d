"""Finding a saved model's embedding caches again, so that forgetting can clear them.

A model has its caches by their absolute paths. Its file also has the way from itself to those that
lie near it, in case they are moved together. A command that does not save the model leaves the
cache that it was given in a note beside the file, which the next save takes in.
"""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from skcl._core import FilePath
from skcl.persistence._places import ends_of, home_of, ways_to
from skcl.runtime import is_cache


def _note_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.caches")


def _noted(path: Path) -> set[str]:
    try:
        lines = _note_of(path).read_bytes().splitlines()
    except OSError:
        return set()
    return {os.path.abspath(path.parent / os.fsdecode(line)) for line in lines if line}


def add_to_note(path: Path, folder: str) -> None:
    if folder in _noted(path):
        return
    with _note_of(path).open("ab") as note:
        for line in (folder, *ways_to([folder], home_of(path)).values()):
            note.write(os.fsencode(line) + b"\n")


def drop_spent_note(known: Collection[str], path: Path) -> None:
    """Delete the note beside `path`, if the model that was saved there knows all that it says."""
    noted = _noted(path)
    if noted and noted.issubset(known):
        with contextlib.suppress(OSError):
            _note_of(path).unlink()


def other_caches(path: Path, ways: Mapping[str, str]) -> list[str]:
    """Return those that the record of the model at `path` may not name."""
    return [*_noted(path), *filter(is_cache, ends_of(ways, home_of(path)).values())]


def cache_to_use(folder: FilePath | None, path: Path, ways: Mapping[str, str]) -> FilePath | None:
    """Return where the cache `folder` of the model at `path` goes on. It may have come along."""
    if not isinstance(folder, str):
        return folder
    moved = ends_of(ways, home_of(path)).get(folder, folder)
    if moved == os.path.realpath(folder):
        return folder
    in_use = next(filter(is_cache, (moved, folder)), None)
    # If the folder around it is gone too, writing there would bring back what was moved away.
    return in_use or (folder if os.path.isdir(os.path.dirname(folder)) else None)
