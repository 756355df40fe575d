"""Closed-form scores of a ridge model for sets of rows that are left out together.

With ``G = (K + alpha / weights)^-1`` and ``A = G Y``, the model without the rows B scores them
``Y_B - (G_BB)^-1 A_B``. Where G does not exist, the hat matrix H, which gives the fitted scores as
``H diag(weights) Y``, does the same: ``Y_B - (I - H_BB diag(weights))^-1 (Y_B - fitted_B)``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import to_tensor
from skcl._core import indices_by_value, spans
from skcl._linalg.holdout import ridge_factor
from skcl._linalg.rows import NO_WEIGHT, Rows

_PACK_ROWS = 512


@dataclass(frozen=True)
class Pack:
    """Sets of one size, which are solved side by side."""

    index: np.ndarray  # (n_sets, size), the rows of each
    scored: np.ndarray  # (n_sets, size), whether a row's scores are wanted

    def scored_places(self, device: torch.device) -> Tensor:
        """Return where the scored rows stand among all of the pack's, set after set."""
        return to_tensor(np.flatnonzero(self.scored), device, torch.int64)

    def counts_without(self, rows: Rows, counts: Tensor) -> Tensor:
        """Return what each scored row's set leaves of `counts`. `rows` are the pack's own."""
        n_sets, size = self.index.shape
        targets, weights = rows.targets.view(n_sets, size), rows.weights.view(n_sets, size)
        left = counts.repeat(n_sets, 1).scatter_add_(1, targets, -weights)
        left.masked_fill_(left <= NO_WEIGHT * counts, 0)
        return left[self.scored_places(counts.device) // size]


def packs_of(sets: Sequence[tuple[np.ndarray, np.ndarray]]) -> Iterator[Pack]:
    """Pack sets, each given as the rows to score and the other rows that leave with those."""
    sizes = np.array([len(scored) + len(others) for scored, others in sets], int)
    for size, alike in indices_by_value(sizes).items():
        for span in spans(len(alike), max(1, _PACK_ROWS // size)):
            some = [sets[i] for i in alike[span]]
            n_scored = np.array([len(scored) for scored, _ in some])
            yield Pack(
                np.stack(list(map(np.concatenate, some))), np.arange(size) < n_scored[:, None]
            )


def scores_from_blocks(rows: Rows, blocks: Tensor, values: Tensor) -> Tensor:
    """Return ``Y - blocks^-1 values``, as either formula above ends.

    `blocks` is (n_sets, size, size). `values` and the result are (n_sets * size, n_targets).
    """
    by_set = values.double().reshape(len(blocks), -1, values.shape[1])
    solved = torch.linalg.solve_ex(blocks.double(), by_set).result
    return rows.one_hot(values.shape[1]).double() - solved.flatten(0, 1)


def blocks_of_products(v: Tensor, n_sets: int) -> Tensor:
    """Return the blocks on the diagonal of ``v v'``, (n_sets, size, size), in float64."""
    by_set = v.double().reshape(n_sets, len(v) // n_sets, v.shape[1])
    return by_set @ by_set.mT


@dataclass(frozen=True)
class GroupSample:
    """Sets of rows on which to compare settings. It is used as `Sample` is."""

    packs: Sequence[Pack]
    members: Sequence[Rows]  # of each pack
    rows: Rows  # those that are scored

    @classmethod
    def of(cls, rows: Rows, packs: Sequence[Pack]) -> Self:
        device = rows.x.device
        members = [rows[to_tensor(pack.index.ravel(), device, torch.int64)] for pack in packs]
        pairs = zip(packs, members, strict=True)
        scored = [own_rows[pack.scored_places(device)] for pack, own_rows in pairs]
        return cls(packs, members, Rows.joined(scored))

    def counts_without(self, counts: Tensor) -> Tensor:
        pairs = zip(self.packs, self.members, strict=True)
        return torch.cat([pack.counts_without(rows, counts) for pack, rows in pairs])

    def scores_under(self, gram: Tensor, rows: Rows, alpha: float) -> Tensor:
        factor, coefficients = ridge_factor(gram, rows, alpha)
        inverse = torch.cholesky_inverse(factor)
        scores = []
        for pack, members in zip(self.packs, self.members, strict=True):
            index = to_tensor(pack.index, gram.device, torch.int64)
            blocks = inverse[index[:, :, None], index[:, None, :]]
            every = scores_from_blocks(members, blocks, coefficients[index.flatten()])
            scores.append(every[pack.scored_places(gram.device)])
        return torch.cat(scores)
