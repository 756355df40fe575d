"""From paths and images to the ids of their rows."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from skcl._core import Data, Label
from skcl._images import Catalogue, Picture
from skcl.rail import check_ids


def names_of(ids: Data) -> list[str]:
    """Check a list of ids and paths."""
    if isinstance(ids, Iterable) and not isinstance(ids, str | bytes):
        ids = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in ids]
    return check_ids(ids)


def untied_pictures(catalogue: Catalogue, names: Sequence[str]) -> list[Picture]:
    """Return the files among `names` that were learned, and whose rows are not known yet."""
    if all(entry.tied for entry in catalogue.entries.values()):
        return []
    pictures = [Picture(name) for name in names if os.path.isfile(name)]
    return [
        picture
        for picture in pictures
        if not all(catalogue.entries[i].tied for i in catalogue.ids_of(picture.digest))
    ]


def resolve_id(catalogue: Catalogue, name: str) -> list[str]:
    """Return the rows of an image, or else `name` itself, for the classifier to look up."""
    found = catalogue.find(name)
    if not all(catalogue.entries[row_id].tied for row_id in found):
        raise ValueError(
            f"The model has learned {name}, but was saved before rows had ids, and does not know "
            "which row it is. Run skcl learn on the image once more. If a primal has folded it in, "
            "pass it to forget in Python."
        )
    return found or [name]


def ids_to_forget(
    catalogue: Catalogue, pictures: Sequence[Picture], labels: Sequence[Label]
) -> list[str]:
    """Return each picture's id under its label. One that is given twice takes the next id."""
    ids, used = [], Counter[tuple[str, Label]]()
    for picture, label in zip(pictures, labels, strict=True):
        digest = picture.digest
        rows = [i for i in catalogue.ids_of(digest) if catalogue.entries[i].label == label]
        ids.append(rows[used[digest, label] % len(rows)] if rows else digest)
        used[digest, label] += 1
    return ids
