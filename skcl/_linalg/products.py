"""The two shapes of ``a @ b.T`` at which torch is slow on a CPU, and most of all on AMD's."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from skcl._compute import cpu_capabilities

_LONG_PRODUCT = 1 << 31  # multiplications: enough to outlast the waking of another thread pool
_LARGE_MATRIX, _BLOCKS = 1 << 18, 16


@cache
def _is_intel() -> bool:
    """Say whether the CPU is Intel's, on which torch is the faster. An older torch cannot tell."""
    return "Intel" in cpu_capabilities().get("cpu_name", "")


def products_into(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """Overwrite `out` with ``a @ b.T``. NumPy's BLAS is faster on long rows, and sees symmetry."""
    long = a.device.type == "cpu" and a.numel() * len(b) >= _LONG_PRODUCT
    if not long or (_is_intel() and a is not b):
        return out.addmm_(a, b.T, beta=0)
    with np.errstate(all="ignore"):  # as torch; an overflow is found in the result
        np.matmul(a.numpy(), b.numpy().T, out=out.numpy())
    return out


def products(x: Tensor, matrix: Tensor) -> Tensor:
    """Return ``x @ matrix.T``. For one row torch uses one thread, unless it is given blocks."""
    if x.shape[0] != 1 or x.device.type != "cpu" or matrix.numel() < _LARGE_MATRIX:
        return x @ matrix.T
    even = len(matrix) - len(matrix) % _BLOCKS
    blocks = matrix[:even].reshape(_BLOCKS, -1, matrix.shape[1])
    most = torch.bmm(blocks, x.T.expand(_BLOCKS, -1, 1)).reshape(1, even)
    return torch.cat([most, x @ matrix[even:].T], dim=1)
