"""Archives, which are not read, and whose images must not be left out unnoticed."""

import re
import tarfile
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from skcl._core import some_of
from skcl.datasets._imageset import plain_name
from skcl.datasets._names import split_in
from skcl.datasets._walking import ARCHIVE_NAME, IMAGE_NAME, Parts, is_litter

_MEMBERS_SEEN = 200


def _ascii_of(name: str) -> str:
    """A zip file may have the other letters of a name in any encoding."""
    return plain_name(name).encode("ascii", "ignore").decode()


def _members(archive: Path) -> Iterator[tuple[str, int]]:
    """Yield the name and the size of each file."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as packed:
            yield from ((member.filename, member.file_size) for member in packed.infolist())
    else:
        with tarfile.open(archive) as packed_in_turn:
            files = (member for member in packed_in_turn if member.isfile())
            yield from ((member.name, member.size) for member in islice(files, _MEMBERS_SEEN))


def _is_unpacked(archive: Path, files_named: dict[str, list[Path]]) -> bool:
    """Say whether its first images are among the source's, or it has none."""
    try:
        members = ((PurePosixPath(name), size) for name, size in _members(archive))
        images = (
            (_ascii_of(name.name), size)
            for name, size in members
            if IMAGE_NAME.fullmatch(name.name) and not any(map(is_litter, name.parts))
        )
        return all(
            any(
                file.is_file() and file.stat().st_size == size for file in files_named.get(name, ())
            )
            for name, size in islice(images, _MEMBERS_SEEN)
        )
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):  # such as 7z and RAR
        return archive.with_name(re.sub(r"(\.tar)?\.\w+$", "", archive.name) or "_").is_dir()


def refuse_packed_images(
    root: Path, images: Sequence[Parts], notes: Sequence[Parts], labelled: bool
) -> None:
    """Refuse a folder with images that are still packed. Those not to be learned are only named."""
    archives = [root.joinpath(*parts) for parts in notes if ARCHIVE_NAME.fullmatch(parts[-1])]
    if not archives:
        return
    files_named = defaultdict[str, list[Path]](list)
    for parts in images:
        files_named[_ascii_of(parts[-1])].append(root.joinpath(*parts))
    packed = [archive for archive in archives if not _is_unpacked(archive, files_named)]
    for archive in packed:
        if not images or (labelled and split_in(archive.stem) not in ("val", "test")):
            raise ValueError(
                f"{archive} is an archive whose images would be left out. Unpack it where it is, "
                f"or move it out of {root}."
            )
    if packed:
        warnings.warn(
            f"Left out, as still packed: {some_of(list(map(str, packed)))}.", stacklevel=4
        )
