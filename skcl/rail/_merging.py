"""Joining two models, so that a row which both have counts once."""

from dataclasses import replace

import torch
from torch import Tensor

from skcl._core import some_of
from skcl._linalg import NO_WEIGHT, Folded, PrimalSolver, Solver
from skcl._store import NO_ROWS, Row, Store
from skcl.rail._corrections import reweighted
from skcl.rail._settings import DualSettings, folded_part, refuse_summaries
from skcl.rail._state import AdapterState
from skcl.rail._updates import grown, moved_to, with_labels

# Relative distance within which two rows can be one image, embedded at two precisions.
_SAME_IMAGE = 0.15


def _shared_rows(ours: AdapterState, theirs: AdapterState) -> list[Row]:
    """Return our rows whose ids they have too, having checked that they mean the same rows."""
    shared = ours.rows.having("id", theirs.rows.column("id"))
    labels = {row.id: row.label for row in theirs.rows.having("id", [row.id for row in shared])}
    for row in shared:
        if row.label != labels[row.id]:
            raise ValueError(
                f"The row {row.id!r} is labelled {row.label!r} in one model and "
                f"{labels[row.id]!r} in the other. Use relabel or forget_ids on one of them."
            )
    mine = ours.rows.kept.only("id", labels)
    others = theirs.rows.kept.only("id", mine.column("id"))
    place = {row_id: i for i, row_id in enumerate(mine.column("id"))}
    ids = others.column("id")
    a, b = ours.batch_of(mine).rows().x[[place[i] for i in ids]], ours.batch_of(others).rows().x
    far = ((a - b).norm(dim=1) > _SAME_IMAGE * a.norm(dim=1)).tolist()
    if clashes := [row_id for row_id, differs in zip(ids, far, strict=True) if differs]:
        raise ValueError(
            f"The id {some_of(clashes)} stands for different rows in the two models. Give one "
            "model other ids with rename_ids."
        )
    return shared


def _has_nameless_rows(state: AdapterState) -> bool:
    known = sum(state.rows.column("weight"))
    return not state.settings.summarises and state.counts.sum() > known * (1 + NO_WEIGHT)


def _same_sums(a: Folded | None, b: Folded | None) -> bool:
    if a is None or b is None:
        return False
    shorter, longer = sorted((a.moments.cross, b.moments.cross), key=len)
    return torch.equal(shorter, longer[: len(shorter)]) and not longer[len(shorter) :].any()


def _to_add(ours: AdapterState, theirs: AdapterState) -> tuple[Folded | None, Store, Store]:
    """Return their sums, unless we have those; the rows in their sums; and their other rows."""
    related = not ours.origins.isdisjoint(theirs.origins)
    if theirs.keeps_every_row and not (related and _has_nameless_rows(ours)):
        return None, NO_ROWS, theirs.rows
    mine, others = (folded_part(state.solver.opened()) for state in (ours, theirs))
    summed, held = theirs.rows.split(theirs.solver.n_held)
    overlap = bool(ours.rows.split(ours.solver.n_held)[0].having("id", summed.column("id")))
    if (related or overlap) and _same_sums(mine, others):
        return None, summed, held
    if overlap or (related and (_has_nameless_rows(ours) or _has_nameless_rows(theirs))):
        raise ValueError(
            "The models have rows in common, and have folded them into sums from which they "
            "cannot be told apart, so they would count twice. Learn the new rows in a new model "
            "and merge that, or keep the rows with keep_rows=True or a larger buffer_size."
        )
    return others, summed, held


def _check_layers(ours: AdapterState, theirs: AdapterState) -> None:
    a, b = ours.solver.emptied(), theirs.solver.emptied()
    if not isinstance(a, PrimalSolver) or not isinstance(b, PrimalSolver):
        return
    if isinstance(a.layer, Tensor) and isinstance(b.layer, Tensor) and not a.layer.equal(b.layer):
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
    shared = _shared_rows(ours, theirs)
    larger = len(theirs.rows.kept) > len(ours.rows.kept)
    if isinstance(ours.settings, DualSettings) and larger and theirs.settings == ours.settings:
        # Keep their factor, and what we know of the shared images.
        known = {
            row.id: {k: v for k, v in row._asdict().items() if k != "weight"} for row in shared
        }
        smaller = replace(ours, origins=theirs.origins)
        ours, theirs = replace(ours, solver=theirs.solver, rows=theirs.rows.updated(known)), smaller
    sums, summed, others = _to_add(ours, theirs)
    labels, origins = ours.labels, ours.origins | theirs.origins
    if sums is not None:  # our rows that are in their sums; every label stays for now
        twice = {row.id: 0.0 for row in ours.rows.having("id", summed.column("id"))}
        waiting = replace(ours, declared=frozenset(labels.values.tolist()))
        ours = replace(reweighted(waiting, twice), declared=ours.declared)

    ids = ours.rows.column("id")
    new, (folded, held) = others.without("id", ids), ours.rows.split(ours.solver.n_held)

    def absorbed() -> Solver:
        if len(new) == 0 and sums is None:
            return ours.solver.opened()
        return ours.settings.absorb(ours.solver.opened(), ours.batch_of(new), sums)

    rows = folded + summed.without("id", ids) + held + new
    return grown(replace(ours, origins=origins), rows, absorbed)
