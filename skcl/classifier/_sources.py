"""What `learn` may be given, as pictures with labels and domains."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Data, FilePath, Label, check_row_labels
from skcl._images import Picture, as_pictures
from skcl.classifier._labels import as_labels, labels_for
from skcl.datasets import ImageSet, load_images, plain_name
from skcl.rail import check_groups


@dataclass(frozen=True)
class Examples:
    pictures: list[Picture]
    labels: list[Label]
    domains: list[str]
    n_held_out: int = 0  # marked val or test, and not among these
    groups: list[str | None] | None = None
    features: np.ndarray | None = None  # if the model has made them already

    def name(self, at: int) -> str:
        """Return the path of an image, or else its digest."""
        return str(self.pictures[at].path or self.pictures[at].digest)


def with_domains(images: ImageSet, source: FilePath) -> ImageSet:
    """Take a source without domains as one that is named after it."""
    return images if any(images.domains) else images.assign(domain=Path(source).resolve().stem)


def _refuse_guesses(images: ImageSet, source: object) -> None:
    if images.guessed:
        raise ValueError(
            f"The labels in {source} are a model's own guesses, as skcl predict writes them. Once "
            "you have checked them, delete the column confidence or give --label-column label."
        )


def training_images(images: ImageSet, source: object) -> ImageSet:
    """Return the images of a source that may be learned."""
    _refuse_guesses(images, source)
    held_out = np.isin(images.splits, ("val", "test"))
    if held_out.all():
        raise ValueError(
            f"Every image in {source} is marked val or test; none is for training. It was read as "
            f"{images.kind}. Give the training images' own file or folder, or --layout."
        )
    return images[~held_out]


def _first_split(images: ImageSet, source: object, splits: tuple[str, ...]) -> ImageSet:
    _refuse_guesses(images, source)
    split = next((name for name in splits if name in images.splits), None)
    return images if split is None else images[images.splits == split]


def holdout_images(images: ImageSet, source: object) -> ImageSet:
    """Return those to calibrate on: the ones marked val, or else test, or else all."""
    return _first_split(images, source, ("val", "test"))


def scored_images(images: ImageSet, source: object) -> ImageSet:
    """Return those to score: the ones marked test, or else val, or else all."""
    return _first_split(images, source, ("test", "val"))


def _each(values: Any, n_images: int) -> Data:
    return [values] * n_images if np.isscalar(values) else values


def _group_names(groups: Any, n_images: int) -> list[str | None] | None:
    names = check_groups(_each(groups, n_images), n_images)
    return None if names is None else [name and plain_name(name) for name in names.tolist()]


def examples_of(
    model: BaseEstimator,
    source: Any,
    labels: Data | Label | None,
    groups: Any = None,
    group_by: str | None = None,
    choose: Callable[[ImageSet, object], ImageSet] = training_images,
) -> Examples:
    is_path = isinstance(source, str | os.PathLike)
    if group_by is not None and (groups is not None or labels is not None or not is_path):
        raise ValueError("group_by needs the path of a labelled source, and excludes groups.")
    if source is None:
        if labels is not None:
            raise ValueError("There are labels, and no images.")
        return Examples([], [], [])
    name = os.fspath(source) if is_path else "the source"
    if is_path:
        source = with_domains(load_images(name, labelled=labels is None, group_by=group_by), name)
    if not isinstance(source, ImageSet):
        if labels is None:
            raise ValueError("A list of images needs labels. Or give one folder or label file.")
        pictures = as_pictures(source)
        y = check_row_labels(_each(labels, len(pictures)), len(pictures))
        found = as_labels(model, y.tolist()) if y.dtype.kind == "U" else y.tolist()
        return Examples(pictures, found, [""] * len(y), groups=_group_names(groups, len(y)))
    if labels is not None:
        y = check_row_labels(_each(labels, len(source)), len(source))
        source = replace(source, labels=y, guessed=False)
    if groups is not None:
        source = replace(source, groups=np.array(_group_names(groups, len(source)), object))
    images = choose(source, name)
    if "" in images.labels.tolist():
        raise ValueError("Some of the images have no label.")
    found = labels_for(model, images) if images.labels.dtype.kind == "U" else images.labels.tolist()
    pictures, domains = as_pictures(images.paths), images.domains.tolist()
    names = _group_names(images.groups, len(images))
    return Examples(pictures, found, domains, len(source) - len(images), names)
