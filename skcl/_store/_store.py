"""The one place where each row's id, features, label, weight, group, batch and image stand."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from skcl._core import Label, Reader, TagSet, Writer, spans
from skcl._store import _blocks
from skcl._store._blocks import Block, Row, columns_of
from skcl._store._features import Features


def _packed(blocks: Iterable[Block], before: Sequence[Block] = ()) -> "Store":
    """Join small blocks like the digits of a binary counter, so rows are seldom copied."""
    packed = list(before)
    for block in blocks:
        while packed and packed[-1].has_features == block.has_features:
            if packed[-1].size > min(2 * block.size, _blocks.BLOCK_ROWS - block.size):
                break
            block = packed.pop().joined(block)
        packed.append(block)
    return Store(tuple(packed))


@dataclass(frozen=True, eq=False)
class Store:
    """Rows in order, some of them without their features.

    It is immutable. A change shares every block that it does not touch, in memory and in a file,
    so it costs little however many rows there are.
    """

    blocks: tuple[Block, ...] = ()

    @classmethod
    def of(cls, features: np.ndarray | Features | None, **columns: Sequence[Any]) -> "Store":
        """Copy `features`, of shape (n_rows, n_features), and some of the columns of `Row`."""
        blocks = (
            Block.of(
                None if features is None else np.array(features[span], order="C"),
                {name: values[span] for name, values in columns.items()},
            )
            for span in spans(len(columns["id"]), _blocks.BLOCK_ROWS)
        )
        return cls(tuple(blocks))

    @classmethod
    def of_rows(cls, rows: Sequence[Row]) -> "Store":
        """Return rows that have no features."""
        return cls.of(None, **columns_of(rows))

    def __len__(self) -> int:
        return sum(block.size for block in self.blocks)

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(block.rows(range(block.size)) for block in self.blocks)

    def __add__(self, other: "Store") -> "Store":
        return _packed(other.blocks, self.blocks) if other.blocks else self

    def column(self, name: str) -> list[Any]:
        return list(chain.from_iterable(block.column(name) for block in self.blocks))

    def features(self, n_features: int) -> np.ndarray:
        """Return a copy of the features, (n_rows, n_features). Every row must have them."""
        return Features(self.blocks, n_features)[:]

    @property
    def kept(self) -> "Store":
        """The rows that have their features."""
        return Store(tuple(block for block in self.blocks if block.has_features))

    @property
    def dropped(self) -> "Store":
        """The rows that do not."""
        return Store(tuple(block for block in self.blocks if not block.has_features))

    def _matches(self, name: str, values: Iterable[Any]) -> Iterator[tuple[Block, list[int]]]:
        """Yield each block, with its rows that have one of `values` in the column `name`."""
        wanted = frozenset(values)
        return ((block, block.find(name, wanted) if wanted else []) for block in self.blocks)

    def has(self, name: str, value: Any) -> bool:
        """Say whether any row has `value` in the column `name`."""
        return any(value in block.distinct(name) for block in self.blocks)

    def has_any(self, name: str) -> bool:
        """Say whether any row has a value in the column `name`, whose default is None."""
        return any(name in block.names and any(block.distinct(name)) for block in self.blocks)

    def having(self, name: str, values: Iterable[Any]) -> list[Row]:
        """Return the rows that have one of `values` in the column `name`."""
        matches = self._matches(name, values)
        return [row for block, index in matches if index for row in block.rows(index)]

    def only(self, name: str, values: Iterable[Any]) -> "Store":
        """As `having`, as a store with their features."""
        matches = self._matches(name, values)
        blocks = (
            block if len(index) == block.size else block.take(index)
            for block, index in matches
            if index
        )
        return Store(tuple(blocks))

    def without(self, name: str, values: Iterable[Any]) -> "Store":
        """Return the rows that `only` leaves out."""
        matches = list(self._matches(name, values))
        if not any(index for _, index in matches):
            return self
        return _packed(
            block.take(sorted(set(range(block.size)).difference(index))) if index else block
            for block, index in matches
            if len(index) < block.size
        )

    def updated(self, changes: Mapping[str, Mapping[str, Any]]) -> "Store":
        """Give the rows with some ids other values in some columns."""
        blocks = []
        for block, index in self._matches("id", changes):
            if index:
                ids = block.column("id")
                block = block.updated({i: changes[ids[i]] for i in index})
            blocks.append(block)
        return Store(tuple(blocks)) if changes else self

    def with_labels_renamed(self, names: Mapping[Label, Label]) -> "Store":
        """Change labels, all at once."""
        moved = self.having("label", [old for old, new in names.items() if repr(old) != repr(new)])
        return self.updated({row.id: {"label": names[row.label]} for row in moved})

    def with_tags_changed(self, change: Callable[[TagSet], TagSet]) -> "Store":
        """Change every label, where those are sets of tags."""
        labels = {label for block in self.blocks for label in block.distinct("label")}
        return self.with_labels_renamed({label: str(change(TagSet.of(label))) for label in labels})

    def split(self, n_last: int) -> tuple["Store", "Store"]:
        """Return the earlier rows, and the last `n_last`."""
        earlier, last = list(self.blocks), list[Block]()
        while n_last:
            block = earlier.pop()
            first = block.size - n_last
            if first > 0:
                earlier.append(block.take(range(first)))
                block = block.take(range(first, block.size))
            last.append(block)
            n_last -= block.size
        return Store(tuple(earlier)), Store(tuple(reversed(last)))

    def without_features(self) -> "Store":
        """Drop the features, and the rows whose ids were made up, since nobody can name those."""
        blocks = []
        for block in self.blocks:
            if not block.has_features:
                blocks.append(block)
            elif named := block.find("named", frozenset([True])):
                blocks.append(block.take(named, features=False))
        return _packed(blocks)

    def read_all(self) -> None:
        """Read now whatever a file still has to give."""
        for block in self.blocks:
            for part in block.content.value.values():
                part.value  # noqa: B018

    def to_record(self, out: Writer) -> list[Any]:
        return [block.to_record(out) for block in self.blocks]

    @classmethod
    def from_record(cls, record: list[Any], file: Reader, n_features: int = 0) -> "Store":
        """Return a store that reads each column of each block when it is first needed."""
        return cls(tuple(Block.from_record(block, file, n_features) for block in record))


NO_ROWS = Store()
