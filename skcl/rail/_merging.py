"""Joining two models, so that a row which both have counts once."""

from dataclasses import replace

import numpy as np
import torch

from skcl._core import some_of
from skcl._linalg import NO_WEIGHT, Folded, PrimalSolver
from skcl.rail._settings import DualSettings, folded_part, refuse_summaries
from skcl.rail._state import AdapterState
from skcl.rail._updates import ids_after, moved_to, with_labels

# Relative distance within which two rows can be one image, embedded at two precisions.
_SAME_IMAGE = 0.15


def _shared_ids(ours: AdapterState, theirs: AdapterState) -> set[str]:
    """Return the ids that both models have, having checked that they mean the same rows."""
    mine, others = ours.rows_by_id(), theirs.rows_by_id()
    shared = [value for value in mine if value in others]
    for value in shared:
        if mine[value][0] != others[value][0]:
            raise ValueError(
                f"The row {value!r} is labelled {mine[value][0]!r} in one model and "
                f"{others[value][0]!r} in the other. Use relabel or forget_ids on one of them."
            )
    held = [v for v in shared if v in ours.ids.position and v in theirs.ids.position]
    if held:
        a, b = (s.solver.held.x[s.indices(s.ids.positions(held))] for s in (ours, theirs))
        far = ((a - b).norm(dim=1) > _SAME_IMAGE * a.norm(dim=1)).tolist()
        if clashes := [value for value, differs in zip(held, far, strict=True) if differs]:
            raise ValueError(
                f"The id {some_of(clashes)} stands for different rows in the two models. Give one "
                "model other ids with rename_ids."
            )
    return set(shared)


def _has_nameless_rows(state: AdapterState, folded: Folded | None) -> bool:
    named = sum(weight for _, weight in state.ids.summed.values())
    return folded is not None and float(folded.moments.counts.sum()) > named * (1 + NO_WEIGHT)


def _same_sums(a: Folded | None, b: Folded | None) -> bool:
    if a is None or b is None:
        return False
    shorter, longer = sorted((a.moments.cross, b.moments.cross), key=len)
    return torch.equal(shorter, longer[: len(shorter)]) and not longer[len(shorter) :].any()


def _sums_to_add(ours: AdapterState, theirs: AdapterState) -> Folded | None:
    """Return their folded rows, unless those are ours too. Refuse sums that overlap in part."""
    mine, others = (folded_part(state.solver.opened()) for state in (ours, theirs))
    related = not ours.ids.origins.isdisjoint(theirs.ids.origins)
    overlap = not ours.ids.summed.keys().isdisjoint(theirs.ids.summed)
    if (related or overlap) and _same_sums(mine, others):
        return None
    nameless = _has_nameless_rows(ours, mine) or _has_nameless_rows(theirs, others)
    if overlap or (related and nameless):
        raise ValueError(
            "The models have rows in common, and have folded them into sums from which they "
            "cannot be told apart, so they would count twice. Learn the new rows in a new model "
            "and merge that, or keep the rows with a larger buffer_size."
        )
    return others


def _check_layers(ours: AdapterState, theirs: AdapterState) -> None:
    a, b = ours.solver, theirs.solver
    if not isinstance(a, PrimalSolver) or not isinstance(b, PrimalSolver):
        return
    if a.layer is not None and b.layer is not None and not torch.equal(a.layer, b.layer):
        raise ValueError(
            "The models have different random layers. Give both the same integer random_state."
        )


def merged(ours: AdapterState, theirs: AdapterState) -> AdapterState:
    """Return the state of both models' rows, under our settings."""
    if not ours.columns.agrees_with(theirs.columns):
        raise ValueError("Only models with the same feature columns can be merged.")
    declared = theirs.labels.values[[v in theirs.declared for v in theirs.labels.values.tolist()]]
    ours = with_labels(ours, theirs.labels.values, declared)
    theirs = moved_to(theirs, ours.labels)
    _check_layers(ours, theirs)
    if ((ours.counts > 0) & (theirs.counts > 0)).any():
        refuse_summaries(ours.settings, "merging models that share a class")
    shared, sums = _shared_ids(ours, theirs), _sums_to_add(ours, theirs)

    larger = len(theirs.ids.held) > len(ours.ids.held)
    if isinstance(ours.settings, DualSettings) and larger and theirs.settings == ours.settings:
        ours, theirs = replace(ours, solver=theirs.solver, ids=theirs.ids), ours  # keep its factor
    if sums is not None:  # our rows that are in their sums
        twice = [value in theirs.ids.summed for value in ours.ids.held]
        solver = ours.solver.opened()
        weights = solver.weights.masked_fill(ours.indices(np.array(twice, int)).bool(), 0)
        ids = ours.ids.keeping(not value for value in twice)
        ours = replace(ours, solver=solver.reweighted(weights), ids=ids)

    new = [i for i, value in enumerate(theirs.ids.held) if value not in shared]
    rows = theirs.solver.held[ours.indices(np.array(new, int))]
    both = replace(
        ours.ids,
        summed={**theirs.ids.summed, **ours.ids.summed},
        origins=ours.ids.origins | theirs.ids.origins,
    )
    ours, solver = replace(ours, ids=both), ours.solver.opened()
    if not new and sums is None:
        return ours.next(solver, both)
    solver = ours.settings.absorb(solver, rows, sums)
    return ours.next(solver, ids_after(ours, solver, rows, [theirs.ids.held[i] for i in new]))
