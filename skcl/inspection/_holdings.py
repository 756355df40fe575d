"""The rows that a model holds, through any fusion and pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from skcl._core import Data, check_features, spans
from skcl._linalg import SAME_ROW, unit_rows
from skcl.pipeline import catalogue_of, classifier_of, features_of
from skcl.rail import AdapterState, Fuser, RAILDual, rows_held_by

SAME_COSINE = 1 - SAME_ROW**2 / 2
_PAIRS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Holdings:
    model: BaseEstimator
    fuser: Fuser | None
    state: AdapterState

    @classmethod
    def of(cls, model: BaseEstimator, purpose: str) -> Self:
        """Refuse a model that lacks the rows which `purpose` needs."""
        return cls(model, *rows_held_by(classifier_of(model), purpose))

    @cached_property
    def ids(self) -> np.ndarray:
        return np.array(self.state.ids.held, dtype=object)

    @cached_property
    def paths(self) -> np.ndarray:
        """Where each row's image was last seen, or None."""
        entries = catalogue_of(self.model).entries
        return np.array([entries[i].path if i in entries else None for i in self.ids], dtype=object)

    @cached_property
    def unit_rows(self) -> Tensor:
        return unit_rows(self.state.solver.held.x.double())

    def dual(self, alpha: float, gamma: float, balance: float = 0) -> RAILDual:
        """Fit a dual of other settings on the same rows, each counting once."""
        device = str(self.state.solver.device)
        model = RAILDual(alpha=alpha, gamma=gamma, balance=balance, device=device)
        return model.fit(self.unit_rows, self.state.held_labels)

    def features(self, X: Data) -> np.ndarray:
        """Return the checked features of input that the model takes."""
        return check_features(classifier_of(self.model), features_of(self.model, X))

    def similarities(self, x: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield the cosines between some of `x` and every held row."""
        for span in spans(len(x), max(1, _PAIRS_AT_ONCE // len(self.ids))):
            yield span, torch.mm(unit_rows(x[span].double()), self.unit_rows.T).clamp_(-1, 1)
