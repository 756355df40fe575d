"""A few thousand consecutive rows, as columns that a file stores and reads one by one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from skcl._core import Immutable, Label, Part, Reader, Record, Writer, require
from skcl._store._paths import folders_of, followed

BLOCK_ROWS = 4096


class Row(NamedTuple):
    """All that is known of one row, but its features."""

    id: str
    label: Label
    weight: float = 1.0
    named: bool = True  # False if the id was made up
    group: str | None = None
    batch: str | None = None
    # The rest describe an image.
    digest: str | None = None
    path: str | None = None  # where it was last seen
    replaced: bool = False  # another image has been seen at that path since
    date: str | None = None  # when it was learned
    filed_under: Sequence[Label] = ()  # its labels in the source, which no correction changes
    rounded_by: str | None = None  # the back end under precision="fast", or "bfloat16" under "auto"
    confirmed: bool = False  # a person has checked its label, so the audit passes over it
    trained_encoder: bool = False  # the last part of the features was fitted to its label


def columns_of(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Return the columns of `rows`, without those in which every row has the default."""
    columns = {}
    for name in Row._fields:
        values = [getattr(row, name) for row in rows]
        if name in ("id", "label") or values.count(Row._field_defaults[name]) < len(rows):
            columns[name] = values
    return columns


# What a file may have in each column.
_TYPES = get_type_hints(Row) | {"weight": int | float, "filed_under": list}


def _checked_column(name: str, size: int, values: list[Any]) -> list[Any]:
    fits = len(values) == size and all(isinstance(value, _TYPES[name]) for value in values)
    require(fits and (name != "weight" or min(values) > 0), f"the column {name} is not valid")
    return values


@dataclass(frozen=True, eq=False)
class Block(Immutable):
    """Never changed once it is made. A column that it lacks has the default of `Row`."""

    size: int
    has_features: bool
    content: Part[dict[str, Part[Any]]]  # a list for each column, and any "features"

    @classmethod
    def of(cls, features: np.ndarray | None, columns: Mapping[str, Sequence[Any]]) -> "Block":
        """Take `features`, of shape (n_rows, n_features), without copying them."""
        parts: dict[str, Part[Any]] = {name: Part(list(some)) for name, some in columns.items()}
        if features is not None:
            parts["features"] = Part(features)
        return cls(len(columns["id"]), features is not None, Part(parts))

    @property
    def features(self) -> np.ndarray:
        return self.content.value["features"].value

    @property
    def names(self) -> list[str]:
        """The columns that it has."""
        return [name for name in self.content.value if name != "features"]

    def column(self, name: str) -> list[Any]:
        part = self.content.value.get(name)
        return [Row._field_defaults[name]] * self.size if part is None else part.value

    def rows(self, index: Sequence[int]) -> Iterator[Row]:
        columns = {name: self.column(name) for name in self.names}
        return (Row(**{name: values[i] for name, values in columns.items()}) for i in index)

    @cached_property
    def _distinct(self) -> dict[str, frozenset[Any]]:
        return {}

    def distinct(self, name: str) -> frozenset[Any]:
        """Return the values in a column."""
        if name not in self._distinct:
            self._distinct[name] = frozenset(self.column(name))
        return self._distinct[name]

    def find(self, name: str, wanted: frozenset[Any]) -> list[int]:
        """Return the rows whose value in a column is one of `wanted`."""
        if self.distinct(name).isdisjoint(wanted):
            return []
        return [i for i, value in enumerate(self.column(name)) if value in wanted]

    def take(self, index: Sequence[int], features: bool = True) -> "Block":
        """Return a copy of some rows, which holds nothing of the others."""
        columns = {name: self.column(name) for name in self.names}
        return Block.of(
            self.features[list(index)] if features and self.has_features else None,
            {name: [values[i] for i in index] for name, values in columns.items()},
        )

    def joined(self, below: "Block") -> "Block":
        names = dict.fromkeys([*self.names, *below.names])
        return Block.of(
            np.concatenate([self.features, below.features]) if self.has_features else None,
            {name: self.column(name) + below.column(name) for name in names},
        )

    def updated(self, changes: Mapping[int, Mapping[str, Any]]) -> "Block":
        """Give some rows other values. The columns that stay as they were are shared."""
        parts = dict(self.content.value)
        for name in dict.fromkeys(name for cells in changes.values() for name in cells):
            values = list(self.column(name))
            for row, cells in changes.items():
                values[row] = cells.get(name, values[row])
            parts[name] = Part(values)
        return Block(self.size, self.has_features, Part(parts))

    def to_record(self, out: Writer) -> list[Any]:
        def write(parts: dict[str, Part[Any]]) -> Record:
            names = {
                name: out.part(part, out.array if name == "features" else list, name == "path")
                for name, part in parts.items()
            }
            ways = out.ways_to(folders_of(parts["path"].value)) if "path" in parts else {}
            return names | {"ways": ways} if ways else names

        return [out.part(self.content, write, has_paths=True), self.size, self.has_features]

    @classmethod
    def from_record(cls, record: list[Any], file: Reader, n_features: int) -> "Block":
        name, size, has_features = record
        require(type(size) is int and size > 0 and type(has_features) is bool, "a block is odd")

        def read_features(array: str) -> np.ndarray:
            return file.matrix(array, [size, n_features])

        def read(names: Record) -> dict[str, Part[Any]]:
            require({"id", "label"} <= names.keys(), "a block lacks its ids or labels")
            require(has_features == ("features" in names), "a block lacks its features")
            new_folders = file.moved_folders(names.pop("ways", {}))

            def read_paths(values: list[Any]) -> list[Any]:
                paths = _checked_column("path", size, values)
                return (
                    followed(paths, parts["digest"].value, new_folders, file.arrived)
                    if new_folders
                    else paths
                )

            readers: Record = {key: partial(_checked_column, key, size) for key in Row._fields}
            readers |= {"features": read_features, "path": read_paths}
            parts = {key: file.part(part, readers[key]) for key, part in names.items()}
            return parts

        return cls(size, has_features, file.part(name, read))
