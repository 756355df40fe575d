"""A model's tags beside the true ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sklearn  # it imports a subpackage on first use

from skcl._core import Label, Record, all_known_are_right, cells_of
from skcl.inspection._comparison import Comparison, LeaveOneOutResult


def _share(count: int, total: int) -> float | None:
    return count / total if total else None


def _counts(cells: np.ndarray, answers: np.ndarray) -> tuple[int, int, int]:
    """Return the hits, the misses and the false alarms of one tag."""
    pairs = (1, 1), (1, 0), (0, 1)
    hits, misses, false_alarms = (int(np.sum((cells == a) & (answers == b))) for a, b in pairs)
    return hits, misses, false_alarms


def _f1(hits: int, misses: int, false_alarms: int) -> float | None:
    return _share(2 * hits, 2 * hits + misses + false_alarms)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TagComparison(Comparison):
    """A `Comparison` of tags. A row is right if all its known tags are; no unknown cell counts.

    `labels` and `predicted` are text, such as ``"miner;rust"``. Iterating gives a dictionary for
    each tag, the lowest F1 first, with its ``precision``, ``recall`` and ``average_precision``.

    Attributes
    ----------
    tags : list of labels
        The model's tags, and then any others that the rows have.
    probabilities : ndarray of shape (n_samples, n_tags)
        Columns follow `tags`.
    thresholds : ndarray of shape (n_tags,)
        The probability from which each tag is given.
    """

    tags: list[Label]
    probabilities: np.ndarray
    thresholds: np.ndarray

    def _cells_of(self, labels: np.ndarray) -> np.ndarray:
        return cells_of(labels.tolist(), self.tags)

    @cached_property
    def cells(self) -> np.ndarray:
        """The truth, (n_samples, n_tags): 1, 0, or NaN if it is unknown or was not scored."""
        return np.where(np.isnan(self.probabilities), np.nan, self._cells_of(self.labels))

    @cached_property
    def answers(self) -> np.ndarray:
        """The model's 1 or 0 for each of `cells`."""
        return self._cells_of(self.predicted)

    def _are_right(self, answers: np.ndarray) -> np.ndarray:
        return all_known_are_right(self.cells, self._cells_of(answers))

    def _figures_of(self, column: int, answers_before: np.ndarray | None) -> Record:
        cells = self.cells[:, column]
        known = ~np.isnan(cells)
        hits, misses, false_alarms = _counts(cells, self.answers[:, column])
        average_precision = None
        if hits + misses:
            chances = self.probabilities[known, column]
            average_precision = float(
                sklearn.metrics.average_precision_score(cells[known], chances)
            )
        entry = {
            "label": self.tags[column],
            "count": hits + misses,
            "n_known": int(known.sum()),
            "n_missed": misses,
            "n_false_alarms": false_alarms,
            "precision": _share(hits, hits + false_alarms),
            "recall": _share(hits, hits + misses),
            "f1": _f1(hits, misses, false_alarms),
            "average_precision": average_precision,
            "threshold": float(self.thresholds[column]),
        }
        if answers_before is not None:
            entry["f1_before"] = _f1(*_counts(cells, answers_before[:, column]))
        return entry

    @cached_property
    def _figures(self) -> list[Record]:
        before = None if self.predicted_before is None else self._cells_of(self.predicted_before)
        entries = (self._figures_of(column, before) for column in range(len(self.tags)))
        scored = [entry for entry in entries if entry["n_known"]]
        return sorted(scored, key=lambda entry: 2 if entry["f1"] is None else entry["f1"])

    def _mean_of(self, name: str) -> float | None:
        values = [entry[name] for entry in self._figures if entry["count"]]
        return float(np.mean(values)) if values else None

    @property
    def mean_average_precision(self) -> float | None:
        """The mean over the tags that any row has."""
        return self._mean_of("average_precision")

    @property
    def macro_f1(self) -> float | None:
        """The mean F1 of the same tags."""
        return self._mean_of("f1")

    @property
    def class_accuracy(self) -> dict[Label, float]:
        """The share of each tag's known cells that are right, worst first."""
        shares = {
            e["label"]: 1 - (e["n_missed"] + e["n_false_alarms"]) / e["n_known"] for e in self
        }
        return dict(sorted(shares.items(), key=lambda pair: pair[1]))

    @property
    def confusions(self) -> list[tuple[Label, Label, int]]:
        """There are none, since tags do not compete."""
        return []

    def __iter__(self) -> Iterator[Record]:
        return map(dict, self._figures)

    def to_dict(self) -> Record:
        """Return the figures for JSON."""
        means = {"mean_average_precision": self.mean_average_precision, "macro_f1": self.macro_f1}
        return super().to_dict() | means


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TagLeaveOneOutResult(TagComparison, LeaveOneOutResult):
    """Both a `TagComparison` and a `LeaveOneOutResult`."""
