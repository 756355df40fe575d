"""The folders into which skcl unpacks images, and telling those from a user's own."""

import os
import re
from collections.abc import Iterable, Set
from pathlib import Path

import platformdirs

from skcl._core import write_whole

_FOLDER_NAME = re.compile(r".*-[0-9a-f]{16}", re.DOTALL)
# It holds the folder's own path, so that a copy which a user has made of the folder is theirs.
_MARK = ".unpacked-by-skcl"
_CONTENTS = ".digests"  # of the folder's images, one on each line


def _home() -> Path:
    """A model knows its images by their paths, so they are not kept where caches get cleared."""
    home = os.environ.get("SKCL_UNPACKED") or platformdirs.user_data_path("skcl", False) / "images"
    return Path(os.path.abspath(home))


def folder_for(source: Path, digest: str) -> Path:
    """Return the folder for the images of the file `source`, whose content has that `digest`."""
    return _home() / f"{source.stem[:80]}-{digest[:16]}"


def write_copy(image: Path, data: bytes) -> None:
    """Write an image into a folder that `folder_for` gave."""
    try:
        if not (image.parent / _MARK).exists():
            write_whole(image.parent / _MARK, os.fsencode(image.parent))
        write_whole(image, data)
    except OSError as error:
        raise OSError(
            f"Cannot unpack images into {image.parent}: {error.strerror}. Set SKCL_UNPACKED to a "
            "folder that has room."
        ) from error


def _is_unpacked(folder: Path) -> bool:
    if not _FOLDER_NAME.fullmatch(folder.name):
        return False
    try:
        return folder.parent == _home() or (folder / _MARK).read_bytes() == os.fsencode(folder)
    except OSError:
        return False


def unpacked_folders(paths: Iterable[str | None]) -> set[str]:
    """Return the folders of those `paths` that are copies which skcl has unpacked."""
    folders = {os.path.dirname(path) for path in paths if path}
    return {folder for folder in folders if _is_unpacked(Path(folder))}


def note_contents(folder: Path, digests: Iterable[str]) -> None:
    """Say which images have been unpacked into `folder`, so that `folders_with` need read none."""
    if folder.is_dir() and not (folder / _CONTENTS).exists():
        write_copy(folder / _CONTENTS, "\n".join(digests).encode())


def folders_with(digests: Set[str]) -> set[str]:
    """Return the folders into which any of these images was unpacked, from whichever source."""
    lists = _home().glob(f"*/{_CONTENTS}")
    return {str(file.parent) for file in lists if not digests.isdisjoint(file.read_text().split())}
