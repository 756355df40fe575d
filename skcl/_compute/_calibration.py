"""Fitting a `Calibration` to the outcomes of rows that the model had not learned."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import betaincinv, expit
from torch import Tensor

from skcl._core import to_numpy
from skcl.runtime import LARGEST_EXPONENT, Calibration, margins


def accuracy_interval(n_right: int, n_rows: int) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval."""
    n_wrong = n_rows - n_right
    low = betaincinv(n_right, n_wrong + 1, 0.025) if n_right else 0
    return float(low), float(betaincinv(n_right + 1, n_wrong, 0.975) if n_wrong else 1)


def outcomes(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Reduce held-out scores to what calibration needs: rows of (margin, correct, weight)."""
    if scores.shape[1] < 2:
        return weights.new_zeros((0, 3))
    scores = scores.double()
    # Tied classes share the credit, so that the order of the columns does not matter.
    best = scores >= scores.amax(dim=1, keepdim=True) - 1e-9
    correct = best.gather(1, targets[:, None])[:, 0].double() / best.sum(dim=1)
    return torch.stack([margins(scores), correct, weights], dim=1)


def most_wrong_labels(scores: Tensor, targets: Tensor, weights: Tensor) -> float:
    """Return a bound on the share of labels that are wrong at random, from held-out scores.

    Half of such labels rank in the worse half of the classes, where few right ones do.
    """
    n_classes = scores.shape[1]
    if n_classes < 2:
        return 0.0
    ranks, worse = (scores > scores.gather(1, targets[:, None])).sum(dim=1), n_classes // 2
    share = float(weights[ranks >= n_classes - worse].sum() / weights.sum())
    return min(share * (n_classes - 1) / worse, 0.4)


class Prior(NamedTuple):
    """The typical calibration, which decides with few rows."""

    slope: float
    offset: float = 0.0
    root: float = 0.0  # if zero it stays so
    spreads: tuple[float, float, float] = (1.0, 1.0, 1.0)  # of log slope, offset and log root


def fit_calibration(
    outcomes: Tensor, n_classes: int, prior: Prior, wrong_labels: float = 0
) -> Calibration:
    """Fit to held-out (margin, correct, weight) rows.

    Up to a share `wrong_labels` of the rows may have another class's label, at random. That
    share is fitted too, so that the result is the chance of the true class.
    """
    margin, correct, weight = to_numpy(outcomes).T
    others, centre = max(n_classes - 1, 1), np.array([0, prior.offset, 0, 0])
    firmness = np.append(np.power(prior.spreads, -2.0), 0)

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_slope, offset, log_root, wrong = theta
        lead = prior.slope * np.exp(log_slope) * margin
        bend = prior.root * np.exp(log_root) * np.sqrt(margin)
        logit = np.minimum(lead + bend + offset, LARGEST_EXPONENT)
        right, not_right = expit(logit), expit(-logit)
        agrees = right * (1 - wrong) + not_right * wrong / others
        differs = right * wrong + not_right * (1 - wrong / others)
        value = -weight @ (correct * np.log(agrees) + (1 - correct) * np.log(differs))
        pull = weight * ((1 - correct) / differs - correct / agrees)
        error = pull * right * not_right * (1 - wrong - wrong / others)
        by_wrong = pull @ (not_right / others - right) if wrong_labels else 0
        gradient = np.array([error @ lead, error.sum(), error @ bend, by_wrong])
        away = theta - centre
        return value + firmness @ away**2 / 2, gradient + firmness * away

    # With no lead, the best class is right half of the time at most, and exactly so of two.
    least = min(wrong_labels, 1e-4)
    bounds = [(-8, 8), (-8 if n_classes > 2 else 0, 0), (-8, 8), (least, wrong_labels)]
    options, start = {"ftol": 1e-14, "gtol": 1e-9}, np.array([0, 0, 0, wrong_labels / 2])
    result = minimize(loss, start, jac=True, bounds=bounds, options=options)
    log_slope, offset, log_root, _ = result.x
    slope, root = prior.slope * np.exp(log_slope), prior.root * np.exp(log_root)
    tally = round(correct.sum()), len(correct)
    return Calibration(float(slope), float(offset), float(root), tally)
