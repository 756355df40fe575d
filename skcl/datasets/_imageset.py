"""What every reader returns, and the conventions that they share."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skcl._core import text_array


class Item(NamedTuple):
    """One image. What the source does not say is the empty string."""

    path: str
    label: str = ""
    domain: str = ""
    split: str = ""
    group: str = ""
    looked_for: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Paths of images, with what their source says about them. Index it to take some rows.

    The arrays hold strings, which are empty where the source is silent.

    Attributes
    ----------
    paths : ndarray of shape (n_images,)
        The files.
    labels : ndarray of shape (n_images,)
        Class names. With ``multilabel``, each is such as ``"miner;rust"`` or ``"none"``.
    domains : ndarray of shape (n_images,)
        Domain names.
    splits : ndarray of shape (n_images,)
        ``"train"``, ``"val"`` or ``"test"``.
    skipped : tuple of str
        A message for each image that was left out on request.
    kind : str
        What the source was taken to be, in words.
    guessed : bool
        Whether the source is the output of ``skcl predict``, whose labels are a model's guesses.
    groups : ndarray of shape (n_images,) or None
        The visit, video or patient of each image, if ``group_by`` named a column.
    class_numbers : mapping of str to str
        The number that the label file has for each class, if another file gave the names.
    source : str
        The folder or file that was read.
    looked_for : ndarray of shape (n_images,) or None
        The tags that a row's table has a column for, with ``;`` between. It says nothing of any
        other. It is empty where a row lists its tags, and so lacks all others.
    """

    paths: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    splits: np.ndarray
    skipped: tuple[str, ...] = ()
    kind: str = ""
    guessed: bool = False
    groups: np.ndarray | None = None
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    source: str = ""
    looked_for: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<ImageSet: {len(self)} images with {len(set(self.labels) - {''})} labels>"

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: np.ndarray | slice) -> "ImageSet":
        return replace(
            self,
            paths=self.paths[index],
            labels=self.labels[index],
            domains=self.domains[index],
            splits=self.splits[index],
            groups=None if self.groups is None else self.groups[index],
            looked_for=None if self.looked_for is None else self.looked_for[index],
        )

    def _columns(self) -> list[np.ndarray]:
        """Return an array for each field of an `Item`."""
        blank = np.full(len(self), "")
        optional = (blank if some is None else some for some in (self.groups, self.looked_for))
        return [self.paths, self.labels, self.domains, self.splits, *optional]

    @classmethod
    def concatenate(cls, parts: Sequence["ImageSet"]) -> "ImageSet":
        """Return the images of all `parts`, one after the other."""
        columns = zip(*(part._columns() for part in parts), strict=True)
        paths, labels, domains, splits, groups, looked_for = map(np.concatenate, columns)
        skipped, kinds = sum((p.skipped for p in parts), ()), dict.fromkeys(p.kind for p in parts)
        guessed = any(part.guessed for part in parts)
        numbers = {name: n for part in parts for name, n in part.class_numbers.items()}
        kind = " and ".join(kinds)
        source = " and ".join(part.source for part in parts if part.source)
        return cls(
            paths,
            labels,
            domains,
            splits,
            skipped,
            kind,
            guessed,
            None if all(part.groups is None for part in parts) else groups,
            numbers,
            source,
            None if all(part.looked_for is None for part in parts) else looked_for,
        )

    def assign(self, *, domain: str | None = None, split: str | None = None) -> "ImageSet":
        """Return the same images with one domain, one split, or both."""
        domains = self.domains if domain is None else np.full(len(self), domain)
        splits = self.splits if split is None else np.full(len(self), split)
        return replace(self, domains=domains, splits=splits)


def plain_name(name: str) -> str:
    """Give names that look alike one spelling: composed accents, and ordinary spaces."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")


def image_set(items: Iterable[Item], source: object, kind: str = "") -> ImageSet:
    """Collect `items`, with their names in plain form."""
    rows = list(items)
    if not rows:
        raise ValueError(f"There are no images in {source}.")
    files, *names = zip(*rows, strict=True)
    plain = cache(plain_name)
    *columns, looked_for = [files, *(list(map(plain, column)) for column in names)]
    paths, labels, domains, splits, groups = (text_array(cells, str(source)) for cells in columns)
    return ImageSet(
        paths,
        labels,
        domains,
        splits,
        kind=kind,
        groups=groups if any(columns[-1]) else None,
        looked_for=np.array(looked_for, object) if any(looked_for) else None,  # one text for all
    )


def items_of(images: ImageSet) -> Iterator[Item]:
    return map(Item, *(column.tolist() for column in images._columns()))


def existing_path(root: Path, written: str) -> str | None:
    """Return the file that a list means, whatever its slashes and its form of accents."""
    path = os.path.join(root, written.replace("\\", "/"))
    if os.path.isfile(path):
        return path
    composed, decomposed = unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)
    others = {os.path.join(root, written), composed, decomposed} - {path}
    return min(filter(os.path.isfile, others), default=None)


def listed_path(root: Path, written: str) -> str:
    """As `existing_path`, or else where the file would be."""
    return existing_path(root, written) or os.path.join(root, written.replace("\\", "/"))
