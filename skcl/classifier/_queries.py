"""What the packages above may ask of an `ImageClassifier`, a pipeline or a bare estimator."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skcl._core import Label, Record, grade_numbers
from skcl._images import Reading, as_pictures
from skcl._similarity import LearnedRows
from skcl._store import Store
from skcl.classifier._classifier import ImageClassifier, state_of
from skcl.classifier._heat import heated
from skcl.classifier._in_memory import InMemory
from skcl.classifier._labels import as_renamed, renames_in_force
from skcl.classifier._recipe import options_in_use
from skcl.classifier._scoring import FairImages, fair_images
from skcl.classifier._sources import examples_of, images_in
from skcl.classifier._tagging import with_claims_joined
from skcl.classifier._traces import delete_copies_read_again
from skcl.datasets import ImageSet
from skcl.embedding import (
    Embedder,
    Fingerprint,
    convert_if_frozen_is,
    for_answers,
    giving_patches,
    start_engine,
)
from skcl.pipeline import IncrementalPipeline, last_steps_input
from skcl.rail import order_of
from skcl.runtime import Answerer, Embedded


def head_of(model: BaseEstimator) -> Any:
    """Return the last estimator, which is the one that answers."""
    return state_of(model).head


def embedder_of(model: BaseEstimator) -> Embedder | None:
    return state_of(model).encoder


def reading_of(model: BaseEstimator) -> Reading:
    """Return how the model turns files into pixels."""
    return Reading.of(state_of(model).encoder)


def transformers_of(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the steps of a user's own pipeline that lie between its embedder and its head."""
    return list(state_of(model).transformers)


def fingerprint_of(model: BaseEstimator) -> Fingerprint | None:
    """Return what the model knows of its encoder without loading that."""
    return state_of(model).known_encoder


def features_of(model: BaseEstimator, X: Any) -> Any:
    """Return what `head_of` the model is given for `X`."""
    if isinstance(model, ImageClassifier):
        return state_of(model).features(images_in(X))
    return last_steps_input(model, X)


def answerer_of(model: BaseEstimator) -> Answerer:
    return InMemory(state_of(model))


def embedded_for(
    model: ImageClassifier, images: Any, unknown: float | None = None, to_learn: bool = False
) -> Embedded:
    """Return all that ``answer`` needs of a list of images, given that option."""
    answerer = InMemory(state_of(model))
    return answerer.embedded(as_pictures(images), answerer.needs_patches(unknown), to_learn)


def start_encoder(model: ImageClassifier, may_convert: bool) -> None:
    """Start the engine that will give plain answers."""
    state = state_of(model)
    if state.encoder is not None:
        embedder = giving_patches(state.encoder) if has_good_parts_alone(model) else state.encoder
        start_engine(for_answers(embedder, n_images=1), may_convert)


def convert_for_patches(model: ImageClassifier, unknown: float | None) -> None:
    """Let later answers that need patches start as quickly as those that do not."""
    state = state_of(model)
    if state.encoder and state.fingerprint and InMemory(state).needs_patches(unknown):
        convert_if_frozen_is(giving_patches(state.encoder), state.fingerprint.identity)


def has_good_parts_alone(model: BaseEstimator) -> bool:
    """Say whether the model has one class, and tells by patches what is not of it."""
    return answerer_of(model).needs_patches(None)


def familiarity_to(model: BaseEstimator, images: Any) -> np.ndarray:
    """Return the familiarity of `Embedded` images, or of any to a model that has patches."""
    LearnedRows.of(head_of(model), "Familiarity")  # or say why it has none
    answerer = answerer_of(model)
    if isinstance(images, Embedded):
        return answerer.familiarity(images)
    batches = answerer.in_batches(as_pictures(images_in(images)), with_patches=True)
    return np.concatenate(list(map(answerer.familiarity, batches)))


def heat_maps_of(model: BaseEstimator, images: Any, label: Label | None) -> np.ndarray:
    state = state_of(model)
    state.require_classes()
    batches = heated(state, as_pictures(images_in(images)), label)
    return np.concatenate([batch.maps for batch in batches])


def computes_alike(one: BaseEstimator, other: BaseEstimator) -> bool:
    """Say whether two models are known to give their heads the same features."""
    if any(
        isinstance(m, Pipeline) and not isinstance(m, IncrementalPipeline) for m in (one, other)
    ):
        return False
    return state_of(one).computes_like(state_of(other))


def classes_of(model: BaseEstimator) -> list[Label]:
    """Return ``classes_``, or none before the model has any."""
    return state_of(model).classes


def grades_of(model: BaseEstimator, labels: Iterable[Label] = ()) -> list[Label] | None:
    """Return the grades from the lowest, or None if the classes are no grades.

    Those of `labels` that the model has not learned yet are among them, if they have a place.
    """
    ordered, known = order_of(head_of(model)), classes_of(model)
    if not isinstance(ordered, bool):
        return list(ordered)
    if not ordered:
        return None
    for label in sorted(set(labels).difference(known)):
        with suppress(ValueError):
            grade_numbers([*known, label], True)
            known.append(label)
    return [label for _, label in sorted(zip(grade_numbers(known, True), known, strict=True))]


def has_tags(model: BaseEstimator) -> bool:
    """Say whether the model's classes are tags."""
    return state_of(model).has_tags


def classes_in(model: BaseEstimator, label: Label) -> list[Label]:
    """Return the classes that an image with `label` has: that one, or its tags as text."""
    return state_of(model).classes_in(label)


def labels_with(model: BaseEstimator, classes: Iterable[Label]) -> list[Label]:
    """Return the labels of the learned images that have any of `classes`."""
    return state_of(model).labels_with(classes)


def can_answer(model: BaseEstimator) -> bool:
    return state_of(model).can_answer


def renames_of(model: BaseEstimator) -> dict[Label, Label]:
    """Return today's label for each former one."""
    return renames_in_force(state_of(model))


def todays_labels(model: BaseEstimator, labels: Iterable[Label]) -> list[Label]:
    return as_renamed(state_of(model), labels)


def rows_of(model: BaseEstimator) -> Store:
    """Return the table of learned images."""
    return state_of(model).rows


def n_unlisted(model: BaseEstimator) -> int:
    """Count the rows that the model has learned, and that `rows_of` lacks."""
    return state_of(model).n_unlisted()


def holdout_rows(model: BaseEstimator) -> Store:
    return state_of(model).holdout_rows


def forgotten_digests(model: BaseEstimator) -> frozenset[str]:
    return state_of(model).forgotten


def known_digests(model: BaseEstimator) -> set[str]:
    """Return the images that need no label: those that are learned, held out or forgotten."""
    state = state_of(model)
    return state.digests | state.forgotten


def caches_of(model: BaseEstimator) -> frozenset[str]:
    """Return the folder of the model's cache, and of each that it has used before."""
    return state_of(model).caches


def images_to_score(
    models: Sequence[BaseEstimator], source: Any, group_by: str | None
) -> FairImages:
    """Choose the images of a source on which none of `models` is flattered."""
    return fair_images(list(map(state_of, models)), source, group_by)


def tagged_images(
    model: ImageClassifier, images: ImageSet
) -> tuple[list[str], list[Label], np.ndarray]:
    """Return the path and all the tags of each different image, and whether it is for testing.

    Images that are marked val are for testing if none is marked test, and otherwise left out.
    """
    if "test" in images.splits:
        images = images[images.splits != "val"]
    state = state_of(model)
    every_row = examples_of(state, images, None, choose=lambda images, name: images)
    labels = with_claims_joined(state, every_row, {}).labels
    is_marked = np.isin(images.splits, ("val", "test"))
    copies = every_row.places_of_images().values()
    is_tested = np.array([is_marked[places].any() for places in copies])
    lasts = [places[-1] for places in copies]
    return images.paths[lasts].tolist(), [labels[at] for at in lasts], is_tested


def options_of(model: BaseEstimator) -> Record:
    """Return the options of `ImageClassifier` that say how the model now learns."""
    return options_in_use(state_of(model))


def delete_forgotten_copies(model: BaseEstimator, paths: Iterable[str]) -> None:
    """Delete the forgotten images that were unpacked again with the source that has `paths`."""
    delete_copies_read_again(state_of(model), paths)
