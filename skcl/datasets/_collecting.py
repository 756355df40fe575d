"""From the rows of any label file to an `ImageSet`."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._labels import SEVERAL, joined_by_marks, joined_by_words
from skcl.datasets._locating import files_of
from skcl.datasets._names import split_in
from skcl.datasets._rows import LABEL_OPTION, Listing, NoLabels, Options

_LINE_BREAK = re.compile("[\r\n\0]")


def _refuse_joined_labels(listing: Listing, path: Path, options: Options) -> None:
    labels = dict.fromkeys(item.label for _, item in listing.rows if item.label)
    certain = joined_by_marks(labels, all)
    label = certain or joined_by_marks(labels, any) or joined_by_words(labels, listing.has_tags)
    if label is None:
        return
    if certain or options.label_column is None:
        place = next(place for place, item in listing.rows if item.label == label)
        advice = "rename it" if certain else f"name its column with {LABEL_OPTION}"
        raise ValueError(f"{path}, {place}: {SEVERAL}. If {label!r} is one, {advice}.")
    warnings.warn(f"In {path}, {label!r} is taken as one class, not as several.", stacklevel=2)


def collected(listing: Listing, path: Path, options: Options) -> ImageSet:
    """Check the rows of the label file `path`, and find their images. Some may have no label."""
    rows = listing.rows
    if options.labelled and rows and not any(item.label for _, item in rows):
        raise NoLabels(f"{path}, {rows[0][0]}: the label is empty, as in every other row.")
    rows = [(place, item) for place, item in rows if item.path or item.label]
    if not rows:
        raise NoLabels(f"There are no images in {path}.")
    splits = {name: split_in(name) for name in {item.split for _, item in rows}}
    for place, item in rows:
        if not item.path or _LINE_BREAK.search("".join(item)):
            raise ValueError(f"{path}, {place}: the path is empty, or a cell runs over lines.")
        if item.label and item.split and not splits[item.split]:
            raise ValueError(
                f"{path}, {place}: the split {item.split!r} is not train, val or test."
            )
    if listing.may_join_labels:
        _refuse_joined_labels(listing, path, options)

    files = files_of([item.path for _, item in rows], path, options, listing.folders)
    items = (
        Item(file, label, domain, splits[split], group)
        for file, (_, (_, label, domain, split, group)) in zip(files, rows, strict=True)
    )
    return replace(image_set(items, path), kind=listing.kind, guessed=listing.guessed)
