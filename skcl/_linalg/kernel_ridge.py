"""Kernel ridge regression that grows by rows: ``A = (K + diag(ridge))^-1 Y``.

It keeps the Cholesky factor L and ``Z = L^-1 Y``. The docstring of `skcl.RAILDual` derives the
recursion by which both grow, and `KernelRidge._next_panels` computes it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._core import spans
from skcl._linalg import cholesky
from skcl._linalg.cholesky import Strip, next_strip_, solve_backward_, solve_forward_
from skcl._linalg.kernels import Kernel
from skcl._linalg.memory import copy_of, empty, stack_rows
from skcl._linalg.rows import finite_ridge, retargeted_columns

_FEW_ROWS = 128


def block_rows() -> int:
    """Return how many rows to append at once: several strips make faster matrix products."""
    return 4 * cholesky.STRIP_ROWS


@dataclass(frozen=True, eq=False)
class Panel(Frozen):
    """Consecutive rows, with their part of the factor L and of ``Z = L^-1 Y``.

    `z` has no columns for targets that came later: they are zero, as L is triangular.
    """

    x: Tensor  # (n_rows, width)
    strip: Strip
    z: Tensor  # (n_rows, n_targets at the time)

    def __len__(self) -> int:
        return len(self.x)

    def joined(self, below: "Panel") -> "Panel":
        return Panel(
            stack_rows([self.x, below.x]),
            self.strip.joined(below.strip),
            stack_rows([self.z, below.z]),
        )


@dataclass
class _Known:
    """The diagonal of the inverse of a system, or of its first rows. NaN where not yet needed."""

    diagonal: Tensor | None = None  # replaced, and never changed in place


@dataclass(frozen=True, eq=False)
class KernelRidge(Frozen):
    """The factorised system, as panels that are never changed once they are made."""

    kernel: Kernel
    panels: tuple[Panel, ...] = ()

    def __len__(self) -> int:
        return self.panels[-1].strip.span.stop if self.panels else 0

    @property
    def factor(self) -> list[Strip]:
        return [panel.strip for panel in self.panels]

    def appended(self, blocks: Iterable[tuple[Tensor, Tensor, Tensor]]) -> "KernelRidge":
        """Add blocks of (rows, targets, ridge). Rows are copied and targets are overwritten."""
        model = self
        for block in blocks:
            for panel in model._next_panels(*block):
                model = model._with_panel(panel)
        cholesky.check_factor([strip for strip in model.factor if strip.span.stop > len(self)])
        model._known.diagonal = self._known.diagonal
        return model

    def _next_panels(self, x: Tensor, y: Tensor, ridge: Tensor) -> tuple[Panel, ...]:
        """Return the new rows ``[B, D]`` of L and ``Z2`` of Z, from::

            B = K21 L11^-T,    D D' = K22 + diag(ridge) - B B',    Z2 = D^-1 (Y2 - B Z1)

        The old panels act on the whole block; only the new ones go strip by strip.
        """
        solved = solve_forward_(self.factor, self._against_rows(x))
        self._add_z_(solved, y, sign=-1)
        new = KernelRidge(self.kernel)
        for span in spans(len(x), cholesky.STRIP_ROWS):
            rows = copy_of(x[span])
            left = new._against_rows(rows, len(self) + span.start)
            left[:, : len(self)] = solved[span]
            diagonal = self.kernel(rows, rows)
            diagonal.diagonal().add_(finite_ridge(ridge[span], x))
            strip = next_strip_(new.factor, Strip(left, diagonal))
            rest = new._add_z_(strip.left, y[span], sign=-1)
            z = torch.linalg.solve_triangular(strip.diagonal, rest, upper=False)
            new = replace(new, panels=(*new.panels, Panel(rows, strip, z.contiguous())))
        return new.panels

    def _with_panel(self, last: Panel) -> "KernelRidge":
        # Small panels join like the digits of a binary counter: few stay, and each row is copied
        # only a few times.
        panels = list(self.panels)
        while panels and len(panels[-1]) < min(cholesky.STRIP_ROWS // 2, 2 * len(last) + 1):
            last = panels.pop().joined(last)
        return replace(self, panels=(*panels, last))

    def first_panels(self, n_panels: int) -> "KernelRidge":
        if n_panels == len(self.panels):
            return self  # which may have its coefficients already
        return replace(self, panels=self.panels[:n_panels])

    def head(self, size: int) -> "KernelRidge":
        """Return the model of the first `size` rows, which holds nothing of the others."""
        panels = []
        for panel in self.panels:
            rows = size - panel.strip.span.start
            if rows >= len(panel):
                panels.append(panel)
            elif rows > 0:
                x, z = copy_of(panel.x[:rows]), copy_of(panel.z[:rows])
                panels.append(Panel(x, panel.strip.head(rows), z))
        return replace(self, panels=tuple(panels))

    def retargeted(self, mapping: Tensor, n_targets: int) -> "KernelRidge":
        """Move, add up or drop target columns, as `retargeted_columns` does."""
        panels = (replace(p, z=retargeted_columns(p.z, mapping, n_targets)) for p in self.panels)
        return replace(self, panels=tuple(panels))

    def with_targets(self, y: Tensor) -> "KernelRidge":
        """Take another Y, of shape (n_rows, n_targets). The factor does not depend on it."""
        z = solve_forward_(self.factor, copy_of(y.T)).T
        panels = (replace(panel, z=copy_of(z[panel.strip.span])) for panel in self.panels)
        return replace(self, panels=tuple(panels))

    def with_targets_added(self, columns: Tensor, change: Tensor, n_targets: int) -> "KernelRidge":
        """Add each row of `change` to one of the `columns` of Y, and so ``L^-1`` of it to Z."""
        solved = solve_forward_(self.factor, change.to(self.panels[0].z.dtype, copy=True))
        panels = []
        for panel in self.panels:
            z = stack_rows([panel.z], n_targets)
            panels.append(replace(panel, z=z.index_add_(1, columns, solved[:, panel.strip.span].T)))
        return replace(self, panels=tuple(panels))

    def _against_rows(self, x: Tensor, columns: int = 0) -> Tensor:
        out = empty(x, len(x), max(columns, len(self)))
        for panel in self.panels:
            self.kernel(x, panel.x, out[:, panel.strip.span])
        return out

    def _add_z_(self, v: Tensor, out: Tensor, sign: int = 1) -> Tensor:
        for panel in self.panels:
            out[:, : panel.z.shape[1]].addmm_(v[:, panel.strip.span], panel.z, alpha=sign)
        return out

    @cached_property
    def coefficients(self) -> Tensor:
        """The transpose of A, without the trailing targets that no row has."""
        return solve_backward_(self.factor, copy_of(stack_rows([p.z for p in self.panels]).T))

    def inverse_factor_rows(self, index: int) -> Tensor:
        """Return the rows of ``L^-1`` that belong to the panel `index`, up to the diagonal."""
        strip = self.panels[index].strip
        units = strip.diagonal.new_zeros((len(strip), strip.span.stop))
        units.diagonal(strip.span.start).fill_(1)
        return solve_backward_(self.factor[: index + 1], units)

    def add_scores_by_solve_(self, x: Tensor, out: Tensor) -> Tensor:
        """Add the scores of `x` to `out` by a forward solve, which suits a few rows."""
        return self._add_z_(self.whitened(x), out)

    def whitened(self, x: Tensor) -> Tensor:
        """Return ``L^-1 k`` as a row, for the kernel values k of each of `x`."""
        return solve_forward_(self.factor, self._against_rows(x))

    def inverse_rows(self, index: Tensor, first: int, n_targets: int) -> tuple[Tensor, Tensor]:
        """Return V, with ``V V'`` the inverse at `index`, and A there. `first` is its least."""
        like = self.panels[0].x
        v = empty(like, len(index), len(self)).zero_()
        solve_forward_(self.factor, v.scatter_(1, index[:, None], 1), first)
        return v, self._add_z_(v, like.new_zeros((len(v), n_targets)))

    @cached_property
    def _known(self) -> _Known:
        return _Known()

    def _known_diagonal(self) -> Tensor:
        """Return the inverse's diagonal where it is known, perhaps from before a few rows came.

        It is the sums of squares of the columns of ``L^-1``, whose earlier rows stay as they were.
        """
        like, before = self.panels[0].x, self._known.diagonal
        if before is None or len(self) - len(before) > _FEW_ROWS:
            return like.new_full((len(self),), torch.nan)
        units = like.new_zeros((len(self) - len(before), len(self)))
        units.diagonal(len(before)).fill_(1)
        diagonal = solve_backward_(self.factor, units).square().sum(dim=0)
        diagonal[: len(before)] += before
        return diagonal

    def residuals_and_slack(
        self, index: Tensor, ridge: Tensor, n_targets: int
    ) -> tuple[Tensor, Tensor]:
        """Return ``Y - K A`` and one minus the leverage, for the rows at `index`."""
        like, diagonal = self.panels[0].x, self._known_diagonal()
        coefficients, missing = like.new_zeros((len(index), n_targets)), diagonal[index].isnan()
        if not missing.all():
            coefficients[:, : len(self.coefficients)] = self.coefficients.T[index]
        # In sorted order each block of unit vectors starts with zeros that the solve can skip.
        order = index.argsort()
        order = order[missing[order]]
        firsts = index[order].tolist()
        for span in spans(len(order), 256):
            some = order[span]
            v, coefficients[some] = self.inverse_rows(index[some], firsts[span.start], n_targets)
            diagonal[index[some]] = torch.linalg.vector_norm(v, dim=1).square()
        self._known.diagonal = diagonal
        ridge = finite_ridge(ridge, like)
        return ridge[:, None] * coefficients, ridge * diagonal[index]
