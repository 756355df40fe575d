"""Probabilities from scores that were never meant to be logits.

The log odds that the best class is right are modelled as ``slope * m + root * sqrt(m) + offset``,
where the margin m is its lead over the second. Each row then gets the softmax temperature at which
its best class has that probability, so the ranking of its classes does not change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skcl._core import (
    Array,
    Record,
    as_float64,
    check_number,
    largest,
    like,
    namespace,
    require,
    softmax,
)

LARGEST_EXPONENT = 600.0  # beyond it the worst classes would all round to zero, and tie
_LEAST_GAP = 1e-6  # so that rounding between tied classes is not magnified into a difference
_LEAST_INVERSE = 0.01  # of a temperature
_NEWTON_STEPS = 20


def margins(scores: Array) -> Array:
    """Return the gap between the two best scores of each row."""
    best = largest(scores, min(2, scores.shape[1]))
    return best[:, 0] - best[:, -1]


def tempered(logits: Array, log_odds: Array) -> Array:
    """Return each row's softmax at the temperature that gives its best class `log_odds`, (n, 1)."""
    xp = namespace(logits)
    if logits.shape[1] == 1:
        return xp.ones_like(logits)
    gaps = xp.max(logits, axis=1, keepdims=True) - logits
    lead = margins(logits)[:, None]
    behind_second = (gaps - lead).clip(min=0)
    highest = LARGEST_EXPONENT / xp.max(gaps, axis=1, keepdims=True).clip(min=_LEAST_GAP)
    # The log odds of the best class are concave in the inverse temperature, so Newton's method
    # climbs to the answer from below.
    inverse = xp.full_like(lead, _LEAST_INVERSE)
    for _ in range(_NEWTON_STEPS):
        odds = xp.exp(-inverse * behind_second)
        of_the_rest = xp.sum(odds, axis=1, keepdims=True) - 1  # the best class adds that 1
        shortfall = log_odds - (inverse * lead - xp.log(of_the_rest))
        slope = lead + xp.sum(odds * behind_second, axis=1, keepdims=True) / of_the_rest
        inverse = (inverse + shortfall / slope.clip(min=1e-12)).clip(min=_LEAST_INVERSE)
        inverse = xp.minimum(inverse, highest)
    return softmax(-inverse * gaps)


@dataclass(frozen=True)
class Calibration:
    """The map from margin to confidence."""

    slope: float
    offset: float
    root: float = 0.0
    tally: tuple[int, int] = (0, 0)  # how many of its rows were right, and how many it had

    @classmethod
    def from_record(cls, record: Record) -> Self:
        slope = check_number("slope", record["slope"], strict=True)
        n_right, n_rows = map(int, record.get("tally", (0, 0)))
        offset = check_number("offset", record["offset"], -8, 0)
        return cls(slope, offset, check_number("root", record.get("root", 0)), (n_right, n_rows))

    def log_odds(self, scores: Array) -> Array:
        """Return those that each row's best class is right, (n_rows, 1)."""
        margin = margins(as_float64(scores))[:, None]
        return self.slope * margin + self.root * namespace(margin).sqrt(margin) + self.offset

    def probabilities(self, scores: Array) -> Array:
        """Return rows that sum to one and are ordered like `scores`."""
        logits = self.slope * as_float64(scores)
        return softmax(logits) if logits.shape[1] <= 2 else tempered(logits, self.log_odds(scores))


@dataclass(frozen=True, eq=False)
class TagCalibration:
    """The log odds of a tag are ``slope * score + offset``. One not learned has the slope 0."""

    slopes: np.ndarray  # (n_tags,), as are the next two
    offsets: np.ndarray
    least_scores: np.ndarray  # from which a row gets the tag
    tally: tuple[int, int] = (0, 0)  # how many of its rows were wholly right, and how many it had

    @property
    def thresholds(self) -> np.ndarray:
        """The probability from which a row gets each tag."""
        return np.where(self.slopes > 0, self.probabilities(self.least_scores), 1)

    def probabilities(self, scores: Array) -> Array:
        """Return (n_rows, n_tags)."""
        scores = as_float64(scores)
        log_odds = scores * like(self.slopes, scores) + like(self.offsets, scores)
        return 1 / (1 + namespace(scores).exp(-log_odds.clip(min=-LARGEST_EXPONENT)))

    def answers(self, scores: Array, slack: float = 0) -> Array:
        """Return 1 or 0 in the same shape. A positive `slack` lowers each threshold."""
        xp = namespace(scores)
        scores = as_float64(scores)
        return xp.astype(scores >= like(self.least_scores - slack, scores), xp.int64)

    def to_record(self) -> Record:
        columns = self.slopes, self.offsets, self.least_scores
        return {"tags": np.transpose(columns).tolist(), "tally": self.tally}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values = np.array(record["tags"], float).reshape(-1, 3)
        require(np.isfinite(values).all(), "a tag's calibration is not finite")
        n_right, n_rows = map(int, record["tally"])
        slopes, offsets, least_scores = values.T.copy()
        return cls(slopes, offsets, least_scores, (n_right, n_rows))


@dataclass(frozen=True)
class Scored:
    """Scores, (n_rows, n_classes), with what their model knows of how to read them.

    Those of a *gated* row are probabilities already. Without a calibration every row is gated.
    """

    scores: Array
    calibration: Any = None  # a `Calibration`; for tags a `TagCalibration`, and probabilities alone
    gated: Array | None = None  # (n_rows,)
    features: Array | None = None  # (n_rows, n_features), if the model's input is not features

    def are_gated(self) -> Array:
        if self.gated is not None:
            return self.gated
        return namespace(self.scores).zeros_like(self.scores[:, 0]) > 0

    def _either(self, if_gated: Array, otherwise: Callable[[Calibration], Array]) -> Array:
        if self.calibration is None:
            return if_gated
        if self.gated is None:
            return otherwise(self.calibration)
        return namespace(if_gated).where(self.gated[:, None], if_gated, otherwise(self.calibration))

    def probabilities(self) -> Array:
        """Return the model's own probabilities."""
        return self._either(self.scores, lambda known: known.probabilities(self.scores))

    def logits(self) -> Array:
        """Return values that are ordered like the scores, on the scale of log odds."""
        scores = as_float64(self.scores)
        xp = namespace(scores)
        return self._either(xp.log(scores.clip(min=1e-30)), lambda known: known.slope * scores)

    def log_odds(self) -> Array:
        """Return the model's own log odds that the best class is right, (n_rows, 1)."""
        xp = namespace(self.scores)
        best = xp.max(as_float64(self.scores), axis=1, keepdims=True).clip(min=1e-30)
        stated = xp.log(best) - xp.log((1 - best).clip(min=1e-30))
        return self._either(stated, lambda known: known.log_odds(self.scores))
