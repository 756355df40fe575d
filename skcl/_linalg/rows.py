"""Weighted training rows, and finding the ones that are the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._core import SAME_ROW, spans
from skcl._linalg.memory import stack_rows

NO_WEIGHT = 1e-9  # what is left of a weight, relative to it, after subtracting it in parts


class NotHeld(Exception):
    """Carries the rows that cannot have been learned, for the caller to name."""


@dataclass(frozen=True, eq=False)
class Rows(Frozen):
    """Rows with the index of the target that is 1 for each, and a positive weight.

    Rows with tags may have any number of ones, so their `targets` are the whole 0/1 matrix.
    """

    x: Tensor  # (n_rows, n_features)
    targets: Tensor  # (n_rows,), or for tags (n_rows, n_targets)
    weights: Tensor  # (n_rows,), always float64

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: slice | Tensor) -> "Rows":
        return Rows(self.x[index], self.targets[index], self.weights[index])

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        """Return a copy of `parts`, one after the other."""
        return Rows(
            stack_rows([part.x for part in parts]),
            torch.cat([part.targets for part in parts]),
            torch.cat([part.weights for part in parts]),
        )

    def one_hot(self, n_targets: int) -> Tensor:
        """Return the 0/1 target matrix."""
        if self.targets.ndim == 2:
            return self.targets.to(self.x.dtype, copy=True)
        return self.x.new_zeros((len(self), n_targets)).scatter_(1, self.targets[:, None], 1)

    def counts(self, n_targets: int) -> Tensor:
        """Return the total weight of each target."""
        return target_weights(self.targets, self.weights, n_targets)


def target_weights(targets: Tensor, weights: Tensor, n_targets: int) -> Tensor:
    if targets.ndim == 2:
        return weights @ targets.double()
    return weights.new_zeros(n_targets).index_add_(0, targets, weights)


def finite_ridge(ridge: Tensor, like: Tensor) -> Tensor:
    """Cap the ridge of a row that weighs next to nothing, so that it fits the dtype of `like`."""
    return ridge.clamp(max=torch.finfo(like.dtype).max / 4)


def retargeted_columns(matrix: Tensor, mapping: Tensor, n_targets: int) -> Tensor:
    """Add column ``t`` of `matrix` into column ``mapping[t]``; `n_targets` there drops it."""
    out = matrix.new_zeros((len(matrix), n_targets + 1))
    return out.index_add_(1, mapping[: matrix.shape[1]], matrix)[:, :n_targets].contiguous()


def distances(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distances between the rows of `a` and `b`, and which pairs are the same row."""
    a, b = a.double(), b.double()
    distance = torch.cdist(a, b)
    return distance, distance <= SAME_ROW * torch.linalg.vector_norm(a, dim=1, keepdim=True)


def subtract(held: Rows, removed: Rows) -> tuple[Tensor, Tensor]:
    """Take the weight of each `removed` row from the nearest held copies with its target.

    Returns the weights that remain in `held`, and the weights in `removed` that found no row.
    """
    x = held.x.double()
    remaining, unmatched = (rows.weights.cpu().numpy().copy() for rows in (held, removed))
    held_noise, removed_noise = NO_WEIGHT * remaining, NO_WEIGHT * unmatched
    for span in spans(len(removed), 512):
        distance, same = distances(removed.x[span], x)
        same &= removed.targets[span, None] == held.targets
        for i, j in same.nonzero()[distance[same].argsort(stable=True)].tolist():
            taken = min(unmatched[span.start + i], remaining[j])
            unmatched[span.start + i] -= taken
            remaining[j] -= taken
    return (
        held.weights.new_tensor(np.where(remaining > held_noise, remaining, 0)),
        held.weights.new_tensor(np.where(unmatched > removed_noise, unmatched, 0)),
    )
