"""What the dual and the primal solver have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Frozen, to_tensor
from skcl._core import Part
from skcl._linalg.advice import Narrower
from skcl._linalg.groups import blocks_of_products, scores_from_blocks
from skcl._linalg.holdout import LeftOut, draw_sample, left_out_scores
from skcl._linalg.kernel_ridge import KernelRidge
from skcl._linalg.landmarks import Landmarks
from skcl._linalg.memory import padded_copy, require_memory
from skcl._linalg.rows import NotHeld, Rows, target_weights
from skcl._linalg.solution import Solution

_CALIBRATION_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Solver(Frozen, ABC):
    """Weighted ridge regression on 0/1 targets, which holds some or all of its rows."""

    alpha: float
    n_targets: int
    system: KernelRidge  # over the rows that are held
    targets: Tensor  # (n_held,)
    weights: Tensor  # (n_held,)

    @property
    def device(self) -> torch.device:
        return self.weights.device

    @property
    def n_held(self) -> int:
        return len(self.weights)

    @property
    def landmarks(self) -> Landmarks | None:
        return None

    @property
    @abstractmethod
    def held(self) -> Rows:
        """The rows that are held, in the order of `system`."""

    @cached_property
    def solution(self) -> Solution:
        """The coefficients, which cost as much as `scores_by_solve` for `n_targets` rows."""
        coefficients = self.coefficients_up_to(len(self.system.panels))
        if len(coefficients) < self.n_targets:
            coefficients = padded_copy(coefficients, self.n_targets, coefficients.shape[1])
        return self.solution_of(coefficients)

    @abstractmethod
    def solution_of(self, coefficients: Tensor) -> Solution:
        """Return the scoring rule for `coefficients`, which have a row for each target."""

    @property
    @abstractmethod
    def advice(self) -> Narrower:
        """The way out if memory is short."""

    @abstractmethod
    def coefficients_up_to(self, n_panels: int) -> Tensor:
        """Return the coefficients without the held rows after the first `n_panels` of `system`.

        They have no rows for the targets that came later.
        """

    @abstractmethod
    def directions(self, index: int) -> Tensor:
        """Return D such that the panel `index` of `system` adds ``z' D`` to the coefficients."""

    @abstractmethod
    def scores_by_solve(self, x: Tensor) -> Tensor:
        """Return the scores of a few rows by a forward solve, without the coefficients."""

    @abstractmethod
    def appended(self, rows: Rows) -> Self:
        """Learn `rows` and hold a copy of them."""

    @abstractmethod
    def _ridge(self, weights: Tensor) -> Tensor:
        """Return what `system` adds to its diagonal for rows with these weights."""

    def opened(self) -> Self:
        """Return the solver itself, as `SavedSolver.opened` returns one."""
        return self

    def widened(self, n_targets: int) -> Self:
        """Return the solver with room for more targets."""
        return replace(self, n_targets=n_targets)

    def head(self, size: int) -> Self:
        """Return the solver without the held rows after the first `size`."""
        return replace(
            self,
            system=self.system.head(size),
            targets=self.targets[:size].clone(),
            weights=self.weights[:size].clone(),
        )

    def emptied(self) -> Self:
        """Return the solver as it was before it learned anything."""
        return self.head(0)

    def _with_rows(self, system: KernelRidge, rows: Rows) -> Self:
        return replace(
            self,
            system=system,
            targets=torch.cat([self.targets, rows.targets]),
            weights=torch.cat([self.weights, rows.weights]),
        )

    def without(self, weights: Tensor, unheld: Rows) -> Self:
        """Give the held rows new weights, which may be none, and remove the rows `unheld`.

        The factor is kept up to the first row that changes and computed again from there.
        """
        if len(unheld):  # only sums can have those
            raise NotHeld(unheld)
        changed = (weights != self.weights).nonzero()
        if len(changed) == 0:
            return self
        first = int(changed[0])
        rest = replace(self.held, weights=weights)[first:]
        return self.head(first).appended(rest[rest.weights > 0])

    def relabelled(self, targets: Tensor) -> Self:
        """Give the held rows new targets. The factor does not depend on them, and is kept."""
        changed = targets != self.targets
        if not changed.any():
            return self
        columns = torch.cat([self.targets[changed], targets[changed]]).unique()
        before, after = (columns[:, None] == some for some in (self.targets, targets))
        system = self.system.with_targets_added(columns, after.int() - before.int(), self.n_targets)
        return replace(self, system=system, targets=targets)

    def retargeted(self, mapping: Tensor, n_targets: int) -> Self:
        """Give target ``t`` the index ``mapping[t]``. `n_targets` drops a target with no rows."""
        system = self.system.retargeted(mapping, n_targets)
        return replace(self, system=system, targets=mapping[self.targets], n_targets=n_targets)

    def counts(self) -> Tensor:
        """Return the total weight of each target."""
        return target_weights(self.targets, self.weights, self.n_targets)

    def left_out(self, size: int, lone_rows: bool = False) -> LeftOut:
        """Return the leave-one-out scores of the held rows that `draw_sample` chooses."""
        counts = self.counts()
        sample = draw_sample(self.held, counts, size, lone_rows)
        scores = self.weights.new_zeros((0, self.n_targets))
        if len(sample.rows):
            ridge = self._ridge(sample.rows.weights)
            fit = self.system.residuals_and_slack(sample.index, ridge, self.n_targets)
            scores = left_out_scores(sample, *fit)
        return LeftOut(sample.index, sample.rows, scores, sample.counts_without(counts))

    def scores_without(self, rows: Rows, places: np.ndarray) -> Tensor:
        """Return the scores that sets of learned `rows` get from the model without each set.

        `places`, (n_sets, size), says where each of `rows` stands among the held ones, and is
        negative for one that is not held. The result is (n_sets * size, n_targets).
        """
        size, task = places.size, f"Leaving out a group of {places.shape[1]:,} rows"
        require_memory(rows.weights, size * (self.n_held + 2 * size), task, self.advice)
        index = to_tensor(places.ravel(), self.device, torch.int64)
        v, coefficients = self.system.inverse_rows(index, int(places.min()), self.n_targets)
        return scores_from_blocks(rows, blocks_of_products(v, len(places)), coefficients)

    @cached_property
    def left_out_sample(self) -> LeftOut:
        """As many leave-one-out scores as calibration needs."""
        return self.left_out(_CALIBRATION_ROWS)

    @property
    def past_outcomes(self) -> Tensor:
        """The leave-one-out `outcomes` of rows that are no longer held."""
        return self.weights.new_zeros((0, 3))


@dataclass(frozen=True, eq=False)
class SavedSolver(Frozen):
    """What a file gives at once: enough to predict. The factor is read when it is first needed."""

    empty: Solver
    n_held: int
    target_weights: Tensor  # (n_targets,)
    past_outcomes: Tensor  # (n_outcomes, 3)
    solution: Solution
    whole: Part[Solver]

    @property
    def device(self) -> torch.device:
        return self.target_weights.device

    @property
    def landmarks(self) -> Landmarks | None:
        return self.empty.landmarks

    def emptied(self) -> Solver:
        return self.empty

    def counts(self) -> Tensor:
        """Return the total weight of each target."""
        return self.target_weights.clone()

    @cached_property
    def _solver(self) -> Solver:
        return self.whole.value.to(self.device)

    def opened(self) -> Solver:
        """Return the whole solver."""
        return self._solver


class Scorer:
    """Scores rows in whichever of the solver's two ways costs less over all requests so far.

    It solves for each row until as many rows have been asked for as the coefficients would have
    cost, and computes those then. So at most half of the work is ever wasted.
    """

    _SMALLEST_SOLVE = 8  # fewer rows cost as much, because a solve has to read the whole factor

    def __init__(self, solver: Solver | SavedSolver) -> None:
        self._solver = solver
        self._budget = solver.n_targets if isinstance(solver, Solver) else 0  # in rows

    def for_request(self, n_rows: int) -> Callable[[Tensor], Tensor]:
        """Return the function with which to score `n_rows` rows, in any number of parts."""
        self._budget -= max(n_rows, self._SMALLEST_SOLVE)
        if self._budget > 0:
            return self._solver.opened().scores_by_solve
        return self._solver.solution.scores
