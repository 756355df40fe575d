"""The primal solver: ridge regression on ``F = relu(X P')`` in bounded memory.

Rows are either *folded* into `Moments` or held in a buffer. With ``L L' = F'F + alpha I`` over the
folded rows, whitened features ``u = L^-1 f`` and ``Z = L^-1 F'Y``, the Woodbury identity gives

    scores(x) = u Z + (kernel ridge on the buffer, with kernel u u', ridge 1 and targets Y - U Z),

so a buffered row costs a triangular solve, not a factorisation. Before the first fold L is
``sqrt(alpha) I``, and no square matrix of the layer's width exists.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Frozen, outcomes
from skcl._core import spans
from skcl._linalg import cholesky
from skcl._linalg.advice import Narrower
from skcl._linalg.cholesky import Strip, solve_backward_, solve_forward_
from skcl._linalg.groups import blocks_of_products, scores_from_blocks
from skcl._linalg.holdout import LeftOut, draw_sample, left_out_scores
from skcl._linalg.kernel_ridge import KernelRidge, block_rows
from skcl._linalg.kernels import Kernel
from skcl._linalg.landmarks import Landmarks
from skcl._linalg.memory import copy_of, empty, padded_copy, require_memory, stack_rows
from skcl._linalg.moments import CHUNK_ROWS, ROUNDING, Layer, Moments, expand
from skcl._linalg.rows import NO_WEIGHT, NotHeld, Rows, retargeted_columns
from skcl._linalg.solution import PrimalSolution, Solution
from skcl._linalg.solver import Solver

_OUTCOMES_PER_FOLD = 512
_OUTCOMES_KEPT = 4096
_LARGEST_BLOCK = 4096  # of the hat matrix, for rows that are left out together
_TOO_LIGHT = 1e-7  # of a class's weight: what is left is too near to the rounding


@dataclass(frozen=True, eq=False)
class Folded(Frozen):
    """What remains of the rows that are no longer held."""

    moments: Moments
    factor: tuple[Strip, ...]
    z: Tensor  # the transpose of Z, (n_targets at the time, width)
    outcomes: Tensor  # (n_outcomes, 3)

    @classmethod
    def of(cls, moments: Moments, alpha: float, layer: Layer, outcomes: Tensor) -> "Folded":
        """Factorise `moments`."""
        factor = moments.factorised(alpha, layer)
        return cls(moments, factor, solve_forward_(factor, copy_of(moments.cross)), outcomes)


@dataclass(frozen=True, eq=False)
class PrimalSolver(Solver):
    """Solves ``(F' diag(weights) F + alpha I) W = F' diag(weights) Y``."""

    x: Tensor  # the buffer, (n_held, n_features)
    layer: Layer  # (width, n_features)
    folded: Folded | None = None

    @classmethod
    def start(cls, alpha: float, layer: Layer, no_rows: Rows) -> Self:
        """Return a solver for rows like `no_rows`, which is empty."""
        return cls(
            alpha, 0, KernelRidge(Kernel()), no_rows.targets, no_rows.weights, no_rows.x, layer
        )

    @property
    def width(self) -> int:
        return self.x.shape[1] if self.layer is None else len(self.layer)

    @property
    def held(self) -> Rows:
        return Rows(self.x, self.targets, self.weights)

    @property
    def advice(self) -> Narrower:
        if isinstance(self.layer, Landmarks):
            return Narrower.landmarks(self.x.shape[1], self.n_targets)
        return Narrower("n_components", self.x.element_size(), self.x.shape[1], self.n_targets)

    @property
    def past_outcomes(self) -> Tensor:
        return super().past_outcomes if self.folded is None else self.folded.outcomes

    def counts(self) -> Tensor:
        counts = super().counts()
        if self.folded is not None:
            counts[: len(self.folded.z)] += self.folded.moments.counts
        return counts

    def head(self, size: int) -> Self:
        return replace(super().head(size), x=copy_of(self.x[:size]))

    def emptied(self) -> Self:
        return replace(self.head(0), folded=None)

    def with_sums(self, moments: Moments) -> Self:
        """Return the solver of `moments`, with an empty buffer."""
        folded = Folded.of(moments, self.alpha, self.layer, self.past_outcomes)
        return replace(self.head(0), folded=folded)

    def folding(self, parts: Iterable[Rows]) -> Self:
        """Return the solver with the buffer and `parts` in its sums."""
        return self.with_sums(self.moments().add_rows_(parts, self.layer))

    def without(self, weights: Tensor, unheld: Rows) -> Self:
        if len(unheld) == 0:
            return super().without(weights, unheld)
        kept = replace(self.held, weights=weights)[weights > 0]
        return self.head(0)._with_folded_removed(unheld).appended(kept)

    def _with_folded_removed(self, rows: Rows) -> Self:
        """Take `rows` out of the sums of a solver whose buffer is empty."""
        before = self.counts()
        after = before - rows.counts(self.n_targets)
        impossible = (after < -NO_WEIGHT * before)[rows.targets]
        if impossible.any():
            raise NotHeld(rows[impossible])
        gone = after <= ROUNDING * before
        if (~gone & (after < _TOO_LIGHT * before)).any():
            raise ValueError(
                "What would be left of a class weighs under 1e-7 of it, and would be lost in the "
                "rounding of the folded sums. Fit again, or hold the rows with a larger "
                "buffer_size. Nothing was forgotten."
            )
        if gone.all():
            return replace(self, folded=None)
        moments = self.moments().add_rows_([rows], self.layer, sign=-1).clear_(gone)
        try:
            return self.with_sums(moments)
        except ValueError as error:  # more was subtracted than had been added
            raise NotHeld(rows) from error

    def with_folded_relabelled(self, rows: Rows, targets: Tensor) -> Self:
        """Give folded `rows` new targets. The factor does not depend on them, and is kept."""
        assert self.folded is not None
        moments = self.folded.moments.relabelled(rows, targets, self.layer, self.n_targets)
        z = solve_forward_(self.folded.factor, copy_of(moments.cross))
        folded = replace(self.folded, moments=moments, z=z)
        return replace(self.head(0), folded=folded).appended(self.held)

    def retargeted(self, mapping: Tensor, n_targets: int) -> Self:
        solver = super().retargeted(mapping, n_targets)
        if self.folded is None:
            return solver
        moments = self.folded.moments.retargeted(mapping, n_targets)
        z = retargeted_columns(self.folded.z.T, mapping, n_targets).T.contiguous()
        return replace(solver, folded=replace(self.folded, moments=moments, z=z))

    def whitened(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return ``u``, and the scores ``u Z`` that the folded rows alone give."""
        scores = x.new_zeros((len(x), self.n_targets))
        if self.folded is None:  # never on landmarks, so scaling the narrow rows scales F
            return expand(x * self.alpha**-0.5, self.layer), scores
        u = solve_forward_(self.folded.factor, expand(x, self.layer))
        scores[:, : len(self.folded.z)].addmm_(u, self.folded.z.T)
        return u, scores

    def appended(self, rows: Rows) -> Self:
        size = len(self.x) + len(rows)
        in_memory = len(rows) + min(len(rows), block_rows())
        per_row = self.width + size + self.n_targets
        require_memory(self.x, in_memory * per_row, f"A buffer of {size:,} rows", self.advice)

        def blocks() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            for span in spans(len(rows), block_rows()):
                part = rows[span]
                u, scores = self.whitened(part.x)
                yield u, part.one_hot(self.n_targets).sub_(scores), self._ridge(part.weights)

        solver = self._with_rows(self.system.appended(blocks()), rows)
        return replace(solver, x=stack_rows([self.x, rows.x]))

    def buffering_is_cheaper(self, n_rows: int) -> bool:
        """Say whether buffering `n_rows` more takes fewer operations than folding everything."""
        old, new, width = len(self.x), len(self.x) + n_rows, self.width
        whiten = 0 if self.folded is None else n_rows * width**2
        buffer = whiten + (new**2 - old**2) * width + (new**3 - old**3) / 3
        return buffer <= new * width**2 + width**3 / 3

    def moments(self) -> Moments:
        """Return new sums over every row, folded or held."""
        require_memory(
            self.x,
            self.width * (self.width + 2 * self.n_targets + cholesky.STRIP_ROWS + CHUNK_ROWS),
            f"Folding rows into a matrix {self.width:,} wide",
            self.advice,
        )
        moments = Moments.zeros(self.x, self.width, self.n_targets)
        if self.folded is not None:
            moments.add_(self.folded.moments)
        return moments.add_rows_([self.held], self.layer)

    def refolded(self, moments: Moments, past: Tensor, leaving: Rows) -> Self:
        """As `with_sums`, and remember how a sample of `leaving` scores when it is left out.

        Those rows are part of `moments`, and this is the last moment at which they can be scored.
        """
        solver = self.with_sums(moments)
        return solver.remembering(past, solver.left_out_among(leaving, _OUTCOMES_PER_FOLD))

    def remembering(self, past: Tensor, sample: LeftOut) -> Self:
        """Take for `past_outcomes` the `past` ones, and then those of `sample`."""
        new = outcomes(sample.scores, sample.rows.targets, sample.rows.weights)
        return self.with_outcomes(torch.cat([past, new]))

    def left_out_among(self, rows: Rows, size: int, lone_rows: bool = False) -> LeftOut:
        """As `left_out`, for any `rows` that were learned, folded or not.

        A row's leverage is its weight times ``u u'``, less what the buffer explains of that.
        """
        counts = self.counts()
        sample = draw_sample(rows, counts, size, lone_rows)
        residuals, slack = sample.rows.one_hot(self.n_targets), torch.ones_like(sample.rows.weights)
        for span in spans(len(sample.rows), CHUNK_ROWS):
            u, folded_scores = self.whitened(sample.rows.x[span])
            residuals[span] -= self.system.add_scores_by_solve_(u, folded_scores)
            whole, explained = (v.square().sum(dim=1) for v in (u, self.system.whitened(u)))
            slack[span] -= sample.rows.weights[span] * (whole - explained)
        scores = left_out_scores(sample, residuals, slack)
        return LeftOut(sample.index, sample.rows, scores, sample.counts_without(counts))

    def scores_without(self, rows: Rows, places: np.ndarray) -> Tensor:
        n_sets, size = places.shape
        if self.folded is None:
            return super().scores_without(rows, places)
        if size > _LARGEST_BLOCK and n_sets == 1:  # it is quicker to take it out of the sums
            rest = (self.folding(()) if self.n_held else self)._with_folded_removed(rows)
            return torch.cat([rest.solution.scores(x) for x in rows.x.split(CHUNK_ROWS)]).double()
        u, folded_scores = self.whitened(rows.x)
        fitted = self.system.add_scores_by_solve_(u, folded_scores)
        hat = blocks_of_products(u, n_sets) - blocks_of_products(self.system.whitened(u), n_sets)
        slack = hat.mul_(-rows.weights.view(n_sets, 1, size))
        slack.diagonal(dim1=1, dim2=2).add_(1)
        return scores_from_blocks(rows, slack, rows.one_hot(self.n_targets) - fitted)

    def with_outcomes(self, outcomes: Tensor) -> Self:
        """Replace the `past_outcomes` of a solver that has folded rows."""
        assert self.folded is not None
        return replace(
            self, folded=replace(self.folded, outcomes=outcomes[-_OUTCOMES_KEPT:].clone())
        )

    def solution_of(self, coefficients: Tensor) -> Solution:
        return PrimalSolution(cast(Tensor | None, self.layer), coefficients)

    def _add_held_rows_(self, a: Tensor, out: Tensor) -> Tensor:
        """Add ``a U`` to `out`, where U is the whitened rows of the buffer's first panels."""
        for panel in self.system.panels:
            if panel.strip.span.stop <= a.shape[1]:
                out[: len(a)].addmm_(a[:, panel.strip.span], panel.x)
        return out

    def _for_features_(self, w: Tensor) -> Tensor:
        """Turn coefficients for the whitened ``u`` into those for the features ``f``."""
        if self.folded is None:
            return w.mul_(self.alpha**-0.5)
        return solve_backward_(self.folded.factor, w)

    def coefficients_up_to(self, n_panels: int) -> Tensor:
        no_targets = self.x.new_zeros((0, 0))
        a = self.system.first_panels(n_panels).coefficients if n_panels else no_targets
        z = no_targets if self.folded is None else self.folded.z
        w = padded_copy(z, max(len(a), len(z)), self.width)
        return self._for_features_(self._add_held_rows_(a, w))

    def directions(self, index: int) -> Tensor:
        rows = self.system.inverse_factor_rows(index)
        w = empty(self.x, len(rows), self.width).zero_()
        return self._for_features_(self._add_held_rows_(rows, w))

    def scores_by_solve(self, x: Tensor) -> Tensor:
        return self.system.add_scores_by_solve_(*self.whitened(x))

    def _ridge(self, weights: Tensor) -> Tensor:
        return 1 / weights  # alpha is already in the whitening
