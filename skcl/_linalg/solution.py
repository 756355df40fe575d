"""Solved coefficients, which are all that predicting needs."""

from dataclasses import dataclass
from typing import TypeAlias

from torch import Tensor

from skcl._core import Frozen
from skcl._linalg.kernels import Kernel
from skcl._linalg.memory import empty
from skcl._linalg.moments import expand


@dataclass(frozen=True, eq=False)
class DualSolution(Frozen):
    """Scores a row by ``K(x, X) A``."""

    kernel: Kernel
    rows: tuple[Tensor, ...]  # X, in consecutive parts
    coefficients: Tensor  # the transpose of A

    def scores(self, x: Tensor) -> Tensor:
        out = x.new_zeros((len(x), len(self.coefficients)))
        sizes = [len(part) for part in self.rows]
        work = empty(x, len(x), max(sizes))
        for part, a in zip(self.rows, self.coefficients.split(sizes, dim=1), strict=True):
            out.addmm_(self.kernel(x, part, work[:, : len(part)]), a.T)
        return out


@dataclass(frozen=True, eq=False)
class PrimalSolution(Frozen):
    """Scores a row by ``relu(x P') W``."""

    layer: Tensor | None  # P
    coefficients: Tensor  # the transpose of W

    def scores(self, x: Tensor) -> Tensor:
        return expand(x, self.layer) @ self.coefficients.T


Solution: TypeAlias = DualSolution | PrimalSolution
