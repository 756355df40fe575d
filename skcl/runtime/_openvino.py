"""Running a converted encoder with OpenVINO."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from skcl._core import Array, to_numpy

BFLOAT16 = "bfloat16"  # what an image was rounded by, if it was not also decoded smaller
_GROUP = 32  # inputs that share a scale at 8 bits; with 128, cosines to float32 fall below 0.995
_TELEMETRY = "openvino_telemetry"
_STARTED_IN: set[int] = set()


@cache
def _library() -> Any:
    """Import OpenVINO. It reports its own import, unless it finds no telemetry package."""
    hidden = _TELEMETRY not in sys.modules
    if hidden:
        sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules[_TELEMETRY]
    return openvino


def started_before_fork() -> bool:
    """Say whether a parent process started OpenVINO's threads, which a child would wait for."""
    return bool(_STARTED_IN - {os.getpid()})


def _with_8_bit_weights(model: Any) -> None:
    """Store each linear layer's weights as bytes, so that the CPU multiplies whole numbers."""
    ops = _library().opset13

    def as_bytes(values: np.ndarray) -> Any:
        return ops.convert(ops.constant(np.ascontiguousarray(values, np.uint8)), "f32")

    for node in model.get_ops():
        if node.get_type_name() != "MatMul":
            continue
        constant = node.input_value(1).get_node()
        if constant.get_type_name() != "Constant" or constant.data.ndim != 2:
            continue
        weights = constant.data if node.get_transpose_b() else constant.data.T
        scale = np.maximum(np.abs(weights).max(axis=1, keepdims=True), 1e-30) / 127
        stored = as_bytes(np.rint(weights / scale) + 128)
        zero = as_bytes(np.full(scale.shape, 128))
        restored = ops.multiply(ops.subtract(stored, zero), ops.constant(scale))
        node.input(1).replace_source_output(restored.output(0))
        node.set_transpose_b(True)
    model.validate_nodes_and_infer_types()


@cache
def has_bfloat16() -> bool:
    return "BF16" in _library().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def rounds_unasked() -> bool:
    """Say whether ``precision="auto"`` has OpenVINO compute in 16 bits here.

    The number of images plays no part, nor what has been converted or cached. Copies of an image
    are known by their equal features, so a model must round all that it learns alike. For the same
    reason no other engine will do: OpenVINO's features do not depend on the rest of the batch.
    """
    with suppress(Exception):  # OpenVINO may be missing or broken, and has kinds of its own
        return not started_before_fork() and has_bfloat16()
    return False


class OpenVINO:
    """Gives each thread an image of its own, which is faster than sharing a batch among them."""

    def __init__(self, graph: Path, fast: bool, n_threads: int) -> None:
        _STARTED_IN.add(os.getpid())
        core = _library().Core()
        model = core.read_model(graph)
        in_bfloat16 = fast and has_bfloat16()
        if fast and not in_bfloat16:
            _with_8_bit_weights(model)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32",  # by default the lowest
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": _GROUP if fast else 0,
            "NUM_STREAMS": n_threads,
            "INFERENCE_NUM_THREADS": n_threads,
            "ENABLE_CPU_PINNING": False,  # two processes would take the same cores
        }
        self._compiled = core.compile_model(model, "CPU", settings)

    def __call__(self, pixels: Array) -> np.ndarray:
        requests = []
        for image in np.asarray(to_numpy(pixels), np.float32):
            request = self._compiled.create_infer_request()
            request.start_async(image[None])
            requests.append(request)
        for request in requests:
            request.wait()
        return np.concatenate([request.get_output_tensor().data for request in requests])
