"""The record of each answer, as `answer`, ``skcl predict`` and the server give it."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from skcl._core import FilePath, Label, Record
from skcl.runtime._drift import Drift
from skcl.runtime._results import Results
from skcl.runtime._rules import Verdicts, confidence_in
from skcl.runtime._sorting import copy_by_answer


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


def class_answers(classes: Sequence[Label], verdicts: Verdicts, top_k: int) -> list[Record]:
    answers = []
    for row, column in zip(verdicts.probabilities, verdicts.columns, strict=True):
        likeliest = (-row).argsort(kind="stable")[:top_k]
        best = [column, *likeliest[likeliest != column]][:top_k]
        top = [{"label": classes[at], "confidence": float(row[at])} for at in best]
        answers.append({**top[0], "top": top})
    return answers


def tag_answers(tags: Sequence[Label], verdicts: Verdicts, thresholds: np.ndarray) -> list[Record]:
    probabilities, given, _ = verdicts
    return [
        {
            "labels": list(compress(tags, given[at])),
            "confidence": confidence,
            "probabilities": dict(zip(tags, probabilities[at].tolist(), strict=True)),
            "thresholds": dict(zip(tags, thresholds.tolist(), strict=True)),
        }
        for at, confidence in enumerate(confidence_in(probabilities, given).tolist())
    ]


def add_familiarity(answers: list[Record], shares: Sequence[float], least: float) -> None:
    for answer, share in zip(answers, shares, strict=True):
        answer["familiarity"] = share
        if share < least:
            answer["labels" if "labels" in answer else "label"] = None
            answer.update(confidence=None, sure=answer["sure"] and False)
