"""Telling an image of a learned class from any other.

It has two signs: its best score under a ridge with a narrow kernel, and its cosine to the nearest
row. Each is ranked among those of learned rows that were left out.
"""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from skcl._core import SAME_COSINE, Array, as_float64, like, namespace, spans, unit_rows
from skcl._store import Features, Store
from skcl.runtime._known_rows import FEW_ROWS, KnownRows, group_numbers
from skcl.runtime._ridge import Ridge, Scaling

_PRIOR_ROWS = 5  # by which a class's usual score leans to that of all classes
_NEAREST_ROW_WEIGHT = 0.25
_ROWS_AT_ONCE = 1024


class TooFewRows(ValueError):
    """No row can be left out, so there is nothing to compare a new one with."""


def share_below(values: Array, known: np.ndarray) -> Array:
    """Rank `values` among the sorted `known`. Past the ends it goes on changing, so none tie."""
    xp = namespace(values)
    size = len(known)
    spread = max(float(known.std()), 1e-9)
    steps = like(known, values)
    # By counting, because a search cannot be exported.
    before = ((steps <= values[:, None]).sum(1) - 1).clip(0, size - 2)
    low, high = steps[before], steps[before + 1]
    part = ((values - low) / (high - low).clip(min=1e-30)).clip(0, 1)
    inside = (before + 1 + xp.where(values >= high, xp.ones_like(part), part)) / (size + 1)
    below, above = (gap.clip(min=0) / spread for gap in (steps[0] - values, values - steps[-1]))
    return inside / (1 + below) ** 2 + (1 - inside) * above / (1 + above)


def _best(scores: Array, usual: np.ndarray) -> Array:
    return namespace(scores).max(scores, axis=1) / like(usual**0.5, scores)[scores.argmax(1)]


def _combined(best: Array, cosines: Array, known: tuple[np.ndarray, np.ndarray]) -> Array:
    log = namespace(best).log
    known_scores, known_cosines = known
    by_score = log(share_below(best, known_scores))
    by_cosine = log(share_below(cosines, known_cosines))
    return by_score + _NEAREST_ROW_WEIGHT * by_cosine


def _cosines(x: Array, rows: np.ndarray, n_final: int) -> Array:
    ours = unit_rows(as_float64(x[:, :n_final]))
    theirs = unit_rows(as_float64(rows[:, :n_final]))
    return ours @ like(theirs, ours).T


def _cosines_to_others(known: KnownRows, x: np.ndarray, places: np.ndarray | None) -> np.ndarray:
    """Return the best cosine of some known rows to one that is no copy, nor of their group."""
    best = np.full(len(x), -1.0)
    groups = group_numbers(known.rows)
    for span in spans(len(groups), FEW_ROWS):
        cosines = _cosines(x, known.features[span], known.n_final)
        cosines[cosines >= SAME_COSINE] = -1
        if places is not None:
            cosines[groups[places, None] == groups[span]] = -1
        best = np.maximum(best, cosines.max(axis=1))
    return best


@dataclass(frozen=True, eq=False)
class Judge:
    ridge: Ridge
    rows: Features
    n_final: int
    usual: np.ndarray  # each class's score on its own rows
    signs: tuple[np.ndarray, np.ndarray]  # of the rows that were left out; these are sorted
    combined: np.ndarray

    @classmethod
    def of(cls, known: KnownRows) -> Self:
        known = known.as_judged()
        ridge, x, scores, columns, places = known.left_out_fit()
        if len(x) < 2:
            raise TooFewRows("Familiarity needs a class with two different rows or more.")
        own = scores[np.arange(len(scores)), columns]
        n_classes = scores.shape[1]
        totals = np.bincount(columns, own, n_classes)
        counts = np.bincount(columns, minlength=n_classes)
        usual = ((totals + _PRIOR_ROWS * own.mean()) / (counts + _PRIOR_ROWS)).clip(min=0.01)
        best = _best(scores, usual)
        cosines = _cosines_to_others(known, x, places)
        signs = np.sort(best), np.sort(cosines)
        combined = np.sort(_combined(best, cosines, signs))
        return cls(ridge, known.features, known.n_final, usual, signs, combined)

    def stage(self, features: Array) -> Array:
        """Return the familiarity of a bounded number of rows, in a way that torch can trace."""
        xp = namespace(features)
        x = as_float64(features)
        cosines = xp.full_like(x[:, 0], -1)
        for span in spans(len(self.rows), FEW_ROWS):
            to_these = _cosines(x, self.rows[span], self.n_final)
            cosines = xp.maximum(cosines, xp.max(to_these, axis=1).clip(max=1))
        combined = _combined(_best(self.ridge(x), self.usual), cosines, self.signs)
        return share_below(combined, self.combined)

    def familiarity(self, features: np.ndarray) -> np.ndarray:
        chunks = (self.stage(features[span]) for span in spans(len(features), _ROWS_AT_ONCE))
        return np.concatenate([np.empty(0), *chunks])


_JUDGES = WeakKeyDictionary[Store, dict[Scaling, Judge]]()


def judge_of(known: KnownRows) -> Judge:
    judges = _JUDGES.setdefault(known.rows, {})
    if known.scaling not in judges:
        judges[known.scaling] = Judge.of(known)
    return judges[known.scaling]
