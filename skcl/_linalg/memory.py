"""Allocating large matrices, and refusing those that cannot fit."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

_LARGE = 1 << 19  # elements
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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


def padded_copy(matrix: Tensor, rows: int, columns: int) -> Tensor:
    """Return a copy with zeros below it and to its right."""
    return stack_rows([matrix, matrix.new_zeros((rows - len(matrix), 0))], columns)


def _room_in_cgroups() -> Iterator[int]:
    """Yield what is left under the limit of this process's control group, and of each above it."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers:
            top, limit, key = _CGROUPS, "memory.max", "anon"
        elif "memory" in controllers.split(","):  # version 1
            top, limit, key = _CGROUPS / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        own = Path(name.lstrip("/"))
        for group in (top / part for part in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # no such group, or no limit
                used = dict(row.split() for row in (group / "memory.stat").read_text().splitlines())
                yield int((group / limit).read_text()) - int(used[key])


def _room_under_ulimit() -> Iterator[int]:
    process = psutil.Process()
    if hasattr(process, "rlimit"):  # Linux and FreeBSD
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(kind)
            if limit != psutil.RLIM_INFINITY:
                yield limit - size


def available_bytes(device: torch.device) -> int:
    """Return the memory that could be allocated now, within any limit on this process."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([psutil.virtual_memory().available, *_room_in_cgroups(), *_room_under_ulimit()])


def require_memory(like: Tensor, elements: float, what: str, advice: Callable[[int], str]) -> None:
    """Raise MemoryError unless `elements` numbers of the kind of `like` can be allocated.

    `advice` is given the bytes that are available, and says what would fit into them.
    """
    if elements < _LARGE:
        return
    needed, available = elements * like.element_size(), available_bytes(like.device)
    if needed > available:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.2f} GB more on {like.device}, and "
            f"{available / 1e9:,.2f} GB is available. {advice(available)}"
        )
