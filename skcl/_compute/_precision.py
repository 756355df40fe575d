"""Keeping reduced-precision modes away from the solvers and the encoders."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_EXACT = ("none", "ieee")


class _Suspension:
    """Keeps a mode off until the last thread has left.

    torch offers only process-wide switches, so they are touched only if a reduced mode is on, and
    are then put back.
    """

    def __init__(self, suspend: Callable[[ExitStack], None]) -> None:
        self._suspend = suspend
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._suspend(self._undo)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


def _restore(switch: Any, value: str) -> None:
    """Put a switch back. One that was following a more general one goes on following it."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != value:
        switch.fp32_precision = value


def _make_exact(undo: ExitStack, switch: Any) -> None:
    undo.callback(_restore, switch, switch.fp32_precision)
    switch.fp32_precision = "ieee"


@_Suspension
def _exact_products(undo: ExitStack) -> None:
    """Cover oneDNN's convolutions, and the matrix products of every back end."""
    if _BACKENDS.mkldnn.conv.fp32_precision not in _EXACT:
        _make_exact(undo, _BACKENDS.mkldnn.conv)

    switches = (_BACKENDS.cuda.matmul, _BACKENDS.mkldnn.matmul)
    if all(switch.fp32_precision in _EXACT for switch in switches):
        return
    for switch in switches:
        undo.callback(_restore, switch, switch.fp32_precision)
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller used the switches above, and not the overall one
        for switch in switches:
            switch.fp32_precision = "ieee"
    else:
        undo.callback(torch.set_float32_matmul_precision, overall)
        torch.set_float32_matmul_precision("highest")


@_Suspension
def _exact_cudnn_convolutions(undo: ExitStack) -> None:
    """Try cuDNN's general switch first, which is usually enough.

    The switch for its convolutions starts in a state that follows the general ones, and is TF32
    while they are unset. Once that switch has been set, nothing brings this state back.
    """
    for switch in (_BACKENDS.cudnn, _BACKENDS.cudnn.conv):
        if _BACKENDS.cudnn.conv.fp32_precision not in _EXACT:
            _make_exact(undo, switch)


@contextmanager
def full_precision(cudnn: bool = False) -> Iterator[None]:
    """Compute without autocast, TF32 or bfloat16, whatever the caller has switched on.

    `cudnn` also covers its convolutions, which use TF32 by default: an image's features would then
    vary between devices by more than `forget` allows.
    """
    with ExitStack() as stack:
        stack.enter_context(_exact_products)
        if cudnn:
            stack.enter_context(_exact_cudnn_convolutions)
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def cpu_capabilities() -> Mapping[str, Any]:
    """Return the CPU's name and extensions. Older releases of torch do not say."""
    return torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}


def cpu_has(*extensions: str) -> bool:
    """Say whether the CPU is known to have any of these extensions."""
    return any(map(cpu_capabilities().get, extensions))


def half_type(device: torch.device) -> torch.dtype | None:
    """Return the type of 16 bits in which `device` multiplies quickly, if there is one."""
    if device.type == "cpu":
        # The quick kernels are oneDNN's, which torch lacks on a Mac. The last name is ARM's.
        quick = cpu_has("avx512_bf16", "amx_bf16", "bf16") and _BACKENDS.mkldnn.is_available()
        return torch.bfloat16 if quick else None
    with torch.cuda.device(device):  # which need not be the current GPU
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16
