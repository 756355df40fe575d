"""Learning, and solving again. Each function returns a new state, and changes none."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from skcl._core import Labels, some_of
from skcl._linalg import PrimalSolver, Solver
from skcl._store import NO_ROWS, Store
from skcl.rail import _landmarks
from skcl.rail._batch import Batch
from skcl.rail._groups import sample_of_groups
from skcl.rail._ids import KEEP_ROWS, made_up_ids
from skcl.rail._prototypes import summarise
from skcl.rail._settings import DualSettings, Settings, refuse_summaries
from skcl.rail._state import AdapterState

# Columns of `Row` for a batch, which itself has the labels, weights and groups. Without "id" the
# rows get made-up ones.
Details: TypeAlias = Mapping[str, Sequence[Any]]


def with_labels(state: AdapterState, y: np.ndarray, declared: np.ndarray) -> AdapterState:
    """Make room for the labels of `y`, of which the `declared` ones stay without rows."""
    labels = state.labels.extended(y)
    return replace(
        state,
        solver=state.whole_solver.widened(len(labels)),
        labels=labels,
        declared=state.declared.union(labels.values[labels.encode(declared)].tolist()),
    )


def moved_to(state: AdapterState, labels: Labels) -> AdapterState:
    """Give the state's targets the indices that they have in `labels`, which include its own."""
    new_targets = state.indices(labels.encode(state.labels.values))
    solver = state.whole_solver.retargeted(new_targets, len(labels))
    return replace(state, solver=solver, labels=labels)


def learned(state: AdapterState, batch: Batch, details: Details) -> AdapterState:
    """Add `batch`, whose labels the state has room for."""
    if len(batch) == 0:
        return state.next(state.whole_solver, state.rows)
    state = replace(state, origins=state.origins or frozenset([secrets.token_hex(8)]))
    settings, rows = state.settings, state.rows
    if settings.summarises:
        rows = rows.dropped + _stored(state, batch, details, with_features=False) + rows.kept
        batch, details = summarise(batch, cast(DualSettings, settings)), {}
    if settings.keep_rows:
        rows += _stored(state, batch, details, with_features=True)
        return grown(state, rows, lambda: settings.learn(state.whole_solver, batch))
    solver = settings.learn(state.whole_solver, batch)
    is_held = solver.n_held > 0
    if not is_held and (batch.groups is not None or state.grouped):
        # Score the rows that it has just folded by their groups, before they are dropped.
        sample = sample_of_groups(solver, state.batch_of(rows.kept).joined(batch))
        solver = cast(PrimalSolver, solver).remembering(state.solver.past_outcomes, sample)
    return state.next(solver, rows + _stored(state, batch, details, is_held))


def _stored(state: AdapterState, batch: Batch, details: Details, with_features: bool) -> Store:
    """Return `batch` as rows of the store. One with neither its features nor a name is left out."""
    if not details:
        if not with_features:
            return NO_ROWS
        details = {"id": made_up_ids(len(batch)), "named": [False] * len(batch)}
    columns = {**details, "label": state.labels.values.astype(object)[batch.targets].tolist()}
    if (batch.weights != 1).any():
        columns["weight"] = batch.weights.tolist()
    if batch.groups is not None:
        columns["group"] = batch.groups.tolist()
    return Store.of(batch.X if with_features else None, **columns)


def grown(state: AdapterState, rows: Store, learn: Callable[[], Solver]) -> AdapterState:
    """Return the state with more `rows`: by `learn`, unless those call for new landmarks."""
    larger = replace(state, rows=rows)
    if _landmarks.are_due(larger):
        return solved(unsolved(larger, state.settings))
    return _landmarks.kept_up(state.next(learn(), rows))


def unsolved(state: AdapterState, settings: Settings) -> AdapterState:
    """Return the state's rows under `settings`, with a solver that has learned nothing."""
    solver = state.start(settings, state.columns, state.device).whole_solver
    return replace(state, settings=settings, solver=solver.widened(len(state.labels)))


def solved(state: AdapterState) -> AdapterState:
    """Let a solver that has learned nothing learn the state's kept rows."""
    solver = _landmarks.new_solver(state) if _landmarks.are_due(state) else state.whole_solver
    solver = solver.widened(len(state.labels))
    kept = state.rows.kept
    if len(kept):
        solver = state.settings.learn(solver, state.batch_of(kept))
    return state.next(solver, state.rows)


def refitted(state: AdapterState, settings: Settings) -> AdapterState:
    """Return the state that the same rows give under other `settings`."""
    former = state.settings
    before, now = former.lasting(), settings.lasting()
    changed = {name for name in now if now[name] != before[name]}
    if changed <= {"ordered"}:  # which only reads the solver's scores in another way
        state = replace(state, settings=settings)
        drops_rows = former.keep_rows and not settings.keep_rows
        return state.next(state.whole_solver, state.rows) if drops_rows or changed else state
    if former.normalize and not settings.normalize:
        raise ValueError("The rows are held at unit length, so normalize=False needs a new fit.")
    if changed & {"normalize", "prototypes", "n_prototypes"}:
        refuse_summaries(former, "refit with other summaries")
    if changed == {"alpha"} and isinstance(state.solver.emptied(), PrimalSolver):
        return _with_new_alpha(replace(state, settings=settings))
    if not state.keeps_every_row and not former.summarises:
        raise ValueError(
            f"The model has folded rows into sums that depend on {some_of(sorted(changed))}, so "
            f"that needs a new fit. {KEEP_ROWS}"
        )
    state = unsolved(state, settings)
    if settings.summarises and not former.summarises:
        only_listed = replace(state, rows=state.rows.without_features())
        return learned(only_listed, state.batch_of(state.rows), {})
    return solved(state)


def _with_new_alpha(state: AdapterState) -> AdapterState:
    """Bring a primal or landmarks to the alpha of the settings. The layer and the sums stay."""
    solver, sums, alpha = cast(PrimalSolver, state.whole_solver), state.sums, state.settings.alpha
    if sums is None:
        return solved(replace(state, solver=replace(solver.emptied(), alpha=alpha)))
    without_buffer = replace(solver, alpha=alpha).with_sums(sums.moments)
    return state.next(without_buffer.appended(solver.held), state.rows)
