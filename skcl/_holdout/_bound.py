"""The confidence above which the error stays under a given rate.

Each threshold is a hypothesis, which passes if the Clopper-Pearson upper limit of the error above
it is under the rate. They are tried in a fixed order, from strict to loose, until one fails. No
correction for their number is then needed (Angelopoulos et al., "Learn then Test", 2021).
"""

import math

import numpy as np
from scipy.special import betaincinv

_RISK = 0.1  # that the error is over the rate after all
_FEWEST_TO_GO_BY = 10  # answers, for an estimate of the images that are needed


def _upper_limit(n_wrong: np.ndarray, n_answers: np.ndarray) -> np.ndarray:
    n_right = n_answers - n_wrong
    return np.where(n_right > 0, betaincinv(n_wrong + 1, np.maximum(n_right, 1e-9), 1 - _RISK), 1)


def fewest_images(rate: float) -> int:
    """Return how many answers must all be right to show an error under `rate`."""
    return math.ceil(math.log(_RISK) / math.log1p(-rate))


def most_misses(n_images: int, max_miss: float) -> int:
    """Return how many of a class's images may be missed, for a rate under `max_miss`, or -1."""
    limits = _upper_limit(np.arange(n_images), np.array(n_images))
    return int((limits <= max_miss).sum()) - 1


def _cuts(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each threshold from the strictest on, and the answers and the mistakes above it."""
    thresholds, index, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    return -thresholds, counts.cumsum(), np.bincount(index, ~right).cumsum()


def threshold_for(confidence: np.ndarray, right: np.ndarray, max_error: float) -> float | None:
    """Return the lowest confidence that can be called sure, or None if none can."""
    if len(right) < fewest_images(max_error):
        return None
    thresholds, n_answers, n_wrong = _cuts(confidence, right)
    # The strictest have too few answers to pass. Start where the confidences themselves, and not
    # the mistakes that the test is about to count, make a pass most likely.
    expected = np.cumsum(np.diff(n_answers, prepend=0) * (1 - thresholds))
    promise = (max_error * n_answers - expected) / np.sqrt(n_answers)
    start = int(np.where(n_answers >= fewest_images(max_error), promise, -np.inf).argmax())
    fails = _upper_limit(n_wrong[start:], n_answers[start:]) > max_error
    n_passed = int(fails.argmax()) if fails.any() else len(fails)
    return float(thresholds[start + n_passed - 1]) if n_passed else None


def images_needed(confidence: np.ndarray, right: np.ndarray, max_error: float) -> int | None:
    """Estimate the size of a holdout like this one that would give a threshold, if any would."""
    if len(right) < fewest_images(max_error):
        return fewest_images(max_error)
    _, n_answers, n_wrong = _cuts(confidence, right)
    enough = n_answers >= min(_FEWEST_TO_GO_BY, len(right))
    for factor in 1.5 ** np.arange(1, 12):
        if (_upper_limit(factor * n_wrong[enough], factor * n_answers[enough]) <= max_error).any():
            return int(float(f"{factor * len(right):.2g}"))
    return None
