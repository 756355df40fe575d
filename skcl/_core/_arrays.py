"""Arithmetic that is written once, for NumPy's arrays and for torch's tensors.

It never imports torch. Given tensors, it is differentiable and can be traced for an export.
"""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_torch_array

Array: TypeAlias = Any  # of either library


def namespace(x: Array) -> Any:
    """Return the functions of the array API standard for `x`. NumPy has them itself."""
    return array_namespace(x) if is_torch_array(x) else np


def to_numpy(value: object) -> Any:
    """Return a tensor's values as an array, and anything else as it is."""
    if not is_torch_array(value):
        return value
    return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)
