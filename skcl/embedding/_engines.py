"""Choosing what runs an encoder, and checking that it gives what torch does in float32."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from skcl._compute import CPU, cpu_has, half_type, running_network
from skcl._core import to_numpy
from skcl.embedding._batches import FittingBatches
from skcl.embedding._conversion import (
    EngineFailed,
    NotConverted,
    has_failed,
    is_converted,
    load_converted,
    note_failure,
    require_installed,
)
from skcl.embedding._encoder import Encoder, first_line
from skcl.runtime import (
    BFLOAT16,
    EXACT_COSINE,
    FAST_COSINE,
    ONNXRuntime,
    OpenVINO,
    Run,
    has_bfloat16,
    is_installed,
    least_cosine,
    rounds_unasked,
    started_before_fork,
)

_RUNTIMES: dict[str, Callable[[Path, bool, int], Run]] = {  # the fastest first
    "openvino": OpenVINO,
    "onnxruntime": ONNXRuntime,
}
BACKENDS = ("auto", "torch", *_RUNTIMES)
PRECISIONS = ("auto", "exact", "fast")
# Images times weights, from which the time saved pays for converting, or for loading a conversion.
_WORTH_CONVERTING, _WORTH_LOADING = 8e9, 1.5e9
_NOT_FAST = 'This encoder cannot run in fewer bits: {}. Use precision="exact" (--precision exact).'

_STARTING = threading.Lock()


class NotFast(ValueError):
    """An engine runs the encoder in float32, but not in fewer bits."""


@dataclass(frozen=True)
class Engine:
    run: Run
    # `BFLOAT16`, or under fast the back end that gives these very features.
    rounded_by: str | None = None


def _check(run: Run, encoder: Encoder, fast: bool) -> None:
    features = FittingBatches().run(run, encoder.probe_pixels)
    cosine = least_cosine(encoder.probes, features, encoder.parts)
    if cosine < (FAST_COSINE if fast else EXACT_COSINE):
        raise EngineFailed(
            f"its features keep a cosine of only {cosine:.6f} to those of torch in float32"
        )


def _start_autocast(encoder: Encoder) -> Run:
    network = encoder.network
    device = encoder.device
    half = half_type(device)

    def run(pixels: Tensor) -> np.ndarray:
        cast = torch.autocast(device.type, half, enabled=half is not None)
        with running_network(), torch.no_grad(), cast:
            return to_numpy(network(pixels.to(device, torch.float32)).float())

    try:
        _check(run, encoder, fast=True)
    except EngineFailed as error:
        raise NotFast(_NOT_FAST.format(error)) from error
    return run


def _start_runtime(encoder: Encoder, backend: str, fast: bool, graph: Path) -> Run:
    try:
        run = _RUNTIMES[backend](graph, fast, torch.get_num_threads())
        _check(run, encoder, fast)
    except Exception as error:  # each library has kinds of its own
        if not fast:
            raise EngineFailed(first_line(error)) from error
        _start_runtime(encoder, backend, False, graph)  # the fault may be the graph's
        raise NotFast(_NOT_FAST.format(first_line(error))) from error
    return run


def _started(encoder: Encoder, backend: str, fast: bool) -> Engine:
    """Return a named engine. The encoder keeps it, under ``(backend, fast)``."""
    if backend == "torch" and not fast:
        return Engine(encoder.features)

    def start() -> Run:
        if backend == "torch":
            return _start_autocast(encoder)
        return load_converted(encoder, partial(_start_runtime, encoder, backend, fast))

    with _STARTING:
        return Engine(encoder.once((backend, fast), start), backend if fast else None)


def _fewer_bits_are_faster() -> bool:
    """Say whether the CPU has VNNI, as every x86 with bfloat16 does.

    Without it, and so on ARM too, OpenVINO turns 8-bit weights back into float32 to multiply.
    """
    if not hasattr(torch.cpu, "get_capabilities"):  # older releases of torch do not say
        return has_bfloat16()
    return cpu_has("avx512_vnni", "avx_vnni")


def _started_to_gain(encoder: Encoder, backend: str, fast: bool) -> Engine:
    """As `_started`, but stay in float32 where fewer bits would save no time."""
    if backend == "openvino" and fast and not _fewer_bits_are_faster():
        # Only the decoding is quicker, which is all that fast means for ONNX Runtime.
        return Engine(_started(encoder, backend, fast=False).run, rounded_by="onnxruntime")
    return _started(encoder, backend, fast)


def _is_available(backend: str) -> bool:
    if backend == "openvino" and started_before_fork():
        return False
    return is_installed(backend, "onnxscript")


def _is_worth_starting(encoder: Encoder, backend: str, n_images: int) -> bool:
    """Say whether a runtime would be quicker than torch, in float32."""
    work = n_images * sum(parameter.numel() for parameter in encoder.network.parameters())
    if work >= _WORTH_CONVERTING or (backend, False) in encoder.kept:
        return True
    return work >= _WORTH_LOADING and is_converted(encoder)


def _runtimes_for(encoder: Encoder) -> Iterator[str]:
    """Yield those that may run `encoder`, the fastest first."""
    for backend in filter(_is_available, _RUNTIMES) if encoder.device == CPU else ():
        if not has_failed(encoder, "onnxscript") and not has_failed(encoder, backend):
            yield backend


def _unless_it_fails(encoder: Encoder, backend: str, fast: bool) -> Engine | None:
    """Start a runtime that nobody has named. A failure is noted, so that it is not tried again."""
    try:
        return _started_to_gain(encoder, backend, fast)
    except EngineFailed as error:
        note_failure(encoder, backend, error)
        warnings.warn(f"The encoder does not use {backend}: {error}.", stacklevel=1)
    except NotConverted as error:
        note_failure(encoder, "onnxscript", error)
        warnings.warn(f"The encoder stays on torch, because {error}.", stacklevel=1)
    return None


def _automatic(encoder: Encoder, fast: bool, n_images: int) -> Engine:
    """Whether it leaves float32 does not depend on what has been converted or started."""
    if encoder.device == CPU and n_images < torch.get_num_threads():
        return Engine(encoder.features)  # only torch gives every thread a part of one image
    for backend in _runtimes_for(encoder):
        if not fast and not _is_worth_starting(encoder, backend, n_images):
            break
        engine = _unless_it_fails(encoder, backend, fast)
        if engine is not None:
            return engine
    return _started(encoder, "torch", fast)


def engine_for(
    encoder: Encoder, backend: str, fast: bool, n_images: int, insist: bool = False
) -> Engine:
    """Return the engine for a number of images. Each is started once in a process.

    To `insist` is to have the named back end round even where that saves no time.
    """
    if backend == "auto":
        return _automatic(encoder, fast, n_images)
    if backend != "torch":
        require_installed(f"The back end {backend}", backend, "onnxscript")
        if not _is_available(backend):
            raise RuntimeError('OpenVINO cannot run in a forked process. Use backend="auto".')
    try:
        return (_started if insist else _started_to_gain)(encoder, backend, fast)
    except (NotConverted, EngineFailed) as error:
        raise ValueError(
            f'{backend} cannot run this encoder: {error}. Use backend="torch" (--backend torch).'
        ) from error


def _in_16_bits(encoder: Encoder) -> Engine | None:
    with suppress(NotFast):
        engine = _unless_it_fails(encoder, "openvino", fast=True)
        return engine and Engine(engine.run, BFLOAT16)
    return None


def rounding_engine(encoder: Encoder, backend: str, precision: str, n_images: int) -> Engine | None:
    """Return the engine that a precision asks for, or None if that is any exact one."""
    if precision == "fast":
        return engine_for(encoder, backend, True, n_images)
    may_round = precision == "auto" and backend in ("auto", "openvino")
    if may_round and "openvino" in _runtimes_for(encoder) and rounds_unasked():
        return encoder.once("in 16 bits", partial(_in_16_bits, encoder))
    return None
