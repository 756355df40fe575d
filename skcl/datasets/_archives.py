"""Archives, which are not read, and whose images must not be left out unnoticed."""

import io
import os
import re
import tarfile
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from skcl._core import some_of
from skcl._images import has_image_header
from skcl.datasets._imageset import plain_name
from skcl.datasets._names import HELD_OUT, split_in
from skcl.datasets._walking import ARCHIVE_NAME, IMAGE_NAME, Contents, is_litter

_MEMBERS_OF_A_TAR = 10_000  # that are looked at, since it must be read through to list them
_COMPARED = 5  # members whose bytes are compared; of the others, the names and the sizes

Member = tuple[str, int, Callable[[], Any]]  # a file's name and size, and the way to open it


def _ascii_name(path: str) -> bytes:
    """A zip file may have the other letters of a name in any encoding."""
    return plain_name(os.path.basename(path)).encode("ascii", "ignore")


def _members(archive: Path) -> Iterator[Member]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as packed:
            for entry in packed.infolist():
                yield entry.filename, entry.file_size, partial(packed.open, entry)
    else:
        with tarfile.open(archive) as tar:
            for member in filter(tarfile.TarInfo.isfile, islice(tar, _MEMBERS_OF_A_TAR)):
                yield member.name, member.size, partial(tar.extractfile, member)


def _may_hold_an_image(member: Member) -> bool:
    name, size, open_member = member
    if not size or any(map(is_litter, PurePosixPath(name).parts)):
        return False
    if IMAGE_NAME.fullmatch(name) or ARCHIVE_NAME.fullmatch(name):
        return True
    has_suffix = PurePosixPath(name).suffix[1:].isalpha()
    return not has_suffix and has_image_header(io.BytesIO(open_member().read(4096)))


def _starts_with(path: str, start: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(start)) == start


def _is_unpacked(archive: Path, files_named: defaultdict[bytes, list[str]]) -> bool:
    """Say whether its images are among the source's, or it has none."""
    try:
        members = filter(_may_hold_an_image, _members(archive))
        for number, (name, size, open_member) in enumerate(members):
            files = [f for f in files_named[_ascii_name(name)] if os.path.getsize(f) == size]
            if number < _COMPARED:
                start = open_member().read(1 << 20)
                files = [file for file in files if _starts_with(file, start)]
            if not files:
                return False
        return True
    except Exception:  # of many kinds for a damaged or locked one, and for 7z and RAR
        return archive.with_name(re.sub(r"(\.tar)?\.\w+$", "", archive.name) or "_").is_dir()


def refuse_packed_images(contents: Contents, labelled: bool) -> None:
    """Refuse a folder with images that are still packed. Those not to be learned are only named."""
    archives = [file for file in contents.notes if ARCHIVE_NAME.fullmatch(file.name)]
    if not archives:
        return
    files_named = defaultdict(list)
    for path in [*contents.paths, *map(str, archives)]:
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
