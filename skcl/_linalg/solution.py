"""Solved coefficients, which are all that predicting needs."""

from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._linalg.kernels import Kernel
from skcl._linalg.memory import empty
from skcl._linalg.moments import expand
from skcl.runtime import KernelValues, RandomLayer


@dataclass(frozen=True, eq=False)
class DualSolution(Frozen):
    """Scores a row by ``K(x, X) A``."""

    kernel: Kernel
    rows: tuple[Tensor, ...]  # X, (n_rows, n_features), in consecutive parts
    coefficients: Tensor  # the transpose of A, (n_targets, n_rows)

    def scores(self, x: Tensor) -> Tensor:
        out = x.new_zeros((len(x), len(self.coefficients)))
        sizes = [len(part) for part in self.rows]
        work = empty(x, len(x), max(sizes))
        for part, a in zip(self.rows, self.coefficients.split(sizes, dim=1), strict=True):
            out.addmm_(self.kernel(x, part, work[:, : len(part)]), a.T)
        return out

    def expansion(self) -> KernelValues:
        return KernelValues(torch.cat(self.rows).double(), **vars(self.kernel))


@dataclass(frozen=True, eq=False)
class PrimalSolution(Frozen):
    """Scores a row by ``relu(x P') W``."""

    layer: Tensor | None  # P, (width, n_features)
    coefficients: Tensor  # the transpose of W, (n_targets, width)

    def scores(self, x: Tensor) -> Tensor:
        return expand(x, self.layer) @ self.coefficients.T

    def expansion(self) -> RandomLayer:
        return RandomLayer(None if self.layer is None else self.layer.double())


Solution: TypeAlias = DualSolution | PrimalSolution
