"""The one place where arrays become tensors, and device and dtype names become torch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")


def check_device(device: object) -> torch.device:
    """Return the device that a ``device`` parameter names, without starting CUDA."""
    if isinstance(device, str) and device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        resolved = torch.device(device) if isinstance(device, str | torch.device) else None
    except RuntimeError:
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N"; got {device!r}.')
    if resolved.type == "cpu":
        return CPU
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (0 if resolved.index is None else resolved.index) >= count:
        raise ValueError(
            f"device={str(device)!r} is not available: torch sees {count} CUDA device(s) here. "
            'Use device="auto" or "cpu".'
        )
    return resolved


def resolve_device(device: object) -> torch.device:
    """As `check_device`, with the index of the current GPU where none is given."""
    resolved = check_device(device)
    if resolved.type == "cuda" and resolved.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return resolved


def resolve_dtype(dtype: object) -> torch.dtype:
    """Return the torch type that a ``dtype`` parameter names."""
    for name, kind in (("float64", torch.float64), ("float32", torch.float32)):
        if dtype is not None and dtype in (name, kind, getattr(np, name)):
            return kind
    raise ValueError(f'dtype must be "float64" or "float32"; got {dtype!r}.')


def dtype_name(dtype: object) -> str:
    """Return ``"float64"`` or ``"float32"`` for a ``dtype`` parameter."""
    return str(resolve_dtype(dtype)).removeprefix("torch.")


def from_host(array: np.ndarray) -> Tensor:
    """Wrap an array that is ours to keep, copying it if it is read-only or maps a file."""
    if isinstance(array, np.memmap) or not array.flags.writeable:
        array = np.array(array)
    return torch.from_numpy(array)


def to_tensor(array: object, device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    """Copy an array to `device`. The result never shares memory with the caller's data."""
    return torch.from_numpy(np.array(array, order="C")).to(device=device, dtype=dtype)


def to_numpy(value: object) -> Any:
    """Return a tensor's values as an array, and anything else as it is."""
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
