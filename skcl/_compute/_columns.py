"""Checking features, and remembering the columns that a model was trained on."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skcl._core import Data, Record, require, to_numpy

_FLOATS = [np.float64, np.float32]


@dataclass(frozen=True)
class Columns:
    """What scikit-learn calls ``n_features_in_`` and ``feature_names_in_``."""

    count: int
    names: tuple[str, ...] | None = None

    def agrees_with(self, other: "Columns") -> bool:
        """Say whether these could be the same columns. Those without names could be any."""
        unnamed = self.names is None or other.names is None
        return self.count == other.count and (unnamed or self.names == other.names)

    def to_record(self) -> Record:
        return {"n_features": self.count, "feature_names": self.names}

    @classmethod
    def from_record(cls, record: Record) -> "Columns":
        count, names = record["n_features"], record["feature_names"]
        require(type(count) is int and count > 0, "the number of columns is not one")
        require(names is None or len(names) == count, "wrong number of column names")
        return cls(count, None if names is None else tuple(names))


class Classifier(BaseEstimator):
    """Takes the attributes that `validate_data` sets, and is named in its messages."""


def first_features(X: Data) -> tuple[np.ndarray, Columns]:
    """Return `X` as a finite matrix, and its columns."""
    seen = Classifier()
    matrix = validate_data(seen, to_numpy(X), dtype=_FLOATS)
    names = getattr(seen, "feature_names_in_", None)
    return matrix, Columns(matrix.shape[1], None if names is None else tuple(names))


def check_features(estimator: BaseEstimator, X: Data) -> np.ndarray:
    """Return `X` as a finite matrix that has the columns on which `estimator` was trained."""
    return validate_data(estimator, to_numpy(X), reset=False, dtype=_FLOATS)
