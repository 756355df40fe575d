"""Adapters that choose their own settings, and choose again as their rows grow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from skcl._compute import Columns
from skcl._core import Ordered, Seed
from skcl._linalg import KernelFunction, Rows
from skcl.rail import _updates
from skcl.rail._adapter import RAILAdapter
from skcl.rail._batch import Batch, RowFormat
from skcl.rail._choosing import TYPICAL, UNTUNED, tune
from skcl.rail._dual import DualAdapter
from skcl.rail._groups import Grouping
from skcl.rail._merging import merged
from skcl.rail._primal import PrimalAdapter
from skcl.rail._search import (
    Candidate,
    Trial,
    Tuning,
    class_trial,
    merit_of,
    nearest,
    places_of,
    sample_of_classes,
)
from skcl.rail._self_tuning import SelfTuning
from skcl.rail._settings import Settings
from skcl.rail._state import AdapterState
from skcl.rail._updates import Details
from skcl.runtime import balance_factors


def _sample(state: AdapterState, batch: Batch | None, form: RowFormat) -> Batch:
    """Return the rows to tune on, among the kept ones and `batch`, in an order of their own."""
    kept = replace(state.batch_of(state.rows.kept), format=form)
    new = kept[:0] if batch is None else replace(batch, format=form)
    places = np.concatenate([kept.numbers(places_of), new.numbers(places_of)])
    chosen = sample_of_classes(places, np.concatenate([kept.targets, new.targets]))
    old = chosen < len(kept)
    sample = kept[chosen[old]].joined(new[chosen[~old] - len(kept)])
    if kept.trained is not None or new.trained is not None:
        # The sample may have a row without the one of its group that trained the encoder.
        names = {*kept.group_names[kept.is_trained], *new.group_names[new.is_trained]} - {None}
        of_those_groups = np.array([name in names for name in sample.group_names])
        sample = replace(sample, trained=sample.is_trained | of_those_groups)
    return sample[np.argsort(np.argsort(~old, kind="stable"))]


def _trial_on(sample: Batch, rows: Rows) -> Trial | None:
    """Leave out groups. If none can be, leave out single rows, unless those trained the encoder."""
    if sample.groups is None and sample.trained is None:
        return class_trial(rows, None)
    packs = list(Grouping.of(sample).packs(np.ones(len(sample))))
    return class_trial(rows, None if not packs and sample.trained is None else packs)


def _merit(state: AdapterState) -> float:
    """Return the merit of a solved state, on the rows that it calibrates by."""
    solver = state.whole_solver
    sample = state.left_out_sample
    if len(sample.rows) == 0 or solver.n_targets < 2:
        return -1.0
    scores = sample.scores * balance_factors(sample.counts, state.settings.balance)
    return merit_of(scores, sample.rows, solver.counts())


class TunedAdapter(SelfTuning[AdapterState], RAILAdapter):
    """Always equals its adapter at the settings that it reports."""

    @property
    def balance_(self) -> float:
        """The exponent in use that evens out class sizes."""
        return self._tuning.chosen.balance

    def _settings(self) -> Settings:
        self._given_grid()  # which checks the candidates
        return super()._settings()

    def _balance(self) -> float:
        return self.balance_

    def _search(
        self, state: AdapterState, batch: Batch | None, former: Tuning, n_rows: int
    ) -> Tuning:
        """Choose settings on a sample of the kept rows and `batch`, which are `n_rows` in all."""
        settings = self._settings_at(TYPICAL)
        return tune(
            _sample(state, batch, settings.row_format(state.device)),
            _trial_on,
            settings,
            state.solver.emptied(),
            self._given_grid(),
            chooses_weights=self.part_weights is None and hasattr(self, "gammas"),
            former=former,
            n_rows=n_rows,
        )

    def _with_less_penalty(self, state: AdapterState) -> AdapterState:
        """Lower a newly tuned alpha tenfold, up to twice, while the model on landmarks gains by it.

        The search saw a plain dual on a few rows of each class, which needs more of a penalty.
        """
        if state.landmarks is None:
            return state
        tuning, given = cast(Tuning, state.tuning), self._given_grid().alphas
        best, merits = tuning.chosen, {tuning.chosen: _merit(state)}
        for wanted in (best.alpha / 10, best.alpha / 100):
            alpha = given[nearest(given, wanted)] if given else float(f"{wanted:.6g}")
            candidate = best._replace(alpha=alpha)
            if candidate in merits:
                continue
            try:
                lower = _updates.refitted(state, self._settings_at(candidate))
            except ValueError:  # the sums have too few digits for it
                break
            merits[candidate] = _merit(lower)
            if merits[candidate] <= merits[best]:
                break
            state, best = lower, candidate
        return replace(state, tuning=Tuning(best, tuning.n_rows, tuple(merits.items())))

    def _tuned(self, state: AdapterState, batch: Batch | None) -> AdapterState:
        """Tune on the kept rows and `batch`, if they have doubled since the last time."""
        n_rows = len(state.rows.kept) + (0 if batch is None else len(batch))
        tuning = cast(Tuning, state.tuning)
        if n_rows and n_rows >= 2 * tuning.n_rows:
            tuning = self._search(state, batch, tuning, n_rows)
            settings = self._settings_at(tuning.chosen)
            if settings.wants_landmarks(n_rows, len(state.labels)):  # choose those again too
                state = replace(_updates.unsolved(state, settings), tuning=tuning)
                # With a batch it is solved once, when that is learned.
                return state if batch else self._with_less_penalty(_updates.solved(state))
            if state.landmarks:
                state = _updates.solved(_updates.unsolved(state, settings))
        return replace(_updates.refitted(state, self._settings_at(tuning.chosen)), tuning=tuning)

    def _new_state(self, columns: Columns) -> AdapterState:
        return replace(super()._new_state(columns), tuning=UNTUNED)

    def _learned(self, state: AdapterState, batch: Batch, details: Details) -> AdapterState:
        if not state.has_rows:  # what it chose for rows that are gone says nothing of these
            state = replace(state, tuning=UNTUNED)
        # Solving again drops the labels that have no rows, and the batch's have none yet.
        waiting = state.with_every_label_declared()
        tuned = replace(self._tuned(waiting, batch), declared=state.declared)
        learned = super()._learned(tuned, replace(batch, format=tuned.row_format), details)
        return learned if tuned.tuning is state.tuning else self._with_less_penalty(learned)

    def _absorb(self, ours: AdapterState, theirs: AdapterState) -> None:
        if not hasattr(self, "state_"):  # then it starts from their choice
            settings = self._settings_at(cast(Tuning, theirs.tuning).chosen)
            ours = replace(_updates.refitted(ours, settings), tuning=theirs.tuning)
        self.state_ = self._tuned(merged(ours, theirs), None)

    def _refitted(self) -> AdapterState:
        state = super()._refitted()
        if not state.keeps_every_row:
            grid = self._given_grid()
            if len(grid.alphas) != 1 or len(grid.balances) != 1:
                raise ValueError(
                    "The model has folded rows into sums, and cannot leave those out. Give one "
                    "value in alphas, or fit it again with keep_rows=True or a larger buffer_size."
                )
            chosen = self._tuning.chosen._replace(alpha=grid.alphas[0], balance=grid.balances[0])
            state = _updates.refitted(state, self._settings_at(chosen))
            return replace(state, tuning=Tuning(chosen, self._tuning.n_rows))
        return self._tuned(replace(state, tuning=UNTUNED), None) if state.has_rows else state


class RAILDualCV(TunedAdapter, DualAdapter):
    """A `RAILDual` that chooses `alpha` and `gamma` by leave-one-out, and evens out class sizes.

    It tunes at its first update and whenever its rows have doubled, on up to 2,048 of them, for a
    smoothed balanced accuracy. In between it equals a `RAILDual` at the settings that it reports,
    and it has all of that class's methods. On landmarks it then tries smaller alphas on the whole
    model, and ``cv_results_`` lists only those. Its probabilities allow for wrong labels, and take
    the classes to be equally common, unless they are grades.

    Parameters
    ----------
    alphas : sequence of float, default=None
        Candidates for the ridge penalty; by default 1e-4 to 30, scaled to the kernel. The search
        climbs from a typical candidate to better neighbours, so it does not try them all.
    gammas : sequence of float, default=None
        Candidates for the kernel's scale; by default 1/16 to 8, scaled to the rows' length.
    balances : sequence of float, default=(0.5,)
        Candidates for `balance`. Choosing among several is no more accurate on average. Grades are
        never balanced.
    part_weights : sequence of float, default=None
        By default they are chosen too, down to zero for a part that does not help.
    kernel, degree, coef0, ordered, normalize, parts, n_landmarks, device, dtype
        As in `RAILDual`.

    Attributes
    ----------
    alpha_, gamma_, balance_ : float
        The settings in use. With one row a class, they are the typical ones.
    part_weights_ : tuple of float or None
        The same for `parts`.
    cv_results_ : dict of ndarray
        ``param_alpha``, ``param_gamma``, ``param_balance`` and ``mean_test_score``, from -1 to 1,
        of each candidate that the last tuning tried; and ``param_part_weights`` if it chose those.
    classes_, class_count_, ids_, landmarks_, n_features_in_, feature_names_in_
        As in `RAILDual`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skcl import RAILDualCV
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RAILDualCV().partial_fit(X[:300], y[:300]).partial_fit(X[300:900], y[300:900])
    >>> model.score(X[900:], y[900:]) > 0.96
    True
    """

    _tuned_names = Candidate._fields

    def __init__(
        self,
        *,
        alphas: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        balances: Sequence[float] = (0.5,),
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        ordered: Ordered = False,
        normalize: bool = True,
        parts: Sequence[int] | None = None,
        part_weights: Sequence[float] | None = None,
        n_landmarks: int | str | None = None,
        device: str = "auto",
        dtype: str = "float64",
    ) -> None:
        self.alphas = alphas
        self.gammas = gammas
        self.balances = balances
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.ordered = ordered
        self.normalize = normalize
        self.parts = parts
        self.part_weights = part_weights
        self.n_landmarks = n_landmarks
        self.device = device
        self.dtype = dtype

    @property
    def gamma_(self) -> float:
        """The kernel's scale in use."""
        return self._tuning.chosen.gamma

    @property
    def part_weights_(self) -> tuple[float, ...] | None:
        """The weight in use of each of `parts`."""
        return self.state_.settings.part_weights


class RAILPrimalCV(TunedAdapter, PrimalAdapter):
    """A `RAILPrimal` that chooses `alpha` by leave-one-out, and evens out class sizes.

    It tunes as `RAILDualCV` does, on the rows that it keeps and the batch at hand. Without
    `keep_rows`, it tunes again after a fold only for a batch that is large enough.

    Parameters
    ----------
    alphas, balances
        As in `RAILDualCV`.
    n_components, ordered, normalize, parts, part_weights, buffer_size, keep_rows
        As in `RAILPrimal`.
    random_state, n_jobs, device, dtype
        As in `RAILPrimal`.

    Attributes
    ----------
    alpha_, balance_, cv_results_
        As in `RAILDualCV`.
    classes_, class_count_, ids_, n_features_in_, feature_names_in_
        As in `RAILPrimal`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skcl import RAILPrimalCV
    >>> X, y = load_digits(return_X_y=True)
    >>> RAILPrimalCV(n_components=1000).fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.95
    True
    """

    _tuned_names = ("alpha", "balance")

    def __init__(
        self,
        *,
        alphas: Sequence[float] | None = None,
        balances: Sequence[float] = (0.5,),
        n_components: int | None = 15000,
        ordered: Ordered = False,
        normalize: bool = True,
        parts: Sequence[int] | None = None,
        part_weights: Sequence[float] | None = None,
        buffer_size: int | str = "auto",
        keep_rows: bool = False,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: str = "auto",
        dtype: str = "float64",
    ) -> None:
        self.alphas = alphas
        self.balances = balances
        self.n_components = n_components
        self.ordered = ordered
        self.normalize = normalize
        self.parts = parts
        self.part_weights = part_weights
        self.buffer_size = buffer_size
        self.keep_rows = keep_rows
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.dtype = dtype
