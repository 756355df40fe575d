"""A model's answers for images, as `answer`, ``skcl predict`` and the server give them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from skcl._core import FilePath, Label, Record, check_flag, check_integer, check_number
from skcl._holdout import verdicts_of
from skcl._images import as_pictures
from skcl._similarity import (
    Drift,
    LearnedRows,
    TooFewRows,
    drift_if_cheap,
    has_rows,
)
from skcl.classifier._embedded import Embedded, embedded_in_batches
from skcl.classifier._good_parts import familiarity_of, patch_judge
from skcl.classifier._heat import heated
from skcl.classifier._results import Results
from skcl.classifier._sorting import copy_by_answer
from skcl.classifier._sources import images_in
from skcl.classifier._state import ModelState

_JUDGED_FOR_DRIFT = 8192


class Answers(Results[Record]):
    """The list that `ImageClassifier.answer` returns.

    Attributes
    ----------
    drift : Drift or None
        Whether the images, as a set, are unlike the model's own. It is None for under 20 images,
        and if the model lacks its rows or has over a thousand for each image.
    heat_maps : ndarray of shape (n_images, 48, 48) or None
        If they were asked for, as :func:`skcl.inspection.heat_maps` gives them.
    """

    drift: Drift | None = None
    heat_maps: np.ndarray | None = None

    def copy_to(self, folder: FilePath) -> None:
        """Copy each image into a folder for its label, as ``skcl predict --copy-to`` does."""
        copy_by_answer(self, Path(folder).expanduser())


def _one_class_confidence(
    state: ModelState, images: Embedded, familiarity: np.ndarray | None
) -> Sequence[float | None]:
    """Its probability is always 1, which says nothing of the image. Familiarity does."""
    if familiarity is not None:
        return familiarity.tolist()
    if has_rows(state.head):
        with suppress(TooFewRows):
            return familiarity_of(state, images).tolist()
    return [None] * len(images.paths)


def _guesses(
    state: ModelState, images: Embedded, top_k: int, familiarity: np.ndarray | None
) -> list[Record]:
    classes = state.classes
    probabilities, columns, sure = verdicts_of(state.head, images.features)
    one_class = _one_class_confidence(state, images, familiarity) if len(classes) == 1 else None
    answers = []
    for at, (path, row) in enumerate(zip(images.paths, probabilities, strict=True)):
        likeliest = (-row).argsort(kind="stable")[:top_k]
        best = [columns[at], *likeliest[likeliest != columns[at]]][:top_k]
        top = [{"label": classes[i], "confidence": float(row[i])} for i in best]
        if one_class is not None:
            top[0]["confidence"] = one_class[at]
        is_sure = None if sure is None else bool(sure[at])
        answers.append({"path": path, **top[0], "top": top, "sure": is_sure})
    return answers


def _tag_guesses(head: Any, images: Embedded) -> list[Record]:
    tags = head.classes_.tolist()
    probabilities, given, sure = verdicts_of(head, images.features)
    confidences = np.where(given, probabilities, 1 - probabilities).prod(axis=1)
    thresholds = dict(zip(tags, head.thresholds_.tolist(), strict=True))
    return [
        {
            "path": path,
            "labels": list(compress(tags, given[at])),
            "confidence": float(confidences[at]),
            "probabilities": dict(zip(tags, probabilities[at].tolist(), strict=True)),
            "thresholds": dict(thresholds),
            "sure": None if sure is None else bool(sure[at]),
        }
        for at, path in enumerate(images.paths)
    ]


def _add_familiarity(answers: list[Record], shares: np.ndarray, least: float) -> None:
    for answer, share in zip(answers, shares.tolist(), strict=True):
        answer["familiarity"] = share
        if share < least:
            answer["labels" if "labels" in answer else "label"] = None
            answer.update(confidence=None, sure=answer["sure"] and False)


def _add_nearest(answers: list[Record], learned: LearnedRows, features: np.ndarray, k: int) -> None:
    nearest = learned.examples_like(features, min(k, len(learned.ids)))
    columns = {
        "id": nearest.ids.tolist(),
        "path": nearest.paths.tolist(),
        "label": nearest.labels.tolist(),
        "similarity": nearest.similarity.tolist(),
    }
    for at, answer in enumerate(answers):
        ranks = range(nearest.ids.shape[1])
        answer["nearest"] = [{k: v[at][rank] for k, v in columns.items()} for rank in ranks]


def needs_patches(state: ModelState, unknown: float | None) -> bool:
    """Say whether an answer takes the image's patches besides its features."""
    is_judged = unknown is not None or len(state.classes) == 1
    return is_judged and patch_judge(state) is not None


def answer(
    state: ModelState,
    images: Any,
    top_k: int,
    explain: int | None,
    unknown: float | None,
    heat_maps: bool,
    heat_label: Label | None,
) -> Answers:
    """Answer for a source, a list of images, or `Embedded` ones."""
    if not check_flag("heat_maps", heat_maps) and heat_label is not None:
        raise ValueError("heat_label says what the heat maps show, so it needs heat_maps.")
    top_k = check_integer("top_k", top_k)
    if state.has_tags and top_k > 1:
        raise ValueError("--top-k is for classes. Every tag's probability is given anyway.")
    if explain is not None:
        explain = check_integer("explain", explain)
        learned = LearnedRows.of(state.head, "--explain")
    if unknown is not None:
        unknown = check_number("unknown", unknown, 0, 1)
        learned = LearnedRows.of(state.head, "--unknown")

    def answers_for(batch: Embedded) -> list[Record]:
        shares = None if unknown is None else familiarity_of(state, batch)
        if state.has_tags:
            answers = _tag_guesses(state.head, batch)
        else:
            answers = _guesses(state, batch, top_k, shares)
        if unknown is not None and shares is not None:
            _add_familiarity(answers, shares, unknown)
        if explain is not None:
            _add_nearest(answers, learned, np.asarray(batch.features), explain)
        return answers

    if isinstance(images, Embedded):
        return Answers(answers_for(images))
    pictures, result = as_pictures(images_in(images)), Answers()
    with_patches, step = needs_patches(state, unknown), 1 + len(pictures) // _JUDGED_FOR_DRIFT
    features_to_judge = []

    def add(batch: Embedded) -> None:
        features_to_judge.append(np.array(batch.features[-len(result) % step :: step]))
        result.extend(answers_for(batch))

    if heat_maps:
        maps = []
        for some in heated(state, pictures, heat_label):
            batch = some.images
            if with_patches and batch.patches is None:
                batch = Embedded.of(state, some.pictures, True)
            add(batch)
            for one, hottest in zip(result[-len(some.maps) :], some.hottest, strict=True):
                one["hottest"] = hottest
            maps.append(some.maps)
        result.heat_maps = np.concatenate(maps)
    else:
        for batch in embedded_in_batches(state, pictures, with_patches):
            add(batch)
    result.drift = drift_if_cheap(state.head, np.concatenate(features_to_judge), len(pictures))
    return result
