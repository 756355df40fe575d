"""What a user who kept every row could do instead, to set beside a continual method."""

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from skcl._core import Data


def _class_means(X: np.ndarray, y: np.ndarray) -> ClassifierMixin:
    classes = np.unique(y)
    means = normalize([X[y == label].mean(axis=0) for label in classes])
    return KNeighborsClassifier(1).fit(means, classes)


def _logistic_regression(X: np.ndarray, y: np.ndarray) -> ClassifierMixin:
    if len(np.unique(y)) == 1:
        return _class_means(X, y)
    # On rows of unit length the default C=1 is far too small.
    return LogisticRegression(C=100, class_weight="balanced", max_iter=1000).fit(X, y)


def _nearest_neighbours(X: np.ndarray, y: np.ndarray) -> ClassifierMixin:
    return KNeighborsClassifier(min(5, len(X)), weights="distance").fit(X, y)


class Refitted(ClassifierMixin, BaseEstimator):
    """Keeps each row's `columns` at unit length, and has `train` start again at each update."""

    def __init__(
        self,
        train: Callable[[np.ndarray, np.ndarray], ClassifierMixin],
        columns: slice = slice(None),
    ) -> None:
        self.train = train
        self.columns = columns

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    def _rows(self, X: Data) -> np.ndarray:
        return normalize(np.asarray(X)[:, self.columns])

    def partial_fit(self, X: Data, y: Data, classes: Data | None = None) -> Self:
        self.batches_ = [*getattr(self, "batches_", []), (self._rows(X), np.asarray(y))]
        self.model_ = self.train(*map(np.concatenate, zip(*self.batches_, strict=True)))
        return self

    def predict(self, X: Data) -> np.ndarray:
        return self.model_.predict(self._rows(X))

    def predict_proba(self, X: Data) -> np.ndarray:
        return self.model_.predict_proba(self._rows(X))


def baselines() -> dict[str, Refitted]:
    """Return the baselines by name."""
    return {
        "logistic_regression": Refitted(_logistic_regression),
        "class_means": Refitted(_class_means),
        "nearest_neighbours": Refitted(_nearest_neighbours),
    }
