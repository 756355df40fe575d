"""Checks of parameters and data, with messages that name the way out."""

import math
from collections.abc import Collection
from itertools import islice
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def check_number(
    name: str, value: object, low: float = 0, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return `value`, a finite number from `low` (excluded if `strict`) to `high`."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low <= number <= high and not (strict and number == low):
            return number
    bounds = f"{'(' if strict else '['}{low}, {high}{']' if math.isfinite(high) else ')'}"
    raise ValueError(f"{name} must be a finite number in {bounds}; got {value!r}.")


def check_integer(name: str, value: object, low: int = 1) -> int:
    """Return `value`, an integer of at least `low`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise ValueError(f"{name} must be an integer of at least {low}; got {value!r}.")
    return int(value)


def check_choice(name: str, value: T, choices: Collection[object]) -> T:
    """Return `value`, one of `choices`."""
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return value


def check_flag(name: str, value: object) -> bool:
    """Return `value`, which is True or False."""
    return bool(check_choice(name, value, (True, False)))


def some_of(items: Collection[object], limit: int = 5) -> str:
    """List the first few of `items` for a message."""
    shown = ", ".join(map(repr, islice(items, limit)))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def take(X: Any, index: np.ndarray) -> Any:
    """Return some rows of a list, array, tensor or data frame."""
    if hasattr(X, "iloc"):
        return X.iloc[index]
    return X[index] if hasattr(X, "shape") else [X[i] for i in index]
