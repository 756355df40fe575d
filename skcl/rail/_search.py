"""Choosing alpha, gamma and balance by leave-one-out, on a bounded sample of the rows.

One factorisation scores every row (`Sample.scores_under`). A candidate's merit is a smoothed
balanced accuracy: the mean over classes of ``tanh(m / s)``, where m is the lead of a row's own
class over the best other and s is half of the mean ``|m|``. Squared error ranks candidates worse,
and plain accuracy is too coarse.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.linalg import LinAlgError

from skcl._core import Record, check_number, evenly
from skcl._linalg import GroupSample, Pack, Rows, Sample, draw_sample, sketch
from skcl.rail._parts import PartSearch, Weights
from skcl.runtime import balance_factors

SAMPLE_ROWS = 2048
_LEAST_CLASS_ROWS = 32  # that the sample keeps of a class, if it has as many
_NOISE = 0.08  # in merit, over the root of the number of rows
_STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1))  # a good alpha grows with gamma

Place = tuple[int, int]  # among the alphas and the gammas


class Candidate(NamedTuple):
    alpha: float
    gamma: float
    balance: float
    part_weights: Weights | None = None  # if they are chosen too

    def params(self) -> Record:
        return {name: value for name, value in self._asdict().items() if value is not None}

    @classmethod
    def of(cls, alpha: float, gamma: float, balance: float, part_weights: Weights = ()) -> Self:
        """Take the values that a record has."""
        weights = tuple(map(float, part_weights)) or None
        return cls(float(alpha), float(gamma), float(balance), weights)


@dataclass(frozen=True)
class Tuning:
    """What a search chose, and the merit of all that it tried."""

    chosen: Candidate
    n_rows: int = 0  # that it could draw its sample from
    tried: tuple[tuple[Candidate, float], ...] = ()

    def results(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return what was tried as the columns of ``cv_results_``, for some of the settings."""
        used = [name for name in self.chosen.params() if name in names]
        columns = {f"param_{k}": np.array([getattr(one, k) for one, _ in self.tried]) for k in used}
        if "part_weights" in used:  # a tuple in each cell
            weights = (one.part_weights for one, _ in self.tried)
            columns["param_part_weights"] = np.fromiter(weights, object)
        return columns | {"mean_test_score": np.array([merit for _, merit in self.tried])}

    def to_record(self) -> Record:
        tried = [[*candidate.params().values(), merit] for candidate, merit in self.tried]
        return {"chosen": self.chosen.params(), "n_rows": self.n_rows, "tried": tried}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        tried = tuple((Candidate.of(*row[:-1]), float(row[-1])) for row in record["tried"])
        return cls(
            Candidate.of(**record["chosen"]), int(check_number("n_rows", record["n_rows"])), tried
        )


def own_margins(scores: Tensor, own: Tensor) -> Tensor:
    """Return the score in each row's `own` column minus the best of the others."""
    others = scores.scatter(1, own[:, None], -torch.inf)
    return scores.gather(1, own[:, None])[:, 0] - others.amax(dim=1)


def sample_of_classes(places: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Choose at most `SAMPLE_ROWS` rows by their `places`, and so whatever their order.

    It leaves out whole classes before it thins small ones, since the best settings depend on how
    many rows a class has.
    """
    order = np.lexsort((places, targets))
    classes = np.split(order, np.flatnonzero(np.diff(targets[order])) + 1)
    classes.sort(key=lambda rows: places[rows].mean())
    if len(places) > SAMPLE_ROWS:
        most = max(_LEAST_CLASS_ROWS, SAMPLE_ROWS // len(classes))
        classes = [evenly(rows, most) for rows in classes]
        count = len(classes) * SAMPLE_ROWS // sum(map(len, classes))
        classes = [classes[i] for i in evenly(np.arange(len(classes)), count)]
    return np.concatenate(classes)[:SAMPLE_ROWS]


def places_of(x: Tensor) -> Tensor:
    """Return a number for each row that depends on its content alone."""
    return sketch(x)[:, 0]


def merit_of(scores: Tensor, rows: Rows, counts: Tensor) -> float:
    """Return the merit of left-out `scores` of `rows`, drawn from classes that weigh `counts`."""
    shares = rows.weights / counts[rows.targets]
    shares, margins = shares / shares.sum(), own_margins(scores, rows.targets)
    scale = (shares @ margins.abs() / 2).clamp_min(1e-12)
    return float((shares @ torch.tanh(margins / scale)).nan_to_num(-1))


def _merits(
    gram: Tensor, rows: Rows, sample: Sample | GroupSample, alpha: float, balances: Sequence[float]
) -> list[float]:
    try:
        scores = sample.scores_under(gram, rows, alpha)
    except LinAlgError:
        return [-1.0] * len(balances)
    counts = rows.counts(scores.shape[1])
    left = sample.counts_without(counts)
    return [merit_of(scores * balance_factors(left, b), sample.rows, counts) for b in balances]


@dataclass(frozen=True)
class Trial:
    """Rows of a sample that are left out to compare settings."""

    merits: Callable[[Tensor, float, Sequence[float]], list[float]]  # K, alpha and balances
    weight: float  # of the rows that are scored

    @property
    def noise(self) -> float:
        """A gain in merit that is not worth a step."""
        return _NOISE / self.weight**0.5


def class_trial(rows: Rows, groups: Sequence[Pack] | None) -> Trial | None:
    """Leave out `groups`, or if that is None single rows. Returns None if none can be scored."""
    rows = replace(rows, targets=rows.targets.unique(return_inverse=True)[1])
    counts = rows.counts(int(rows.targets.max()) + 1)
    if len(counts) < 2 or groups == []:
        return None
    sample = (
        draw_sample(rows, counts, len(rows)) if groups is None else GroupSample.of(rows, groups)
    )
    if not len(sample.rows):
        return None
    return Trial(
        lambda gram, alpha, balances: _merits(gram, rows, sample, alpha, balances),
        float(sample.rows.weights.sum()),
    )


def with_adapted_part(
    tuning: Tuning,
    trial: Trial | None,
    gram_at: Callable[[float, Weights | None], Tensor],
    weights: Sequence[float],
) -> Tuning:
    """Extend what was chosen for the frozen parts by one of the ascending `weights` for the last.

    The `trial` is of rows that did not train that part. A larger weight must gain more than noise
    would, and without a trial the part gets none.
    """
    frozen = tuning.chosen
    candidates = [frozen._replace(part_weights=(*(frozen.part_weights or ()), w)) for w in weights]
    if trial is None:
        return Tuning(candidates[0], tuning.n_rows)
    best, merits = candidates[0], {}
    for candidate in candidates:
        gram = gram_at(candidate.gamma, candidate.part_weights)
        [merits[candidate]] = trial.merits(gram, candidate.alpha, [candidate.balance])
        if merits[candidate] > merits[best] + trial.noise:
            best = candidate
    return Tuning(best, tuning.n_rows, tuple(merits.items()))


def nearest(values: Sequence[float], wanted: float) -> int:
    return int(np.abs(np.log(np.divide(values, wanted))).argmin())


@dataclass(frozen=True)
class Grid:
    """Sorted candidates. A search climbs from one to better neighbours, so it tries about ten."""

    alphas: Sequence[float]
    gammas: Sequence[float]
    balances: Sequence[float]

    def search(
        self,
        trial: Trial | None,
        gram_at: Callable[[float, Weights | None], Tensor],
        start: Candidate,
        n_rows: int,
        parts: PartSearch | None = None,
    ) -> Tuning:
        """Climb from the candidate nearest to `start`. `gram_at` gives K for a gamma and weights.

        With `parts`, their weights are chosen at the top of the climb, which then goes on.
        """
        here = nearest(self.alphas, start.alpha), nearest(self.gammas, start.gamma)
        balances = sorted(self.balances, key=lambda balance: abs(balance - start.balance))
        weights = None if parts is None else parts.typical
        if trial is None:
            chosen = Candidate(self.alphas[here[0]], self.gammas[here[1]], balances[0], weights)
            return Tuning(chosen, n_rows)
        merits: dict[Candidate, float] = {}
        noise = trial.noise

        def best_at(place: Place, weights: Weights | None) -> Candidate:
            alpha, gamma = self.alphas[place[0]], self.gammas[place[1]]
            candidates = [Candidate(alpha, gamma, balance, weights) for balance in balances]
            if candidates[0] not in merits:
                new_merits = trial.merits(gram_at(gamma, weights), alpha, balances)
                merits.update(zip(candidates, new_merits, strict=True))
            return max(candidates, key=merits.__getitem__)

        here = self._climb(here, lambda place: merits[best_at(place, weights)], noise)
        if parts is not None:
            weights = parts.best(lambda some: merits[best_at(here, some)], noise)
            here = self._climb(here, lambda place: merits[best_at(place, weights)], noise)
        return Tuning(best_at(here, weights), n_rows, tuple(merits.items()))

    def _climb(self, here: Place, merit: Callable[[Place], float], noise: float) -> Place:
        places = set(product(range(len(self.alphas)), range(len(self.gammas))))
        while True:
            steps = ((here[0] + down, here[1] + across) for down, across in _STEPS)
            near = sorted((place for place in steps if place in places), key=lambda p: p[::-1])
            floor = merit(here) + noise
            there = max(near, key=merit, default=here)
            if merit(there) <= floor:
                return here
            here = there
