"""Noticing that a set of images is unlike those on which a model's figures were measured."""

from dataclasses import dataclass
from math import exp, lgamma

import numpy as np

from skcl.runtime._familiarity import Judge

_UNFAMILIAR = 0.05
_FAR_MORE = 0.05  # of the images, over the share that is expected
_BY_CHANCE = 0.001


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


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _chance_of_at_least(count: int, n: int, a: float, b: float) -> float:
    """Return the tail of the beta-binomial. Importing SciPy's would double a command's time."""
    terms = (_log_beta(k + a, n - k + b) - _log_beta(k + 1, n - k + 1) for k in range(count, n + 1))
    return sum(exp(term - _log_beta(a, b)) for term in terms) / (n + 1)


def drift_of(judge: Judge, features: np.ndarray, of_holdout: np.ndarray) -> Drift:
    is_unfamiliar = judge.familiarity(features) < _UNFAMILIAR
    n_images = len(is_unfamiliar)
    n_unfamiliar = int(is_unfamiliar.sum())
    share = n_unfamiliar / max(n_images, 1)
    expected = _UNFAMILIAR
    n_known = len(judge.combined)
    in_holdout = judge.familiarity(of_holdout) < _UNFAMILIAR
    if len(in_holdout) and in_holdout.mean() > expected:
        expected = float(in_holdout.mean())
        n_known = len(in_holdout)
    # The expected share is itself known from only so many rows.
    prior = expected * n_known + 1, (1 - expected) * n_known + 1
    chance = _chance_of_at_least(n_unfamiliar, n_images, *prior)
    detected = bool(share >= expected + _FAR_MORE and chance < _BY_CHANCE)
    return Drift(n_images=n_images, unfamiliar=share, expected=expected, detected=detected)
