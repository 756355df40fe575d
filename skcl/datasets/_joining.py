"""Joining what the label files of one folder say."""

import os
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._class_numbers import with_class_names
from skcl.datasets._folders import Tree
from skcl.datasets._imageset import ImageSet, Item, image_set, items_of
from skcl.datasets._labels import no_label_marks
from skcl.datasets._names import HELD_OUT, split_in
from skcl.datasets._notes import split_named_by
from skcl.datasets._rows import LABEL_OPTION, Options
from skcl.datasets._walking import Contents, Parts


def joined(contents: Contents, read: dict[Path, ImageSet], options: Options) -> ImageSet:
    """Return the images of all the files. One that several list counts once, and held out wins.

    A split comes from the file's column, from its name, or from the folders.
    """
    # Images that are kept elsewhere count as lying beside their label file.
    folder_of: dict[str | Path, Parts]
    folder_of = {file: file.parent.relative_to(contents.root).parts for file in read}
    for path, parts in zip(contents.paths, contents.images, strict=True):
        folder_of[os.path.abspath(path)] = parts[:-1]
    tree, whole = Tree(set(folder_of.values())), ImageSet.concatenate(list(read.values()))
    marks, items = no_label_marks(whole, options.no_label), list[Item]()
    first: dict[str, tuple[Path, int]] = {}  # for each image, its file and its place among items
    for file, listed in read.items():
        # Beside birds.csv, birds_test.csv is a split.
        named = split_in(file.stem) if len(read) > 1 else split_named_by(file)
        for item in items_of(listed):
            folder = folder_of.get(os.path.abspath(item.path), folder_of[file])
            implied = named if named in HELD_OUT else tree.split_of(folder, item.label) or named
            path, split = os.path.normpath(item.path), item.split or implied
            other, at = first.setdefault(path, (file, len(items)))
            if other == file:
                items.append(item._replace(path=path, split=split))
                continue
            labels = {items[at].label, item.label} - marks
            if len(labels) > 1:
                raise ValueError(
                    f"{other} and {file} give {path} the labels {some_of(sorted(labels))}. Give "
                    "the one of them that is right, or for a set of lists a word of their names "
                    f"as {LABEL_OPTION}."
                )
            split = max(items[at].split, split, key=("", "train", *HELD_OUT).index)
            items[at] = items[at]._replace(label=min(labels, default=""), split=split)
    files = some_of([file.relative_to(contents.root).as_posix() for file in read])
    images = image_set(items, contents.root, f"a folder labelled by {files} ({whole.kind})")
    return with_class_names(images, next(iter(read)), options)
