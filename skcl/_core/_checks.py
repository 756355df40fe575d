"""Checks of parameters and data, with messages that name the way out."""

import math
import pickle
from collections.abc import Collection
from itertools import islice
from numbers import Integral, Real
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.utils.validation import check_array

from skcl._core._tensors import to_numpy
from skcl._core._types import Data, Params

T = TypeVar("T")

SETTINGS_CHANGED = (
    "The model was learned with other settings than it has now ({}). Set them back, or call fit "
    "to start again."
)
MERGE_SETTINGS = "Only models with the same settings can be merged: {}."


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


def check_weights(sample_weight: Data | None, n_rows: int) -> np.ndarray:
    """Return one finite weight, zero or more, for each row."""
    weights = to_numpy(1.0 if sample_weight is None else sample_weight)
    if isinstance(weights, Real):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if (weights < 0).any():
        raise ValueError("Negative values in sample_weight. To remove rows, use forget.")
    return weights


def _same_setting(a: object, b: object) -> bool:
    if a == b or not (callable(a) and callable(b)):
        return a == b
    try:  # `clone` copies a callable such as a functools.partial, and the copy compares unequal
        return joblib.hash(a) == joblib.hash(b)
    except (pickle.PicklingError, TypeError, AttributeError):
        return False


def refuse_differences(before: Params, now: Params, message: str) -> None:
    """Raise `message`, with the differences in place of ``{}``, unless the settings agree."""
    changes = [
        f"{name}={value!r} against {now[name]!r}"
        for name, value in before.items()
        if not _same_setting(value, now[name])
    ]
    if changes:
        raise ValueError(message.format(", ".join(changes)))


def some_of(items: Collection[object], limit: int = 5) -> str:
    """List the first few of `items` for a message."""
    shown = ", ".join(map(repr, islice(items, limit)))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def take(X: Any, index: np.ndarray) -> Any:
    """Return some rows of a list, array, tensor or data frame."""
    if hasattr(X, "iloc"):
        return X.iloc[index]
    return X[index] if hasattr(X, "shape") else [X[i] for i in index]
