"""Allocating large matrices, and refusing those that cannot fit."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

_LARGE = 1 << 19  # elements
_CGROUP_FILES = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat", "rss"),
)


def empty(like: Tensor, rows: int, columns: int) -> Tensor:
    """Allocate a matrix with the device and dtype of `like`."""
    if like.device.type == "cpu" and rows * columns >= _LARGE:
        # NumPy asks for huge pages and torch does not, which makes its first write 3x slower.
        dtype = np.float64 if like.dtype == torch.float64 else np.float32
        return torch.from_numpy(np.empty((rows, columns), dtype))
    return like.new_empty((rows, columns))


def stack_rows(matrices: Sequence[Tensor], columns: int | None = None) -> Tensor:
    """Copy `matrices` one below the other, padding the narrow ones with zero columns."""
    if columns is None:
        columns = max(matrix.shape[1] for matrix in matrices)
    out = empty(matrices[0], sum(len(matrix) for matrix in matrices), columns)
    for block, matrix in zip(out.split([len(m) for m in matrices]), matrices, strict=True):
        block[:, : matrix.shape[1]] = matrix
        block[:, matrix.shape[1] :] = 0
    return out


def copy_of(matrix: Tensor) -> Tensor:
    """Return a contiguous copy."""
    return stack_rows([matrix])


def available_bytes(device: torch.device) -> int:
    """Return the memory that could be allocated now, within a container's limit if any."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    available = psutil.virtual_memory().available
    for limit, usage, key in _CGROUP_FILES:
        try:
            used = dict(line.split() for line in Path(usage).read_text().splitlines())[key]
            available = min(available, int(Path(limit).read_text()) - int(used))
        except (OSError, ValueError, KeyError):  # no such group, or no limit
            continue
    return available


def require_memory(like: Tensor, elements: float, what: str, advice: str) -> None:
    """Raise MemoryError unless `elements` numbers of the kind of `like` can be allocated."""
    if elements < _LARGE:
        return
    needed, available = elements * like.element_size(), available_bytes(like.device)
    if needed > available:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.2f} GB more on {like.device}, and "
            f"{available / 1e9:,.2f} GB is available. {advice}"
        )
