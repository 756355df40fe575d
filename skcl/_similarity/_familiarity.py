"""Telling an image of a learned class from any other."""

from dataclasses import dataclass
from itertools import starmap
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from skcl._compute import CPU, PREDICT_ROWS, class_scores, collect, full_precision, to_tensor
from skcl._core import unit_rows
from skcl._similarity._rows import LearnedRows
from skcl._store import Stage, Store
from skcl.rail import RAILDual, final_columns, left_out_sample, settings_in_use

# The paper's wide kernel gives high scores far from any row, so the judge has its own settings.
_JUDGE = {"alpha": 0.03, "gamma": 1.5}
_PRIOR_ROWS = 5  # by which a class's usual score leans to that of all classes
_NEAREST_ROW_WEIGHT = 0.25


class TooFewRows(ValueError):
    """No row can be left out, so there is nothing to compare a new one with."""


def share_below(values: Tensor, known: Tensor) -> Tensor:
    """Rank `values` among the sorted `known`. Past the ends it goes on changing, so none tie."""
    size, spread = len(known), known.std(correction=0).clamp_min(1e-9)
    # By counting, because a search cannot be exported.
    before = ((known <= values[:, None]).sum(dim=1) - 1).clamp(0, size - 2)
    low, high = known[before], known[before + 1]
    part = torch.where(
        values >= high, 1, ((values - low) / (high - low).clamp_min(1e-30)).clamp(0, 1)
    )
    inside = (before + 1 + part) / (size + 1)
    below, above = (gap.clamp_min(0) / spread for gap in (known[0] - values, values - known[-1]))
    return inside / (1 + below) ** 2 + (1 - inside) * above / (1 + above)


def _best(scores: Tensor, usual: Tensor) -> Tensor:
    best = scores.max(dim=1)
    return best.values / usual[best.indices].sqrt()


def _combined(best: Tensor, cosines: Tensor, known_best: Tensor, known_cosines: Tensor) -> Tensor:
    by_score, by_cosine = share_below(best, known_best), share_below(cosines, known_cosines)
    return by_score.log() + _NEAREST_ROW_WEIGHT * by_cosine.log()


@dataclass(frozen=True)
class Judge:
    """A dual on the model's rows, and the two signs as some rows showed them when left out."""

    dual: RAILDual
    usual: Tensor  # each class's score on its own rows
    best: Tensor  # these three are sorted, and on the CPU
    cosines: Tensor
    combined: Tensor

    @classmethod
    def of(cls, learned: LearnedRows) -> Self:
        dual = learned.dual(**_JUDGE, rough=False)
        x, scores, columns, numbers = left_out_sample(dual)
        if len(x) < 2:
            raise TooFewRows("Familiarity needs a class with two different rows or more.")
        own = scores[np.arange(len(scores)), columns]
        totals, counts = (np.bincount(columns, w, len(dual.classes_)) for w in (own, None))
        means = (totals + _PRIOR_ROWS * own.mean()) / (counts + _PRIOR_ROWS)
        usual = to_tensor(np.maximum(means, 0.01), CPU)
        regrouped = LearnedRows(dual, dual.learned_rows(), learned.device)  # as the dual has them
        best = _best(to_tensor(scores, CPU), usual)
        cosines, _ = regrouped.nearest(x, 1, others_only=True, apart_from=numbers)
        cosines = cosines[:, 0].cpu()
        known = best.sort().values, cosines.sort().values
        return cls(dual, usual, *known, _combined(best, cosines, *known).sort().values)

    def from_signs(self, scores: Tensor, cosines: Tensor) -> Tensor:
        """Return the familiarity of rows, from the dual's scores and their best cosines."""
        combined = _combined(_best(scores, self.usual), cosines, self.best, self.cosines)
        return share_below(combined, self.combined)

    def stage(self, learned: LearnedRows) -> Stage:
        """Return the way from features to familiarity. The model must be on the CPU."""
        scores = self.dual.export_stages()[0]
        rows = learned.unit_rows(slice(None)).T.contiguous()

        def familiarity(x: Tensor) -> Tensor:
            cosines = unit_rows(x[:, final_columns(learned.head)]) @ rows
            return self.from_signs(scores(x), cosines.amax(dim=1).clamp(max=1))

        return familiarity


_JUDGES = WeakKeyDictionary[Store, dict[object, Judge]]()


def judge_of(learned: LearnedRows) -> Judge:
    judges = _JUDGES.setdefault(learned.rows, {})
    key = learned.device, settings_in_use(learned.head)["part_weights"]
    if key not in judges:
        with full_precision():
            judges[key] = Judge.of(learned)
    return judges[key]


def familiarity_in(learned: LearnedRows, features: np.ndarray) -> np.ndarray:
    judge = judge_of(learned)
    cosines = learned.best_cosines(features)
    scores = torch.from_numpy(class_scores(judge.dual, features))
    chunks = zip(scores.split(PREDICT_ROWS), cosines.split(PREDICT_ROWS), strict=True)
    return collect(starmap(judge.from_signs, chunks))
