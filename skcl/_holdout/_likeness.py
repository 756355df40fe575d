"""Fitting a `Likeness` to the rows of a holdout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skcl._compute import CPU, PREDICT_ROWS, to_tensor
from skcl._core import SAME_ROW, spans, to_numpy
from skcl.runtime import Likeness, Space, distances_to, mean_of_nearest

_SHARE_UNLIKE = 0.05
_NEAR_COPY = 0.25  # of the median distance within a class
_NO_SPREAD = 1e-9


def _distance_to_others(points: Tensor, targets: Tensor) -> Tensor:
    """Measure each point as a new one would be: without itself, and without its near copies."""
    means = []
    for span in spans(len(points), PREDICT_ROWS):
        distances = distances_to(points[span], points)
        distances.diagonal(span.start).fill_(torch.inf)
        is_kin = (targets[span, None] == targets) & distances.isfinite()
        within_class = distances.masked_fill(~is_kin, torch.nan).nanmedian(dim=1, keepdim=True)
        is_copy = distances < _NEAR_COPY * within_class.values
        means.append(mean_of_nearest(distances.masked_fill(is_copy, torch.inf)))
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


def _space_for(features: Tensor, geometry: Geometry) -> Space:
    widths = tuple(features.shape[1:] if geometry.parts is None else geometry.parts)
    unscaled = Space(widths, geometry.features_by_direction, (1.0,) * len(widths))
    spreads = [float(part.var(dim=0).sum().sqrt()) for part in unscaled(features).split(widths, 1)]
    return replace(unscaled, scales=[1 if one < _NO_SPREAD else 1 / one for one in spreads])


def _fitted(
    geometry: Geometry, features: Tensor, best_scores: Tensor, targets: Tensor
) -> tuple[Likeness, np.ndarray]:
    space = _space_for(features, geometry)
    points = space(features)
    distances = _distance_to_others(points, targets)
    usual, spread = float(best_scores.mean()), float(best_scores.std())
    weight = float(distances.std()) / spread if spread > _NO_SPREAD else 0.0
    strangeness = to_numpy(distances + weight * (usual - best_scores).clamp_min(0))
    limit = max(_limit_of(strangeness), SAME_ROW)
    return Likeness(space, to_numpy(points), usual, weight, limit), strangeness <= limit


def fit_likeness(
    geometry: Geometry, features: Tensor, best_scores: np.ndarray, targets: np.ndarray
) -> tuple[Likeness | None, np.ndarray]:
    """Also say which rows are like the others. Strangers, whose target is -1, do not shape it.

    It takes two rows that are no strangers. Without those, no row is alike.
    """
    known, alike = targets >= 0, np.zeros(len(targets), bool)
    if known.sum() < 2:
        return None, alike
    scores, own = to_tensor(best_scores, CPU), torch.from_numpy(known)
    own_targets = torch.from_numpy(targets[known])
    likeness, alike[known] = _fitted(geometry, features[own], scores[own], own_targets)
    alike[~known] = to_numpy(likeness.is_alike(features[~own], scores[~own]))
    return likeness, alike
