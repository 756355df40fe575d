"""Following images that were moved together with a model's file."""

import ntpath  # it splits the paths of any system, and a file may have been written on another
import os
from collections.abc import Mapping, Sequence

from skcl._images import digest_at


def folders_of(paths: Sequence[str | None]) -> list[str]:
    return sorted({ntpath.dirname(path) for path in paths if path})


def followed(
    paths: Sequence[str | None], digests: Sequence[str | None], new_folders: Mapping[str, str]
) -> list[str | None]:
    """Return `paths` as they are now. `new_folders` has where each folder may have gone.

    A folder has gone there only if one of its images is there. So a model's file that is moved
    alone still points at its images, and never at other files of the same names.
    """
    new_paths, has_moved = [], set()
    for path, digest in zip(paths, digests, strict=True):
        folder, name = ntpath.split(path or "")
        new_path = os.path.join(new_folders[folder], name) if folder in new_folders else None
        new_paths.append((folder, new_path))
        if folder not in has_moved and digest and digest_at(new_path) == digest:
            has_moved.add(folder)
    pairs = zip(paths, new_paths, strict=True)
    return [new if folder in has_moved else old for old, (folder, new) in pairs]
