"""Whether a row is like the holdout's, which alone are what its promise is about.

A ridge can be very confident of an image of another kind. So a row's strangeness is its mean
distance to its nearest rows of the holdout, and it must be no stranger than 95% of the holdout's
own rows are among the others.

The learned rows would be a worse measure. A model that has learned cartoons knows them well, and
yet a holdout of photos says nothing of how often it is wrong on them.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._core import PREDICT_ROWS, Frozen, Reader, Record, Writer, check_number, spans, to_numpy
from skcl._linalg import SAME_ROW, unit_rows

_SHARE_UNLIKE = 0.05


def _distances(x: Tensor, points: Tensor) -> Tensor:
    """Return (len(x), len(points)), in a way that torch can trace."""
    centre = points.mean(dim=0)  # an exported graph may compute in float32
    x, points = x - centre, points - centre
    squares = (x * x).sum(dim=1, keepdim=True) + (points * points).sum(dim=1) - 2 * x @ points.T
    return squares.clamp_min(0).sqrt()


def _strangeness(distances: Tensor) -> Tensor:
    """Several neighbours count, since a holdout's photos often come in bursts of near copies."""
    n_neighbours = max(1, round(math.sqrt(distances.shape[1]) / 2))
    return distances.topk(n_neighbours, dim=1, largest=False).values.mean(dim=1)


@dataclass(frozen=True, eq=False)
class Likeness(Frozen):
    points: Tensor  # (n_holdout, n_compared): the holdout's first features, on the CPU
    by_direction: bool  # rows are scaled to length 1
    limit: float  # the most strangeness that is still like the holdout

    @classmethod
    def fit(cls, features: Tensor, by_direction: bool) -> tuple[Self, np.ndarray]:
        """Also say which of the holdout's own rows, two or more, are like the others."""
        points = unit_rows(features) if by_direction else features
        strangeness = np.empty(len(points))
        for span in spans(len(points), PREDICT_ROWS):
            distances = _distances(points[span], points)
            distances.diagonal(span.start).fill_(torch.inf)
            strangeness[span] = to_numpy(_strangeness(distances))
        # A new row of the same kind is as likely to take any of the n + 1 places among these.
        place = max(1, math.floor(_SHARE_UNLIKE * (len(points) + 1)))
        rounding = SAME_ROW * float(torch.linalg.vector_norm(points, dim=1).mean())
        limit = max(float(np.sort(strangeness)[-place]), rounding)
        return cls(points, by_direction, limit), strangeness <= limit

    def strangeness(self, features: Tensor) -> Tensor:
        """Return (n_rows,) for (n_rows, n_features) on the CPU, in a way that torch can trace."""
        x = features[:, : self.points.shape[1]].double()
        return _strangeness(_distances(unit_rows(x) if self.by_direction else x, self.points))

    def to_record(self, out: Writer) -> Record:
        points = out.array(self.points)
        return {"points": points, "by_direction": self.by_direction, "limit": self.limit}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        points = file.tensor(record["points"], "float64", [None, None])
        return cls(points, bool(record["by_direction"]), check_number("limit", record["limit"]))
