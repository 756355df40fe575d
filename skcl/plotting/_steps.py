"""Displays of learning one domain after another."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from skcl import metrics
from skcl._core import Data, Label, Labels, Seed, check_row_labels
from skcl.duct import pretrained_features
from skcl.model_selection import SequentialResult
from skcl.plotting._axes import axes_or_new
from skcl.plotting._fonts import add_missing_fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

_MARKERS = "o^sDvP*X<>"


def _name_steps(ax: "Axes", names: Sequence[Label]) -> None:
    places, labels = range(len(names)), map(str, names)
    ax.set_xticks(places, labels, rotation=35, ha="right", rotation_mode="anchor", parse_math=False)


class _MatrixDisplay:
    domains: list[Label]

    def _draw(
        self, ax: "Axes | None", values: np.ndarray, form: str, bar: str, **colours: Any
    ) -> None:
        self.ax_ = axes_or_new(ax)
        self.figure_, self.im_ = self.ax_.figure, self.ax_.imshow(values, **colours)
        for (i, j), value in np.ndenumerate(values):
            *colour, opacity = self.im_.to_rgba(value)
            dark = opacity and np.dot(colour, (0.3, 0.59, 0.11)) < 0.5
            text = "-" if np.isnan(value) else format(value, form)
            style = {"color": "white" if dark else "black", "size": min(10, 90 / len(values))}
            self.ax_.text(j, i, text, ha="center", va="center", **style)
        _name_steps(self.ax_, self.domains)
        self.ax_.set_yticks(range(len(values)), map(str, self.domains), parse_math=False)
        self.figure_.colorbar(self.im_, ax=self.ax_, label=bar, shrink=0.8)
        add_missing_fonts(self.ax_)


class AccuracyMatrixDisplay(_MatrixDisplay):
    """The accuracy on every domain after every step, with the domain just learned outlined.

    Parameters
    ----------
    scores : array-like of shape (n_domains, n_domains)
        Fractions; NaN is left blank.
    domains : sequence
        Their names.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skcl.plotting import AccuracyMatrixDisplay
    >>> display = AccuracyMatrixDisplay([[0.9, 0.4], [0.8, 0.9]], ["photo", "sketch"])
    >>> display.plot(Figure().subplots()).ax_.get_xlabel()
    'Tested on'
    """

    def __init__(self, scores: ArrayLike, domains: Sequence[Label]) -> None:
        self.scores, self.domains = np.asarray(scores, dtype=float), list(domains)

    @classmethod
    def from_result(
        cls, result: SequentialResult, *, ax: "Axes | None" = None, cmap: str = "viridis"
    ) -> Self:
        """Draw the result of an evaluation."""
        return cls(result.scores, result.domains).plot(ax, cmap=cmap)

    def plot(self, ax: "Axes | None" = None, *, cmap: str = "viridis") -> Self:
        """Draw the matrix."""
        from matplotlib.patches import Rectangle

        self._draw(ax, 100 * self.scores, ".1f", "Accuracy (%)", cmap=cmap, vmin=0, vmax=100)
        for i in range(len(self.scores)):
            self.ax_.add_patch(Rectangle((i - 0.5, i - 0.5), 1, 1, fill=False, linewidth=1.2))
        self.ax_.set(xlabel="Tested on", ylabel="After learning")
        return self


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
        self.correlation, self.domains = np.asarray(correlation, dtype=float), list(domains)

    @classmethod
    def from_weights(
        cls,
        weights: ArrayLike,
        class_domains: Sequence[Label] | np.ndarray,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Compute :func:`skcl.metrics.domain_correlation`, and draw it."""
        correlation = metrics.domain_correlation(weights, class_domains)
        return cls(correlation, list(dict.fromkeys(class_domains))).plot(ax)

    def plot(self, ax: "Axes | None" = None, *, cmap: str = "RdBu_r") -> Self:
        """Draw the matrix."""
        self._draw(ax, self.correlation, "z.2f", "Pearson correlation", cmap=cmap, vmin=-1, vmax=1)
        return self


class AccuracyByStepDisplay:
    """One line for each method: its accuracy as the domains arrive.

    Parameters
    ----------
    accuracies : mapping of name to array-like of shape (n_domains,)
        Fractions, one for each step.
    domains : sequence
        The domain learned at each step.
    subject : str, default="the domains so far"
        What the accuracy was measured on.
    """

    def __init__(
        self,
        accuracies: Mapping[str, ArrayLike],
        domains: Sequence[Label],
        *,
        subject: str = "the domains so far",
    ) -> None:
        self.accuracies = {name: np.asarray(a, dtype=float) for name, a in accuracies.items()}
        self.domains, self.subject = list(domains), subject

    @classmethod
    def from_results(
        cls,
        results: Mapping[str, SequentialResult],
        *,
        domain: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw each result's accuracy on the pooled domains so far, or on one `domain`."""
        orders = {tuple(result.domains) for result in results.values()}
        if len(orders) != 1:
            raise ValueError(
                "Give one result or more, all with the same domains in the same order."
            )
        domains = orders.pop()
        if domain is None:
            pooled = {k: metrics.pooled_accuracy(r.scores, r.n_test) for k, r in results.items()}
            return cls(pooled, domains).plot(ax)
        if domain not in domains:
            raise ValueError(f"domain must be one of {list(domains)}; got {domain!r}.")
        one = {name: result.scores[:, domains.index(domain)] for name, result in results.items()}
        return cls(one, domains, subject=str(domain)).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the lines, and keep them as ``lines_``."""
        self.ax_ = ax = axes_or_new(ax, size=(7.5, 4.2))
        self.figure_, self.lines_ = ax.figure, []
        for i, (name, accuracy) in enumerate(self.accuracies.items()):
            self.lines_ += ax.plot(100 * accuracy, marker=_MARKERS[i % len(_MARKERS)], label=name)
        _name_steps(ax, self.domains)
        ax.set(xlabel="After learning", ylabel=f"Accuracy on {self.subject} (%)")
        ax.grid(alpha=0.3)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        add_missing_fonts(ax)
        return self


class FeatureDisplay:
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
        self.before, self.after = np.asarray(before, dtype=float), np.asarray(after, dtype=float)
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
        ax: "Sequence[Axes] | None" = None,
        random_state: Seed = 0,
    ) -> Self:
        """Draw t-SNE maps of the features of a fitted `DUCTClassifier`, and of its backbone's."""
        spaces = (pretrained_features(estimator, X), estimator.transform(X))
        tsne = TSNE(perplexity=min(30, (len(spaces[0]) - 1) / 3), random_state=random_state)
        before, after = (tsne.fit_transform(normalize(features)) for features in spaces)
        return cls(before, after, y, groups).plot(ax)

    def plot(self, ax: "Sequence[Axes] | None" = None) -> Self:
        """Draw on a pair of axes."""
        from matplotlib import colormaps
        from matplotlib.lines import Line2D

        self.ax_ = axes_or_new(ax, 2, (11, 5))
        self.figure_ = self.ax_[0].figure
        classes, target = np.unique(self.y, return_inverse=True)
        palette = (
            colormaps["tab10"] if len(classes) <= 10 else colormaps["turbo"].resampled(len(classes))
        )
        markers = {
            d: _MARKERS[i % len(_MARKERS)] for i, d in enumerate(Labels.of(self.groups).values)
        }
        for panel, points, title in zip(
            self.ax_, (self.before, self.after), ("Before", "After"), strict=True
        ):
            for domain, marker in markers.items():
                rows = self.groups == domain
                panel.scatter(
                    *points[rows].T, 18, palette(target[rows]), marker=marker, alpha=0.7, lw=0
                )
            panel.set(title=f"{title} DUCT", xticks=[], yticks=[])
        keys: list[tuple[object, ColorType, str]] = [
            (name, palette(i), "o") for i, name in enumerate(classes) if len(classes) <= 10
        ]
        keys += [(name, "grey", marker) for name, marker in markers.items()]
        handles = [Line2D([], [], ls="", label=str(n), color=c, marker=m) for n, c, m in keys]
        self.ax_[1].legend(
            handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
        )
        add_missing_fonts(self.ax_[1])
        return self
