"""The solver on landmarks: the primal, with kernel values for features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor

from skcl._linalg.holdout import LeftOut
from skcl._linalg.kernel_ridge import KernelRidge
from skcl._linalg.kernels import Kernel
from skcl._linalg.landmarks import Landmarks, are_drawn, marks_of
from skcl._linalg.primal import PrimalSolver
from skcl._linalg.rows import Rows, subtract
from skcl._linalg.solution import DualSolution

_PROBE_ROWS = 1024  # when the landmarks are chosen, and so up to twice as many later
_MOST_SPARED = 0.25


def are_spared(marks: Tensor, n_rows: int) -> Tensor:
    """Say which rows should go into no landmark, so that the probe can be scored fairly."""
    return are_drawn(marks, min(_PROBE_ROWS / n_rows, _MOST_SPARED))


@dataclass(frozen=True, eq=False)
class LandmarkSolver(PrimalSolver):
    """Solves ``(K_nm' diag(weights) K_nm + alpha K_mm) W = K_nm' diag(weights) Y``, in float64.

    It holds no row until it has folded some. Of those it keeps a *probe*, a fixed share that is
    chosen by content, so that calibrating needs no pass over the rows.
    """

    layer: Landmarks
    probe: Rows = field(kw_only=True)

    @classmethod
    def on(cls, alpha: float, landmarks: Landmarks, no_rows: Rows) -> Self:
        """Return a solver for rows like `no_rows`, which is empty."""
        system = KernelRidge(Kernel())
        return cls(
            alpha, 0, system, no_rows.targets, no_rows.weights, no_rows.x, landmarks, probe=no_rows
        )

    @property
    def landmarks(self) -> Landmarks:
        return self.layer

    def emptied(self) -> Self:
        return replace(super().emptied(), probe=self.head(0).held)

    def _sampled(self, rows: Rows) -> Tensor:
        """Say which of `rows` belong in the probe."""
        return are_drawn(marks_of(rows.x), _PROBE_ROWS / self.layer.n_rows)

    def _whole_probe(self) -> Rows:
        return Rows.joined([self.probe, self.held[self._sampled(self.held)]])

    def _probe_without(self, rows: Rows) -> Rows:
        weights, _ = subtract(self.probe, rows[self._sampled(rows)])
        return replace(self.probe, weights=weights)[weights > 0]

    def folding(self, parts: Iterable[Rows]) -> Self:
        probe = self._whole_probe()

        def sampling() -> Iterator[Rows]:
            nonlocal probe
            for rows in parts:
                # Small results that were kept part by part would pin the parts' memory.
                probe = Rows.joined([probe, rows[self._sampled(rows)]])
                yield rows

        solver = super().folding(sampling())
        return replace(solver, probe=probe)

    def _with_folded_removed(self, rows: Rows) -> Self:
        return replace(super()._with_folded_removed(rows), probe=self._probe_without(rows))

    def with_folded_relabelled(self, rows: Rows, targets: Tensor) -> Self:
        moved = replace(rows, targets=targets)[self._sampled(rows)]
        probe = Rows.joined([self._probe_without(rows), moved])
        return replace(super().with_folded_relabelled(rows, targets), probe=probe)

    def retargeted(self, mapping: Tensor, n_targets: int) -> Self:
        return replace(
            super().retargeted(mapping, n_targets),
            layer=self.layer.retargeted(mapping, n_targets),
            probe=replace(self.probe, targets=mapping[self.probe.targets]),
        )

    def with_landmarks(self, kept: Tensor, new: Landmarks, parts: Iterable[Rows]) -> Self:
        """Keep some landmarks and add `new` ones, for which `parts` must be all the rows."""
        layer = self.layer[kept].joined(new)
        moments = self.moments().with_columns(kept, layer, parts)
        return replace(self, layer=layer, probe=self._whole_probe()).with_sums(moments)

    def left_out(self, size: int, lone_rows: bool = False) -> LeftOut:
        probe = self._whole_probe()
        return self.left_out_among(probe[~self.layer.blends(marks_of(probe.x))], size, lone_rows)

    def solution_of(self, coefficients: Tensor) -> DualSolution:
        return DualSolution(self.layer.kernel, (self.layer.centres,), coefficients)
