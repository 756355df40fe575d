"""Unpacked WebDataset shards: numbered folders, with other files named after each image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skcl.datasets._class_numbers import with_class_names
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._names import split_in
from skcl.datasets._rows import Options
from skcl.datasets._text import read_text
from skcl.datasets._walking import Parts

_SHARD = re.compile(r"(.*[-_])?0\d{3,5}")


def _key(parts: Parts) -> Parts:
    """The files of one sample have the same name up to its first point."""
    return *parts[:-1], parts[-1].partition(".")[0]


def _label_in(file: Path, options: Options) -> str:
    label = read_text(file, options.encoding).strip()
    if len(label.splitlines()) > 1:
        raise ValueError(f"{file} has several lines, and must have one label.")
    return label


def read_shards(
    root: Path, images: Sequence[Parts], notes: Sequence[Parts], options: Options
) -> ImageSet | None:
    """Take each image's label from the ``.cls`` file beside it, if there are any."""
    label_files = {_key(parts): parts for parts in notes if parts[-1].endswith(".cls")}
    if not label_files or label_files.keys().isdisjoint(map(_key, images)):
        return None
    splits = {
        folder: next(filter(None, map(split_in, folder)), "")
        for folder in {parts[:-1] for parts in images}
    }
    items = []
    for parts in images:
        label_file = label_files.get(_key(parts))
        label = "" if label_file is None else _label_in(root.joinpath(*label_file), options)
        items.append(Item(str(root.joinpath(*parts)), label, split=splits[parts[:-1]]))
    labelled = replace(image_set(items, root), kind="WebDataset shards, with labels in .cls files")
    return with_class_names(labelled, root.joinpath(*min(label_files.values())), options)


def are_shards(folders: ImageSet, n_sidecars: int) -> bool:
    """Say whether the folders that look like classes are shards, which have no ``.cls`` files."""
    names = set(folders.labels.tolist())
    return 2 * n_sidecars > len(folders) and all(map(_SHARD.fullmatch, names))
