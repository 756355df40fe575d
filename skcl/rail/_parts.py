"""Rows whose columns are several kinds of feature side by side, and the weight of each kind.

A squared distance between two rows is the weighted sum of those between their parts. So an RBF
kernel is a product of one for each part, and a part's weight is a setting like gamma.
"""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from skcl._core import Params, check_integer, check_number

Widths = tuple[int, ...]
Weights = tuple[float, ...]

# How much of the distance between rows a further part gives, beside the first part's 1.
_RATIOS, _TYPICAL_RATIO = (0.0, 0.4, 1.5, 4.0), 1.5
# The same for an adapted part. It sets the rows that trained it far apart, so a little goes far.
_ADAPTED_RATIOS = (0.0, 0.03, 0.1, 0.3)


def check_parts(params: Params) -> tuple[Widths | None, Weights | None]:
    """Return ``parts`` and ``part_weights``. Either both are None, or neither is."""
    parts, weights = params["parts"], params["part_weights"]
    if parts is None:
        if weights is not None:
            raise ValueError("part_weights needs parts, the number of columns in each.")
        return None, None
    if params.get("prototypes") is not None:
        raise ValueError("Prototypes are summaries of whole rows, so they exclude parts.")
    widths = tuple(check_integer("parts", width) for width in np.ravel(parts).tolist())
    given = [1.0] * len(widths) if weights is None else np.ravel(weights).tolist()
    checked = tuple(check_number("part_weights", weight) for weight in given)
    if not widths or len(checked) != len(widths) or checked[0] == 0:
        raise ValueError(
            f"part_weights must have a number for each of the {len(widths)} parts, and the first "
            f"must be positive; got {weights!r}."
        )
    return widths, checked


def _scales(parts: Sequence[Tensor]) -> np.ndarray:
    """Return the weight at which each part sets rows as far apart as the first does."""
    spreads = np.array([float(part.double().var(dim=0, correction=0).sum()) for part in parts])
    usable = (spreads > 1e-12) & (spreads[0] > 1e-12)
    return np.divide(spreads[0], spreads, np.ones(len(parts)), where=usable)


def _rounded(weights: np.ndarray) -> Weights:
    return tuple(float(f"{weight:.2g}") for weight in weights)


def adapted_weights(first: Tensor, adapted: Tensor) -> Weights:
    """Return the weights to try for an adapted part, from 0 upwards."""
    return _rounded(_scales([first, adapted])[1] * np.array(_ADAPTED_RATIOS))


class PartSearch:
    """Weights under which rows are as far apart as by their first part alone, so gamma can stay."""

    def __init__(self, parts: Sequence[Tensor]) -> None:
        self._scales = _scales(parts)
        self._typical = [1.0] + [_TYPICAL_RATIO] * (len(parts) - 1)

    def _weights(self, ratios: list[float]) -> Weights:
        return _rounded(self._scales * ratios / sum(ratios))

    @property
    def typical(self) -> Weights:
        return self._weights(self._typical)

    def best(self, merit: Callable[[Weights], float], noise: float) -> Weights:
        """Try each further part's ratios in turn. Only a gain of more than `noise` is taken."""
        ratios = self._typical
        for at in range(1, len(ratios)):
            others = [[*ratios[:at], ratio, *ratios[at + 1 :]] for ratio in _RATIOS]
            best_other = max(others, key=lambda some: merit(self._weights(some)))
            if merit(self._weights(best_other)) > merit(self._weights(ratios)) + noise:
                ratios = best_other
        return self._weights(ratios)
