"""OpenVINO's rounding to bfloat16, on a CPU that has only float32. It says nothing of speed.

Every weight matrix and the result of nearly every step is rounded. A CPU with bfloat16 joins some
steps, and so rounds less often.
"""

from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from skcl.embedding import _engines
from skcl.runtime import _openvino

ROUNDED_STEPS = {"Parameter", "Convolution", "MatMul", "Add", "Multiply", "MVN", "Softmax", "Gelu"}


def _rounded(values: Any, ops: Any) -> Any:
    """Keep 8 of float32's 24 bits, by Veltkamp's splitting. OpenVINO would drop a pair of casts."""
    large = ops.add(ops.multiply(values, np.float32(2**16)), values)
    return ops.subtract(large, ops.subtract(large, values))


def _round_every_step(model: Any) -> None:
    openvino = _openvino._library()
    ops = openvino.opset13
    for node in model.get_ordered_ops():
        result = node.output(0)
        if result.get_element_type() != openvino.Type.f32:
            continue
        readers = result.get_target_inputs()
        if any(reader.get_node().get_type_name() == "IsNaN" for reader in readers):
            continue  # transformers' softmax, which OpenVINO would then compile wrongly
        if node.get_type_name() in ROUNDED_STEPS:
            rounded = _rounded(result, ops)
        elif node.get_type_name() == "Constant" and node.data.ndim > 1:
            rounded = ops.constant(torch.tensor(node.data).bfloat16().float().numpy())
        else:
            continue
        for reader in readers:
            reader.replace_source_output(rounded.output(0))


def emulated_bfloat16() -> ExitStack:
    """Return a context in which ``precision="fast"`` rounds in this way."""
    context = ExitStack()
    context.enter_context(patch.object(_engines, "_fewer_bits_are_faster", lambda: True))
    context.enter_context(patch.object(_openvino, "has_bfloat16", lambda: False))
    context.enter_context(patch.object(_openvino, "_with_8_bit_weights", _round_every_step))
    return context
