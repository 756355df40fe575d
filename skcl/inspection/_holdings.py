"""The rows that a model holds, through any fusion and pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from skcl._core import Data, check_features, check_labels, resolve_device, spans, to_tensor
from skcl._linalg import SAME_ROW, unit_rows
from skcl._store import Store
from skcl.pipeline import capabilities_of, classifier_of, features_of
from skcl.rail import RAILDual

SAME_COSINE = 1 - SAME_ROW**2 / 2
_PAIRS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Holdings:
    model: BaseEstimator
    rows: Store
    device: torch.device

    @classmethod
    def of(cls, model: BaseEstimator, purpose: str) -> Self:
        """Refuse a model that lacks the rows which `purpose` needs."""
        able = capabilities_of(model)
        able.require_rows(purpose)
        return cls(model, able.rows, resolve_device(able.learner.device))

    @cached_property
    def ids(self) -> np.ndarray:
        return np.array(self.rows.column("id"), dtype=object)

    @cached_property
    def labels(self) -> np.ndarray:
        classes = classifier_of(self.model).classes_
        return check_labels(self.rows.column("label")).astype(classes.dtype)

    @cached_property
    def paths(self) -> np.ndarray:
        """Where each row's image was last seen, or None."""
        return np.array([None if row.replaced else row.path for row in self.rows], dtype=object)

    @property
    def X(self) -> np.ndarray:
        """The features, of shape (n_rows, n_features)."""
        return self.rows.features(classifier_of(self.model).n_features_in_)

    @cached_property
    def unit_rows(self) -> Tensor:
        return unit_rows(to_tensor(self.X, self.device))

    def dual(self, alpha: float, gamma: float, balance: float = 0) -> RAILDual:
        """Fit a dual of other settings on the same rows, each counting once."""
        model = RAILDual(alpha=alpha, gamma=gamma, balance=balance, device=str(self.device))
        return model.fit(self.unit_rows, self.labels)

    def features(self, X: Data) -> np.ndarray:
        """Return the checked features of input that the model takes."""
        return check_features(classifier_of(self.model), features_of(self.model, X))

    def similarities(self, x: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield the cosines between some of `x` and every held row."""
        for span in spans(len(x), max(1, _PAIRS_AT_ONCE // len(self.ids))):
            yield span, torch.mm(unit_rows(x[span].double()), self.unit_rows.T).clamp_(-1, 1)
