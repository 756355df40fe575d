"""Making axes, without importing matplotlib until something is drawn."""

from typing import Any


def axes_or_new(
    ax: Any, columns: int = 1, size: tuple[float, float] = (7, 6), rows: int = 1
) -> Any:
    """Return the caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(rows, columns, figsize=size, layout="constrained")[1]
