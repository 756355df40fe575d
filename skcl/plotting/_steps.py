"""Displays of learning one domain after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from skcl import metrics
from skcl._core import Data, Label, Seed, check_row_labels
from skcl.duct import pretrained_features
from skcl.model_selection import SequentialResult
from skcl.plotting._display import Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "o^sDvP*X<>"


def _name_steps(ax: Axes, names: Sequence[Label]) -> None:
    places = range(len(names))
    labels = map(str, names)
    ax.set_xticks(places, labels, rotation=35, ha="right", rotation_mode="anchor", parse_math=False)


def _legend_beside(ax: Axes) -> None:
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


class _MatrixDisplay(Display):
    domains: list[Label]

    def _draw(
        self, ax: Axes | None, values: np.ndarray, form: str, bar: str, **colours: Any
    ) -> Axes:
        """Draw `values` as colours, and as numbers in the format `form`."""
        ax = self._start(ax, (7, 6))
        self.im_ = ax.imshow(values, **colours)
        size = min(10, 90 / len(values))
        for (row, column), value in np.ndenumerate(values):
            *rgb, opacity = self.im_.to_rgba(value)
            is_dark = opacity and np.dot(rgb, (0.3, 0.59, 0.11)) < 0.5
            colour = "white" if is_dark else "black"
            text = "-" if np.isnan(value) else format(value, form)
            ax.text(column, row, text, ha="center", va="center", color=colour, size=size)
        _name_steps(ax, self.domains)
        ax.set_yticks(range(len(values)), map(str, self.domains), parse_math=False)
        self.figure_.colorbar(self.im_, ax=ax, label=bar, shrink=0.8)
        return ax


class AccuracyMatrixDisplay(_MatrixDisplay):
    """The accuracy on every domain after every step, with the domain just learned outlined.

    Parameters
    ----------
    scores : array-like of shape (n_domains, n_domains)
        Fractions; NaN is left blank.
    domains : sequence
        Their names.
    scoring : str, default=None
        What the scores are, unless they are accuracies.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skcl.plotting import AccuracyMatrixDisplay
    >>> display = AccuracyMatrixDisplay([[0.9, 0.4], [0.8, 0.9]], ["photo", "sketch"])
    >>> display.plot(Figure().subplots()).ax_.get_xlabel()
    'Tested on'
    """

    def __init__(
        self, scores: ArrayLike, domains: Sequence[Label], *, scoring: str | None = None
    ) -> None:
        self.scores = np.asarray(scores, dtype=float)
        self.scoring = scoring
        self.domains = list(domains)

    @classmethod
    def from_result(
        cls, result: SequentialResult, *, ax: Axes | None = None, cmap: str = "viridis"
    ) -> Self:
        """Draw the result of an evaluation."""
        return cls(result.scores, result.domains, scoring=result.scoring).plot(ax, cmap=cmap)

    def plot(self, ax: Axes | None = None, *, cmap: str = "viridis") -> Self:
        """Draw the matrix."""
        from matplotlib.patches import Rectangle

        if self.scoring is None:
            percent = 100 * self.scores
            ax = self._draw(ax, percent, ".1f", "Accuracy (%)", cmap=cmap, vmin=0, vmax=100)
        else:
            ax = self._draw(ax, self.scores, "z.2f", self.scoring, cmap=cmap)
        for corner in np.arange(len(self.scores)) - 0.5:
            ax.add_patch(Rectangle((corner, corner), 1, 1, fill=False, linewidth=1.2))
        ax.set(xlabel="Tested on", ylabel="After learning")
        return self._finish()


class DomainCorrelationDisplay(_MatrixDisplay):
    """How alike a classifier's weights are between domains; lower means better kept apart.

    Parameters
    ----------
    correlation : array-like of shape (n_domains, n_domains)
        From :func:`skcl.metrics.domain_correlation`.
    domains : sequence
        Their names.
    """

    def __init__(self, correlation: ArrayLike, domains: Sequence[Label]) -> None:
        self.correlation = np.asarray(correlation, dtype=float)
        self.domains = list(domains)

    @classmethod
    def from_weights(
        cls,
        weights: ArrayLike,
        class_domains: Sequence[Label] | np.ndarray,
        *,
        ax: Axes | None = None,
    ) -> Self:
        """Compute :func:`skcl.metrics.domain_correlation`, and draw it."""
        correlation = metrics.domain_correlation(weights, class_domains)
        return cls(correlation, list(dict.fromkeys(class_domains))).plot(ax)

    def plot(self, ax: Axes | None = None, *, cmap: str = "RdBu_r") -> Self:
        """Draw the matrix."""
        self._draw(ax, self.correlation, "z.2f", "Pearson correlation", cmap=cmap, vmin=-1, vmax=1)
        return self._finish()


class AccuracyByStepDisplay(Display):
    """One line for each method: its accuracy as the domains arrive.

    Parameters
    ----------
    accuracies : mapping of name to array-like of shape (n_domains,)
        Fractions, one for each step.
    domains : sequence
        The domain learned at each step.
    subject : str, default="the domains so far"
        What the accuracy was measured on.
    scoring : str, default=None
        What the values are, unless they are accuracies.
    """

    def __init__(
        self,
        accuracies: Mapping[str, ArrayLike],
        domains: Sequence[Label],
        *,
        subject: str = "the domains so far",
        scoring: str | None = None,
    ) -> None:
        self.scoring = scoring
        self.accuracies = {name: np.asarray(a, dtype=float) for name, a in accuracies.items()}
        self.domains = list(domains)
        self.subject = subject

    @classmethod
    def from_results(
        cls,
        results: Mapping[str, SequentialResult],
        *,
        domain: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw each result's accuracy on the pooled domains so far, or on one `domain`."""
        orders = {(tuple(result.domains), result.scoring) for result in results.values()}
        if len(orders) != 1:
            raise ValueError(
                "Give one result or more, with one scoring and the same domains in the same order."
            )
        domains, scoring = orders.pop()
        if domain is None:
            pooled = {name: result.so_far for name, result in results.items()}
            return cls(pooled, domains, scoring=scoring).plot(ax)
        if domain not in domains:
            raise ValueError(f"domain must be one of {list(domains)}; got {domain!r}.")
        one = {name: result.scores[:, domains.index(domain)] for name, result in results.items()}
        return cls(one, domains, subject=str(domain), scoring=scoring).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the lines, and keep them as ``lines_``."""
        ax = self._start(ax, (7.5, 4.2))
        scale, measure = 100, f"Accuracy on {self.subject} (%)"
        if self.scoring is not None:
            scale, measure = 1, f"{self.scoring} on {self.subject}"
        self.lines_ = []
        for (name, accuracy), marker in zip(self.accuracies.items(), cycle(_MARKERS)):
            self.lines_ += ax.plot(scale * accuracy, marker=marker, label=name)
        _name_steps(ax, self.domains)
        ax.set(xlabel="After learning", ylabel=measure)
        ax.grid(alpha=0.3)
        _legend_beside(ax)
        return self._finish()


class FeatureDisplay(Display):
    """Features before and after DUCT, side by side: colour is the class, and shape the domain.

    Parameters
    ----------
    before, after : array-like of shape (n_samples, 2)
        Positions of the same rows.
    y : array-like of shape (n_samples,)
        Their labels.
    groups : array-like of shape (n_samples,)
        Their domains.
    """

    def __init__(self, before: ArrayLike, after: ArrayLike, y: Data, groups: Data) -> None:
        self.before = np.asarray(before, dtype=float)
        self.after = np.asarray(after, dtype=float)
        self.y = check_row_labels(y, len(self.before))
        self.groups = check_row_labels(groups, len(self.before), "groups")

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Data,
        groups: Data,
        *,
        ax: Sequence[Axes] | None = None,
        random_state: Seed = 0,
    ) -> Self:
        """Draw t-SNE maps of the features of a fitted `DUCTClassifier`, and of its backbone's."""
        spaces = (pretrained_features(estimator, X), estimator.transform(X))
        tsne = TSNE(perplexity=min(30, (len(spaces[0]) - 1) / 3), random_state=random_state)
        before, after = (tsne.fit_transform(normalize(features)) for features in spaces)
        return cls(before, after, y, groups).plot(ax)

    def plot(self, ax: Sequence[Axes] | None = None) -> Self:
        """Draw on a pair of axes."""
        from matplotlib import colormaps

        left, right = self._start(ax, (11, 5), grid=(1, 2))
        classes, targets = np.unique(self.y, return_inverse=True)
        if len(classes) <= 10:
            palette = colormaps["tab10"]
            for target, label in enumerate(classes):
                right.plot([], "o", color=palette(target), label=str(label))  # for the legend
        else:
            palette = colormaps["turbo"].resampled(len(classes))
        panels = (left, self.before, "Before DUCT"), (right, self.after, "After DUCT")
        for domain, marker in zip(dict.fromkeys(self.groups), cycle(_MARKERS)):
            rows = self.groups == domain
            right.plot([], marker, color="grey", label=str(domain))
            for panel, points, title in panels:
                panel.scatter(
                    *points[rows].T, 18, palette(targets[rows]), marker=marker, alpha=0.7, lw=0
                )
                panel.set(title=title, xticks=[], yticks=[])
        _legend_beside(right)
        return self._finish()
