"""A model's answers for images, as `answer`, ``skcl predict`` and the server give them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from skcl._core import Record, check_integer, check_number, spans
from skcl._holdout import verdicts_of
from skcl._images import as_pictures
from skcl._similarity import (
    Drift,
    LearnedRows,
    TooFewRows,
    drift_if_cheap,
    familiarity_in,
    has_rows,
)
from skcl.classifier._results import Results
from skcl.classifier._sources import images_in
from skcl.classifier._state import ModelState

_IMAGES_AT_ONCE = 8192


@dataclass(frozen=True)
class Embedded:
    """Images of which the model has made the features already."""

    paths: Sequence[str | None]
    features: Any  # (n_images, n_features)


class Answers(Results[Record]):
    """The list that `ImageClassifier.answer` returns.

    Attributes
    ----------
    drift : Drift or None
        Whether the images, as a set, are unlike the model's own. It is None for under 20 images,
        and if the model lacks its rows or has over a thousand for each image.
    """

    drift: Drift | None = None


def _one_class_confidence(head: Any, features: Any) -> Sequence[float | None]:
    """Its probability is always 1, which says nothing of the image. Familiarity does."""
    if has_rows(head):
        with suppress(TooFewRows):
            learned = LearnedRows.of(head, "Familiarity")
            return familiarity_in(learned, np.asarray(features)).tolist()
    return [None] * len(features)


def _guesses(head: Any, images: Embedded, top_k: int) -> list[Record]:
    classes = head.classes_.tolist()
    probabilities, columns, sure = verdicts_of(head, images.features)
    one_class = _one_class_confidence(head, images.features) if len(classes) == 1 else None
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


def answer(
    state: ModelState, images: Any, top_k: int, explain: int | None, unknown: float | None
) -> Answers:
    """Answer for a source, a list of images, or `Embedded` ones."""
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
        if state.has_tags:
            answers = _tag_guesses(state.head, batch)
        else:
            answers = _guesses(state.head, batch, top_k)
        if unknown is not None:
            _add_familiarity(answers, familiarity_in(learned, np.asarray(batch.features)), unknown)
        if explain is not None:
            _add_nearest(answers, learned, np.asarray(batch.features), explain)
        return answers

    if isinstance(images, Embedded):
        return Answers(answers_for(images))
    pictures, result, sample = as_pictures(images_in(images)), Answers(), []
    for span in spans(len(pictures), _IMAGES_AT_ONCE):
        features = state.features(pictures[span])
        result += answers_for(Embedded([picture.path for picture in pictures[span]], features))
        sample.append(np.array(features[:: 1 + len(pictures) // _IMAGES_AT_ONCE]))
    result.drift = drift_if_cheap(state.head, np.concatenate(sample), len(pictures))
    return result
