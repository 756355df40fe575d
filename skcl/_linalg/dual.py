"""The dual solver: kernel ridge regression on every row."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from skcl._core import spans
from skcl._linalg import cholesky
from skcl._linalg.advice import Narrower
from skcl._linalg.kernel_ridge import KernelRidge, block_rows
from skcl._linalg.kernels import Kernel
from skcl._linalg.memory import require_memory, stack_rows
from skcl._linalg.rows import Rows
from skcl._linalg.solution import DualSolution
from skcl._linalg.solver import Solver


@dataclass(frozen=True, eq=False)
class DualSolver(Solver):
    """Solves ``(K + alpha / weights) A = Y``."""

    no_x: Tensor  # a matrix without rows, which gives their width and dtype

    @classmethod
    def start(cls, alpha: float, kernel: Kernel, no_rows: Rows) -> Self:
        """Return a solver for rows like `no_rows`, which is empty."""
        return cls(alpha, 0, KernelRidge(kernel), no_rows.targets, no_rows.weights, no_rows.x)

    @property
    def held(self) -> Rows:
        x = stack_rows([self.no_x, *(panel.x for panel in self.system.panels)])
        return Rows(x, self.targets, self.weights)

    @property
    def advice(self) -> Narrower:
        return Narrower.landmarks(self.no_x.shape[1], self.n_targets)

    def require_room(self, n_rows: int, held: int | None = None) -> None:
        """Raise MemoryError if `n_rows` cannot follow the `held` ones, by default ours."""
        old = len(self.system) if held is None else held
        new = old + n_rows
        require_memory(
            self.no_x,
            (new**2 - old**2) / 2
            + n_rows * (cholesky.STRIP_ROWS + self.no_x.shape[1] + self.n_targets)
            + min(n_rows, block_rows()) * new,
            f"The kernel of {new:,} rows",
            self.advice,
        )

    def appended(self, rows: Rows) -> Self:
        self.require_room(len(rows))
        parts = (rows[span] for span in spans(len(rows), block_rows()))
        blocks = ((p.x, p.one_hot(self.n_targets), self._ridge(p.weights)) for p in parts)
        return self._with_rows(self.system.appended(blocks), rows)

    def _ridge(self, weights: Tensor) -> Tensor:
        return self.alpha / weights

    def scores_by_solve(self, x: Tensor) -> Tensor:
        return self.system.add_scores_by_solve_(x, x.new_zeros((len(x), self.n_targets)))

    def coefficients_up_to(self, n_panels: int) -> Tensor:
        if n_panels == 0:
            return self.no_x.new_zeros((0, 0))
        return self.system.first_panels(n_panels).coefficients

    def directions(self, index: int) -> Tensor:
        return self.system.inverse_factor_rows(index)

    def solution_of(self, coefficients: Tensor) -> DualSolution:
        rows = tuple(panel.x for panel in self.system.panels)
        return DualSolution(self.system.kernel, rows, coefficients)
