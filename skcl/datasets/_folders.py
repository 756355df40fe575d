"""Folder trees, in which the names of folders give the class, the domain and the split."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from skcl._core import some_of
from skcl.datasets._imageset import SPLITS, ImageSet, Item, image_set

Parts = tuple[str, ...]

_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}
_NOT_IMAGE = re.compile(
    r"(readme|licen[cs]e)|.*\.(aae|csv|gz|html|ini|ipynb|json|lock|log|mat|md|np[yz]|pkl|py|rst"
    r"|skcl|tar|toml|tsv|txt|xml|xmp|ya?ml|zip)",
    re.IGNORECASE,
)
# Formats that may be unreadable are listed too, so that reading them fails by name.
IMAGE_NAME = re.compile(
    r".*\.(arw|avif|bmp|cr[23]|dng|gif|hei[cf]|jfif|jp2|jpe|jpe?g|jxl|nef|orf|p[bgp]m|png|psd|raf"
    r"|rw2|svg|tga|tiff?|webp)",
    re.IGNORECASE,
)
_OPTION = "Say which folder is which with --layout (layout= in Python)"


def _files(folder: Path, parts: Parts = (), above: Parts = ()) -> Iterator[Parts]:
    """Yield the files below `folder` in a fixed order, following links but not loops."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LITTER:
            continue
        if entry.is_dir():
            yield from _files(Path(entry), (*parts, entry.name), (*above, real))
        else:
            yield *parts, entry.name


def _looks_like_image(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        Image.open(path).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True


def find_images(root: Path) -> list[Parts]:
    """Return the images below `root`, and warn of files that are neither images nor notes."""
    images, others = [], []
    for parts in _files(root):
        if _NOT_IMAGE.fullmatch(parts[-1]):
            continue
        if IMAGE_NAME.fullmatch(parts[-1]) or _looks_like_image(root.joinpath(*parts)):
            images.append(parts)
        else:
            others.append(str(root.joinpath(*parts)))
    if others:
        warnings.warn(f"Left out, as not images: {some_of(others)}.", stacklevel=4)
    return images


def _guess_layout(root: Path, files: list[Parts], inner: set[str]) -> str:
    """Return the layout of the files of one top-level folder.

    `inner` names the second-level folders that hold images, in the whole tree: beside "car" in any
    domain, "train" is a class.
    """
    deepest: Parts = max(files, key=len)
    depths, example = {len(parts) - 1 for parts in files}, "/".join(deepest)
    second = {parts[1].lower() for parts in files if len(parts) > 2}
    if depths == {0}:
        raise ValueError(
            f"{root / example} is in no class folder. Move it to <class>/<image>, or if "
            f"{root} is one class, give the folder that holds it."
        )
    if depths == {1}:
        return "class"
    if depths == {2} and files[0][0].lower() in SPLITS:
        choices = "split/class or domain/class"
    elif depths == {2} and (inner <= SPLITS.keys() or inner == {"images"}):
        choices = f"class/{'*' if second == {'images'} else 'split'} or domain/class"
    elif depths == {2}:
        return "domain/class"
    elif depths == {3} and second <= SPLITS.keys():
        return "domain/split/class"
    elif depths == {3} and second == {"images"}:
        return "domain/*/class"
    else:
        choices = "class, domain/class, domain/split/class or domain/*/class"
    raise ValueError(f"The layout of {root} is not clear from {example}. {_OPTION}: {choices}.")


def _item(root: Path, parts: Parts, layout: str) -> Item:
    levels, path = layout.split("/"), str(root.joinpath(*parts))
    if len(parts) <= len(levels):
        raise ValueError(f"{path} is not deep enough for the layout {layout}.")
    names = dict(zip(levels, parts, strict=False))
    split = SPLITS.get(names["split"].lower()) if "split" in names else ""
    if split is None:
        raise ValueError(f"{path}: the folder {names['split']!r} is not train, val or test.")
    return Item(path, names["class"], names.get("domain", ""), split)


def read_folder(root: Path, layout: str) -> ImageSet:
    """Read a labelled tree. Folders deeper than an explicit layout belong to the class above."""
    files = find_images(root)
    if layout != "auto":
        named = [level for level in layout.split("/") if level not in ("*", "images")]
        if "class" not in named or len(named) != len({"domain", "split", "class"} & set(named)):
            raise ValueError(
                "A layout joins class, and any of domain, split and * (a level to ignore), with "
                f"slashes, such as domain/split/class; got {layout!r}."
            )
        return image_set((_item(root, parts, layout) for parts in files), root)
    by_top = defaultdict(list)
    for parts in files:
        by_top[parts[0]].append(parts)
    inner = {parts[1].lower() for parts in files if len(parts) == 3}
    layouts = {top: _guess_layout(root, some, inner) for top, some in by_top.items()}
    flat = [top for top, found in layouts.items() if found == "class"]
    if 0 < len(flat) < len(layouts):
        raise ValueError(
            f"In {root}, {some_of(flat)} holds images and other folders hold folders. "
            f"{_OPTION}: class or domain/class."
        )
    return image_set((_item(root, parts, layouts[parts[0]]) for parts in files), root)
