"""From what a label file calls an image to the image's file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from skcl._core import some_of
from skcl.datasets._imageset import listed_path, plain_name
from skcl.datasets._walking import named_images

_LABEL_STUDIO = re.compile(r".*/data/(?:upload/\d+/|local-files/\?d=)(.+)")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # that Label Studio gives its own copies
_OPTION = "Name the images' folder with --image-root (root= in Python), or write whole paths."


def _spellings(written: str) -> list[str]:
    """Return what a cell may stand for: itself, or for a tool's address each tail of its path."""
    if (found := _LABEL_STUDIO.fullmatch(written)) is None:
        return [written]
    parts = unquote(found[1]).split("/")
    return ["/".join(parts[i:]) for i in range(len(parts))] + [_UPLOAD_PREFIX.sub("", parts[-1])]


def _folders_by_name(root: Path) -> dict[str, dict[Path, list[str]]]:
    """Return, for each image's name with its suffix and without, the files in each folder."""
    found: dict[str, dict[Path, list[str]]] = defaultdict(lambda: defaultdict(list))
    for *folders, file in named_images(root):
        folder, name = root.joinpath(*folders), plain_name(file)
        for key in (name, os.path.splitext(name)[0]):
            found[key][folder].append(file)
    return found


def _with_suffix(path: str) -> str:
    endings = (".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".webp")
    return next(filter(os.path.isfile, (path + ending for ending in endings)), path)


def _search(names: dict[str, str], root: Path, source: Path) -> dict[str, str]:
    """Return the file below `root` for each cell, given the bare name that it stands for."""
    index = _folders_by_name(root)
    places = {cell: index[name] for cell, name in names.items() if name in index}
    if any(len(folders) > 1 for folders in places.values()):
        # A competition numbers its training and its test images alike, in folders side by side.
        everywhere = {folder for folders in places.values() for folder in folders}
        named = [folder for folder in everywhere if folder.name.lower() in source.stem.lower()]
        named = [root] if root in everywhere else named
        if len(named) == 1:
            places = {cell: {named[0]: folders[named[0]]} for cell, folders in places.items()}
    found = {}
    for cell, folders in places.items():
        files = sorted(str(folder / file) for folder, some in folders.items() for file in some)
        if len(files) > 1:
            raise ValueError(f"In {source}, {cell!r} could be any of {some_of(files)}. {_OPTION}")
        if files:
            found[cell] = files[0]
    return found


def locate(written: Sequence[str], root: Path, source: Path) -> list[str]:
    """Return the file for each cell. A name without a folder is searched for below `root`."""
    paths, bare = {}, {}
    for cell in written:
        names = _spellings(cell)
        tried = [listed_path(root, name) for name in names]
        found = next(filter(os.path.isfile, tried), None)
        if found is None and not re.search(r"[/\\]", names[-1]):
            bare[cell] = plain_name(names[-1])
        paths[cell] = found or (tried[0] if cell in bare else _with_suffix(tried[0]))
    paths |= _search(bare, root, source) if bare else {}
    addresses: dict[str, str] = {}
    for cell in filter(_LABEL_STUDIO.fullmatch, paths):
        if (other := addresses.setdefault(paths[cell], cell)) != cell:
            raise ValueError(
                f"In {source}, {other} and {cell} both lead to {paths[cell]}. {_OPTION}"
            )
    return [paths[cell] for cell in written]
