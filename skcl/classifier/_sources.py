"""What `learn` may be given, as pictures with labels and domains."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Data, FilePath, Label, check_row_labels
from skcl._images import Picture, as_pictures
from skcl.classifier._labels import as_labels, labels_for
from skcl.datasets import ImageSet, load_images


@dataclass(frozen=True)
class Examples:
    pictures: list[Picture]
    labels: list[Label]
    domains: list[str]
    n_held_out: int = 0  # marked val or test, and not among these


def with_domains(images: ImageSet, source: FilePath) -> ImageSet:
    """Take a source without domains as one that is named after it."""
    return images if any(images.domains) else images.assign(domain=Path(source).resolve().stem)


def training_images(images: ImageSet, source: object) -> ImageSet:
    """Return the images of a source that may be learned."""
    if images.guessed:
        raise ValueError(
            f"The labels in {source} are a model's own guesses, as skcl predict writes them. Once "
            "you have checked them, delete the column confidence or give --label-column label."
        )
    held_out = np.isin(images.splits, ("val", "test"))
    if held_out.all():
        raise ValueError(f"Every image in {source} is marked val or test; none is for training.")
    return images[~held_out]


def examples_of(model: BaseEstimator, source: Any, labels: Data | Label | None) -> Examples:
    if source is None:
        if labels is not None:
            raise ValueError("There are labels, and no images.")
        return Examples([], [], [])
    one_label = np.isscalar(labels)
    name = "the source"
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        source = with_domains(load_images(source, labelled=labels is None), source)
    if not isinstance(source, ImageSet):
        if labels is None:
            raise ValueError("A list of images needs labels. Or give one folder or label file.")
        pictures = as_pictures(source)
        y = check_row_labels([labels] * len(pictures) if one_label else labels, len(pictures))
        found = as_labels(model, y.tolist()) if y.dtype.kind == "U" else y.tolist()
        return Examples(pictures, found, [""] * len(pictures))
    if labels is not None:
        y = check_row_labels([labels] * len(source) if one_label else labels, len(source))
        source = replace(source, labels=y, guessed=False)
    images = training_images(source, name)
    if "" in images.labels.tolist():
        raise ValueError("Some of the images have no label.")
    found = labels_for(model, images) if images.labels.dtype.kind == "U" else images.labels.tolist()
    pictures, domains = as_pictures(images.paths), images.domains.tolist()
    return Examples(pictures, found, domains, len(source) - len(images))
