"""Learning, and solving again. Each function returns a new state, and changes none."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
import torch

from skcl._core import Labels, outcomes, some_of
from skcl._linalg import Folded, PrimalSolver, Solver
from skcl._store import NO_ROWS, Store
from skcl.rail import _landmarks
from skcl.rail._batch import Batch
from skcl.rail._groups import sample_of_groups
from skcl.rail._ids import KEEP_ROWS, made_up_ids
from skcl.rail._settings import Settings, folded_part, refuse_summaries
from skcl.rail._state import AdapterState

# Columns of `Row` for a batch, "id" among them. The batch has the labels, weights and groups.
Details: TypeAlias = Mapping[str, Sequence[Any]]


def with_labels(state: AdapterState, y: np.ndarray, declared: np.ndarray) -> AdapterState:
    """Make room for the labels of `y`, and for `declared` ones, which stay without rows."""
    labels = state.labels.extended(y).extended(declared)
    return replace(
        state,
        solver=state.solver.opened().widened(len(labels)),
        labels=labels,
        declared=state.declared.union(labels.values[labels.encode(declared)].tolist()),
    )


def _stored(state: AdapterState, batch: Batch, details: Details | None, kept: bool) -> Store:
    """Return `batch` as rows of the store. One with neither its features nor a name is left out."""
    if details is None:
        if not kept:
            return NO_ROWS
        details = {"id": made_up_ids(len(batch)), "named": [False] * len(batch)}
    columns = {**details, "label": state.labels.values.astype(object)[batch.targets].tolist()}
    if (batch.weights != 1).any():
        columns["weight"] = batch.weights.tolist()
    if batch.groups is not None:
        columns["group"] = batch.groups.tolist()
    return Store.of(batch.X if kept else None, **columns)


def _with_outcomes_by_group(state: AdapterState, solver: PrimalSolver, batch: Batch) -> Solver:
    """Score the rows that `solver` has just folded by their groups, before they are dropped."""
    sample = sample_of_groups(solver, state.batch_of(state.rows.kept).joined(batch))
    found = outcomes(sample.scores, sample.rows.targets, sample.rows.weights)
    return solver.with_outcomes(torch.cat([state.solver.past_outcomes, found]))


def learned(state: AdapterState, batch: Batch, details: Details | None) -> AdapterState:
    """Add `batch`, whose labels the state has room for."""
    if len(batch) == 0:
        return state.next(state.solver.opened(), state.rows)
    state = replace(state, origins=state.origins or frozenset([secrets.token_hex(8)]))
    settings, rows = state.settings, state.rows
    if settings.summarises:
        rows = rows.dropped + _stored(state, batch, details, kept=False) + rows.kept
        batch, details = settings.summary_of(batch), None
    if settings.keep_rows:
        rows += _stored(state, batch, details, kept=True)
        return grown(state, rows, lambda: settings.learn(state.solver.opened(), batch))
    solver = settings.learn(state.solver.opened(), batch)
    if solver.n_held == 0 and (batch.groups is not None or state.grouped):
        solver = _with_outcomes_by_group(state, cast(PrimalSolver, solver), batch)
    return state.next(solver, rows + _stored(state, batch, details, kept=solver.n_held > 0))


def grown(state: AdapterState, rows: Store, learn: Callable[[], Solver]) -> AdapterState:
    """Return the state with more `rows`: by `learn`, unless those call for new landmarks."""
    if _landmarks.are_due(larger := replace(state, rows=rows)):
        return solved(unsolved(larger, state.settings))
    return _landmarks.kept_up(state.next(learn(), rows))


def unsolved(state: AdapterState, settings: Settings) -> AdapterState:
    """Return the state's rows under `settings`, with a solver that has learned nothing."""
    solver = state.start(settings, state.columns, state.solver.device).solver.opened()
    return replace(state, settings=settings, solver=solver.widened(len(state.labels)))


def solved(state: AdapterState) -> AdapterState:
    """Let a solver that has learned nothing learn the state's kept rows."""
    solver = _landmarks.new_solver(state) if _landmarks.are_due(state) else state.solver.opened()
    solver = solver.widened(len(state.labels))
    if len(kept := state.rows.kept):
        solver = state.settings.learn(solver, state.batch_of(kept))
    return state.next(solver, state.rows)


def _refolded(solver: PrimalSolver, folded: Folded, alpha: float) -> Solver:
    again = Folded.of(folded.moments, alpha, solver.layer, folded.outcomes)
    return replace(solver.head(0), alpha=alpha, folded=again).appended(solver.held)


def refitted(state: AdapterState, settings: Settings) -> AdapterState:
    """Return the state that the same rows give under other `settings`."""
    before, now = state.settings.lasting(), settings.lasting()
    changed = {name for name in now if now[name] != before[name]}
    if not changed:
        dropping = state.settings.keep_rows and not settings.keep_rows
        state = replace(state, settings=settings)
        return state.next(state.solver.opened(), state.rows) if dropping else state
    if "normalize" in changed and state.settings.normalize:
        raise ValueError("The rows are held at unit length, so normalize=False needs a new fit.")
    if changed & {"normalize", "prototypes", "n_prototypes"}:
        refuse_summaries(state.settings, "refit with other summaries")
    old, state = state, replace(state, settings=settings)
    if changed == {"alpha"} and isinstance(old.solver.emptied(), PrimalSolver):
        solver = old.solver.opened()
        assert isinstance(solver, PrimalSolver)
        if (folded := folded_part(solver)) is not None:
            return state.next(_refolded(solver, folded, settings.alpha), state.rows)
        return solved(replace(state, solver=replace(solver.emptied(), alpha=settings.alpha)))
    if not old.keeps_every_row and not old.settings.summarises:
        raise ValueError(
            f"The model has folded rows into sums that depend on {some_of(sorted(changed))}, so "
            f"that needs a new fit. {KEEP_ROWS}"
        )
    state = unsolved(state, settings)
    if not settings.summarises or old.settings.summarises:
        return solved(state)
    empty = replace(state, rows=state.rows.without_features())
    return learned(empty, state.batch_of(state.rows), None)


def moved_to(state: AdapterState, labels: Labels) -> AdapterState:
    """Give the state's targets the indices that they have in `labels`, which include its own."""
    moves = state.indices(labels.encode(state.labels.values))
    return replace(
        state, solver=state.solver.opened().retargeted(moves, len(labels)), labels=labels
    )
