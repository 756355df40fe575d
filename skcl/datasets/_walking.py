"""Finding the images below a folder, each once."""

import errno
import os
import re
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from skcl._core import some_of
from skcl._images import starts_like_image

Parts = tuple[str, ...]

DEEPEST = 64  # levels of folders
_LITTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r"),
    *("#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot", "lost+found"),
    *("$recycle.bin", "recycler", "system volume information"),
}
_ARCHIVE = r".*\.(zip|tar|tar\.\w+|tgz|tbz2|txz|7z|rar)"
ARCHIVE_NAME = re.compile(_ARCHIVE, re.IGNORECASE | re.DOTALL)
_NOT_IMAGE = re.compile(
    rf"readme|licen[cs]e|dicomdir|{_ARCHIVE}|.*\.(aae|arrow|cls|csv|h5|html|ini|ipynb|jsonl?|lock|log"
    r"|mat|md|ndjson|np[yz]|numbers|ods|onnx|parquet|pkl|py|rst|skcl|toml|tsv|txt|xlsx?|xml|xmp|ya?ml)",
    re.IGNORECASE | re.DOTALL,
)
_ARRAY = re.compile(r".*\.(np[yz]|h5|mat)", re.IGNORECASE | re.DOTALL)
_FEW_ARRAYS = 5  # in one folder are somebody's features or labels, and more may be images
# Formats that may be unreadable are listed too, so that reading them fails by name.
IMAGE_SUFFIX = (
    r"\.(?:arw|avif|bmp|cr[23]|dcm|dicom|dng|gif|hei[cf]|jfif|jp2|jpe|jpe?g|jxl|nef|orf|p[bgp]m|png|psd|raf"
    r"|rw2|svg|tga|tiff?|webp)"
)
IMAGE_NAME = re.compile(f".*{IMAGE_SUFFIX}", re.IGNORECASE | re.DOTALL)


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _leads_nowhere_new(link: os.DirEntry[str], root: Path) -> bool:
    """Say whether a link is a loop, leads to a parent, or leads to what the walk finds anyway."""
    try:
        link.stat()
    except OSError as error:  # a broken link stays, to be reported by name
        return error.errno == errno.ELOOP
    target, here = Path(link.path).resolve(), Path(link.path).parent.resolve()
    if here.is_relative_to(target) or root.is_relative_to(target):
        return True
    if not target.is_relative_to(root):
        return False
    return not any(map(is_litter, target.relative_to(root).parts))


def _files(root: Path) -> Iterator[Parts]:
    real_root, visited = root.resolve(), set[str]()

    def below(folder: str, parts: Parts) -> Iterator[Parts]:
        if len(parts) > DEEPEST:
            raise ValueError(f"{root / parts[0]} has folders nested more than {DEEPEST} deep.")
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            if is_litter(entry.name) or (
                entry.is_symlink() and _leads_nowhere_new(entry, real_root)
            ):
                continue
            if not entry.is_dir():
                yield *parts, entry.name
            elif (real := os.path.realpath(entry)) not in visited:
                visited.add(real)
                yield from below(entry.path, (*parts, entry.name))

    return below(str(root), ())


def _looks_like_image(path: Path) -> bool:
    return path.is_file() and starts_like_image(path)


def named_images(root: Path) -> Iterator[Parts]:
    """Yield the files below `root` whose names are those of images."""
    return (parts for parts in _files(root) if IMAGE_NAME.fullmatch(parts[-1]))


def find_files(root: Path) -> tuple[list[Parts], list[Parts]]:
    """Return the images and the notes below `root`, and warn of files that are neither."""
    images, notes, others = [], [], []
    for parts in _files(root):
        if IMAGE_NAME.fullmatch(parts[-1]):
            images.append(parts)
        elif _NOT_IMAGE.fullmatch(parts[-1]):
            notes.append(parts)
        elif _looks_like_image(root.joinpath(*parts)):
            images.append(parts)
        else:
            others.append(str(root.joinpath(*parts)))
    arrays = [parts for parts in notes if _ARRAY.fullmatch(parts[-1])]
    for _, in_folder in groupby(arrays, lambda parts: parts[:-1]):
        paths = [str(root.joinpath(*parts)) for parts in in_folder]
        others += paths if len(paths) > _FEW_ARRAYS else []
    if others:
        warnings.warn(f"Left out, as not images: {some_of(others)}.", stacklevel=4)
    return images, notes
