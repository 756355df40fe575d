"""Whether a row is like the holdout's, which alone are what its promise is about.

A ridge can be very confident of an image of another kind. So a row must be no stranger than 95% of
the holdout's own rows are among the others. Its strangeness has two terms:

- The mean distance to its nearest rows of the holdout. Inner layers count as much as the final
  feature, since it is they that tell a sketch from a photo.
- How far its best score falls short of the holdout's usual one, which shows that nothing like it
  was learned. A high score earns nothing: a model that has learned cartoons scores them well, and
  yet a holdout of photos says nothing of how often it is wrong on them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skcl._core import (
    Array,
    Reader,
    Record,
    Writer,
    as_float64,
    largest,
    like,
    namespace,
    require,
)
from skcl.runtime._ridge import Scaling


def distances_to(x: Array, points: Array) -> Array:
    """Return (len(x), len(points))."""
    centre = points.mean(0)  # an exported graph may compute in float32
    x = x - centre
    points = points - centre
    squares = (x * x).sum(1)[:, None] + (points * points).sum(1) - 2 * x @ points.T
    return namespace(x).sqrt(squares.clip(min=0))


def mean_of_nearest(distances: Array) -> Array:
    n_neighbours = max(1, round(math.sqrt(distances.shape[1]) / 2))
    return -largest(-distances, n_neighbours).mean(1)


@dataclass(frozen=True)
class Space:
    """Where rows are compared: each part of their features has the same spread on the holdout."""

    widths: tuple[int, ...]
    by_direction: bool  # each part is first scaled to length 1
    scales: Sequence[float]

    def __call__(self, features: Array) -> Array:
        weights = tuple(scale**2 for scale in self.scales)
        return Scaling(self.by_direction, self.widths, weights)(as_float64(features))


@dataclass(frozen=True, eq=False)
class Likeness:
    space: Space
    points: np.ndarray  # (n_points, n_features): the holdout in that space
    usual_score: float
    score_weight: float  # by which the scores have the same spread as the distances
    limit: float  # the most strangeness that is still like the holdout

    def is_alike(self, features: Array, best_scores: Array, slack: float = 0) -> Array:
        """Return (n_rows,). A positive `slack` raises the limit by that share."""
        x = self.space(like(features, best_scores))
        distances = mean_of_nearest(distances_to(x, like(self.points, x)))
        shortfall = (self.usual_score - best_scores).clip(min=0)
        return distances + self.score_weight * shortfall <= self.limit * (1 + slack)

    def to_record(self, out: Writer) -> Record:
        return {
            "widths": self.space.widths,
            "by_direction": self.space.by_direction,
            "scales": list(self.space.scales),
            "points": out.array(self.points),
            "usual_score": self.usual_score,
            "score_weight": self.score_weight,
            "limit": self.limit,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        widths = tuple(map(int, record["widths"]))
        scales = np.array(record["scales"], float)
        require(scales.shape == (len(widths),), "the holdout's parts and their scales differ")
        space = Space(widths, bool(record["by_direction"]), scales.tolist())
        points = file.array(record["points"], "float64", [None, sum(widths)])
        numbers = (float(record[key]) for key in ("usual_score", "score_weight", "limit"))
        return cls(space, points, *numbers)
