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

# Label Studio's own copies get a prefix; files that it only serves keep their names.
_LABEL_STUDIO = re.compile(
    r"(?:.*/data/upload/\d+/(?:[0-9a-f]{8}-)?|.*/data/local-files/\?d=(?:.*/)?)([^/]+)"
)


def _bare_name(written: str) -> str | None:
    """Return the name to search for, if `written` does not say which folder has the image."""
    if found := _LABEL_STUDIO.fullmatch(written):
        return unquote(found[1])
    return None if "/" in written or "\\" in written else written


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


def locate(written: Sequence[str], root: Path, source: Path) -> list[str]:
    """Return the file for each name. One without a folder or a suffix is searched for in `root`."""
    paths = [listed_path(root, name) for name in written]
    lost = {i: _bare_name(written[i]) for i, path in enumerate(paths) if not os.path.isfile(path)}
    names = {i: plain_name(name) for i, name in lost.items() if name is not None}
    for i in lost.keys() - names.keys():
        paths[i] = _with_suffix(paths[i])
    index = _folders_by_name(root) if names else {}
    places = {i: index[name] for i, name in names.items() if name in index}
    # A competition numbers its training and its test images alike, in folders side by side.
    complete = set.intersection(*map(set, places.values())) if places else set()
    named = {
        folder
        for folder in complete
        if folder == root or folder.name.lower() in source.stem.lower()
    }
    for i, folders in places.items():
        files = [f / name for f in named or complete or folders for name in folders[f]]
        if len(files) > 1:
            raise ValueError(
                f"In {source}, {written[i]!r} could be any of {some_of(sorted(map(str, files)))}. "
                "Name the images' folder with --image-root (root= in Python), or write whole paths."
            )
        paths[i] = str(files[0])
    return paths
