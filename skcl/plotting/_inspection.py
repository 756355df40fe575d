"""Displays of the results of `skcl.inspection`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from skcl._core import Data, check_integer
from skcl._images import as_pictures, thumbnail
from skcl.inspection import Comparison, LabelIssues, NearestExamples
from skcl.plotting._axes import axes_or_new
from skcl.plotting._fonts import add_missing_fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIDE = 160  # of a picture, in pixels


def _ranking_axes(ax: Axes | None, names: list[str]) -> Axes:
    axes = axes_or_new(ax, size=(7, 1 + 0.28 * len(names)))
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    add_missing_fonts(axes)
    return axes


def _gallery(
    ax: ArrayLike | None, cells: Sequence[tuple[Image.Image | None, str]], columns: int
) -> np.ndarray:
    """Draw titled pictures on a grid of axes, and return it."""
    rows = max(1, -(-len(cells) // columns))
    grid = np.asarray(axes_or_new(ax, columns, (1.8 * columns, 2.1 * rows), rows))
    for panel in grid.flat:
        panel.set_axis_off()
    for panel, (image, title) in zip(grid.flat, cells, strict=False):
        panel.set_title(title, size=9, parse_math=False)
        add_missing_fonts(panel)
        if image is None:
            panel.text(0.5, 0.5, "no picture", ha="center", color="grey")
        else:
            panel.imshow(image)
    return grid


class ClassAccuracyDisplay:
    """The worst classes, with 95% intervals and any other model's accuracy.

    Parameters
    ----------
    result : Comparison
        From :func:`skcl.inspection.compare` or :func:`skcl.inspection.leave_one_out`.
    """

    def __init__(self, result: Comparison) -> None:
        self.result = result

    @classmethod
    def from_result(cls, result: Comparison, *, ax: Axes | None = None, limit: int = 30) -> Self:
        """Draw at most `limit` classes."""
        return cls(result).plot(ax, limit=limit)

    def plot(self, ax: Axes | None = None, *, limit: int = 30) -> Self:
        """Draw at most `limit` classes."""
        classes = self.result.to_dict()["classes"][: check_integer("limit", limit)]
        self.ax_ = _ranking_axes(ax, [str(entry["label"]) for entry in classes])
        self.figure_, places = self.ax_.figure, range(len(classes))
        accuracy, ends = (
            100 * np.array([c[key] for c in classes]) for key in ("accuracy", "interval")
        )
        self.ax_.errorbar(
            accuracy, places, xerr=np.abs(ends.T - accuracy), fmt="o", label="This model"
        )
        if self.result.predicted_before is not None:
            before = [100 * entry["accuracy_before"] for entry in classes]
            self.ax_.plot(before, places, "x", label="The other")
            self.ax_.legend()
        self.ax_.set(xlabel="Accuracy (%)", xlim=(-2, 102))
        return self


class ConfusionsDisplay:
    """The commonest confusions, as bars. Unlike a matrix, it suits any number of classes.

    Parameters
    ----------
    result : Comparison
        From :func:`skcl.inspection.compare` or :func:`skcl.inspection.leave_one_out`.
    """

    def __init__(self, result: Comparison) -> None:
        self.result = result

    @classmethod
    def from_result(cls, result: Comparison, *, ax: Axes | None = None, limit: int = 20) -> Self:
        """Draw at most `limit` confusions."""
        return cls(result).plot(ax, limit=limit)

    def plot(self, ax: Axes | None = None, *, limit: int = 20) -> Self:
        """Draw at most `limit` confusions."""
        confusions = self.result.confusions[: check_integer("limit", limit)]
        self.ax_ = _ranking_axes(ax, [f"{true} taken for {other}" for true, other, _ in confusions])
        self.figure_ = self.ax_.figure
        self.ax_.barh(range(len(confusions)), [count for _, _, count in confusions])
        self.ax_.set(xlabel="Images")
        return self


class LabelIssuesDisplay:
    """The images whose labels look wrong, worst first, each with the suggested label.

    Parameters
    ----------
    issues : LabelIssues
        From :func:`skcl.inspection.label_issues`.
    """

    def __init__(self, issues: LabelIssues) -> None:
        self.issues = issues

    @classmethod
    def from_result(
        cls, issues: LabelIssues, *, ax: ArrayLike | None = None, limit: int = 12
    ) -> Self:
        """Draw at most `limit` images."""
        return cls(issues).plot(ax, limit=limit)

    def plot(self, ax: ArrayLike | None = None, *, limit: int = 12) -> Self:
        """Draw at most `limit` images on an array of axes."""
        issues, rows = self.issues, range(min(check_integer("limit", limit), len(self.issues)))
        titles = (f"{issues.labels[i]}\n-> {issues.suggested[i]}" for i in rows)
        cells = [
            (thumbnail(path, _SIDE), title)
            for title, path in zip(titles, issues.paths, strict=False)
        ]
        self.ax_ = _gallery(ax, cells, 4)
        self.figure_ = self.ax_.flat[0].figure
        return self


class NearestExamplesDisplay:
    """Each image in a row with the learned images that are nearest to it.

    Parameters
    ----------
    examples : NearestExamples
        From :func:`skcl.inspection.nearest_examples`.
    images : sequence of images
        Those that it was given.
    """

    def __init__(self, examples: NearestExamples, images: Data) -> None:
        self.examples, self.images = examples, as_pictures(images)

    @classmethod
    def from_result(
        cls, examples: NearestExamples, images: Data, *, ax: ArrayLike | None = None, limit: int = 6
    ) -> Self:
        """Draw at most `limit` rows."""
        return cls(examples, images).plot(ax, limit=limit)

    def plot(self, ax: ArrayLike | None = None, *, limit: int = 6) -> Self:
        """Draw at most `limit` rows on an array of axes."""
        found, cells = self.examples, list[tuple[Image.Image | None, str]]()
        for i, picture in enumerate(self.images[: check_integer("limit", limit)]):
            cells.append((picture.pixels(_SIDE), "This image"))
            row = zip(found.paths[i], found.labels[i], found.similarity[i], strict=True)
            cells += [
                (thumbnail(path, _SIDE), f"{label}\n{cosine:.2f}") for path, label, cosine in row
            ]
        self.ax_ = _gallery(ax, cells, 1 + found.ids.shape[1])
        self.figure_ = self.ax_.flat[0].figure
        return self


class FamiliarityDisplay:
    """A histogram of familiarity. Images of learned classes spread evenly; others pile up at 0.

    Parameters
    ----------
    familiarity : array-like of shape (n_samples,)
        From :func:`skcl.inspection.familiarity`.
    """

    def __init__(self, familiarity: ArrayLike) -> None:
        self.familiarity = np.asarray(familiarity, dtype=float)

    @classmethod
    def from_result(
        cls, familiarity: ArrayLike, *, ax: Axes | None = None, rate: float = 0.05
    ) -> Self:
        """Draw the histogram, with a line at the `rate` below which images would be rejected."""
        return cls(familiarity).plot(ax, rate=rate)

    def plot(self, ax: Axes | None = None, *, rate: float = 0.05) -> Self:
        """Draw the histogram, with a line at the `rate` below which images would be rejected."""
        self.ax_ = axes_or_new(ax, size=(6, 3.5))
        self.figure_ = self.ax_.figure
        self.ax_.hist(self.familiarity, bins=20, range=(0, 1))
        rejected = f"{np.mean(self.familiarity < rate):.0%} rejected"
        self.ax_.axvline(rate, color="black", linestyle="--", label=rejected)
        self.ax_.set(xlabel="Familiarity", ylabel="Images")
        self.ax_.legend()
        return self
