"""Closed-form leave-one-out scores of a ridge model, with identical rows left out together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skcl._core import spans
from skcl._linalg.rows import NO_WEIGHT, Rows, distances, finite_ridge


@dataclass(frozen=True)
class Sample:
    """Rows to leave out, each with the total weight and mean target of its copies."""

    index: Tensor  # (n_sample,)
    rows: Rows
    copies_weight: Tensor  # (n_sample,)
    copies_target: Tensor  # (n_sample, n_targets)

    def counts_without(self, counts: Tensor) -> Tensor:
        """Return, for each row, what is left of `counts` without it and its copies."""
        left = counts - self.copies_weight[:, None] * self.copies_target
        return left.masked_fill_(left <= NO_WEIGHT * counts, 0)

    def scores_under(self, gram: Tensor, rows: Rows, alpha: float) -> Tensor:
        """Return the left-out scores under any kernel. Raises LinAlgError if `alpha` is too small.

        With ``G = (K + alpha / weights)^-1`` and ``A = G Y``, the model without row i scores it
        ``Y_i - A_i / G_ii``. `gram` is K of the `rows` that the sample was drawn from, and the
        result is (n_sample, n_targets).
        """
        factor, coefficients = ridge_factor(gram, rows, alpha)
        ridge = finite_ridge(alpha / rows.weights, gram)
        residuals, slack = ridge[:, None] * coefficients, ridge * _inverse_diagonal(factor)
        return left_out_scores(self, residuals[self.index], slack[self.index])


@dataclass(frozen=True)
class LeftOut:
    """Rows, each with the scores and the target weights of a model that never had it."""

    index: Tensor  # (n_sample,), among the rows that it was drawn from
    rows: Rows
    scores: Tensor  # (n_sample, n_targets)
    counts: Tensor  # (n_sample, n_targets)

    def __getitem__(self, index: Tensor) -> "LeftOut":
        return LeftOut(self.index[index], self.rows[index], self.scores[index], self.counts[index])

    @staticmethod
    def joined(parts: Sequence["LeftOut"]) -> "LeftOut":
        return LeftOut(
            torch.cat([part.index for part in parts]),
            Rows.joined([part.rows for part in parts]),
            torch.cat([part.scores for part in parts]),
            torch.cat([part.counts for part in parts]),
        )


def sketch(x: Tensor) -> Tensor:
    """Project rows on 16 fixed directions, which is enough to tell them apart."""
    x = x.double()
    return x @ x.new_tensor(np.random.RandomState(0).standard_normal((x.shape[1], 16)))


def draw_sample(rows: Rows, counts: Tensor, size: int, lone_rows: bool = False) -> Sample:
    """Choose at most `size` of `rows`, by their content and so whatever their order.

    `counts` is the weight of each target in the whole model. A row that takes all of its target's
    weight with it says nothing about accuracy, and is chosen only with `lone_rows`.
    """
    short = sketch(rows.x)
    size = min(size, len(rows))
    steps = torch.arange(size, device=short.device) * len(rows) // max(size, 1)
    index = short[:, 0].argsort()[steps]
    totals = short.new_zeros((size, len(counts)))
    for span in spans(size, 256):
        _, same = distances(short[index[span]], short)
        totals[span].index_add_(1, rows.targets, same * rows.weights)
    targets = rows.targets[index]
    keep = totals.gather(1, targets[:, None])[:, 0] < counts[targets] * (1 - NO_WEIGHT)
    keep |= lone_rows
    weight = totals[keep].sum(dim=1)
    return Sample(index[keep], rows[index[keep]], weight, totals[keep] / weight[:, None])


def left_out_scores(sample: Sample, residuals: Tensor, slack: Tensor) -> Tensor:
    """Return the scores that each row would get from a model fitted without it and its copies.

    `residuals` are the row's target minus its fitted scores; `slack` is one minus its leverage.
    """
    share = sample.copies_weight / sample.rows.weights
    slack = ((1 - share) + share * slack).clamp_min(1e-12)
    fitted = sample.rows.one_hot(residuals.shape[1]).double() - residuals
    return sample.copies_target + (fitted - sample.copies_target) / slack[:, None]


def _inverse_diagonal(factor: Tensor) -> Tensor:
    """Return the diagonal of G from its Cholesky factor, skipping the zeros of ``L^-1``."""
    parts = []
    for span in spans(len(factor), 256):
        corner = factor[span.start :, span.start :]
        units = torch.eye(
            len(corner), span.stop - span.start, dtype=factor.dtype, device=factor.device
        )
        parts.append(torch.linalg.solve_triangular(corner, units, upper=False).square().sum(dim=0))
    return torch.cat(parts)


def ridge_factor(gram: Tensor, rows: Rows, alpha: float) -> tuple[Tensor, Tensor]:
    """Return the Cholesky factor of ``K + alpha / weights``, and A."""
    system = gram.clone()
    system.diagonal().add_(finite_ridge(alpha / rows.weights, gram))
    factor = torch.linalg.cholesky(system)
    return factor, torch.cholesky_solve(rows.one_hot(int(rows.targets.max()) + 1).double(), factor)
