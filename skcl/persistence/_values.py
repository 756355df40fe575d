"""Arrays, tables and plain parameters, to and from a record."""

import json
import os
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skcl._core import PartGone, Shape, from_host, require, to_numpy
from skcl.persistence._container import Overwritten, as_json


class ValueWriter:
    """Collects the arrays of a model, and gives back what stands for them in its record."""

    def __init__(self, compact: bool) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.compact = compact

    def array(self, value: object) -> str:
        name = str(len(self.arrays))
        self.arrays[name] = np.ascontiguousarray(to_numpy(value))
        return name

    def table(self, rows: Sequence[object]) -> str:
        return self.array(np.frombuffer(as_json(rows).encode(), np.uint8))

    def value(self, value: object, name: str) -> object:
        """Describe a parameter or attribute, or refuse it by `name`."""
        value = value.value if isinstance(value, Enum) else value
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list | tuple):
            items = [self.value(item, name) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": self.array(value)}
        if isinstance(value, np.ndarray) and all(isinstance(item, str) for item in value):
            return {"strings": value.tolist()}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.value(value.get_state(), name)}
        raise ValueError(
            f"Cannot save {name}: it is a {type(value).__name__}, and a model file holds no code. "
            "Use pickle for such a model."
        )


class ValueReader:
    """Hands out the arrays of the file `name`, checked against what its record implies."""

    def __init__(self, read: Callable[[str], np.ndarray], name: str, device: str) -> None:
        self._read, self.name, self.device = read, name, device

    def table(self, name: str) -> list[Any]:
        return list(json.loads(self.array(name, "uint8", [None]).tobytes()))

    def array(self, name: str, dtype: str | None = None, shape: Shape | None = None) -> np.ndarray:
        try:
            array = self._read(name)
        except Overwritten as error:
            raise PartGone(str(error)) from error
        fits = shape is None or (
            array.ndim == len(shape)
            and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        )
        require(fits and dtype in (None, array.dtype.name), f"array {name} has the wrong form")
        return array

    def tensor(self, name: str, dtype: str, shape: Shape | None = None) -> Tensor:
        tensor = from_host(self.array(name, dtype, shape))
        extremes = torch.stack(tensor.aminmax()) if tensor.numel() else tensor
        require(extremes.isfinite().all(), f"array {name} is not finite")
        return tensor

    def indices(self, name: str, limit: int) -> Tensor:
        index = self.tensor(name, "int64", [None])
        require(((index >= 0) & (index < limit)).all(), f"array {name} points past the labels")
        return index

    def value(self, described: object) -> Any:
        if isinstance(described, list):
            return [self.value(item) for item in described]
        if not isinstance(described, dict):
            return described
        ((tag, content),) = described.items()
        if tag == "random_state":
            random = np.random.RandomState(0)
            random.set_state(self.value(content))
            return random
        if tag == "strings":
            return np.array(content, dtype=object)
        require(tag in ("tuple", "array"), f"unknown value {tag!r}")
        return self.array(content) if tag == "array" else tuple(self.value(content))
