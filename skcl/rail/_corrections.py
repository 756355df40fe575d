"""Forgetting and relabelling. Each function returns a new state, and changes none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from skcl._core import ByLabel, Label, some_of, to_numpy, to_tensor
from skcl._linalg import NO_WEIGHT, NotHeld, PrimalSolver, Rows, subtract
from skcl._store import Store
from skcl.rail import _landmarks
from skcl.rail._batch import Batch
from skcl.rail._ids import KEEP_ROWS, kept_rows
from skcl.rail._settings import landmarks_of, refuse_summaries
from skcl.rail._state import AdapterState
from skcl.rail._updates import solved, unsolved, with_labels


def _not_held(state: AdapterState, rows: Rows) -> ValueError:
    label = state.labels.values[int(rows.targets[0])].item()
    return ValueError(
        f"The model does not hold {len(rows)} of these rows (the first is labelled {label!r}), "
        "or holds them with less weight. Pass the rows, labels and weights as they were "
        "learned. Nothing was forgotten."
    )


def _folded_and_held(state: AdapterState, ids: Mapping[str, object]) -> tuple[Store, list[str]]:
    """Return the kept rows among `ids` that the solver has folded, and the ids that it holds."""
    folded, held = state.rows.split(state.solver.n_held)
    return folded.kept.only("id", ids), held.column("id")


def _with_weights(rows: Store, weights: Mapping[str, float]) -> Store:
    rows = rows.without("id", [i for i, weight in weights.items() if weight == 0])
    return rows.updated({i: {"weight": weight} for i, weight in weights.items() if weight})


def reweighted(
    state: AdapterState, weights: Mapping[str, float], dropped: Rows | None = None
) -> AdapterState:
    """Give rows less weight, or none. `dropped` is to be taken out too, from the folded sums."""
    solver, (folded, held) = state.solver.opened(), _folded_and_held(state, weights)
    pairs = zip(held, solver.weights.tolist(), strict=True)
    remaining = to_tensor(np.array([weights.get(i, old) for i, old in pairs]), solver.device)
    batch = state.batch_of(folded)
    taken = batch.weights - [weights[i] for i in folded.column("id")]
    unheld = Rows.joined([replace(batch, weights=taken).rows(), *([dropped] if dropped else [])])
    try:
        solver = solver.without(remaining, unheld)
    except NotHeld as error:
        raise _not_held(state, error.args[0]) from error.__cause__
    rows = _with_weights(state.rows, weights)
    if rows.dropped.blocks:  # those of a class that is gone
        emptied = (state.counts > 0) & (to_numpy(solver.counts()) == 0)
        rows = rows.without("label", state.labels.values[emptied].tolist())
    return state.next(solver, rows)


def _removed(
    state: AdapterState, weights: Mapping[str, float], dropped: Rows | None = None
) -> AdapterState:
    """As `reweighted`, and no landmark keeps anything of a row that is gone."""
    if landmarks_of(state.solver) is None:
        return reweighted(state, weights, dropped)
    after = replace(state, rows=_with_weights(state.rows, weights))
    taken = sum(row.weight - weights[row.id] for row in state.rows.having("id", weights))
    gone = state.rows.only("id", [i for i, weight in weights.items() if weight == 0])
    if taken <= state.counts.sum() / 2 and not _landmarks.are_due(after):
        with suppress(ValueError):  # what is left of the sums is lost in their rounding
            return _landmarks.kept_up(reweighted(state, weights), state.batch_of(gone))
    return solved(unsolved(after, state.settings))


def _less(weight: float, taken: float) -> float:
    return float(weight - taken) if weight - taken > NO_WEIGHT * taken else 0.0


def forgotten(state: AdapterState, batch: Batch, ids: Sequence[str] | None) -> AdapterState:
    """Remove `batch`. A row is found by its id if the model has that, or else by its features."""
    refuse_summaries(state.settings, "forget")
    named = {row.id: row for row in state.rows.having("id", ids or [])}
    dropped = {row.id for row in state.rows.dropped.having("id", named)}
    labels = state.labels.values[batch.targets].tolist()
    weights: dict[str, float] = {}  # that remain
    left, from_sums = batch.weights.copy(), np.zeros(len(batch))
    for at, row_id in enumerate(ids or []):
        if row_id in named and named[row_id].label == labels[at]:
            weight = weights.get(row_id, named[row_id].weight)
            taken = min(weight, left[at])
            weights[row_id], left[at] = _less(weight, taken), _less(left[at], taken)
            from_sums[at] = taken if row_id in dropped else 0

    alike = state.rows.kept.only("label", np.array(labels, object)[left > 0])
    before = np.array([weights.get(row.id, row.weight) for row in alike])
    removed = replace(batch, weights=left).rows()
    after, unmatched = subtract(replace(state.batch_of(alike), weights=before).rows(), removed)
    changes = zip(alike.column("id"), before.tolist(), after.tolist(), strict=True)
    weights |= {row_id: new for row_id, old, new in changes if new != old}
    if unmatched.any() and state.keeps_every_row:
        raise _not_held(state, removed[unmatched > 0])
    rest = replace(removed, weights=unmatched + to_tensor(from_sums, unmatched.device))
    return _removed(state, weights, rest[rest.weights > 0])


def without_ids(state: AdapterState, ids: Sequence[str]) -> AdapterState:
    refuse_summaries(state.settings, "forget_ids")
    return _removed(state, dict.fromkeys(kept_rows(state.rows, ids), 0.0))


def without_classes(state: AdapterState, labels: np.ndarray) -> AdapterState:
    """Remove `labels`, with all of their rows."""
    weight = state.counts[np.unique(state.labels.encode(labels))].sum()
    rows = state.rows.kept.having("label", labels.tolist())
    if weight > sum(row.weight for row in rows) * (1 + NO_WEIGHT):
        raise ValueError(
            "RAILPrimal cannot forget a class exactly once it has dropped rows of it, because it "
            f"sums the rows of all classes together. Pass them to forget(X, y). {KEEP_ROWS}"
        )
    state = replace(state, declared=state.declared.difference(labels.tolist()))
    return _removed(state, {row.id: 0.0 for row in rows})


def relabelled(state: AdapterState, ids: Sequence[str], y: np.ndarray) -> AdapterState:
    """Give the kept rows `ids` the labels `y`."""
    refuse_summaries(state.settings, "relabel")
    kept_rows(state.rows, ids)
    state = with_labels(state, y, y[:0])
    targets = state.labels.encode(y).tolist()
    wanted = dict(zip(ids, targets, strict=True))
    if torn := {i for i, target in zip(ids, targets, strict=True) if wanted[i] != target}:
        raise ValueError(f"The id {some_of(torn)} is given two labels.")
    solver, (folded, held) = state.solver.opened(), _folded_and_held(state, wanted)
    pairs = zip(held, solver.targets.tolist(), strict=True)
    solver = solver.relabelled(state.indices(np.array([wanted.get(i, old) for i, old in pairs])))
    if len(folded):
        new = state.indices(np.array([wanted[i] for i in folded.column("id")]))
        solver = cast(PrimalSolver, solver).with_folded_relabelled(
            state.batch_of(folded).rows(), new
        )
    names = state.labels.values.tolist()
    changes = {row_id: {"label": names[target]} for row_id, target in wanted.items()}
    return _landmarks.kept_up(state.next(solver, state.rows.updated(changes)))


def renamed(state: AdapterState, mapping: ByLabel[Label]) -> AdapterState:
    """Change labels, all at once."""
    labels, moves = state.labels.renamed(mapping)
    with_rows = moves[state.counts > 0]
    if len(set(with_rows)) < len(with_rows):
        refuse_summaries(state.settings, "joining classes")
    names = dict(zip(state.labels.values.tolist(), labels.values[moves].tolist(), strict=True))
    solver = state.solver.opened().retargeted(state.indices(moves), len(labels))
    state = replace(state, declared=frozenset(names[label] for label in state.declared))
    return state.next(solver, state.rows.with_labels_renamed(names), labels)
