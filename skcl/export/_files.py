"""A traced graph as files that other runtimes load: in float32 if need be, and of any size."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from skcl.persistence import replace_file, writing

OPSET = 18  # ONNX Runtime has had it since 1.14; torch's own default rises with its releases
_LARGEST_FILE = 1_500_000_000  # bytes of weights; a protocol buffer holds under 2 GiB in all


def in_float32(model: Any) -> Any:
    """Return a copy of an `onnx_ir.Model` with float32 wherever that has float64."""
    import onnx_ir as ir

    float64, float32 = ir.DataType.DOUBLE, ir.DataType.FLOAT

    def narrowed(tensor: Any) -> Any:
        if tensor is None or tensor.dtype != float64:
            return tensor
        return ir.tensor(tensor.numpy().astype(np.float32), name=tensor.name)

    model = model.clone()
    values = list(model.graph.initializers.values())
    for node in model.graph.all_nodes():
        values += node.outputs
        for name, attribute in list(node.attributes.items()):
            if attribute.type == ir.AttributeType.TENSOR:
                node.attributes[name] = ir.AttrTensor(name, narrowed(attribute.value))
            elif name in ("to", "dtype") and attribute.value == float64:
                node.attributes[name] = ir.AttrInt64(name, float32)
    for value in values:
        value.const_value = narrowed(value.const_value)
        if value.dtype == float64:
            value.type = ir.TensorType(float32)
    return model


def _names_file(graph: Path, weights: Path) -> bool:
    return graph.exists() and weights.name.encode() in graph.read_bytes()


def write_graph(model: Any, path: Path, check: Callable[[Path], float]) -> tuple[float, list[Path]]:
    """Replace `path`, unless `check` raises on the new file. Returns its result, and the files.

    The weights of a large graph go beside it, under a name that the graph holds.
    """
    import onnx_ir as ir

    weights = (value.const_value for value in model.graph.initializers.values())
    large = sum(tensor.nbytes for tensor in weights if tensor is not None) > _LARGEST_FILE

    def write(new: Path) -> float:
        ir.save(model, new, format="protobuf", external_data=data.name if large else None)
        difference = check(new)
        if data.exists() and (large or _names_file(target, data)):
            data.replace(old_data)
            undo.callback(old_data.replace, data)
        if large:
            new_data = new.with_name(data.name)
            shutil.copymode(target if target.exists() else new, new_data)
            new_data.replace(data)
            undo.callback(data.unlink)
        return difference

    with writing(path) as target, ExitStack() as undo:
        data = Path(f"{target}.data")
        old_data = target.with_name(f".{target.name}.old.data")
        difference = replace_file(target, write)
        undo.pop_all()
        old_data.unlink(missing_ok=True)
    return difference, [target, data] if large else [target]
