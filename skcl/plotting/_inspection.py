"""Displays of the results of `skcl.inspection`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from skcl._core import Data, Label, check_integer
from skcl._images import Reading, as_pictures, thumbnail, with_heat
from skcl.classifier import images_in, reading_of
from skcl.inspection import Comparison, LabelIssues, NearestExamples, TagComparison, heat_maps
from skcl.plotting._display import Display, percent_with_errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

_SIDE, _HEAT_SIDE = 160, 320  # of a picture, in pixels


class _Ranking(Display):
    def __init__(self, result: Comparison) -> None:
        self.result = result

    def _start_rows(self, ax: Axes | None, names: list[str]) -> Axes:
        """Return axes with a row for each name, from the top."""
        rows = self._start(ax, (7, 1 + 0.28 * len(names)))
        rows.set_yticks(range(len(names)), names, parse_math=False)
        rows.set_ylim(max(len(names), 1) - 0.5, -0.5)
        return rows


class _Gallery(Display):
    def _draw(
        self, ax: ArrayLike | None, cells: Sequence[tuple[Image.Image | None, str]], columns: int
    ) -> Self:
        """Draw titled pictures on a grid of axes."""
        rows = math.ceil(len(cells) / columns) or 1
        panels = np.ravel(self._start(ax, (1.8 * columns, 2.1 * rows), (rows, columns)))
        for panel in panels:
            panel.set_axis_off()
        for panel, (image, title) in zip(panels, cells, strict=False):
            panel.set_title(title, size=9, parse_math=False)
            if image is None:
                panel.text(0.5, 0.5, "no picture", ha="center", color="grey")
            else:
                panel.imshow(image)
        return self._finish()


class ClassAccuracyDisplay(_Ranking):
    """The worst classes, with 95% intervals and any other model's accuracy.

    Parameters
    ----------
    result : Comparison
        From :func:`skcl.inspection.compare` or :func:`skcl.inspection.leave_one_out`.
    """

    @classmethod
    def from_result(cls, result: Comparison, *, ax: Axes | None = None, limit: int = 30) -> Self:
        """Draw at most `limit` classes."""
        return cls(result).plot(ax, limit=limit)

    def plot(self, ax: Axes | None = None, *, limit: int = 30) -> Self:
        """Draw at most `limit` classes."""
        if isinstance(self.result, TagComparison):
            raise ValueError("This display is for classes. list(result) has each tag's figures.")
        classes = list(self.result)[: check_integer("limit", limit)]
        ax = self._start_rows(ax, [str(entry["label"]) for entry in classes])
        places = range(len(classes))
        accuracy, errors = percent_with_errors(
            [entry["accuracy"] for entry in classes], [entry["interval"] for entry in classes]
        )
        ax.errorbar(accuracy, places, xerr=errors, fmt="o", label="This model")
        if self.result.predicted_before is not None:
            before = [100 * entry["accuracy_before"] for entry in classes]
            ax.plot(before, places, "x", label="The other")
            ax.legend()
        ax.set(xlabel="Accuracy (%)", xlim=(-2, 102))
        return self._finish()


class ConfusionsDisplay(_Ranking):
    """The commonest confusions, as bars. Unlike a matrix, it suits any number of classes.

    Parameters
    ----------
    result : Comparison
        From :func:`skcl.inspection.compare` or :func:`skcl.inspection.leave_one_out`.
    """

    @classmethod
    def from_result(cls, result: Comparison, *, ax: Axes | None = None, limit: int = 20) -> Self:
        """Draw at most `limit` confusions."""
        return cls(result).plot(ax, limit=limit)

    def plot(self, ax: Axes | None = None, *, limit: int = 20) -> Self:
        """Draw at most `limit` confusions."""
        confusions = self.result.confusions[: check_integer("limit", limit)]
        ax = self._start_rows(ax, [f"{true} taken for {other}" for true, other, _ in confusions])
        ax.barh(range(len(confusions)), [count for _, _, count in confusions])
        ax.set_xlabel("Images")
        return self._finish()


class LabelIssuesDisplay(_Gallery):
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
        issues = self.issues
        paths = issues.paths[: check_integer("limit", limit)]
        cells = [
            (thumbnail(path, _SIDE, issues.reading), f"{label}\n-> {suggested}")
            for path, label, suggested in zip(paths, issues.labels, issues.suggested, strict=False)
        ]
        return self._draw(ax, cells, columns=4)


class NearestExamplesDisplay(_Gallery):
    """Each image in a row with the learned images that are nearest to it.

    Parameters
    ----------
    examples : NearestExamples
        From :func:`skcl.inspection.nearest_examples`.
    images : sequence of images
        Those that it was given.
    """

    def __init__(self, examples: NearestExamples, images: Data) -> None:
        self.examples = examples
        self.images = as_pictures(images)

    @classmethod
    def from_result(
        cls, examples: NearestExamples, images: Data, *, ax: ArrayLike | None = None, limit: int = 6
    ) -> Self:
        """Draw at most `limit` rows."""
        return cls(examples, images).plot(ax, limit=limit)

    def plot(self, ax: ArrayLike | None = None, *, limit: int = 6) -> Self:
        """Draw at most `limit` rows on an array of axes."""
        examples = self.examples
        cells: list[tuple[Image.Image | None, str]] = []
        for i, picture in enumerate(self.images[: check_integer("limit", limit)]):
            cells.append((picture.pixels(examples.reading, _SIDE), "This image"))
            nearest = zip(
                examples.paths[i], examples.labels[i], examples.similarity[i], strict=True
            )
            for path, label, cosine in nearest:
                cells.append((thumbnail(path, _SIDE, examples.reading), f"{label}\n{cosine:.2f}"))
        return self._draw(ax, cells, columns=1 + examples.ids.shape[1])


class HeatMapDisplay(_Gallery):
    """Images under their heat maps, on one scale. Stripes mark what the encoder did not see.

    Parameters
    ----------
    maps : ndarray of shape (n_images, n_rows, n_columns)
        From :func:`skcl.inspection.heat_maps`.
    images : sequence of images
        Those that it was given.
    titles : sequence of str, default=None
        One for each image.
    """

    def __init__(self, maps: np.ndarray, images: Data, titles: Sequence[str] | None = None) -> None:
        self.maps = maps
        self.images = as_pictures(images_in(images))
        self.titles = [""] * len(maps) if titles is None else titles
        self._reading = Reading()

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator,
        images: Data,
        label: Label | None = None,
        *,
        ax: ArrayLike | None = None,
        limit: int = 12,
    ) -> Self:
        """Draw what speaks for `label`, or else for the answer, in at most `limit` images."""
        pictures = as_pictures(images_in(images))[: check_integer("limit", limit)]
        names = [os.path.basename(picture.path or "") for picture in pictures]
        display = cls(heat_maps(model, pictures, label), pictures, names)
        display._reading = reading_of(model)
        return display.plot(ax, limit=limit)

    def plot(self, ax: ArrayLike | None = None, *, limit: int = 12) -> Self:
        """Draw at most `limit` images on an array of axes."""
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import ListedColormap, Normalize

        cells: list[tuple[Image.Image | None, str]] = []
        for at, picture in enumerate(self.images[: check_integer("limit", limit)]):
            image = ImageOps.contain(picture.pixels(self._reading, _HEAT_SIDE), (_HEAT_SIDE,) * 2)
            cells.append((with_heat(image, self.maps[at]), self.titles[at]))
        self._draw(ax, cells, columns=min(4, len(cells)))
        on_grey = with_heat(Image.new("L", (256, 1), "grey"), np.linspace(0, 4, 256)[None])
        colours = ListedColormap(np.asarray(on_grey)[0] / 255)
        self.figure_.colorbar(
            ScalarMappable(Normalize(0, 4), colours), ax=self.ax_, label="Heat", shrink=0.6
        )
        return self


class FamiliarityDisplay(Display):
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
        ax = self._start(ax, (6, 3.5))
        ax.hist(self.familiarity, bins=20, range=(0, 1))
        rejected = f"{np.mean(self.familiarity < rate):.0%} rejected"
        ax.axvline(rate, color="black", linestyle="--", label=rejected)
        ax.set(xlabel="Familiarity", ylabel="Images")
        ax.legend()
        return self._finish()
