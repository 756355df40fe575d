"""From what a label file calls an image to the image's file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from skcl._core import some_of
from skcl.datasets._imageset import existing_path, listed_path, plain_name
from skcl.datasets._names import is_for_masks, split_in
from skcl.datasets._rows import Options
from skcl.datasets._walking import Contents, named_images

_ADDRESS = re.compile(r".*/data/(?:upload/\d+/|local-files/\?d=)(.+)|\w\w+://[^/]*/([^?#]+).*")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # that Label Studio gives its own copies
_OPTION = "Name the images' folder with --image-root (root= in Python), or write whole paths."


def _spellings(cell: str) -> list[str]:
    """Return what a cell may stand for: itself, or for an address each tail of its path.

    An address is a URL, or one of Label Studio's own. Nothing is downloaded.
    """
    address = _ADDRESS.fullmatch(cell)
    if address is None:
        # Places365 writes a path from its own top.
        return [cell, cell.lstrip("/")] if cell.startswith("/") else [cell]
    parts = unquote(address[1] or address[2]).split("/")
    return ["/".join(parts[i:]) for i in range(len(parts))] + [_UPLOAD_PREFIX.sub("", parts[-1])]


def _images_by_name(root: Path) -> defaultdict[str, list[str]]:
    """Return the images below `root`, by their names with the suffix and without."""
    contents, images = Contents(root, list(named_images(root)), []), defaultdict(list)
    has_masks = cache(is_for_masks)
    for path, parts in zip(contents.paths, contents.images, strict=True):
        name = plain_name(parts[-1])
        images[name].append(path)
        if not has_masks((root.name, *parts)[-2]):  # which are named after their images
            images[name.rpartition(".")[0]].append(path)
    return images


def _is_named_by(folder: Path, source: Path) -> bool:
    same_split = split_in(source.stem) and split_in(folder.name) == split_in(source.stem)
    return bool(same_split) or folder.name.lower() in source.stem.lower()


def _search(endings: dict[str, str], root: Path, source: Path) -> dict[str, str]:
    """Return the file below `root` for each cell, given how the path of that file ends."""
    images, matches = _images_by_name(root), {}
    for cell, ending in endings.items():
        *above, name = plain_name(ending).replace("\\", "/").removeprefix("./").split("/")
        matches[cell] = images[name]
        if above:
            matches[cell] = [path for path in images[name] if _lies_in(path, above)]
    if max(map(len, matches.values())) > 1:
        # A competition numbers its training and its test images alike, in folders side by side.
        folders = {Path(path).parent for paths in matches.values() for path in paths}
        named = [root] if root in folders else [f for f in folders if _is_named_by(f, source)]
        for cell, paths in matches.items():
            if len(named) == 1:
                matches[cell] = [path for path in paths if Path(path).parent in named]
            if len(matches[cell]) > 1:
                raise ValueError(
                    f"In {source}, {cell!r} could be any of {some_of(paths)}. {_OPTION}"
                )
    return {cell: paths[0] for cell, paths in matches.items() if paths}


def _lies_in(path: str, folders: list[str]) -> bool:
    return plain_name(path).split(os.sep)[-len(folders) - 1 : -1] == folders


def _locate(written: Sequence[str], root: Path, source: Path) -> list[str]:
    """Return the file for each cell. One that is not at `root` is searched for below it."""
    paths, lost = {}, {}
    for cell in written:
        spellings = _spellings(cell)
        for spelling in spellings:
            path = existing_path(root, spelling)
            if path:
                paths[cell] = path
                break
        else:
            if not os.path.isabs(spellings[0]):
                lost[cell] = spelling
    if lost and root.is_dir():
        paths |= _search(lost, root, source)
    address_of: dict[str, str] = {}
    for cell in filter(_ADDRESS.fullmatch, paths):
        other = address_of.setdefault(paths[cell], cell)
        if other != cell:
            raise ValueError(
                f"In {source}, {other} and {cell} both lead to {paths[cell]}. {_OPTION}"
            )
    return [paths.get(cell) or listed_path(root, cell) for cell in written]


def _without_prefix(written: Sequence[str], root: Path) -> list[str] | None:
    """Return the files for paths from another place, such as ``/content/data/oak/1.jpg``.

    All lose the same start, and keep a folder: a bare name could be another image's.
    """
    paths = [cell.replace("\\", "/") for cell in written]
    for slash in list(re.finditer("/", paths[0]))[:-1]:
        start = paths[0][: slash.end()]
        if existing_path(root, paths[0].removeprefix(start)):
            return [listed_path(root, path.removeprefix(start)) for path in paths]
    return None


def files_of(
    written: Sequence[str], path: Path, options: Options, usual_folders: Sequence[Path] = ()
) -> list[str]:
    """Return the images that the label file `path` names, below the nearest folder that has any."""
    usual = [folder for folder in usual_folders if existing_path(folder, written[0])]
    nearest: list[str] = []
    for root in [options.root] if options.root else usual[:1] or options.folders_near(path):
        files = _locate(written, root, path)
        if any(map(os.path.isfile, files)):
            return files
        nearest = nearest or files
    return _without_prefix(written, options.root or path.parent) or nearest
