"""Noticing that a set of images is unlike those on which a model's figures were measured."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import betabinom
from sklearn.base import BaseEstimator

from skcl._core import Data, evenly, indices_by_value, learned_labels
from skcl._holdout import holdout_of
from skcl.inspection._familiarity import TooFewRows, judge_of
from skcl.inspection._holdings import Holdings
from skcl.pipeline import capabilities_of, classifier_of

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


def _bounded(held: Holdings) -> Holdings:
    """Return a few thousand of the rows, with as many of each class."""
    if len(held.rows) <= _JUDGING_ROWS:
        return held
    classes = indices_by_value(np.unique(held.labels, return_inverse=True)[1]).values()
    most = max(_LEAST_OF_A_CLASS, _JUDGING_ROWS // len(classes))
    chosen = np.concatenate([evenly(rows, most) for rows in classes])
    return replace(held, rows=held.rows.only("id", held.ids[chosen]))


def _unfamiliar(held: Holdings, features: np.ndarray) -> np.ndarray:
    """Judge a sample of the rows, but for those that fusion answers from a name alone."""
    classifier, features = classifier_of(held.model), evenly(features, _JUDGED_ROWS)
    if len(features) and capabilities_of(held.model).fused:
        features = features[np.isin(classifier.predict(features), learned_labels(classifier))]
    if not len(features):
        return np.empty(0, bool)
    return judge_of(held).familiarity(held, features) < _UNFAMILIAR


def _drift(held: Holdings, features: np.ndarray) -> Drift:
    held = _bounded(held)
    found = _unfamiliar(held, features)
    # The expected share is itself known from only so many rows.
    expected, n_known = _UNFAMILIAR, len(judge_of(held).combined)
    if (holdout := holdout_of(classifier_of(held.model))) is not None:
        usual = _unfamiliar(held, np.asarray(holdout.inputs.value))
        if len(usual) and usual.mean() > expected:
            expected, n_known = float(usual.mean()), len(usual)
    known = expected * n_known + 1, (1 - expected) * n_known + 1
    share, chance = (
        found.sum() / max(len(found), 1),
        betabinom.sf(found.sum() - 1, len(found), *known),
    )
    detected = bool(share >= expected + _FAR_MORE and chance < _BY_CHANCE)
    return Drift(n_images=len(found), unfamiliar=float(share), expected=expected, detected=detected)


def drift(model: BaseEstimator, X: Data) -> Drift:
    """Check whether far more of some images are unfamiliar than should be. No labels are needed.

    At most 2,048 of them are compared with about 4,096 of the model's rows. Under fusion, those
    that are given a class with only a name are passed over.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows.
    X : array-like of length n_samples
        The model's input.

    Returns
    -------
    drift : Drift
        Its ``detected`` is the answer.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.inspection import drift
    >>> X, y, domains = load_digit_domains()
    >>> model = RAILDual().fit(X[domains == "upright"], y[domains == "upright"])
    >>> drift(model, X[domains == "rotated"]).detected
    True
    """
    held = Holdings.of(model, "Checking for drift")
    return _drift(held, held.features(X))


def drift_if_cheap(model: BaseEstimator, features: np.ndarray, n_images: int) -> Drift | None:
    """As `drift`, for the features of some of `n_images`, unless it cannot or should not run."""
    able = capabilities_of(model)
    if n_images < _FEWEST_IMAGES or not 0 < len(able.rows.kept) <= _MOST_ROWS_AN_IMAGE * n_images:
        return None
    if able.keeps_every_row:
        with suppress(TooFewRows):
            return _drift(Holdings.of(model, "Checking for drift"), features)
    return None
