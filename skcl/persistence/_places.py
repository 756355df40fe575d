"""Folders that lie near a model's file, and so are likely to move with it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path


def _way(folder: str, home: str) -> str | None:
    try:
        way = Path(os.path.relpath(folder, home))
    except ValueError:  # it is on another drive
        return None
    return way.as_posix() if way.parts.count("..") <= 1 else None


def ways_to(folders: Iterable[str], home: str) -> dict[str, str]:
    """Return the way from `home` to each of `folders` that is within it or the folder above."""
    ways = {}
    for folder in filter(os.path.isabs, folders):
        way = _way(folder, home) or _way(os.path.realpath(folder), home)
        if way is not None:
            ways[folder] = way
    return ways


def ends_of(ways: Mapping[str, str], home: str) -> dict[str, str]:
    """Return where each of `ways` leads from `home`."""
    return {folder: os.path.abspath(os.path.join(home, way)) for folder, way in ways.items()}


def home_of(path: Path) -> str:
    return str(path.resolve().parent)
