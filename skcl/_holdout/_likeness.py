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
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import PREDICT_ROWS, Frozen
from skcl._core import Reader, Record, Writer, require, spans, to_numpy
from skcl._linalg import SAME_ROW, unit_rows

_SHARE_UNLIKE = 0.05
_NEAR_COPY = 0.25  # of the median distance within a class
_NO_SPREAD = 1e-9


def _distances(x: Tensor, points: Tensor) -> Tensor:
    """Return (len(x), len(points)), in a way that torch can trace."""
    centre = points.mean(dim=0)  # an exported graph may compute in float32
    x, points = x - centre, points - centre
    squares = (x * x).sum(dim=1, keepdim=True) + (points * points).sum(dim=1) - 2 * x @ points.T
    return squares.clamp_min(0).sqrt()


def _mean_of_nearest(distances: Tensor) -> Tensor:
    n_neighbours = max(1, round(math.sqrt(distances.shape[1]) / 2))
    return distances.topk(n_neighbours, dim=1, largest=False).values.mean(dim=1)


def _distance_to_others(points: Tensor, targets: Tensor) -> Tensor:
    """Measure each point as a new one would be: without itself, and without its near copies."""
    means = []
    for span in spans(len(points), PREDICT_ROWS):
        distances = _distances(points[span], points)
        distances.diagonal(span.start).fill_(torch.inf)
        is_kin = (targets[span, None] == targets) & distances.isfinite()
        within_class = distances.masked_fill(~is_kin, torch.nan).nanmedian(dim=1, keepdim=True)
        is_copy = distances < _NEAR_COPY * within_class.values
        means.append(_mean_of_nearest(distances.masked_fill(is_copy, torch.inf)))
    return torch.cat(means)


def _limit_of(strangeness: np.ndarray) -> float:
    # A new row of the same kind is as likely to take any of the n + 1 places among these.
    place = max(1, math.floor(_SHARE_UNLIKE * (len(strangeness) + 1)))
    # Tukey's far fence, so that an odd row or two of a small holdout do not let everything in.
    low, high = np.quantile(strangeness, [0.25, 0.75])
    return float(min(np.sort(strangeness)[-place], high + 3 * (high - low)))


class Geometry(NamedTuple):
    """How a classifier compares rows."""

    parts: Sequence[int] | None  # the widths of the kinds of feature, if it tells several apart
    features_by_direction: bool  # the length of a row's features does not count
    inputs_by_direction: bool  # nor does that of its input


@dataclass(frozen=True, eq=False)
class Space(Frozen):
    """Where rows are compared: each part of their features has the same spread on the holdout."""

    widths: tuple[int, ...]
    by_direction: bool  # each part is first scaled to length 1
    scales: Tensor  # (n_parts,)

    @classmethod
    def fit(cls, features: Tensor, geometry: Geometry) -> Self:
        widths = features.shape[1:] if geometry.parts is None else geometry.parts
        widths, by_direction = tuple(widths), geometry.features_by_direction
        unscaled = cls(widths, by_direction, torch.ones(len(widths), dtype=torch.float64))
        parts = unscaled(features).split(list(widths), dim=1)
        spreads = torch.stack([part.var(dim=0).sum().sqrt() for part in parts])
        return cls(widths, by_direction, 1 / spreads.masked_fill(spreads < _NO_SPREAD, 1))

    def __call__(self, features: Tensor) -> Tensor:
        parts = features.double().split(list(self.widths), dim=1)
        scaled = [
            (unit_rows(part) if self.by_direction else part) * self.scales[at]
            for at, part in enumerate(parts)
        ]
        return torch.cat(scaled, dim=1)


@dataclass(frozen=True, eq=False)
class Likeness(Frozen):
    """All its tensors, and those that it is given, are on the CPU."""

    space: Space
    points: Tensor  # (n_points, n_features): the holdout in that space
    usual_score: float
    score_weight: float  # by which the scores have the same spread as the distances
    limit: float  # the most strangeness that is still like the holdout

    @classmethod
    def fit(
        cls, geometry: Geometry, features: Tensor, best_scores: Tensor, targets: Tensor
    ) -> tuple[Self, np.ndarray]:
        """Also say which of these rows, two or more, are like the others."""
        space = Space.fit(features, geometry)
        points = space(features)
        distances = _distance_to_others(points, targets)
        usual, spread = float(best_scores.mean()), float(best_scores.std())
        weight = float(distances.std()) / spread if spread > _NO_SPREAD else 0.0
        strangeness = to_numpy(distances + weight * (usual - best_scores).clamp_min(0))
        limit = max(_limit_of(strangeness), SAME_ROW)
        return cls(space, points, usual, weight, limit), strangeness <= limit

    def strangeness(self, features: Tensor, best_scores: Tensor) -> Tensor:
        """Return (n_rows,), in a way that torch can trace."""
        distances = _mean_of_nearest(_distances(self.space(features), self.points))
        return distances + self.score_weight * (self.usual_score - best_scores).clamp_min(0)

    def to_record(self, out: Writer) -> Record:
        return {
            "widths": self.space.widths,
            "by_direction": self.space.by_direction,
            "scales": self.space.scales.tolist(),
            "points": out.array(self.points),
            "usual_score": self.usual_score,
            "score_weight": self.score_weight,
            "limit": self.limit,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        widths, scales = tuple(map(int, record["widths"])), np.array(record["scales"], float)
        require(scales.shape == (len(widths),), "the holdout's parts and their scales differ")
        space = Space(widths, bool(record["by_direction"]), torch.from_numpy(scales))
        points = file.tensor(record["points"], "float64", [None, sum(widths)])
        numbers = (float(record[key]) for key in ("usual_score", "score_weight", "limit"))
        return cls(space, points, *numbers)
