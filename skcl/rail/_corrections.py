"""Forgetting and relabelling. Each function returns a new state, and changes none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from skcl._compute import to_tensor
from skcl._core import ByLabel, Label, order_after_renaming, some_of, to_numpy
from skcl._linalg import NO_WEIGHT, NotHeld, PrimalSolver, Rows, subtract
from skcl._store import Store
from skcl.rail import _landmarks
from skcl.rail._batch import Batch
from skcl.rail._ids import KEEP_ROWS, require_kept
from skcl.rail._settings import refuse_summaries
from skcl.rail._state import AdapterState
from skcl.rail._updates import solved, unsolved, with_labels

NewWeights: TypeAlias = Mapping[str, float]  # what is to remain of some rows, by their ids


def _not_held(state: AdapterState, rows: Rows) -> ValueError:
    label = state.labels.values[int(rows.targets[0])].item()
    return ValueError(
        f"The model does not hold {len(rows)} of these rows (the first is labelled {label!r}), "
        "or holds them with less weight. Pass the rows, labels and weights as they were "
        "learned. Nothing was forgotten."
    )


def _ids_to_go(weights: NewWeights) -> list[str]:
    return [row_id for row_id, weight in weights.items() if weight == 0]


def _with_weights(rows: Store, weights: NewWeights) -> Store:
    lighter = {row_id: {"weight": weight} for row_id, weight in weights.items() if weight}
    return rows.without("id", _ids_to_go(weights)).updated(lighter)


def reweighted(
    state: AdapterState, weights: NewWeights, dropped: Rows | None = None
) -> AdapterState:
    """Give rows less weight, or none. `dropped` is to be taken out too, from the folded sums."""
    solver = state.whole_solver
    folded, held = state.folded_and_held()
    held_weights = list(map(weights.get, held.column("id"), solver.weights.tolist()))

    folded = folded.kept.only("id", weights)
    batch = state.batch_of(folded)
    lost_weights = batch.weights - [weights[row_id] for row_id in folded.column("id")]
    out_of_sums = replace(batch, weights=lost_weights).rows()
    if dropped:
        out_of_sums = Rows.joined([out_of_sums, dropped])
    try:
        solver = solver.without(to_tensor(held_weights, solver.device), out_of_sums)
    except NotHeld as error:
        raise _not_held(state, error.args[0]) from error.__cause__

    rows = _with_weights(state.rows, weights)
    if rows.dropped.blocks:  # those of a class that is gone must not stay listed
        is_emptied = (state.counts > 0) & (to_numpy(solver.counts()) == 0)
        rows = rows.without("label", state.labels.values[is_emptied].tolist())
    return state.next(solver, rows)


def _removed(state: AdapterState, weights: NewWeights, dropped: Rows | None = None) -> AdapterState:
    """As `reweighted`, and no landmark keeps anything of a row that is gone."""
    if state.landmarks is None:
        return reweighted(state, weights, dropped)
    after = replace(state, rows=_with_weights(state.rows, weights))
    lost_weight = sum(row.weight - weights[row.id] for row in state.rows.having("id", weights))
    if lost_weight <= state.counts.sum() / 2 and not _landmarks.are_due(after):
        gone = state.rows.only("id", _ids_to_go(weights))
        with suppress(ValueError):  # what is left of the sums is lost in their rounding
            return _landmarks.kept_up(reweighted(state, weights), state.batch_of(gone))
    return solved(unsolved(after, state.settings))


def _less(weight: float, taken: float) -> float:
    """Subtract, and leave nothing where only rounding would be left."""
    return float(weight - taken) if weight - taken > NO_WEIGHT * taken else 0.0


def forgotten(state: AdapterState, batch: Batch, ids: Sequence[str]) -> AdapterState:
    """Remove `batch`. A row is found by its id if the model has that, or else by its features."""
    refuse_summaries(state.settings, "forget")
    labels = state.labels.values[batch.targets]
    new_weights: dict[str, float] = {}
    still_to_find = batch.weights.copy()
    from_sums = np.zeros(len(batch))  # the weight of each row that only the sums have

    listed = {row.id: row for row in state.rows.having("id", ids)}
    dropped_ids = {row.id for row in state.rows.dropped.having("id", ids)}
    for at, row_id in enumerate(ids):
        if row_id in listed and listed[row_id].label == labels[at]:
            weight = new_weights.get(row_id, listed[row_id].weight)
            taken = min(weight, still_to_find[at])
            new_weights[row_id] = _less(weight, taken)
            still_to_find[at] = _less(still_to_find[at], taken)
            if row_id in dropped_ids:
                from_sums[at] = taken

    candidates = state.rows.kept.only("label", labels[still_to_find > 0].tolist())
    before = np.array([new_weights.get(row.id, row.weight) for row in candidates])
    sought = replace(batch, weights=still_to_find).rows()
    after, unmatched = subtract(replace(state.batch_of(candidates), weights=before).rows(), sought)
    for row_id, old, new in zip(candidates.column("id"), before, after.tolist(), strict=True):
        if new != old:
            new_weights[row_id] = new
    if unmatched.any() and state.keeps_every_row:
        raise _not_held(state, sought[unmatched > 0])

    dropped = replace(sought, weights=unmatched + to_tensor(from_sums, unmatched.device))
    return _removed(state, new_weights, dropped[dropped.weights > 0])


def without_ids(state: AdapterState, ids: Sequence[str]) -> AdapterState:
    refuse_summaries(state.settings, "forget_ids")
    require_kept(state.rows, ids)
    return _removed(state, dict.fromkeys(ids, 0.0))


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
    require_kept(state.rows, ids)
    state = with_labels(state, y, y[:0])
    requests = list(zip(ids, state.labels.encode(y).tolist(), strict=True))
    new_target = dict(requests)
    torn = {row_id for row_id, target in requests if new_target[row_id] != target}
    if torn:
        raise ValueError(f"The id {some_of(torn)} is given two labels.")

    solver = state.whole_solver
    folded, held = state.folded_and_held()
    held_targets = list(map(new_target.get, held.column("id"), solver.targets.tolist()))
    solver = solver.relabelled(state.indices(held_targets))
    folded = folded.kept.only("id", ids)
    if len(folded):
        targets = state.indices([new_target[row_id] for row_id in folded.column("id")])
        folded_rows = state.batch_of(folded).rows()
        solver = cast(PrimalSolver, solver).with_folded_relabelled(folded_rows, targets)

    labels = state.labels.values.tolist()
    changes = {row_id: {"label": labels[target]} for row_id, target in requests}
    return _landmarks.kept_up(state.next(solver, state.rows.updated(changes)))


def renamed(state: AdapterState, mapping: ByLabel[Label]) -> AdapterState:
    """Change labels, all at once."""
    labels, new_targets = state.labels.renamed(mapping)
    of_learned_labels = new_targets[state.counts > 0]
    if len(set(of_learned_labels)) < len(of_learned_labels):
        refuse_summaries(state.settings, "joining classes")
    new_labels = labels.values[new_targets].tolist()
    new_label = dict(zip(state.labels.values.tolist(), new_labels, strict=True))
    solver = state.whole_solver.retargeted(state.indices(new_targets), len(labels))
    ordered = order_after_renaming(state.settings.ordered, list(new_label), new_label)
    state = replace(
        state,
        labels=labels,
        settings=replace(state.settings, ordered=ordered),
        declared=frozenset(new_label[label] for label in state.declared),
    )
    return state.next(solver, state.rows.with_labels_renamed(new_label))
