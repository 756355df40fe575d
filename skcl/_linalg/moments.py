"""The sums ``F'F`` and ``F'Y`` over expanded rows F, which replace the rows themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import torch
from torch import Tensor

from skcl._compute import Frozen
from skcl._core import spans
from skcl._linalg import cholesky
from skcl._linalg.cholesky import Strip
from skcl._linalg.landmarks import Landmarks
from skcl._linalg.memory import copy_of, empty
from skcl._linalg.products import products_into
from skcl._linalg.rows import Rows, retargeted_columns

CHUNK_ROWS = 2048
ROUNDING = 1e-13  # of a class's weight: what is left when all of it has been taken away
_LEAST_ROUNDINGS = 64
GRAM_ROWS = 512  # part of the file format: sums are added strip by strip

Layer: TypeAlias = Tensor | Landmarks | None


def expand(x: Tensor, layer: Layer) -> Tensor:
    """Return ``relu(x layer')``, the kernel values at landmarks, or with no layer a copy of `x`."""
    if layer is None:
        return copy_of(x)
    if isinstance(layer, Landmarks):
        return layer(x)
    return products_into(x, layer, empty(x, len(x), len(layer))).relu_()


@dataclass(frozen=True, eq=False)
class Moments(Frozen):
    """Weighted sums. Methods that end in an underscore are for sums that no solver holds yet."""

    gram: tuple[Strip, ...]  # the lower blocks of F'F, (width, width)
    cross: Tensor  # Y'F, (n_targets, width)
    counts: Tensor  # Y'1, (n_targets,)

    @classmethod
    def zeros(cls, like: Tensor, width: int, n_targets: int) -> "Moments":
        sizes = [(s.stop - s.start, s.start) for s in spans(width, GRAM_ROWS)]
        return cls(
            tuple(Strip(empty(like, n, at).zero_(), like.new_zeros((n, n))) for n, at in sizes),
            empty(like, n_targets, width).zero_(),
            like.new_zeros(n_targets, dtype=torch.float64),
        )

    def add_rows_(self, parts: Iterable[Rows], layer: Layer, sign: int = 1) -> "Moments":
        """Add the rows of `parts`, or subtract them."""
        for part in parts:
            for span in spans(len(part), CHUNK_ROWS):
                rows = part[span]
                root = rows.weights.sqrt().to(rows.x.dtype)[:, None]
                f = expand(rows.x, layer).mul_(root)
                for strip in self.gram:
                    block = f[:, strip.span].T
                    strip.left.addmm_(block, f[:, : strip.span.start], alpha=sign)
                    strip.diagonal.addmm_(block, block.T, alpha=sign)
                if rows.targets.ndim == 2:
                    self.cross.addmm_(rows.one_hot(len(self.cross)).T, f.mul_(root), alpha=sign)
                else:
                    self.cross.index_add_(0, rows.targets, f.mul_(root), alpha=sign)
                self.counts.add_(rows.counts(len(self.counts)), alpha=sign)
        return self

    def add_(self, other: "Moments") -> "Moments":
        """Add sums whose targets are the first of these."""
        if list(map(len, self.gram)) != list(map(len, other.gram)):
            raise ValueError("The sums are stored in strips of different sizes.")
        for mine, theirs in zip(self.gram, other.gram, strict=True):
            mine.left.add_(theirs.left)
            mine.diagonal.add_(theirs.diagonal)
        self.cross[: len(other.cross)] += other.cross
        self.counts[: len(other.counts)] += other.counts
        return self

    def clear_(self, gone: Tensor) -> "Moments":
        """Remove what rounding has left of the targets in the mask `gone`."""
        self.cross.masked_fill_(gone[:, None], 0)
        self.counts.masked_fill_(gone, 0)
        return self

    def relabelled(self, rows: Rows, targets: Tensor, layer: Layer, n_targets: int) -> "Moments":
        """Return the sums with `rows`, which are part of them, under other `targets`."""
        new = self.retargeted(torch.arange(n_targets, device=targets.device), n_targets)
        for span in spans(len(rows), CHUNK_ROWS):
            f = expand(rows.x[span], layer).mul_(rows.weights[span, None])
            new.cross.index_add_(0, targets[span], f).index_add_(0, rows.targets[span], f, alpha=-1)
        most = new.counts.index_add_(0, targets, rows.weights).clone()
        return new.clear_(new.counts.sub_(rows.counts(n_targets)) <= ROUNDING * most)

    def retargeted(self, mapping: Tensor, n_targets: int) -> "Moments":
        """Move, add up or drop targets, as `retargeted_columns` does."""
        return replace(
            self,
            cross=retargeted_columns(self.cross.T, mapping, n_targets).T.contiguous(),
            counts=retargeted_columns(self.counts[None], mapping, n_targets)[0],
        )

    def with_columns(self, kept: Tensor, layer: Landmarks, parts: Iterable[Rows]) -> "Moments":
        """Return the sums for `layer`: the `kept` columns of F, then new ones over `parts`."""
        index, width = kept.nonzero()[:, 0], len(layer)
        old, gram = len(index), empty(self.cross, width, width).zero_()
        cross = self.cross.new_zeros((len(self.cross), width))
        cross[:, :old] = self.cross[:, index]
        for strip in self.gram:
            rows = torch.cat([strip.left, strip.diagonal], dim=1)[kept[strip.span]]
            stop = int(kept[: strip.span.stop].sum())
            gram[stop - len(rows) : stop, :stop] = rows[:, index[:stop]]
        for part in parts:
            for span in spans(len(part), CHUNK_ROWS):
                f = layer(part.x[span])
                new = f[:, old:] * part.weights[span, None]
                gram[old:].addmm_(new.T, f)
                cross[:, old:].index_add_(0, part.targets[span], new)
        strips = (
            Strip(copy_of(gram[s, : s.start]), gram[s, s].tril() + gram[s, s].tril(-1).T)
            for s in spans(width, GRAM_ROWS)
        )
        return Moments(tuple(strips), cross, self.counts)

    def factorised(self, alpha: float, layer: Layer = None) -> tuple[Strip, ...]:
        """Return the Cholesky factor of ``F'F + alpha I``, or on landmarks ``F'F + alpha K_mm``."""
        factor: list[Strip] = []
        for strip in self.gram:
            rows = strip.head(len(strip))
            if isinstance(layer, Landmarks):
                _add_penalty_(rows, alpha, layer)
            else:
                rows.diagonal.diagonal().add_(alpha)
            factor.append(cholesky.next_strip_(factor, rows))
        cholesky.check_factor(factor)
        return tuple(factor)


def _add_penalty_(rows: Strip, alpha: float, landmarks: Landmarks) -> None:
    """Add ``alpha K_mm``, and a few roundings of the diagonal, as landmarks may be dependent."""
    z, span = landmarks.centres, rows.span
    values = landmarks.kernel(z[span], z[: span.stop])
    rows.left.add_(values[:, : span.start], alpha=alpha)
    diagonal = rows.diagonal.add_(values[:, span], alpha=alpha).diagonal()
    rounding = torch.finfo(z.dtype)
    diagonal.mul_(1 + (_LEAST_ROUNDINGS + len(z)) * rounding.eps).add_(rounding.tiny)
