"""How a state turns itself into a record, and back. `skcl.persistence` provides both ends.

A record is a JSON object in which a name stands for each array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

import numpy as np

from skcl._core._types import Params, Record

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from torch import Tensor

T = TypeVar("T")

Shape = Sequence[int | None]  # None allows any length


def require(condition: object, problem: str) -> None:
    """Refuse a record that contradicts itself."""
    if not condition:
        raise ValueError(problem)


class PartGone(ValueError):
    """The file was overwritten after the model was loaded, so a part can no longer be read."""


class Part(Generic[T]):
    """An immutable value that a file stores once, and that is read when it is first needed."""

    name = ""  # under which a file has it, if one does
    home: str | None = None  # the folder that this file was in when it was written
    source: object = None  # the open file that it comes from

    def __init__(self, value: T) -> None:
        self._value = value
        self._read: Callable[[], T] | None = None

    @classmethod
    def unread(cls, read: Callable[[], T], source: object) -> Part[T]:
        part = Part[Any](None)
        part._read, part.source = read, source
        return part

    @property
    def value(self) -> T:
        read = self._read  # once, as another thread may clear it
        if read is not None:
            self._value, self._read = read(), None
        return self._value

    def __reduce__(self) -> tuple[type, tuple[T]]:
        return Part, (self.value,)


class Writer(Protocol):
    """Takes the parts of a state, and gives back what stands for each in the record."""

    compact: bool  # leave out what can be computed again

    def array(self, value: object) -> str: ...

    def lasting(self, tensor: Tensor) -> str:
        """As `array`, for a large tensor that is never changed, and so is hashed only once."""

    def derived(self, key: str, compute: Callable[[], Tensor]) -> str:
        """Store the result of `compute`, unless the file has a result under the same `key`.

        The key must change with anything that the result depends on. Computing it again would not
        do: the rounding could differ, and so make it a new array.
        """

    def table(self, rows: Sequence[object]) -> str:
        """Store a long list of JSON values, which reading the record itself need not parse."""

    def part(self, part: Part[T], describe: Callable[[T], object], has_paths: bool = False) -> str:
        """Store the JSON value that describes `part`, unless the file has it already.

        One that `has_paths` is described again for a file in another folder.
        """

    def ways_to(self, folders: Iterable[str]) -> dict[str, str]:
        """Return the way from the file to each of those `folders` that lie near it."""

    def value(self, value: object, name: str) -> object:
        """Describe a setting, or refuse it by `name`."""

    def estimator(self, estimator: BaseEstimator) -> Record: ...


class Reader(Protocol):
    """Hands out the parts that a record names, checked against the form that it implies."""

    arrived: set[str]  # the folders of images that are known to have moved with the file
    for_use: bool  # False if the model is read only to see that its record is whole

    def tensor(self, name: str, dtype: str, shape: Shape | None = None) -> Tensor: ...

    def indices(self, name: str, limit: int) -> Tensor: ...

    def array(self, name: str, dtype: str, shape: Shape) -> np.ndarray: ...

    def matrix(self, name: str, shape: Shape | None) -> np.ndarray:
        """Return finite numbers, in float32 or float64."""

    def table(self, name: str) -> list[Any]: ...

    def value(self, described: object) -> Any:
        """Return the setting that `Writer.value` described."""

    def part(self, name: str, read: Callable[[Any], T]) -> Part[T]:
        """Return what `Writer.part` stored. `read` will be given its JSON value."""

    def moved_folders(self, ways: Mapping[str, str]) -> dict[str, str]:
        """Return where folders would be if they had moved with the file. Empty if it has not."""

    def estimator(self, record: Record) -> BaseEstimator: ...

    def later(self, read: Callable[[Reader], T]) -> Part[T]:
        """Return the result of `read`, which is called only if that is needed."""


class SavedState(Protocol):
    """All that an estimator has learned. `params` are that estimator's parameters."""

    def params_in_use(self, params: Params) -> Params:
        """Return `params`, with the values that were learned with in place of later changes."""

    def to_record(self, out: Writer, params: Params) -> Record: ...

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self: ...
