"""Finding the images below a folder, each once."""

import errno
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skcl._core import some_of
from skcl._images import starts_like_image
from skcl.datasets._names import suffix_of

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
_ARRAYS = (".npy", ".npz", ".h5", ".mat")
_FEW_ARRAYS = 5  # in one folder are somebody's features or labels, and more may be images
# Formats that may be unreadable are listed too, so that reading them fails by name.
IMAGE_SUFFIX = (
    r"\.(?i:arw|avif|bmp|cr[23]|dcm|dicom|dng|gif|hei[cf]|jfif|jp2|jpe|jpe?g|jxl|nef|orf|p[bgp]m"
    r"|png|psd|raf|rw2|svg|tga|tiff?|webp)"
)
IMAGE_NAME = re.compile(f".*{IMAGE_SUFFIX}", re.DOTALL)


@dataclass(frozen=True)
class Contents:
    """The files below a folder."""

    root: Path
    images: list[Parts]  # from `root` on
    notes: list[Path]  # tables, lists, archives and the like

    @cached_property
    def paths(self) -> list[str]:
        """The path of each image."""
        start = str(self.root / "_").removesuffix("_")  # which for "." is empty
        return [start + os.sep.join(parts) for parts in self.images]

    @cached_property
    def ids(self) -> set[str]:
        """The names of the images, without their suffixes."""
        return {os.path.splitext(parts[-1])[0] for parts in self.images}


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


def is_empty_folder(source: str) -> bool:
    """Say whether a source is a folder without any file, but for those that systems leave."""
    folder = Path(source).expanduser()
    return folder.is_dir() and next(_files(folder), None) is None


def named_images(root: Path) -> Iterator[Parts]:
    """Yield the files below `root` whose names are those of images."""
    return (parts for parts in _files(root) if IMAGE_NAME.fullmatch(parts[-1]))


def find_files(root: Path) -> Contents:
    """Return the images and the notes below `root`, and warn of files that are neither."""
    images, notes, others = [], [], []
    for parts in _files(root):
        if IMAGE_NAME.fullmatch(parts[-1]):
            images.append(parts)
            continue
        file = root.joinpath(*parts)
        if _NOT_IMAGE.fullmatch(file.name):
            notes.append(file)
        elif file.is_file() and starts_like_image(file):
            images.append(parts)
        else:
            others.append(file)
    arrays = [file for file in notes if suffix_of(file) in _ARRAYS]
    n_arrays_in = Counter(file.parent for file in arrays)
    others += [file for file in arrays if n_arrays_in[file.parent] > _FEW_ARRAYS]
    if others:
        warnings.warn(f"Left out, as not images: {some_of(list(map(str, others)))}.", stacklevel=4)
    return Contents(root, images, notes)
