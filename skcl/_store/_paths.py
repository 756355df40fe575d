"""Following images that were moved together with a model's file."""

import ntpath  # it splits the paths of any system, and a file may have been written on another
import os
from collections.abc import Mapping, Sequence
from itertools import starmap

from skcl._images import digest_at


def folders_of(paths: Sequence[str | None]) -> list[str]:
    return sorted({ntpath.dirname(path) for path in paths if path})


def followed(
    paths: Sequence[str | None],
    digests: Sequence[str | None],
    new_folders: Mapping[str, str],
    arrived: set[str],
) -> list[str | None]:
    """Return `paths` as they are now. `new_folders` has where each folder may have gone.

    A folder has gone there only if one of its images is there, and it then joins those that have
    `arrived`. So a model's file that is moved alone still points at its images, and never at other
    files of the same names. An image that is in neither place goes with the rest.
    """
    moves = []
    for path, digest in zip(paths, digests, strict=True):
        folder, name = ntpath.split(path or "")
        new_path = os.path.join(new_folders[folder], name) if folder in new_folders else None
        moves.append((path, folder, new_path))
        if folder not in arrived and digest and digest_at(new_path) == digest:
            arrived.add(folder)

    def place_now(path: str | None, folder: str, new_path: str | None) -> str | None:
        if path is None or new_path is None or not arrived:
            return path
        is_there = folder in arrived and os.path.lexists(new_path)
        return new_path if is_there or not os.path.lexists(path) else path

    return list(starmap(place_now, moves))
