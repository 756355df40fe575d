"""Immutable records of tensors that move between devices and pickle as NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from skcl._compute._tensors import from_host
from skcl._core import Immutable

T = TypeVar("T")


@dataclass
class _PickledTensor:
    array: np.ndarray


def _convert(value: object, kinds: type | tuple[type, ...], function: Callable[..., object]) -> Any:
    """Apply `function` to each instance of `kinds` in `value`, or in its tuples and dicts."""
    if isinstance(value, kinds):
        return function(value)
    if isinstance(value, tuple):
        return tuple(_convert(item, kinds, function) for item in value)
    if isinstance(value, dict):
        return {key: _convert(item, kinds, function) for key, item in value.items()}
    return value


@dataclass(frozen=True, eq=False)
class Frozen(Immutable):
    """Base of frozen dataclasses that hold tensors."""

    def to(self, device: torch.device) -> Self:
        """Return the same record with every tensor on `device`."""
        fields = Immutable.__getstate__(self)
        return replace(self, **_convert(fields, (Tensor, Frozen), lambda v: v.to(device)))

    def __getstate__(self) -> dict[str, object]:
        return _convert(super().__getstate__(), Tensor, lambda v: _PickledTensor(v.cpu().numpy()))

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(_convert(state, _PickledTensor, lambda v: from_host(v.array)))


class Memo(Generic[T]):
    """Remembers one value that was computed from a state and from parameters that may change."""

    def __init__(self) -> None:
        self._entry: tuple[object, T] | None = None

    def get(self, key: object, compute: Callable[[], T]) -> T:
        """Return the value for `key`, computing it if the last call had another key."""
        entry = self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = (key, compute())
        return entry[1]
