"""What every classifier in the package shares: prediction, and its fitted attributes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from skcl._compute._columns import Columns
from skcl._compute._precision import full_precision
from skcl._core import Data, to_numpy

PREDICT_ROWS = 1024


def collect(chunks: Iterable[Tensor]) -> np.ndarray:
    """Compute `chunks` in full precision, and join them into one finite array."""
    with full_precision(), torch.no_grad():
        values = np.concatenate([to_numpy(chunk) for chunk in list(chunks)])
    if not np.isfinite(values).all():
        raise ValueError("X is too large for this model: its scores overflow. Scale it down.")
    return values


class ContinualClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Turns scores, computed a bounded number of rows at a time, into predictions.

    All that a subclass has learned is one immutable object, ``state_``, from which the other fitted
    attributes are read. An update builds a new state and assigns it in its last line, so one that
    is refused or interrupted leaves the model as it was.
    """

    @abstractmethod
    def _columns(self) -> Columns:
        """Return the columns seen in training. Raises AttributeError if there are none."""

    @abstractmethod
    def _score_chunks(self, X: Data) -> Iterator[Tensor]:
        """Check the model and `X`, then yield scores with one column for each of ``classes_``."""

    @property
    def n_features_in_(self) -> int:
        """Number of columns seen in training."""
        return self._columns().count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Column names seen in training, if they were strings."""
        names = self._columns().names
        if names is None:
            raise AttributeError("The model was not trained on named columns.")
        return np.array(names, dtype=object)

    def decision_function(self, X: Data) -> np.ndarray:
        """Return the score of each class.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            Columns follow ``classes_``. For two classes, the second score minus the first.
        """
        scores = class_scores(self, X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Data) -> np.ndarray:
        """Return the class with the highest score.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        # A NaN or infinite score is the maximum, or else loses anyway.
        tops = (scores.max(dim=1) for scores in self._score_chunks(X))
        columns, _ = collect(torch.stack([top.indices, top.values.double()], 1) for top in tops).T
        return self.classes_[columns.astype(int)]

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the accuracy on `X` and `y`.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.
        y : array-like of shape (n_samples,)
            True labels. One that the model does not know counts as a mistake.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        accuracy : float
            The weighted fraction of rows predicted correctly.
        """
        return super().score(X, to_numpy(y), to_numpy(sample_weight))


def class_scores(classifier: ContinualClassifier, X: Data) -> np.ndarray:
    """As ``decision_function``, of shape (n_samples, n_classes) also for two classes."""
    return collect(classifier._score_chunks(X))
