"""Checked rows on the host, handed to a solver a part at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skcl._compute import to_tensor
from skcl._core import Labels, check_labels, progress_bar, spans, to_numpy
from skcl._linalg import Rows, marks_of
from skcl._store import Features, Store
from skcl.runtime import Scaling

_PART_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class RowFormat:
    """How a model wants its rows."""

    scaling: Scaling
    device: torch.device
    dtype: torch.dtype

    def __call__(self, X: np.ndarray) -> Tensor:
        return self.scaling(to_tensor(X, self.device)).to(self.dtype)

    def no_rows(self, n_features: int) -> Rows:
        """Return what gives a new solver its width, device and dtype."""
        return Batch(np.empty((0, n_features)), np.empty(0, np.int64), np.empty(0), self).rows()


@dataclass(frozen=True)
class Batch:
    """Rows with positive weights. `X` may still be the caller's array, or in a store."""

    X: np.ndarray | Features  # (n_rows, n_features)
    targets: np.ndarray  # (n_rows,), or for tags (n_rows, n_tags)
    weights: np.ndarray  # (n_rows,)
    format: RowFormat
    groups: np.ndarray | None = None  # (n_rows,), a name or None for each
    trained: np.ndarray | None = None  # (n_rows,), whether it trained the last part of the features

    @classmethod
    def of(cls, rows: Store, n_features: int, labels: Labels, form: RowFormat) -> "Batch":
        targets = labels.encode(check_labels(rows.column("label")))
        return cls.with_targets(rows, n_features, targets, form)

    @classmethod
    def with_targets(
        cls, rows: Store, n_features: int, targets: np.ndarray, form: RowFormat
    ) -> "Batch":
        features = Features(rows.blocks, n_features)
        weights = np.array(rows.column("weight"), float)
        groups = np.array(rows.column("group"), object) if rows.has_any("group") else None
        trained = (
            np.array(rows.column("trained_encoder")) if rows.has_any("trained_encoder") else None
        )
        return cls(features, targets, weights, form, groups, trained)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: slice | np.ndarray) -> "Batch":
        return Batch(
            self.X[index],
            self.targets[index],
            self.weights[index],
            self.format,
            None if self.groups is None else self.groups[index],
            None if self.trained is None else self.trained[index],
        )

    @property
    def group_names(self) -> np.ndarray:
        """As `groups`, with None for each row if there are none."""
        return np.full(len(self), None) if self.groups is None else self.groups

    @property
    def is_trained(self) -> np.ndarray:
        """As `trained`, with False for each row if there are none."""
        return np.zeros(len(self), bool) if self.trained is None else self.trained

    def joined(self, below: "Batch") -> "Batch":
        """Return a copy of both batches' rows."""
        parts = self, below
        groups = np.concatenate([part.group_names for part in parts])
        trained = np.concatenate([part.is_trained for part in parts])
        return Batch(
            np.concatenate([part.X[:] for part in parts]),
            np.concatenate([part.targets for part in parts]),
            np.concatenate([part.weights for part in parts]),
            self.format,
            None if self.groups is None and below.groups is None else groups,
            trained if trained.any() else None,
        )

    def rows(self) -> Rows:
        """Copy the whole batch to the device."""
        device = self.format.device
        targets = to_tensor(np.nan_to_num(self.targets), device, torch.int64)
        return Rows(self.format(self.X[:]), targets, to_tensor(self.weights, device))

    def numbers(self, of_rows: Callable[[Tensor], Tensor], width: int | None = None) -> np.ndarray:
        """Return the number that a function gives for each row, or the `width` numbers."""
        # Results that were kept part by part would pin the parts' memory in the allocator.
        numbers = np.empty(len(self) if width is None else (len(self), width))
        start = 0
        for part in self.parts():
            numbers[start : start + len(part)] = to_numpy(of_rows(part.x))
            start += len(part)
        return numbers

    def marks(self) -> np.ndarray:
        """Return a number for each row that depends on its content alone."""
        return self.numbers(marks_of)

    def parts(self, work: str | None = None) -> Iterator[Rows]:
        """Copy the batch to the device in parts of bounded size. Long `work` shows its progress."""
        step = max(1, _PART_ELEMENTS // self.X.shape[1])
        with progress_bar("auto" if work else False, str(work), len(self), "row") as bar:
            for span in spans(len(self), step):
                yield self[span].rows()
                bar.update(span.stop - span.start)
