"""The features of many blocks as one matrix, which is never put together whole."""

from collections.abc import Sequence

import numpy as np

from skcl._core import indices_by_value
from skcl._store._blocks import Block


class Features:
    """Indexed by a slice or by row numbers, it gives a copy of those rows, and reads no others."""

    def __init__(
        self, blocks: Sequence[Block], n_features: int, only: np.ndarray | None = None
    ) -> None:
        """With `only`, the matrix has just the rows with those numbers."""
        self._blocks, self._only = blocks, only
        self._starts = np.cumsum([0, *(block.size for block in blocks)])
        self.shape = int(self._starts[-1]) if only is None else len(only), n_features

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        rows = rows if self._only is None else self._only[rows]
        homes = np.searchsorted(self._starts, rows, side="right") - 1
        places = indices_by_value(homes)
        dtype = np.result_type(np.float32, *{self._blocks[home].features.dtype for home in places})
        out = np.empty((len(rows), self.shape[1]), dtype)
        for home, here in places.items():
            out[here] = self._blocks[home].features[rows[here] - self._starts[home]]
        return out
