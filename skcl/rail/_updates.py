"""Learning and correcting. Each function returns a new state, and changes none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skcl._core import ByLabel, Label, Labels, some_of, to_numpy, to_tensor
from skcl._linalg import NO_WEIGHT, Folded, PrimalSolver, Rows, Solver, subtract
from skcl.rail._batch import Batch
from skcl.rail._ids import RowIds, made_up_ids
from skcl.rail._prototypes import summarise
from skcl.rail._settings import (
    DualSettings,
    NotHeld,
    Settings,
    folded_part,
    refuse_summaries,
    summarises,
)
from skcl.rail._state import AdapterState


def with_labels(state: AdapterState, y: np.ndarray, declared: np.ndarray) -> AdapterState:
    """Make room for the labels of `y`, and for `declared` ones, which stay without rows."""
    labels = state.labels.extended(y).extended(declared)
    return replace(
        state,
        solver=state.solver.opened().widened(len(labels)),
        labels=labels,
        declared=state.declared.union(labels.values[labels.encode(declared)].tolist()),
    )


def ids_after(
    state: AdapterState, solver: Solver, new: Batch | Rows, ids: Sequence[str] | None
) -> RowIds:
    """Return the ids of `solver`, which is the state's with the `new` rows added."""
    if len(solver.weights):
        return state.ids.with_held(made_up_ids(len(new)) if ids is None else ids)
    before = state.ids.with_held([])
    folded = before.with_summed(before.held, state.held_labels, to_numpy(state.solver.weights))
    labels = state.labels.values[to_numpy(new.targets)]
    return replace(folded.with_summed(ids or [], labels, to_numpy(new.weights)), held=())


def learned(state: AdapterState, batch: Batch, ids: Sequence[str] | None) -> AdapterState:
    """Add `batch`, whose labels the state has room for."""
    settings, solver = state.settings, state.solver.opened()
    if len(batch) == 0:
        return state.next(solver, state.ids)
    if isinstance(settings, DualSettings) and settings.prototypes is not None:
        labels = state.labels.values[batch.targets]
        state = replace(state, ids=state.ids.with_summed(ids or [], labels, batch.weights))
        batch, ids = summarise(batch, settings.prototypes, settings.n_prototypes), None
    solver = settings.learn(solver, batch)
    return state.next(solver, ids_after(state, solver, batch, ids))


def _not_held(state: AdapterState, rows: Rows) -> ValueError:
    label = state.labels.values[int(rows.targets[0])].item()
    return ValueError(
        f"The model does not hold {len(rows)} of these rows (the first is labelled {label!r}), "
        "or holds them with less weight. Pass the rows, labels and weights as they were "
        "learned. Nothing was forgotten."
    )


def _taken_by_id(
    state: AdapterState, batch: Batch, ids: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, RowIds]:
    """Take each row's weight from the row with its id and label, as far as it goes.

    Returns the weights that remain in the held rows, those of `batch` that found no id, those
    that found a folded row's, and the ids that remain of folded rows.
    """
    held, targets = to_numpy(state.solver.weights).copy(), to_numpy(state.solver.targets)
    left, folded, summed = batch.weights.copy(), np.zeros(len(batch)), dict(state.ids.summed)
    for row, (value, target) in enumerate(zip(ids, batch.targets.tolist(), strict=False)):
        at = state.ids.position.get(value)
        if at is not None and targets[at] == target:
            taken = min(held[at], left[row])
            held[at] -= held[at] if held[at] - taken <= NO_WEIGHT * taken else taken
        elif value in summed and summed[value][0] == state.labels.values[target]:
            label, weight = summed.pop(value)
            taken = folded[row] = min(weight, left[row])
            if weight - taken > NO_WEIGHT * taken:
                summed[value] = label, float(weight - taken)
        else:
            continue
        left[row] -= left[row] if left[row] - taken <= NO_WEIGHT * taken else taken
    return held, left, folded, replace(state.ids, summed=summed)


def forgotten(state: AdapterState, batch: Batch, ids: Sequence[str] | None) -> AdapterState:
    """Remove `batch`. A row is found by its id if the model has that, or else by its features."""
    refuse_summaries(state.settings, "forget")
    solver, rows = state.solver.opened(), batch.rows()
    *parts, remaining = _taken_by_id(state, batch, ids or [])
    held, left, folded = (to_tensor(part, solver.device) for part in parts)
    weights, unmatched = subtract(replace(solver.held, weights=held), replace(rows, weights=left))
    unheld = replace(rows, weights=unmatched + folded)
    try:
        solver = state.settings.unlearn(solver, weights, unheld[unheld.weights > 0])
    except NotHeld as error:
        raise _not_held(state, error.args[0]) from error.__cause__
    return state.next(solver, remaining.keeping((weights > 0).tolist()))


def without_rows(state: AdapterState, positions: np.ndarray) -> AdapterState:
    """Remove the held rows at `positions`."""
    solver = state.solver.opened()
    weights = solver.weights.index_fill(0, state.indices(positions), 0)
    return state.next(solver.reweighted(weights), state.ids.keeping((weights > 0).tolist()))


def without_classes(state: AdapterState, labels: np.ndarray) -> AdapterState:
    """Remove `labels`, with all of their held rows."""
    gone = np.isin(to_numpy(state.solver.targets), state.labels.encode(labels))
    state = replace(state, declared=state.declared.difference(labels.tolist()))
    return without_rows(state, np.flatnonzero(gone))


def relabelled(state: AdapterState, ids: Sequence[str], y: np.ndarray) -> AdapterState:
    """Give the held rows `ids` the labels `y`."""
    refuse_summaries(state.settings, "relabel")
    positions, wanted = state.ids.positions(ids), dict(zip(ids, y.tolist(), strict=True))
    if torn := {i for i, label in zip(ids, y.tolist(), strict=True) if wanted[i] != label}:
        raise ValueError(f"The id {some_of(torn)} is given two labels.")
    state = with_labels(state, y, y[:0])
    solver = state.solver.opened()
    new = state.indices(state.labels.encode(y))
    targets = solver.targets.index_copy(0, state.indices(positions), new)
    return state.next(solver.relabelled(targets), state.ids)


def renamed(state: AdapterState, mapping: ByLabel[Label]) -> AdapterState:
    """Change labels, all at once."""
    labels, moves = state.labels.renamed(mapping)
    with_rows = moves[state.counts > 0]
    if len(set(with_rows)) < len(with_rows):
        refuse_summaries(state.settings, "joining classes")
    names = dict(zip(state.labels.values.tolist(), labels.values[moves].tolist(), strict=True))
    summed = {i: (names[label], weight) for i, (label, weight) in state.ids.summed.items()}
    solver = state.solver.opened().retargeted(state.indices(moves), len(labels))
    state = replace(state, declared=frozenset(names[label] for label in state.declared))
    return state.next(solver, replace(state.ids, summed=summed), labels)


def _refolded(solver: PrimalSolver, folded: Folded, alpha: float) -> Solver:
    again = Folded.of(folded.moments, alpha, folded.outcomes)
    return replace(solver.head(0), alpha=alpha, folded=again).appended(solver.held)


def refitted(state: AdapterState, settings: Settings) -> AdapterState:
    """Return the state that the same rows give under other `settings`."""
    before, now = state.settings.lasting(), settings.lasting()
    changed = {name for name in now if now[name] != before[name]}
    if not changed:
        return replace(state, settings=settings)
    if "normalize" in changed and state.settings.normalize:
        raise ValueError("The rows are held at unit length, so normalize=False needs a new fit.")
    if changed & {"normalize", "prototypes", "n_prototypes"}:
        refuse_summaries(state.settings, "refit with other summaries")
    # A dual needs only its rows, so its saved factor is not read.
    solver = state.solver if isinstance(settings, DualSettings) else state.solver.opened()
    if isinstance(solver, PrimalSolver) and (folded := folded_part(solver)) is not None:
        if others := sorted(changed - {"alpha"}):
            raise ValueError(
                f"The model has folded rows into sums that depend on {some_of(others)}, so that "
                "needs a new fit. A larger buffer_size would keep the rows."
            )
        state = replace(state, settings=settings)
        return state.next(_refolded(solver, folded, settings.alpha), state.ids)

    held = solver.held
    if isinstance(solver, PrimalSolver) and changed == {"alpha"}:  # keep the random layer
        empty: Solver = replace(solver.head(0), alpha=settings.alpha)
    else:
        empty = type(state).start(settings, state.columns, solver.device).solver.opened()
    ids, kept = state.ids.held, replace(state.ids, held=())
    fresh = replace(state, settings=settings, solver=empty.widened(len(state.labels)), ids=kept)
    batch = Batch(
        to_numpy(held.x), to_numpy(held.targets), to_numpy(held.weights), fresh.row_format
    )
    if summarises(state.settings):  # these are summaries already
        return fresh.next(settings.learn(fresh.solver.opened(), batch), state.ids)
    return learned(fresh, batch, ids)


def moved_to(state: AdapterState, labels: Labels) -> AdapterState:
    """Give the state's targets the indices that they have in `labels`, which include its own."""
    moves = state.indices(labels.encode(state.labels.values))
    return replace(
        state, solver=state.solver.opened().retargeted(moves, len(labels)), labels=labels
    )
