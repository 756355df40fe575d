"""The two solvers for tags: the dual, and the primal on landmarks. Targets are 0/1 matrices."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from skcl._linalg.dual import DualSolver
from skcl._linalg.kernels import Kernel
from skcl._linalg.landmarks import Landmarks
from skcl._linalg.primal import PrimalSolver
from skcl._linalg.rows import Rows


def first_rows_tagged(solver: DualSolver, targets: Tensor) -> DualSolver:
    """Keep the factor of as many rows as `targets` has, and give them those, for any tags."""
    head = solver.head(len(targets))
    system = head.system.with_targets(targets.to(solver.no_x.dtype))
    return replace(head, system=system, targets=targets, n_targets=targets.shape[1])


@dataclass(frozen=True, eq=False)
class TagSums(PrimalSolver):
    """Solves what `LandmarkSolver` does. Its landmarks are single rows, and it has no buffer."""

    @classmethod
    def on(cls, alpha: float, kernel: Kernel, points: Tensor, no_rows: Rows) -> Self:
        """Return a solver for rows like `no_rows`, which is empty."""
        nothing = no_rows.weights
        layer = Landmarks(kernel, points, nothing, nothing, nothing, nothing, len(points))
        return cls.start(alpha, layer, no_rows)

    def of_tags(self, columns: Tensor) -> Self:
        """Return the solver of some of its targets."""
        assert self.folded is not None
        old = self.folded.moments
        moments = replace(old, cross=old.cross[columns], counts=old.counts[columns])
        folded = replace(self.folded, moments=moments, z=self.folded.z[columns])
        return replace(
            self, n_targets=len(columns), targets=self.targets[:, columns], folded=folded
        )

    def changed(self, removed: Iterable[Rows], added: Iterable[Rows]) -> Self:
        moments = self.moments().add_rows_(added, self.layer).add_rows_(removed, self.layer, -1)
        return self.with_sums(moments)

    def _with_folded_removed(self, rows: Rows) -> Self:
        return self.changed([rows], [])
