"""Each tag's probability and threshold, from scores of rows that the model had not learned.

With calibrated probabilities, F1 is highest where the threshold is half of that highest F1 (Lipton
et al., 2014). That is steadier than the best cut among a few dozen rows.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from skcl.runtime import TagCalibration

_USUAL_SLOPE, _USUAL_CENTRE = 10.0, 0.5  # the score at which the odds are even
_SPREADS = np.array([0.7, 0.2])  # of the log slope and of the centre, before any row is seen
_LEAST_THRESHOLD = 0.2  # F1 alone would give a tag that cannot be told to every row
_NEVER = 1e30  # a score
_NO_CHANCE = -40.0  # log odds


def _fitted(
    scores: np.ndarray, present: np.ndarray, weights: np.ndarray, slope: float, centre: float
) -> tuple[float, float]:
    """Return the slope and the offset, which stay near the given ones if the rows are few."""

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        log_factor, shift = steps * _SPREADS
        steepness = slope * np.exp(log_factor)
        odds = steepness * (scores - centre - shift)
        errors = weights * (expit(odds) - present)
        gradient = _SPREADS * (errors @ odds, -steepness * errors.sum())
        value = weights @ (np.logaddexp(0, odds) - present * odds)
        return value + steps @ steps / 2, gradient + steps

    options = {"ftol": 1e-15, "gtol": 1e-9}
    steps = minimize(loss, np.zeros(2), jac=True, bounds=[(-8, 8)] * 2, options=options).x
    log_factor, shift = steps * _SPREADS
    steepness = slope * np.exp(log_factor)
    return float(steepness), float(-steepness * (centre + shift))


def _best_threshold(probabilities: np.ndarray, weights: np.ndarray) -> float:
    if not len(probabilities):
        return 0.5
    order = np.argsort(-probabilities)
    hits = np.cumsum((weights * probabilities)[order])
    expected_f1 = 2 * hits / (np.cumsum(weights[order]) + hits[-1])
    return max(float(expected_f1.max()) / 2, _LEAST_THRESHOLD)


def fit_tag_calibration(
    scores: np.ndarray, cells: np.ndarray, weights: np.ndarray, is_learned: np.ndarray
) -> TagCalibration:
    """Fit to left-out `scores`, (n_rows, n_tags), which are NaN where there is none."""
    slopes, offsets, least_scores = np.tile([[0], [_NO_CHANCE], [_NEVER]], len(is_learned))
    for tag in np.flatnonzero(is_learned):
        rows = ~np.isnan(scores[:, tag])
        own, present = scores[rows, tag], cells[rows, tag]
        slope, offset = _fitted(own, present, weights[rows], _USUAL_SLOPE, _USUAL_CENTRE)
        threshold = _best_threshold(expit(slope * own + offset), weights[rows])
        slopes[tag], offsets[tag] = slope, offset
        least_scores[tag] = (logit(threshold) - offset) / slope
    return TagCalibration(slopes, offsets, least_scores)


def corrected_on(own: TagCalibration, scores: np.ndarray, cells: np.ndarray) -> TagCalibration:
    """Fit the probabilities to a holdout, for the tags that it shows. No answer changes."""
    slopes, offsets = own.slopes.copy(), own.offsets.copy()
    for tag in np.flatnonzero((slopes > 0) & (cells == 1).any(axis=0)):
        rows = ~np.isnan(cells[:, tag])
        centre = -offsets[tag] / slopes[tag]
        slopes[tag], offsets[tag] = _fitted(
            scores[rows, tag], cells[rows, tag], np.ones(rows.sum()), slopes[tag], centre
        )
    return replace(own, slopes=slopes, offsets=offsets)
