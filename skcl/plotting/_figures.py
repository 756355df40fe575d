"""Displays of how far a model's figures hold on new images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from skcl._compute import accuracy_interval
from skcl._core import Data, check_integer, check_row_labels
from skcl.classifier import HistoryEntry, with_answers_joined
from skcl.plotting._display import Display, percent_with_errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

_MOST_NAMES = 12


class HistoryDisplay(Display):
    """The learning curve: each batch's accuracy before it was learned, with a 95% interval.

    Parameters
    ----------
    entries : list of HistoryEntry
        From :meth:`skcl.ImageClassifier.history`.
    """

    def __init__(self, entries: Sequence[HistoryEntry]) -> None:
        self.entries = entries

    @classmethod
    def from_result(cls, entries: Sequence[HistoryEntry], *, ax: Axes | None = None) -> Self:
        """Draw the batches that were scored."""
        return cls(entries).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the batches that were scored."""
        scored = [entry for entry in with_answers_joined(self.entries) if entry.n_scored]
        if not scored:
            raise ValueError("No batch has been scored yet: none had a class that the model knew.")
        sizes = [entry.n_learned_before for entry in scored]
        accuracy, errors = percent_with_errors(
            [entry.accuracy_before for entry in scored], [entry.interval for entry in scored]
        )
        ax = self._start(ax, (7, 4))
        ax.errorbar(sizes, accuracy, errors, fmt="o-", capsize=3)
        previous_batch = None
        for entry, x, y in zip(scored, sizes, accuracy, strict=True):
            if entry.batch not in (None, previous_batch) and len(scored) <= _MOST_NAMES:
                ax.annotate(
                    entry.batch, (x, y), (6, -12), textcoords="offset points", parse_math=False
                )
            previous_batch = entry.batch
        ax.set(xlabel="Images learned before", ylabel="Accuracy on the next batch (%)", xmargin=0.1)
        return self._finish()


class ReliabilityDisplay(Display):
    """How often answers of each confidence are right. An honest model lies on the diagonal.

    Parameters
    ----------
    confidence : array-like of shape (n_samples,)
        The highest probability of each row.
    right : array-like of bool of shape (n_samples,)
        Whether that label was the true one.
    name : str, default=None
        For the legend.
    """

    def __init__(self, confidence: Data, right: Data, name: str | None = None) -> None:
        self.confidence = np.asarray(confidence, float)
        self.right = np.asarray(right, bool)
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator,
        X: Data,
        y: Data,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        n_bins: int = 10,
    ) -> Self:
        """Draw a model's answers for labelled rows that are new to it, and to its holdout."""
        probabilities = model.predict_proba(X)
        labels = check_row_labels(y, len(probabilities))
        right = model.classes_[probabilities.argmax(axis=1)] == labels
        return cls(probabilities.max(axis=1), right, name).plot(ax, n_bins=n_bins)

    def plot(self, ax: Axes | None = None, *, n_bins: int = 10) -> Self:
        """Draw `n_bins` points, each for as many rows and with a 95% interval."""
        count = min(check_integer("n_bins", n_bins), len(self.right))
        bins = np.array_split(self.confidence.argsort(kind="stable"), count)
        stated = [100 * self.confidence[rows].mean() for rows in bins]
        outcomes = [self.right[rows] for rows in bins]
        accuracy, errors = percent_with_errors(
            [right.mean() for right in outcomes],
            [accuracy_interval(right.sum(), len(right)) for right in outcomes],
        )
        ax = self._start(ax, (5, 5))
        ax.plot([0, 100], [0, 100], ":", color="grey", linewidth=1)
        ax.errorbar(stated, accuracy, errors, fmt="o-", label=self.name)
        ax.set(xlabel="Confidence (%)", ylabel="Right (%)", xlim=(0, 102), ylim=(0, 102))
        if self.name is not None:
            ax.legend(loc="upper left")
        return self._finish()
