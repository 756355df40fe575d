"""Folder trees, in which the names of folders give the class, the domain and the split."""

import warnings
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._masks import mask_folders
from skcl.datasets._names import HELD_OUT, is_container, means_no_label, split_in, splits_among
from skcl.datasets._walking import Contents, Parts

Levels = list[str]  # for each folder on the way to an image: domain, split, class or *

FOLDERS_OF = "folders of "  # and then the layouts
_OPTION = "Say which folder is which with --layout (layout= in Python)"


class Tree:
    """The folders that hold images, and what their neighbours show of each name."""

    def __init__(self, folders: Collection[Parts]) -> None:
        self.folders = set(folders)
        self._children: dict[Parts, set[str]] = defaultdict(set)
        for folder in folders:
            for depth, name in enumerate(folder):
                self._children[folder[:depth]].add(name)
        self._splits = {
            parent: splits_among(names, all((*parent, name) in self.folders for name in names))
            for parent, names in self._children.items()
        }
        self._beside_others = {f[-1] for f in folders if f and len(self._children[f[:-1]]) > 1}

    def split_of(self, folder: Parts, label: str) -> str:
        """Return the split on the way to `folder`. One that is the image's `label` is none."""
        splits = (self._splits[folder[:i]].get(n) for i, n in enumerate(folder) if n != label)
        return next(filter(None, splits), "")

    def is_bare_test_split(self, folder: Parts) -> bool:
        """Say whether `folder` is held out and has no classes, as test/ beside train/oak/."""
        parent = folder[:-1]
        held_out = self._splits[parent].get(folder[-1]) in HELD_OUT
        return held_out and any((*parent, n) in self._children for n in self._children[parent])

    def _is_split(self, folder: Parts) -> bool:
        """Say whether `folder` is one of some splits, of which any has folders for classes."""
        splits = self._splits[folder[:-1]]
        return folder[-1] in splits and any((*folder[:-1], n) in self._children for n in splits)

    def _only_wraps(self, folder: Parts) -> bool:
        """Say whether `folder` is all that its parent has, under a name that adds nothing."""
        parent, name = folder[:-1], folder[-1]
        if not parent or len(self._children[parent]) > 1 or parent in self.folders:
            return False
        if folder in self._children:
            return is_container(name) or name == parent[-1]
        repeats_split = name == parent[-1] and self._is_split(parent)
        return name not in self._beside_others and (is_container(name) or repeats_split)

    def levels(self, folder: Parts) -> Levels:
        """Return a guess, in which the last free name is the class and any others are domains."""
        levels: Levels = []
        for depth in range(1, len(folder) + 1):
            if self._only_wraps(folder[:depth]):
                levels.append("*")
            elif "split" not in levels and self._is_split(folder[:depth]):
                levels.append("split")
            else:
                levels = [*("domain" if level == "class" else level for level in levels), "class"]
        return levels


def _shape(levels: Levels) -> str:
    return "/".join(level for level in levels if level != "*")


def _unclear(root: Path, folder: Parts, levels: Levels) -> ValueError:
    if _shape(levels).endswith("split"):
        return ValueError(
            f"{root.joinpath(*folder)} holds images and no folders for classes. Give a file of "
            "labels; or if it is a class, say so with --layout class (layout= in Python)."
        )
    first = "split/class" if levels[0] == "split" else "class"
    return ValueError(
        f"The layout of {root} is not clear from {'/'.join(folder)}. {_OPTION}: .../class "
        f"takes the last folder as the class, and {first} the first. Others are "
        "domain/class, class/split and domain/*/class. Or give a folder further down."
    )


def _require_classes(root: Path, guess: dict[Parts, Levels]) -> None:
    """Refuse names of splits and of contents in the place of classes."""
    named = {folder: folder[levels.index("class")] for folder, levels in guess.items()}
    names = set(named.values())
    odd = splits_among({name for folder, name in named.items() if "split" not in guess[folder]})
    if odd or all(is_container(name) or name in splits_among(names) for name in names):
        folder = next(folder for folder, name in named.items() if name in (odd or names))
        layout = "/".join(guess[folder])
        other = " Classes that hold splits are class/split." * (layout == "domain/class")
        raise ValueError(
            f"In {root}, {some_of(sorted(odd or names))} does not look like a class. Give a file "
            f"of labels, or a folder of classes; or if it is one, say so with --layout {layout} "
            f"(layout= in Python).{other}"
        )


def _guess_layouts(root: Path, folders: list[Parts]) -> dict[Parts, Levels]:
    """Return the levels of each folder, but for splits that are held out and have no classes."""
    tree, guess = Tree(folders), {}
    for folder in folders:
        levels = tree.levels(folder)
        if not _shape(levels).endswith("split") or tree.split_of(folder, "") == "train":
            guess[folder] = levels
    if not guess:
        raise _unclear(root, folders[0], ["split"])

    shapes: dict[str, str] = {}  # the top-level folders all have domains, or all have one shape
    for folder, levels in guess.items():
        shape = _shape(levels)
        known = shape in ("class", "split/class", "domain/class", "domain/split/class")
        first = shapes.setdefault("", shape)
        alike = shape == first or (shape.startswith("domain") and first.startswith("domain"))
        if not known or not alike or shapes.setdefault(folder[0], shape) != shape:
            raise _unclear(root, folder, levels)
    _require_classes(root, guess)
    if all(len(folder) == 2 and "split" not in levels for folder, levels in guess.items()):
        one_name = len({folder[1] for folder in guess}) == 1
        (folder, levels), several = next(iter(guess.items())), len(guess) > 1
        if one_name and several == (levels == ["domain", "class"]):
            raise ValueError(
                f"The layout of {root} is not clear from {'/'.join(folder)}. {_OPTION}: class/* "
                "or domain/class."
            )
    return guess


def _given_layouts(root: Path, folders: list[Parts], layout: str) -> dict[Parts, Levels]:
    """Folders deeper than the layout belong to the class above, unless it has ``...``."""
    given = layout.split("/")
    named = [level for level in given if level not in ("*", "images")]
    allowed = {"domain", "split", "class", "..."}
    if "class" not in named or len(named) != len(allowed & set(named)):
        raise ValueError(
            "A layout joins class, and any of domain, split, * (a level to ignore) and ... (any "
            f"number of those), with slashes, such as domain/split/class; got {layout!r}."
        )
    layouts = {}
    for folder in folders:
        skipped = ["*"] * (len(folder) - len(given) + 1)
        levels = [one for level in given for one in (skipped if level == "..." else [level])]
        split = dict(zip(levels, folder, strict=False)).get("split")
        if split is not None and not split_in(split):
            problem = f"the folder {split!r} is not train, val or test"
            raise ValueError(f"In {root.joinpath(*folder)}, {problem}.")
        if len(folder) >= len(levels):
            layouts[folder] = levels
        elif split is None or split_in(split) == "train" or "class" in levels[: len(folder)]:
            raise ValueError(
                f"{root.joinpath(*folder)} is not deep enough for the layout {layout}."
            )
    return layouts


def _warn_of_shared_names(root: Path, layouts: dict[Parts, Levels]) -> None:
    """Point out one class from folders such as ``church/outdoor`` and ``kennel/outdoor``."""
    places: dict[str, dict[Parts, Parts]] = defaultdict(dict)
    for folder, levels in layouts.items():
        skipped = (name for name, level in zip(folder, levels, strict=True) if level == "*")
        way = tuple(name for name in skipped if not split_in(name))
        places[folder[levels.index("class")]][way] = folder
    for folders in places.values():
        if len(folders) > 1:
            names = some_of(list(map("/".join, folders.values())))
            message = f"In {root}, folders of one name are one class, as are {names}."
            warnings.warn(message, stacklevel=2)
            return


def read_folder(contents: Contents, layout: str, marks: bool = True) -> ImageSet:
    """Read a tree by its names. An image in no class gets no label.

    With `marks`, so does one anywhere below a folder such as ``unlabeled``.
    """
    root, files = contents.root, contents.images
    folders = list(dict.fromkeys(parts[:-1] for parts in files))
    mark_of = {f: next(filter(means_no_label, f), "") if marks else "" for f in folders}
    if layout != "auto":
        layouts = _given_layouts(root, folders, layout)
    elif () in folders:
        raise ValueError(
            f"{root / min(files, key=len)[0]} is in no class folder. Move it to <class>/<image>, "
            f"or if {root} is one class, give the folder that holds it, or for skcl learn, --label "
            "NAME. In Python, labelled=False reads images that have no labels."
        )
    else:
        unmarked = [folder for folder in folders if not mark_of[folder]] or folders
        masks = mask_folders(files)
        free = [folder for folder in unmarked if folder not in masks]
        layouts = _guess_layouts(root, free) if free else {}
        layout = " and ".join(sorted(set(map("/".join, layouts.values()))))

    may_skip_split = "..." in layout and "split" not in layout
    tree = Tree(folders)
    if may_skip_split:
        layouts = {f: levels for f, levels in layouts.items() if not tree.is_bare_test_split(f)}
    if "..." in layout:
        _warn_of_shared_names(root, layouts)
    facts = {folder: (mark, "", "") for folder, mark in mark_of.items()}
    for folder, levels in layouts.items():
        names = dict(zip(levels, folder, strict=False))
        split = split_in(names.get("split", ""))
        if may_skip_split:
            split = tree.split_of(folder[: levels.index("class")], "")
        facts[folder] = names["class"], names.get("domain", ""), split
    pairs = zip(contents.paths, files, strict=True)
    items = (Item(path, *facts[parts[:-1]]) for path, parts in pairs)
    return image_set(items, root, FOLDERS_OF + layout)
