"""Probabilities from scores that were never meant to be logits.

The log odds that the best class is right are modelled as ``slope * m + root * sqrt(m) + offset``,
where the margin m is its lead over the second. Each row then gets the softmax temperature at which
its best class has that probability, so the ranking of its classes does not change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import betaincinv, expit
from torch import Tensor

from skcl._core import Record, check_number, to_numpy

_LARGEST_EXPONENT = 600.0  # beyond it the worst classes would all round to zero, and tie
_LEAST_GAP = 1e-6  # so that rounding between tied classes is not magnified into a difference
_NEWTON_STEPS = 20


def accuracy_interval(n_right: int, n_rows: int) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval."""
    n_wrong = n_rows - n_right
    low = betaincinv(n_right, n_wrong + 1, 0.025) if n_right else 0
    return float(low), float(betaincinv(n_right + 1, n_wrong, 0.975) if n_wrong else 1)


def margins(scores: Tensor) -> Tensor:
    """Return the gap between the two best scores of each row."""
    best = scores.topk(min(2, scores.shape[1]), dim=1).values
    return best[:, 0] - best[:, -1]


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


@dataclass(frozen=True)
class Calibration:
    """The map from margin to confidence."""

    slope: float
    offset: float
    root: float = 0.0
    tally: tuple[int, int] = (0, 0)  # how many of its rows were right, and how many it had

    @classmethod
    def fit(
        cls, outcomes: Tensor, n_classes: int, prior: Prior, wrong_labels: float = 0
    ) -> "Calibration":
        """Fit to held-out (margin, correct, weight) rows.

        Up to a share `wrong_labels` of the rows may have another class's label, at random. That
        share is fitted too, so that the result is the chance of the true class.
        """
        margin, correct, weight = to_numpy(outcomes).T
        others, centre = max(n_classes - 1, 1), np.array([0, prior.offset, 0, 0])
        firmness = np.append(np.power(prior.spreads, -2.0), 0)

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            lead, wrong = prior.slope * np.exp(theta[0]) * margin, theta[3]
            bend = prior.root * np.exp(theta[2]) * np.sqrt(margin)
            logit = np.minimum(lead + bend + theta[1], _LARGEST_EXPONENT)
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
        theta = minimize(loss, start, jac=True, bounds=bounds, options=options).x
        slope, root = (float(v) for v in np.exp(theta[[0, 2]]) * (prior.slope, prior.root))
        return cls(slope, float(theta[1]), root, (round(correct.sum()), len(correct)))

    @classmethod
    def from_record(cls, record: Record) -> "Calibration":
        slope = check_number("slope", record["slope"], strict=True)
        n_right, n_rows = map(int, record.get("tally", (0, 0)))
        offset = check_number("offset", record["offset"], -8, 0)
        return cls(slope, offset, check_number("root", record.get("root", 0)), (n_right, n_rows))

    def log_odds(self, scores: Tensor) -> Tensor:
        """Return those that each row's best class is right, (n_rows, 1)."""
        margin = margins(scores.double())[:, None]
        return self.slope * margin + self.root * margin.sqrt() + self.offset

    def probabilities(self, scores: Tensor) -> Tensor:
        """Return rows that sum to one and are ordered like `scores`."""
        logits = self.slope * scores.double()
        if logits.shape[1] <= 2:
            return torch.softmax(logits, dim=1)
        return tempered(logits, self.log_odds(scores))


def tempered(logits: Tensor, log_odds: Tensor) -> Tensor:
    """Return each row's softmax at the temperature that gives its best class `log_odds`, (n, 1)."""
    if logits.shape[1] == 1:
        return torch.ones_like(logits)
    best, position = logits.max(dim=1, keepdim=True)
    gaps = best - logits
    lowest = torch.full_like(best, 0.01)
    highest = _LARGEST_EXPONENT / gaps.amax(dim=1, keepdim=True).clamp_min(_LEAST_GAP)
    # The log odds of the best class are concave in the inverse temperature, so Newton's method
    # climbs to the answer from below.
    inverse = lowest
    for _ in range(_NEWTON_STEPS):
        others = (-inverse * gaps).scatter_(1, position, -torch.inf)
        log_rest = others.logsumexp(dim=1, keepdim=True)
        rate = others.sub_(log_rest).exp_().mul_(gaps).sum(dim=1, keepdim=True)
        inverse = (inverse + (log_odds + log_rest) / rate.clamp_min(1e-12)).clamp(lowest, highest)
    return torch.softmax(-inverse * gaps, dim=1)


@dataclass(frozen=True)
class Answers:
    """Scores, (n_rows, n_classes), with what their model knows of how to read them.

    Those of a *gated* row are probabilities already. Without a calibration every row is gated.
    """

    scores: Tensor
    calibration: Any = None  # a `Calibration`; for tags a `TagCalibration`, and probabilities alone
    gated: Tensor | None = None  # (n_rows,)
    features: Tensor | None = None  # (n_rows, n_features), if the model's input is not features

    def are_gated(self) -> Tensor:
        return torch.zeros_like(self.scores[:, 0]).bool() if self.gated is None else self.gated

    def _either(self, if_gated: Tensor, otherwise: Callable[[Calibration], Tensor]) -> Tensor:
        if self.calibration is None:
            return if_gated
        if self.gated is None:
            return otherwise(self.calibration)
        return torch.where(self.gated[:, None], if_gated, otherwise(self.calibration))

    def probabilities(self) -> Tensor:
        """Return the model's own probabilities."""
        return self._either(self.scores, lambda known: known.probabilities(self.scores))

    def logits(self) -> Tensor:
        """Return values that are ordered like the scores, on the scale of log odds."""
        scores = self.scores.double()
        return self._either(scores.clamp_min(1e-30).log(), lambda known: known.slope * scores)

    def log_odds(self) -> Tensor:
        """Return the model's own log odds that the best class is right, (n_rows, 1)."""
        best = self.scores.double().amax(dim=1, keepdim=True).clamp_min(1e-30)
        stated = best.log() - (1 - best).clamp_min(1e-30).log()
        return self._either(stated, lambda known: known.log_odds(self.scores))
