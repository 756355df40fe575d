"""Displays of how far a model's figures hold on new images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from skcl._core import Data, accuracy_interval, check_integer, check_row_labels
from skcl.classifier import HistoryEntry, with_answers_joined
from skcl.plotting._axes import axes_or_new
from skcl.plotting._fonts import add_missing_fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

_MOST_NAMES = 12


class HistoryDisplay:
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
        if not (scored := [entry for entry in with_answers_joined(self.entries) if entry.n_scored]):
            raise ValueError("No batch has been scored yet: none had a class that the model knew.")
        self.ax_ = axes_or_new(ax, size=(7, 4))
        self.figure_, sizes = self.ax_.figure, [entry.n_learned_before for entry in scored]
        accuracy = 100 * np.array([entry.accuracy_before for entry in scored])
        ends = 100 * np.array([entry.interval for entry in scored])
        self.ax_.errorbar(sizes, accuracy, np.abs(ends.T - accuracy), fmt="o-", capsize=3)
        earlier = [None, *(entry.batch for entry in scored)]
        for entry, before, *place in zip(scored, earlier, sizes, accuracy, strict=False):
            if entry.batch not in (None, before) and len(scored) <= _MOST_NAMES:
                self.ax_.annotate(
                    entry.batch, place, (6, -12), textcoords="offset points", parse_math=False
                )
        self.ax_.margins(x=0.1)
        self.ax_.set(xlabel="Images learned before", ylabel="Accuracy on the next batch (%)")
        add_missing_fonts(self.ax_)
        return self


class ReliabilityDisplay:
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
        self.confidence, self.right = np.asarray(confidence, float), np.asarray(right, bool)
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
        stated, found = (
            100 * np.array([values[rows].mean() for rows in bins])
            for values in (self.confidence, self.right)
        )
        ends = 100 * np.array([accuracy_interval(self.right[b].sum(), len(b)) for b in bins])
        self.ax_ = axes_or_new(ax, size=(5, 5))
        self.figure_ = self.ax_.figure
        self.ax_.plot([0, 100], [0, 100], color="grey", linestyle=":", linewidth=1)
        self.ax_.errorbar(stated, found, np.abs(ends.T - found), fmt="o-", label=self.name)
        self.ax_.set(xlabel="Confidence (%)", ylabel="Right (%)", xlim=(0, 102), ylim=(0, 102))
        if self.name is not None:
            self.ax_.legend(loc="upper left")
            add_missing_fonts(self.ax_)
        return self
