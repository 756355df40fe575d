"""The one place where labels are checked and become indices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from skcl._core._arrays import to_numpy
from skcl._core._checks import some_of
from skcl._core._records import require
from skcl._core._types import ByLabel, Data, Label, Record

_MOST_PADDING = 1 << 23  # characters, of four bytes each


def text_array(values: Sequence[str], name: str) -> np.ndarray:
    """Return strings as an array, unless one is so long that padding the rest would fill memory."""
    longest = max(values, key=len, default="")
    if len(longest) * len(values) > _MOST_PADDING + 100 * sum(map(len, values)):
        raise ValueError(
            f"One value in {name} has {len(longest):,} characters, and each of the "
            f"{len(values):,} rows would take as much room. Shorten it: {longest[:40]!r}..."
        )
    return np.array(values, dtype=str)


def _from_objects(values: list[Any], name: str) -> np.ndarray:
    if all(isinstance(value, str) for value in values):
        return text_array(values, name)
    if all(isinstance(value, Real | np.bool_) for value in values):
        array = np.array(values)
        if array.dtype.kind in "iub" or np.array_equal(array, values, equal_nan=array.dtype != "O"):
            return array
    odd = [v for v in values if not isinstance(v, str | Real) or v != v]
    cause = f"it contains {odd[0]!r}" if odd else "it mixes them"
    raise ValueError(f"Unknown label type: {name} must be all strings or all integers; {cause}.")


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.value
    return to_numpy(value)[()] if hasattr(value, "detach") else value


def _as_array(y: object) -> np.ndarray:
    if hasattr(y, "__array__") or not isinstance(y, Iterable):
        return np.asarray(y)
    # As objects, because NumPy would quietly turn [1, "a"] or ["a", nan] into strings.
    return np.array([_plain(value) for value in y], dtype=object)


def require_given(values: object, name: str) -> None:
    """Refuse missing labels, in the words that scikit-learn's checks look for."""
    if values is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")


def check_labels(values: Data | None, name: str = "y") -> np.ndarray:
    """Return `values` as a vector of strings, booleans or whole numbers."""
    require_given(values, name)
    if isinstance(values, str):
        raise ValueError(f"{name} must be a list of labels; for one label, pass [{values!r}].")
    if name == "y" and isinstance(values, Mapping):
        raise ValueError("y must be a list of labels, not a dictionary. Pass list(y.values()).")
    y = _as_array(to_numpy(values))
    if y.ndim != 1:
        from sklearn.utils.validation import column_or_1d

        y = column_or_1d(y, warn=True)
    if y.dtype.kind in "OT":
        y = _from_objects([_plain(value) for value in y.tolist()], name)
    if y.dtype.kind not in "Uiubf":
        raise ValueError(f"Unknown label type {y.dtype}: {name} must be strings or integers.")
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            raise ValueError(f"Input {name} contains NaN or infinity; every row needs a label.")
        if (y != np.round(y)).any():
            raise ValueError(f"Unknown label type: {name} is continuous, not strings or integers.")
    return y


def check_classes(classes: Data | None) -> np.ndarray:
    """Return the labels that a call of ``partial_fit`` declares, which may be none."""
    return check_labels([] if classes is None else classes, "classes")


def check_renames(mapping: ByLabel[Label]) -> dict[Label, Label]:
    """Return a mapping of old label to new label, with both as plain values."""
    old_labels = check_labels(list(mapping)).tolist()
    new_labels = check_labels(list(mapping.values())).tolist()
    return dict(zip(old_labels, new_labels, strict=True))


def check_row_labels(y: Data | None, n_rows: int, name: str = "y") -> np.ndarray:
    """Return `y` as one label for each of `n_rows` rows."""
    y = check_labels(y, name)
    if len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows and {len(y)} values in {name}."
        )
    return y


def learned_labels(classifier: object) -> np.ndarray:
    """Return the labels whose rows have positive weight: none if `classifier` has no counts."""
    counts = getattr(classifier, "class_count_", None)
    classes = getattr(classifier, "classes_", None)
    return np.empty(0) if counts is None or classes is None else classes[counts > 0]


def _kind(values: np.ndarray) -> str:
    return {"U": "strings", "b": "booleans"}.get(values.dtype.kind, "numbers")


@dataclass(frozen=True, eq=False)
class Labels:
    """Distinct labels in order of arrival, so that a new one never moves an old one's index."""

    values: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray) -> "Labels":
        """Return the labels of `y`, in order of first appearance."""
        return cls(y[np.sort(np.unique(y, return_index=True)[1])])

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, label: object) -> bool:
        return label in self._index

    @cached_property
    def _index(self) -> dict[Label, int]:
        return {label: i for i, label in enumerate(self.values.tolist())}

    @cached_property
    def order(self) -> np.ndarray:
        """The indices that sort the labels."""
        return np.argsort(self.values)

    def extended(self, y: np.ndarray) -> "Labels":
        """Return these labels followed by the new ones in `y`."""
        given = Labels.of(y)
        if len(self) == 0 or len(given) == 0:
            return self if len(self) else given
        if _kind(y) != _kind(self.values):
            raise ValueError(
                f"The model's labels are {_kind(self.values)}, and these are {_kind(y)} "
                f"({some_of(given.values.tolist())}). Convert them to the same type."
            )
        new = given.values[[label not in self for label in given.values.tolist()]]
        if len(new) == 0:
            return self
        own_kind = self.values.dtype.kind
        if own_kind in "iu" and new.dtype.kind != own_kind:
            # Integers stay so. NumPy makes floats of them beside 3.0, or if only some have a sign.
            return Labels(check_labels([*self.values.tolist(), *map(int, new)]))
        return Labels(np.concatenate([self.values, new]))

    def encode(self, y: np.ndarray, unknown: str = "The model has no label {}.") -> np.ndarray:
        """Return the index of each label in `y`; `unknown` is the error for those without one."""
        distinct, inverse = np.unique(y, return_inverse=True)
        missing = [label for label in distinct.tolist() if label not in self]
        if missing:
            names = self.values.tolist() if self.values.dtype.kind == "U" else []
            close = get_close_matches(str(missing[0]), names, n=1)
            hint = f" The nearest that it has is {close[0]!r}." if close else ""
            raise ValueError(unknown.format(some_of(missing)) + hint)
        return np.array([self._index[label] for label in distinct.tolist()], np.int64)[inverse]

    def renamed(self, mapping: ByLabel[Label]) -> tuple["Labels", np.ndarray]:
        """Rename all at once. Returns the new labels, and the new index of each old one."""
        if not isinstance(mapping, Mapping):
            raise TypeError(f"Expected a mapping of old label to new label; got {mapping!r}.")
        self.encode(check_labels(list(mapping), "mapping"))
        names = check_labels(
            [mapping.get(v, v) for v in self.values.tolist()], "the renamed labels"
        )
        labels = Labels.of(names)
        return labels, labels.encode(names)

    def to_record(self) -> Record:
        dtype = "str" if self.values.dtype.kind == "U" else self.values.dtype.name
        return {"dtype": dtype, "values": self.values.tolist()}

    @classmethod
    def from_record(cls, record: Record) -> "Labels":
        values, dtype = check_labels(record["values"]), np.dtype(record["dtype"])
        require(record["dtype"] == "str" or dtype.kind in "biuf", "unknown type of label")
        labels = cls.of(values.astype(dtype))
        require(labels.values.tolist() == record["values"], "the labels are not distinct")
        return labels


NO_LABELS = Labels(np.empty(0, np.int64))
