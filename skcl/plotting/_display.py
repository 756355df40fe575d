"""What the displays share. Matplotlib is not imported until something is drawn."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from skcl.plotting._fonts import add_missing_fonts


class Display:
    """A ``plot`` begins with `_start` and ends with `_finish`."""

    ax_: Any
    figure_: Any

    def _start(self, ax: Any, size: tuple[float, float], grid: Sequence[int] = ()) -> Any:
        """Return the caller's axes, or those of a new figure with a `grid` of rows and columns."""
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(*grid, figsize=size, layout="constrained")
        self.ax_ = ax
        self.figure_ = np.ravel(ax)[0].figure
        return ax

    def _finish(self) -> Self:
        for ax in np.ravel(self.ax_):
            add_missing_fonts(ax)
        return self


def percent_with_errors(shares: list[Any], intervals: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return `shares` in percent, and the error bars that span their (n_shares, 2) `intervals`."""
    percent = np.multiply(shares, 100)
    return percent, np.abs(100 * np.transpose(intervals) - percent)
