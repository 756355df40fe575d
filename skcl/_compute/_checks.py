"""Checks that only an update of an estimator needs."""

import pickle
from numbers import Real

import joblib
import numpy as np
from sklearn.utils.validation import check_array

from skcl._core import Data, Params, to_numpy

SETTINGS_CHANGED = (
    "The model was learned with other settings than it has now ({}). Set them back, or call fit "
    "to start again."
)
MERGE_SETTINGS = "Only models with the same settings can be merged: {}."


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
