"""Arrays, tables and plain parameters, to and from a record."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from skcl._core import Array as AnyArray
from skcl._core import Part, Shape, require, some_of, to_numpy
from skcl.persistence._database import Array, Stored
from skcl.persistence._files import ModelFileError, as_array
from skcl.persistence._places import ends_of, ways_to

T = TypeVar("T")


class ValueWriter:
    """Collects the arrays of a model, and gives back what stands for them in its record."""

    def __init__(self, compact: bool, stored: Mapping[str, Stored], home: str) -> None:
        self.home = home  # the folder of the file
        self.compact = compact
        self._stored = stored  # the arrays that the file has already
        self.arrays: dict[str, Array] = {}
        self.used: list[str] = []  # by the record or the part that is being described
        self.sources: set[object] = set()  # the open files that the model reads from

    def _use(self, name: str) -> str:
        self.used.append(name)
        return name

    def _add(self, array: Array) -> str:
        name = array.name
        self.arrays[name] = array
        return self._use(name)

    def array(self, value: object) -> str:
        return self._add(Array(np.ascontiguousarray(to_numpy(value))))

    def derived(self, key: str, compute: Callable[[], AnyArray]) -> str:
        key_array = Array(as_array(key))
        uses = [key_array.name]
        for name, stored in self._stored.items():
            if stored.uses == uses:
                return self._use(name)
        self.arrays[key_array.name] = key_array
        return self._add(Array(np.ascontiguousarray(to_numpy(compute())), uses))

    def table(self, rows: Sequence[object]) -> str:
        return self.array(as_array(rows))

    def part(self, part: Part[T], describe: Callable[[T], object], has_paths: bool = False) -> str:
        self.sources.add(part.source)
        is_stored = part.name in self._stored or part.name in self.arrays
        if is_stored and (part.home == self.home or not has_paths):
            return self._use(part.name)
        used_outside = self.used
        self.used = []
        try:
            described = Array(as_array(describe(part.value)), sorted(set(self.used)))
        finally:
            self.used = used_outside
        part.name = self._add(described)
        part.home = self.home
        return part.name

    def ways_to(self, folders: Iterable[str]) -> dict[str, str]:
        return ways_to(folders, self.home)

    def value(self, value: object, name: str) -> object:
        """Describe a parameter or attribute, or refuse it by `name`."""
        value = value.value if isinstance(value, Enum) else value
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list | tuple | range):
            items = [self.value(item, name) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            return {"mapping": [self.value(list(pair), name) for pair in value.items()]}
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

    for_use = True
    home: str | None = None  # the folder in which the file was written
    new_home: str | None = None  # the one that it is in now, if that is another

    def __init__(
        self, read: Callable[[str], np.ndarray], name: str, device: str, source: object = None
    ) -> None:
        self._read = read
        self.name = name
        self.device = device
        self._source = source
        self.arrived: set[str] = set()  # the folders of images that came with the file

    def checked(self, read: Callable[[], T]) -> T:
        """Call `read`, and turn whatever a wrong record makes it raise into one kind of error."""
        try:
            return read()
        except (MemoryError, ModelFileError):
            raise
        except Exception as error:  # the checksum is right, so another program wrote this
            message = f"{self.name} does not describe a valid model: {error!r}."
            raise ModelFileError(message) from error

    def later(self, read: Callable[[Any], T]) -> Part[T]:
        return Part.unread(lambda: self.checked(lambda: read(self)), self._source)

    def part(self, name: str, read: Callable[[Any], T]) -> Part[T]:
        require(isinstance(name, str), "a part has no name")
        part = self.later(lambda file: read(file.json(name)))
        part.name = name
        part.home = self.home
        return part

    def moved_folders(self, ways: Mapping[str, str]) -> dict[str, str]:
        return {} if self.new_home is None else ends_of(ways, self.new_home)

    def json(self, name: str) -> Any:
        return json.loads(self.array(name, "uint8", [None]).tobytes())

    def table(self, name: str) -> list[Any]:
        return list(self.json(name))

    def matrix(self, name: str, shape: Shape | None) -> np.ndarray:
        array = self.array(name, None, shape)
        fine = array.dtype in (np.float32, np.float64) and np.isfinite(array).all()
        require(fine, f"array {name} is not finite")
        return array

    def array(self, name: str, dtype: str | None = None, shape: Shape | None = None) -> np.ndarray:
        array = self._read(name)
        fits = shape is None or (
            array.ndim == len(shape)
            and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        )
        require(fits and dtype in (None, array.dtype.name), f"array {name} has the wrong form")
        return array

    def value(self, described: object) -> Any:
        match described:
            case list():
                return list(map(self.value, described))
            case {"tuple": items}:
                return tuple(self.value(items))
            case {"mapping": pairs}:
                return dict(self.value(pairs))
            case {"array": name}:
                return self.array(name)
            case {"strings": strings}:
                return np.array(strings, dtype=object)
            case {"vocabulary": [labels, *blocks]}:
                vectors = (vector for block in blocks for vector in self.array(block))
                return dict(zip(labels, vectors, strict=True))
            case {"random_state": state}:
                random = np.random.RandomState(0)
                random.set_state(self.value(state))
                return random
            case dict():
                raise ValueError(f"unknown value {some_of(described)}")
        return described
