"""Joining what the label files of one folder say."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._class_numbers import with_class_names
from skcl.datasets._folders import Tree
from skcl.datasets._imageset import ImageSet, Item, image_set, items_of
from skcl.datasets._labels import no_label_marks
from skcl.datasets._names import split_in, splits_among
from skcl.datasets._rows import LABEL_OPTION, Options
from skcl.datasets._walking import Parts


def _with_splits(
    root: Path, tree: Tree, file: Path, images: ImageSet, named: str
) -> Iterator[Item]:
    """Take a split from the file's column, from its name (`named`), or from the folders."""
    around_file = tree.split_of(file.parent.relative_to(root).parts, "")
    for item in items_of(images):
        folder = Path(os.path.relpath(item.path, root)).parts[:-1]
        by_folder = tree.split_of(folder, item.label) if folder in tree.folders else around_file
        split = named if named in ("val", "test") else by_folder or named
        yield item._replace(path=os.path.normpath(item.path), split=item.split or split)


def joined(
    root: Path, images: Sequence[Parts], read: dict[Path, ImageSet], options: Options
) -> ImageSet:
    """Return the images of all the files. One that several list counts once, and held out wins."""
    folders = {parts[:-1] for parts in images} | {f.parent.relative_to(root).parts for f in read}
    tree, named = Tree(folders), splits_among([file.stem for file in read])
    if len(read) > 1:  # beside birds.csv, birds_test.csv is a split
        named = {file.stem: split_in(file.stem) for file in read}
    whole = ImageSet.concatenate(list(read.values()))
    marks, items = no_label_marks(whole, options.no_label), list[Item]()
    first: dict[str, tuple[Path, int]] = {}  # for each image, its file and its place among items
    for file, listed in read.items():
        for item in _with_splits(root, tree, file, listed, named.get(file.stem, "")):
            other, at = first.setdefault(item.path, (file, len(items)))
            if other == file:
                items.append(item)
                continue
            labels = [label for label in (items[at].label, item.label) if label not in marks]
            if len(set(labels)) > 1:
                raise ValueError(
                    f"{other} and {file} give {item.path} the labels {some_of(labels)}. Give the "
                    "one of them that is right, or for a set of lists a word of their names as "
                    f"{LABEL_OPTION}."
                )
            split = max(items[at].split, item.split, key=("", "train", "val", "test").index)
            items[at] = items[at]._replace(label=(labels or [""])[0], split=split)
    files = some_of([file.relative_to(root).as_posix() for file in read])
    kind = f"a folder labelled by {files} ({whole.kind})"
    found = replace(image_set(items, root), kind=kind)
    return with_class_names(found, next(iter(read)), options)
