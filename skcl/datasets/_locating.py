"""From what a label file calls an image to the image's file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

from skcl._core import some_of
from skcl.datasets._imageset import listed_path, plain_name
from skcl.datasets._names import is_for_masks, split_in
from skcl.datasets._rows import Options
from skcl.datasets._walking import named_images

_ADDRESS = re.compile(r".*/data/(?:upload/\d+/|local-files/\?d=)(.+)|\w\w+://[^/]*/([^?#]+).*")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # that Label Studio gives its own copies
_OPTION = "Name the images' folder with --image-root (root= in Python), or write whole paths."


def _spellings(written: str) -> list[str]:
    """Return what a cell may stand for: itself, or for an address each tail of its path.

    An address is a URL, or one of Label Studio's own. Nothing is downloaded.
    """
    if (found := _ADDRESS.fullmatch(written)) is None:
        return [written]
    parts = unquote(found[1] or found[2]).split("/")
    return ["/".join(parts[i:]) for i in range(len(parts))] + [_UPLOAD_PREFIX.sub("", parts[-1])]


def _folders_by_name(root: Path) -> dict[str, dict[Path, list[str]]]:
    """Return, for each image's name with its suffix and without, the files in each folder."""
    found: dict[str, dict[Path, list[str]]] = defaultdict(lambda: defaultdict(list))
    for folders, images in groupby(named_images(root), lambda parts: parts[:-1]):
        folder = root.joinpath(*folders)
        has_masks = is_for_masks(folder.name)  # which are named after their images
        for *_, file in images:
            name = plain_name(file)
            for key in [name] if has_masks else [name, os.path.splitext(name)[0]]:
                found[key][folder].append(file)
    return found


def _with_suffix(path: str) -> str | None:
    endings = (".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG", ".tif", ".tiff", ".bmp", ".webp")
    return next(filter(os.path.isfile, (path + ending for ending in endings)), None)


def _ends_in(folder: Path, names: list[str]) -> bool:
    return [plain_name(part) for part in folder.parts[-len(names) :]] == names


def _is_named_by(folder: Path, source: Path) -> bool:
    same_split = split_in(source.stem) and split_in(folder.name) == split_in(source.stem)
    return bool(same_split) or folder.name.lower() in source.stem.lower()


def _search(names: dict[str, str], root: Path, source: Path) -> dict[str, str]:
    """Return the file below `root` for each cell, given how the path of that file ends."""
    index, places = _folders_by_name(root), {}
    for cell, ending in names.items():
        *above, name = re.split(r"[/\\]", ending.removeprefix("./"))
        folders = index.get(name, {})
        places[cell] = {f: v for f, v in folders.items() if not above or _ends_in(f, above)}
    if any(len(folders) > 1 for folders in places.values()):
        # A competition numbers its training and its test images alike, in folders side by side.
        everywhere = {folder for folders in places.values() for folder in folders}
        named = [folder for folder in everywhere if _is_named_by(folder, source)]
        named = [root] if root in everywhere else named
        if len(named) == 1:
            places = {
                cell: {named[0]: folders.get(named[0], [])} for cell, folders in places.items()
            }
    found = {}
    for cell, folders in places.items():
        files = sorted(str(folder / file) for folder, some in folders.items() for file in some)
        if len(files) > 1:
            raise ValueError(f"In {source}, {cell!r} could be any of {some_of(files)}. {_OPTION}")
        if files:
            found[cell] = files[0]
    return found


def _locate(written: Sequence[str], root: Path, source: Path) -> list[str]:
    """Return the file for each cell. One that is not at `root` is searched for below it."""
    paths, lost = {}, {}
    for cell in written:
        paths[cell] = os.path.join(root, cell)
        if "\\" not in cell and os.path.isfile(paths[cell]):
            continue
        names = _spellings(cell)
        tried = [listed_path(root, name) for name in names]
        if cell.startswith("/"):  # as Places365 writes a path from its own top
            tried.append(os.path.join(root, cell.lstrip("/")))
        found = next(filter(os.path.isfile, tried), None)
        if found is None and re.search(r"[/\\]", names[-1]):
            found = _with_suffix(tried[0])
        if found is None and not os.path.isabs(names[-1]):
            lost[cell] = plain_name(names[-1])
        paths[cell] = found or tried[0]
    paths |= _search(lost, root, source) if lost and root.is_dir() else {}
    addresses: dict[str, str] = {}
    for cell in filter(_ADDRESS.fullmatch, paths):
        if (other := addresses.setdefault(paths[cell], cell)) != cell:
            raise ValueError(
                f"In {source}, {other} and {cell} both lead to {paths[cell]}. {_OPTION}"
            )
    return [paths[cell] for cell in written]


def _without_prefix(written: Sequence[str], root: Path) -> list[str] | None:
    """Return the files for paths from another place, such as ``/content/data/oak/1.jpg``.

    All lose the same start, and keep a folder: a bare name could be another image's.
    """
    paths = [cell.replace("\\", "/") for cell in written]
    for slash in list(re.finditer("/", paths[0]))[:-1]:
        start = paths[0][: slash.end()]
        if os.path.isfile(listed_path(root, paths[0].removeprefix(start))):
            return [listed_path(root, path.removeprefix(start)) for path in paths]
    return None


def files_of(
    written: Sequence[str], path: Path, options: Options, usual_folders: Sequence[Path] = ()
) -> list[str]:
    """Return the images that the label file `path` names, below the nearest folder that has any."""
    usual = [folder for folder in usual_folders if os.path.isfile(listed_path(folder, written[0]))]
    nearest: list[str] = []
    for root in [options.root] if options.root else usual[:1] or options.folders_near(path):
        files = _locate(written, root, path)
        if any(map(os.path.isfile, files)):
            return files
        nearest = nearest or files
    return _without_prefix(written, options.root or path.parent) or nearest
