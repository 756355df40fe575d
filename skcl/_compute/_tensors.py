"""The one place where arrays become tensors, and the names of types become torch's."""

import hashlib

import numpy as np
import torch
from torch import Tensor

_DTYPES = {"float64": torch.float64, "float32": torch.float32}


def dtype_name(dtype: object) -> str:
    """Return ``"float64"`` or ``"float32"`` for a ``dtype`` parameter."""
    for name, kind in _DTYPES.items():
        if dtype in (name, kind, getattr(np, name)):
            return name
    raise ValueError(f'dtype must be "float64" or "float32"; got {dtype!r}.')


def resolve_dtype(dtype: object) -> torch.dtype:
    """Return the torch type that a ``dtype`` parameter names."""
    return _DTYPES[dtype_name(dtype)]


def from_host(array: np.ndarray) -> Tensor:
    """Wrap an array that is ours to keep, copying it if it is read-only or maps a file."""
    if isinstance(array, np.memmap) or not array.flags.writeable:
        array = np.array(array)
    return torch.from_numpy(array)


def to_tensor(array: object, device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    """Copy an array to `device`. The result never shares memory with the caller's data."""
    return torch.from_numpy(np.array(array, order="C")).to(device=device, dtype=dtype)


def tensor_digest(tensor: Tensor) -> str:
    """Return a hash of a tensor's values."""
    values = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
    return hashlib.sha256(values.numpy().data).hexdigest()
