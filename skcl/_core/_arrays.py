"""Arithmetic that is written once, for NumPy's arrays and for torch's tensors.

It never imports torch. Given tensors, it is differentiable and can be traced for an export.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_torch_array

Array: TypeAlias = Any  # of either library

SAME_ROW = 1e-4  # distance relative to length: above the noise of embedding an image twice
SAME_COSINE = 1 - SAME_ROW**2 / 2


def namespace(x: Array) -> Any:
    """Return the functions of the array API standard for `x`. NumPy has them itself."""
    return array_namespace(x) if is_torch_array(x) else np


def to_numpy(value: object) -> Any:
    """Return a tensor's values as an array, and anything else as it is."""
    if not is_torch_array(value):
        return value
    return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)


def as_float64(x: Array) -> Array:
    return x.double() if is_torch_array(x) else np.asarray(x, np.float64)


def like(values: Any, x: Array) -> Array:
    """Return `values` in the library, on the device and of the type of `x`.

    A plain number needs this too, or an export would round it to float32.
    """
    if not is_torch_array(x):
        return np.asarray(to_numpy(values), x.dtype)
    return values.to(x) if is_torch_array(values) else x.new_tensor(values)


def largest(x: Array, k: int) -> Array:
    """Return the `k` largest values of each row, the largest first."""
    return x.topk(k, dim=1).values if is_torch_array(x) else -np.sort(-x, axis=1)[:, :k]


def softmax(logits: Array) -> Array:
    if is_torch_array(logits):
        return logits.softmax(dim=1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def unit_rows(x: Array) -> Array:
    """Scale each row to length one, whatever its magnitude. Zero rows stay zero."""
    xp = namespace(x)
    most = xp.max(abs(x), axis=-1, keepdims=True)
    x = x / (most + (most == 0))
    length = xp.linalg.vector_norm(x, axis=-1, keepdims=True)
    return x / (length + (length == 0))


def split_columns(x: Array, widths: Sequence[int]) -> list[Array]:
    return [x[:, start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]
