"""Kernel functions that write into a block of a larger matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from skcl._core import unit_rows
from skcl._linalg.memory import empty
from skcl._linalg.products import products_into

KernelFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


def wide_layer_gram(x: Tensor, width: int) -> Tensor:
    """Return what ``F F'`` is near for ``F = relu(x P')``, if P is far wider than `x` is long.

    For normal weights of variance v, each column of F adds ``v |a| |b| (sin t + (pi - t) cos t) /
    2 pi`` on average, where t is the angle between two rows (Cho and Saul, 2009). Over many
    features P's uniform weights, with ``v = 1 / (3 n_features)``, act as normal ones do.
    """
    lengths, unit = torch.linalg.vector_norm(x, dim=1), unit_rows(x)
    cosines = (unit @ unit.T).clamp_(-1, 1)
    gram = (-cosines).acos_().mul_(cosines).add_((1 - cosines.square()).sqrt_())
    return gram.mul_(lengths).mul_(lengths[:, None] * width / (6 * torch.pi * x.shape[1]))


@dataclass(frozen=True)
class Kernel:
    """``rbf``, ``linear``, ``poly`` or a function of two NumPy matrices."""

    kind: str | KernelFunction = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        """Return the kernel between `a` (n, width) and `b` (m, width), in `out` if it is given."""
        if out is None:
            out = empty(a, len(a), len(b))
        if callable(self.kind):
            values = np.array(self.kind(a.cpu().numpy().copy(), b.cpu().numpy().copy()), float)
            if values.shape != out.shape or not np.isfinite(values).all():
                raise ValueError(
                    "A callable kernel takes two matrices of rows and returns their finite "
                    f"similarities, here of shape {tuple(out.shape)}; got shape {values.shape}."
                )
            return out.copy_(torch.from_numpy(values))
        if self.kind == "linear":
            return products_into(a, b, out)
        if self.kind == "poly":
            return out.addmm_(a, b.T, beta=0, alpha=self.gamma).add_(self.coef0).pow_(self.degree)
        a2, b2 = (torch.linalg.vector_norm(x, dim=1).square() for x in (a, b))
        torch.add(a2[:, None], b2, out=out)
        return out.addmm_(a, b.T, beta=-self.gamma, alpha=2 * self.gamma).clamp_(max=0).exp_()
