"""Noticing that a set of images is unlike those on which a model's figures were measured."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import betabinom

from skcl._core import Data, evenly, indices_by_value, learned_labels
from skcl._holdout import holdout_of
from skcl._similarity._familiarity import TooFewRows, familiarity_in, judge_of
from skcl._similarity._rows import LearnedRows, has_rows
from skcl.rail import RAILFusion

_UNFAMILIAR = 0.05
_FAR_MORE = 0.05  # of the images, over the share that is expected
_BY_CHANCE = 0.001
_JUDGED_ROWS, _JUDGING_ROWS, _LEAST_OF_A_CLASS = 2048, 4096, 3
# Below these a check could show little, or would cost more than embedding the images.
_FEWEST_IMAGES, _MOST_ROWS_AN_IMAGE = 20, 1000


@dataclass(frozen=True, kw_only=True)
class Drift:
    """How many of some images are unfamiliar, beside how many should be.

    Attributes
    ----------
    n_images : int
        How many were judged.
    unfamiliar : float
        The share of those whose `familiarity` is under 0.05.
    expected : float
        0.05, or that share of the model's holdout if it has one and that is more.
    detected : bool
        Whether `unfamiliar` is over `expected` by 0.05, and by more than chance would give once in
        a thousand times. The model's own accuracy and confidences then do not apply.
    """

    n_images: int
    unfamiliar: float
    expected: float
    detected: bool


def _bounded(learned: LearnedRows) -> LearnedRows:
    """Return a few thousand of the rows, with as many of each class."""
    if len(learned.rows) <= _JUDGING_ROWS:
        return learned
    classes = indices_by_value(np.unique(learned.labels, return_inverse=True)[1]).values()
    most = max(_LEAST_OF_A_CLASS, _JUDGING_ROWS // len(classes))
    chosen = np.concatenate([evenly(rows, most) for rows in classes])
    return replace(learned, rows=learned.rows.only("id", learned.ids[chosen]))


def _unfamiliar(learned: LearnedRows, features: np.ndarray) -> np.ndarray:
    """Judge a sample of the rows, but for those that fusion answers from a name alone."""
    head, features = learned.head, evenly(features, _JUDGED_ROWS)
    if len(features) and isinstance(head, RAILFusion):
        features = features[np.isin(head.predict(features), learned_labels(head))]
    if not len(features):
        return np.empty(0, bool)
    return familiarity_in(learned, features) < _UNFAMILIAR


def drift_of(learned: LearnedRows, features: np.ndarray) -> Drift:
    learned = _bounded(learned)
    is_unfamiliar = _unfamiliar(learned, features)
    n_images, n_unfamiliar = len(is_unfamiliar), int(is_unfamiliar.sum())
    share = n_unfamiliar / max(n_images, 1)

    expected, n_known = _UNFAMILIAR, len(judge_of(learned).combined)
    holdout = holdout_of(learned.head)
    if holdout is not None:
        in_holdout = _unfamiliar(learned, np.asarray(holdout.inputs.value))
        if len(in_holdout) and in_holdout.mean() > expected:
            expected, n_known = float(in_holdout.mean()), len(in_holdout)

    # The expected share is itself known from only so many rows.
    prior = expected * n_known + 1, (1 - expected) * n_known + 1
    chance = betabinom.sf(n_unfamiliar - 1, n_images, *prior)
    detected = bool(share >= expected + _FAR_MORE and chance < _BY_CHANCE)
    return Drift(n_images=n_images, unfamiliar=share, expected=expected, detected=detected)


def drift_if_cheap(head: object, features: Data, n_images: int) -> Drift | None:
    """As `drift_of`, for the features of some of `n_images`, unless it cannot or should not run."""
    if n_images < _FEWEST_IMAGES or not has_rows(head):
        return None
    learned = LearnedRows.of(head, "Checking for drift")
    if len(learned.rows) > _MOST_ROWS_AN_IMAGE * n_images:
        return None
    try:
        return drift_of(learned, np.asarray(features))
    except TooFewRows:
        return None
