"""Folder trees, in which the names of folders give the class, the domain and the split."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._imageset import SPLITS, ImageSet, Item, image_set
from skcl.datasets._walking import Parts, find_images

# Names that say what a folder holds, not which class that is.
_CONTAINERS = {
    *("images", "image", "imgs", "img", "photos", "pictures", "pics", "frames", "files", "data"),
    *("jpg", "jpeg", "jpegimages", "png", "raw", "originals", "crops", "samples"),
}
_OPTION = "Say which folder is which with --layout (layout= in Python)"


def _guess_layout(root: Path, files: list[Parts], inner: set[str], n_tops: int) -> str:
    """Return the layout of the files of one top-level folder.

    `inner` names the second-level folders that hold images, in the whole tree: beside "car" in any
    domain, "train" is a class. `n_tops` counts the top-level folders that have such folders.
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
    elif depths == {2} and inner <= SPLITS.keys():
        choices = "class/split or domain/class"
    elif depths == {2} and len(inner) == 1 and inner <= _CONTAINERS and n_tops > 1:
        return "class/*"
    elif depths == {2} and len(inner) == 1 and (n_tops > 1 or inner <= _CONTAINERS):
        choices = "class/* or domain/class"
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
        images = image_set((_item(root, parts, layout) for parts in files), root)
        return replace(images, kind=f"folders of {layout}")
    by_top = defaultdict(list)
    for parts in files:
        by_top[parts[0]].append(parts)
    inner = {parts[1].lower() for parts in files if len(parts) == 3}
    n_tops = len({parts[0] for parts in files if len(parts) == 3})
    layouts = {top: _guess_layout(root, some, inner, n_tops) for top, some in by_top.items()}
    flat = [top for top, found in layouts.items() if found == "class"]
    if 0 < len(flat) < len(layouts):
        raise ValueError(
            f"In {root}, {some_of(flat)} holds images and other folders hold folders. "
            f"{_OPTION}: class or domain/class."
        )
    images = image_set((_item(root, parts, layouts[parts[0]]) for parts in files), root)
    names, found = {name.lower() for name in images.labels.tolist()}, sorted(set(layouts.values()))
    if names <= SPLITS.keys() or (len(names) == 1 and names <= _CONTAINERS):
        tables = "".join(f", such as {file}" for file in sorted(root.glob("*.csv"))[:1])
        raise ValueError(
            f"In {root}, {some_of(sorted(names))} does not look like a class. Give a file of labels"
            f"{tables}; or if it is one, say so with --layout {found[0]} (layout= in Python)."
        )
    return replace(images, kind=f"folders of {' and '.join(found)}")
