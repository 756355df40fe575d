"""A Cholesky factor L stored as strips of rows, so that it can grow without being copied.

Right-hand sides are rows, not columns: the solves compute ``B L^-T`` and ``B L^-1``. Names that end
in an underscore overwrite their last argument.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._linalg.memory import copy_of, stack_rows

STRIP_ROWS = 512
_CLEAR_OF_ROUNDING = 100  # below this, over 5% of predictions were seen to differ from float64's


@dataclass(frozen=True, eq=False)
class Strip(Frozen):
    """Consecutive rows of a triangular or symmetric matrix, up to the diagonal."""

    left: Tensor  # (rows, index of the first row)
    diagonal: Tensor  # (rows, rows)

    def __len__(self) -> int:
        return len(self.diagonal)

    @property
    def span(self) -> slice:
        """The rows of the whole matrix that this strip holds."""
        return slice(self.left.shape[1], self.left.shape[1] + len(self))

    def head(self, rows: int) -> "Strip":
        """Return a copy of the first `rows` rows."""
        return Strip(copy_of(self.left[:rows]), copy_of(self.diagonal[:rows, :rows]))

    def joined(self, below: "Strip") -> "Strip":
        """Return one strip with these rows and those `below`."""
        corner = torch.cat([below.left[:, self.span], below.diagonal], dim=1)
        left = stack_rows([self.left, below.left[:, : self.span.start]])
        return Strip(left, stack_rows([self.diagonal, corner]))


def solve_forward_(factor: Sequence[Strip], b: Tensor, first: int = 0) -> Tensor:
    """Overwrite `b` with ``b L^-T``. Its columns before `first` must be zero."""
    for strip in factor:
        if strip.span.stop <= first:
            continue
        block, done = b[:, strip.span], slice(first, strip.span.start)
        block.addmm_(b[:, done], strip.left[:, done].T, alpha=-1)
        # The same solve with left=False takes up to twice as long.
        block.copy_(torch.linalg.solve_triangular(strip.diagonal, block.T, upper=False).T)
    return b


def solve_backward_(factor: Sequence[Strip], b: Tensor) -> Tensor:
    """Overwrite `b` with ``b L^-1``."""
    for strip in reversed(factor):
        block = b[:, strip.span]
        block.copy_(torch.linalg.solve_triangular(strip.diagonal.T, block.T, upper=True).T)
        b[:, : strip.span.start].addmm_(block, strip.left, alpha=-1)
    return b


def next_strip_(factor: Sequence[Strip], rows: Strip) -> Strip:
    """Turn the next `rows` of a symmetric matrix into the next strip of its factor.

    A failure leaves NaN on the diagonal for `check_factor`, so a GPU need not be waited for here.
    """
    left = solve_forward_(factor, rows.left)
    diagonal, failed = torch.linalg.cholesky_ex(rows.diagonal.addmm_(left, left.T, alpha=-1))
    return Strip(left, rows.diagonal.copy_(diagonal).masked_fill_(failed != 0, torch.nan))


def _has_digits_left(strip: Strip) -> Tensor:
    """Say for each pivot whether it stands clear of the rounding in the sum that gave it.

    A pivot's square is its diagonal entry less n squares, which is wrong by about ``sqrt(n)``
    roundings of that entry. The entry is the squared norm of the factor's row.
    """
    entry = sum(torch.linalg.vector_norm(p, dim=1).square() for p in (strip.left, strip.diagonal))
    rounding = torch.finfo(strip.diagonal.dtype).eps / 2 * strip.span.stop**0.5 * entry
    return strip.diagonal.diagonal().square() >= _CLEAR_OF_ROUNDING * rounding


def check_factor(strips: Sequence[Strip]) -> None:
    """Raise if the factorisation of any of `strips` broke down, or float32 cannot carry it."""
    if not strips:
        return
    single = strips[0].diagonal.dtype == torch.float32
    if not torch.cat([strip.diagonal.diagonal() for strip in strips]).isfinite().all():
        advice = 'use dtype="float64"' if single else "scale the features (normalize=True)"
        raise ValueError(
            "The regularised system is not positive definite at this precision: "
            f"raise alpha or {advice}."
        )
    if single and not torch.cat([_has_digits_left(strip) for strip in strips]).all():
        raise ValueError(
            'The system is too ill-conditioned for float32: raise alpha or use dtype="float64".'
        )
