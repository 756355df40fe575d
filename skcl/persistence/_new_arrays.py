"""What the migrations share: a walk through a record, and a file's arrays with those they add."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skcl._core import Record, spans
from skcl.persistence._files import ModelFile, as_array
from skcl.persistence._places import home_of

_BLOCK_ROWS = 4096


def objects_in(node: object) -> Iterator[Record]:
    """Yield every JSON object within `node`, each after those that it holds."""
    if isinstance(node, list):
        for item in node:
            yield from objects_in(item)
    elif isinstance(node, dict):
        yield from objects_in(list(node.values()))
        yield node


class Arrays:
    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self.home = home_of(file.path)
        self._added: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._added[name] if name in self._added else self._file[name]

    def json(self, name: str) -> Any:
        return json.loads(self[name].tobytes())

    def add(self, array: np.ndarray) -> str:
        """Return the name by which a record can refer to `array`."""
        name = f"migrated {len(self._added)}"
        self._added[name] = array
        return name

    def add_json(self, value: object) -> str:
        return self.add(as_array(value))

    def blocks(self, rows: Sequence[Record], features: np.ndarray | None = None) -> list:
        """Return the record of a store of `rows`, which all have the same columns."""
        blocks = []
        for span in spans(len(rows), _BLOCK_ROWS):
            block = rows[span]
            parts = {name: self.add_json([row[name] for row in block]) for name in block[0]}
            if features is not None:
                parts["features"] = self.add_json(self.add(features[span].copy()))
            blocks.append([self.add_json(parts), len(block), features is not None])
        return blocks
