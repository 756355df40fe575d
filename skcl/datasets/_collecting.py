"""From the rows of any label file to an `ImageSet`."""

import re
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

from skcl._core import NO_TAGS
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._labels import SEVERAL, joined_by_marks, joined_by_words
from skcl.datasets._locating import files_of
from skcl.datasets._names import split_in
from skcl.datasets._rows import LABEL_OPTION, Listing, NoLabels, Options

_LINE_BREAK = re.compile("[\r\n\0]")


def _place(listing: Listing, path: Path, item: Item) -> str:
    if listing.place is None:
        return f"{path}, image {item.path!r}"
    return listing.place(listing.items.index(item))


def _refuse_joined_labels(listing: Listing, path: Path, options: Options) -> None:
    item_with = {item.label: item for item in listing.items if item.label}
    certain = joined_by_marks(item_with, all)
    label = (
        certain or joined_by_marks(item_with, any) or joined_by_words(item_with, listing.has_tags)
    )
    if label is None:
        return
    if certain or options.label_column is None:
        place = _place(listing, path, item_with[label])
        advice = "rename it" if certain else f"name its column with {LABEL_OPTION}"
        raise ValueError(f"{place}: {SEVERAL}. If {label!r} is one, {advice}.")
    warnings.warn(f"In {path}, {label!r} is taken as one class, not as several.", stacklevel=2)


def collected(listing: Listing, path: Path, options: Options) -> ImageSet:
    """Check the rows of the label file `path`, and find their images. Some may have no label."""
    items = [item for item in listing.items if item.path or item.label]
    if not items:
        raise NoLabels(f"There are no images in {path}.")
    written, labels, domains, splits, *others = zip(*items, strict=True)
    if options.labelled and not any(labels):
        place = _place(listing, path, items[0])
        advice = f" For no tag at all, write {NO_TAGS}." if options.multilabel else ""
        raise NoLabels(f"{place}: the label is empty, as in every other row.{advice}")
    split_of = cache(split_in)
    for item in items:
        if not item.path or _LINE_BREAK.search("".join(item)):
            problem = "the path is empty, or a cell runs over lines"
        elif item.label and item.split and not split_of(item.split):
            problem = f"the split {item.split!r} is not train, val or test"
        else:
            continue
        raise ValueError(f"{_place(listing, path, item)}: {problem}.")
    if listing.may_join_labels and not options.multilabel:
        _refuse_joined_labels(listing, path, options)
    files = files_of(written, path, options, listing.folders)
    located = map(Item, files, labels, domains, map(split_of, splits), *others)
    return replace(image_set(located, path, listing.kind), guessed=listing.guessed)
