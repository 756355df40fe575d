"""The one place where a ``device`` parameter becomes a device of torch's.

Once a process has started CUDA, those that it forks cannot use it. ``torch.cuda.is_available``
starts the driver, and any question about a GPU starts the rest. Only ``device_count`` does not, as
long as the driver's management library answers.
"""

import re
import warnings
from functools import cache

import torch

CPU = torch.device("cpu")

_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)[a-z]?")


def check_device(device: object) -> torch.device | None:
    """Return the device that a parameter names, or None for "auto", without starting CUDA."""
    if isinstance(device, str) and device == "auto":
        return None
    try:
        named = torch.device(device) if isinstance(device, str | torch.device) else None
    except RuntimeError:
        named = None
    if named is None or named.type not in ("cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N"; got {device!r}.')
    if named.type == "cpu":
        return CPU
    count = torch.cuda.device_count()
    if (named.index or 0) >= count:
        raise ValueError(
            f"device={str(device)!r} is not available: torch sees {count} CUDA device(s) here. "
            'Use device="auto" or "cpu".'
        )
    return named


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code ("sm") runs within its own generation, and PTX ("compute") on later ones too."""
    match = _ARCHITECTURE.fullmatch(architecture)
    if match is None:  # AMD's, for which torch has no such rule
        return True
    kind, built_for = match[1], (int(match[2]), int(match[3]))
    return built_for <= capability and (kind == "compute" or built_for[0] == capability[0])


def _start_gpu(index: int | None) -> torch.device:
    """Return a GPU, by default the current one, or raise RuntimeError if torch cannot use it."""
    index = torch.cuda.current_device() if index is None else index
    capability, built = torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()
    if built and not any(_runs_on(architecture, capability) for architecture in built):
        raise RuntimeError(
            f"this build of torch has no code for the GPU, whose compute capability is "
            f"{capability[0]}.{capability[1]}. pytorch.org has other builds"
        )
    return torch.device("cuda", index)


@cache  # so that each is said once
def _say_why_on_cpu(reason: str) -> None:
    warnings.warn(f"Running on the CPU: {reason}.", stacklevel=1)


def resolve_device(device: object) -> torch.device:
    """Return the device on which to compute now. This starts CUDA, if there is a GPU to try."""
    named = check_device(device)
    if named == CPU or (named is None and not torch.cuda.is_available()):
        return CPU
    try:
        return _start_gpu(None if named is None else named.index)
    except RuntimeError as error:  # also in a process that was forked after CUDA had started
        reason = str(error).partition("\n")[0].rstrip(".")
        if named is not None:
            raise ValueError(
                f'device={str(device)!r} cannot be used: {reason}. Or use device="cpu" '
                "(--device cpu)."
            ) from error
    _say_why_on_cpu(reason)
    return CPU
