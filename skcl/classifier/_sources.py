"""What `learn` may be given, as pictures with labels and domains."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from skcl._core import Data, FilePath, Label, check_row_labels, check_tags
from skcl._images import Picture, as_pictures
from skcl.classifier._labels import as_labels, labels_for, tag_labels
from skcl.classifier._state import ModelState
from skcl.datasets import ImageSet, load_images, plain_name
from skcl.rail import check_groups


@dataclass(frozen=True)
class Examples:
    pictures: list[Picture]
    labels: list[Label]
    domains: list[str]
    n_held_out: int = 0  # marked val or test, and not among these
    groups: list[str | None] | None = None
    features: Any = None  # (n_images, n_features), if the model has made them
    source: str = "the source"  # for messages
    # For tags: those that each row speaks of, unless it lists its own and lacks every other.
    looked_for: list[tuple[Label, ...] | None] | None = None

    def places_of_images(self) -> dict[str, list[int]]:
        """Return where each image stands, by its digest."""
        places = defaultdict(list)
        for at, picture in enumerate(self.pictures):
            places[picture.digest].append(at)
        return places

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
            "you have checked them, delete the column confidence or name theirs in --label-column."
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


def is_source(images: object) -> bool:
    """Say whether `images` is a folder, a label file or what was read from one, and not a list."""
    return isinstance(images, str | os.PathLike | ImageSet)


def images_in(images: Any) -> Data:
    """Return the paths of a source, whose labels are not read. A list is returned as it is."""
    if isinstance(images, str | os.PathLike):
        images = load_images(images, labelled=False)
    return images.paths.tolist() if isinstance(images, ImageSet) else images


def _checked(
    state: ModelState, labels: Any, n_images: int
) -> tuple[np.ndarray, tuple[Label, ...] | None]:
    """Return a label for each image, and the columns if those were a matrix of tags."""
    if not state.has_tags:
        return check_row_labels(_each(labels, n_images), n_images), None
    tagging = check_tags(_each(labels, n_images), n_images, state.classes, "labels")
    return np.array(tagging.labels), None if tagging.columns is None else tuple(tagging.columns)


def _looked_for(images: ImageSet) -> list[tuple[Label, ...] | None]:
    texts = [""] * len(images) if images.looked_for is None else images.looked_for.tolist()
    return list(map(cache(lambda text: tuple(text.split(";")) if text else None), texts))


def examples_of(
    state: ModelState,
    source: Any,
    labels: Data | Label | None,
    groups: Any = None,
    group_by: str | None = None,
    choose: Callable[[ImageSet, object], ImageSet] = training_images,
) -> Examples:
    """Read any source for a model. `choose` takes the images of some splits."""
    if isinstance(source, Examples):
        return source
    is_path = isinstance(source, str | os.PathLike)
    if group_by is not None and (groups is not None or labels is not None or not is_path):
        raise ValueError("group_by needs the path of a labelled source, and excludes groups.")
    if source is None:
        if labels is not None:
            raise ValueError("There are labels, and no images.")
        return Examples([], [], [])
    if not is_source(source):
        if labels is None:
            raise ValueError("A list of images needs labels. Or give one folder or label file.")
        pictures = as_pictures(source)
        checked, columns = _checked(state, labels, len(pictures))
        y = checked.tolist()
        return Examples(
            pictures,
            tag_labels(y) if state.has_tags else as_labels(state.classes, y),
            [""] * len(y),
            groups=_group_names(groups, len(y)),
            looked_for=[columns] * len(y),
        )

    name, columns = os.fspath(source) if is_path else source.source or "the source", None
    if is_path:
        source = load_images(
            name,
            group_by=group_by,
            labelled=labels is None,
            multilabel=state.has_tags,
            known_tags=state.classes if state.has_tags else (),
        )
        source = with_domains(source, name)
    if labels is not None:
        given, columns = _checked(state, labels, len(source))
        source = replace(source, labels=given, guessed=False, looked_for=None)
    if groups is not None:
        source = replace(source, groups=np.array(_group_names(groups, len(source)), object))
    images = choose(source, name)
    y = images.labels.tolist()
    if "" in y:
        raise ValueError("Some of the images have no label.")
    if state.has_tags:
        y = tag_labels(y)
    elif images.labels.dtype.kind == "U":
        y = labels_for(state.classes, images)
    return Examples(
        pictures=as_pictures(images.paths),
        labels=y,
        domains=images.domains.tolist(),
        n_held_out=len(source) - len(images),
        groups=_group_names(images.groups, len(images)),
        source=name,
        looked_for=_looked_for(images) if columns is None else [columns] * len(y),
    )
