"""Running a graph with ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from skcl._core import Array, to_numpy


def onnx_session(graph: Path, n_threads: int, quick_start: bool = False) -> Any:
    """Open a graph on the CPU, with the library's telemetry off.

    For a `quick_start` the weights are used where they lie, instead of being rearranged first.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the only switch that acts before the first event
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    options.log_severity_level = 3
    if quick_start:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class ONNXRuntime:
    """Gives each thread an image of its own. It computes in float32, even if `fast`."""

    def __init__(self, graph: Path, fast: bool, n_threads: int) -> None:
        self._session = onnx_session(graph, 1)
        self._n_threads = n_threads

    def _features(self, image: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"pixels": image[None]})[0][0]

    def __call__(self, pixels: Array) -> np.ndarray:
        with ThreadPoolExecutor(self._n_threads) as pool:
            return np.stack(
                list(pool.map(self._features, np.asarray(to_numpy(pixels), np.float32)))
            )
