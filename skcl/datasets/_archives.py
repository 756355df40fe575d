"""Archives, which are not read, and whose images must not be left out unnoticed."""

import os
import re
import tarfile
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from skcl._core import some_of
from skcl.datasets._imageset import plain_name
from skcl.datasets._names import HELD_OUT, split_in
from skcl.datasets._walking import ARCHIVE_NAME, IMAGE_NAME, Contents, is_litter

_MEMBERS_SEEN = 200


def _ascii_name(path: str) -> bytes:
    """A zip file may have the other letters of a name in any encoding."""
    return plain_name(os.path.basename(path)).encode("ascii", "ignore")


def _members(archive: Path) -> Iterator[tuple[str, int]]:
    """Yield the name and the size of each file."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as packed:
            yield from ((member.filename, member.file_size) for member in packed.infolist())
    else:
        with tarfile.open(archive) as packed_in_turn:
            files = (member for member in packed_in_turn if member.isfile())
            yield from ((member.name, member.size) for member in islice(files, _MEMBERS_SEEN))


def _is_unpacked(archive: Path, files_named: defaultdict[bytes, list[str]]) -> bool:
    """Say whether its first images are among the source's, or it has none."""
    images = (
        (name, size)
        for name, size in _members(archive)
        if IMAGE_NAME.fullmatch(name) and not any(map(is_litter, PurePosixPath(name).parts))
    )
    try:
        return all(
            size in map(os.path.getsize, files_named[_ascii_name(name)])
            for name, size in islice(images, _MEMBERS_SEEN)
        )
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):  # such as 7z and RAR
        return archive.with_name(re.sub(r"(\.tar)?\.\w+$", "", archive.name) or "_").is_dir()


def refuse_packed_images(contents: Contents, labelled: bool) -> None:
    """Refuse a folder with images that are still packed. Those not to be learned are only named."""
    archives = [file for file in contents.notes if ARCHIVE_NAME.fullmatch(file.name)]
    if not archives:
        return
    files_named = defaultdict[bytes, list[str]](list)
    for path in contents.paths:
        files_named[_ascii_name(path)].append(path)
    packed = [archive for archive in archives if not _is_unpacked(archive, files_named)]
    for archive in packed:
        if not contents.images or (labelled and split_in(archive.stem) not in HELD_OUT):
            raise ValueError(
                f"{archive} is an archive whose images would be left out. Unpack it where it is, "
                "or move it out of the source."
            )
    if packed:
        names = some_of(list(map(str, packed)))
        warnings.warn(f"Left out, as still packed: {names}.", stacklevel=4)
