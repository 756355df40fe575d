"""Joining two models, so that a row which both have counts once."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import torch

from skcl._core import some_of
from skcl._linalg import Folded, Solver
from skcl._store import NO_ROWS, Row, Store
from skcl.rail._corrections import reweighted
from skcl.rail._settings import DualSettings, refuse_summaries
from skcl.rail._state import AdapterState
from skcl.rail._tag_state import TagState
from skcl.rail._updates import grown, moved_to, with_labels

# Relative distance within which two rows can be one image, embedded at two precisions.
_SAME_IMAGE = 0.15


def merged(ours: AdapterState, theirs: AdapterState) -> AdapterState:
    """Return the state of both models' rows, under our settings."""
    theirs = theirs.to(ours.device)
    our_layer, their_layer = ours.random_layer, theirs.random_layer
    if our_layer is not None and their_layer is not None and not our_layer.equal(their_layer):
        raise ValueError(
            "The models have different random layers. Give both the same integer random_state."
        )
    their_labels = theirs.labels.values
    is_declared = [label in theirs.declared for label in their_labels.tolist()]
    ours = with_labels(ours, their_labels, their_labels[is_declared])
    theirs = moved_to(theirs, ours.labels)
    if ((ours.counts > 0) & (theirs.counts > 0)).any():
        refuse_summaries(ours.settings, "merging models that share a class")
    shared = _shared_rows(ours, theirs)

    can_swap = isinstance(ours.settings, DualSettings) and theirs.settings == ours.settings
    if can_swap and len(theirs.rows.kept) > len(ours.rows.kept):
        # It is less work to extend their factor. What we know of the shared images stays.
        our_facts = {row.id: row._asdict() for row in shared}
        for facts in our_facts.values():
            del facts["weight"], facts["rounded_by"]  # which go with their features
        larger = replace(ours, solver=theirs.solver, rows=theirs.rows.updated(our_facts))
        return _absorbed(larger, replace(ours, origins=theirs.origins))
    return _absorbed(ours, theirs)


def _shared_rows(ours: AdapterState, theirs: AdapterState) -> list[Row]:
    """Return our rows whose ids they have too, having checked that they mean the same rows."""
    shared = ours.rows.having("id", theirs.rows.column("id"))
    ids = [row.id for row in shared]
    their_label = {row.id: row.label for row in theirs.rows.having("id", ids)}
    for row in shared:
        if row.label != their_label[row.id]:
            raise ValueError(
                f"The row {row.id!r} is labelled {row.label!r} in one model and "
                f"{their_label[row.id]!r} in the other. Use relabel or forget_ids on one of them."
            )
    require_same_rows(ours, theirs.rows, ids)
    return shared


def require_same_rows(ours: AdapterState | TagState, their_rows: Store, ids: Iterable[str]) -> None:
    """Refuse those of the shared `ids` for which the two models have different features.

    Rows that are known to be of one image are the same, however far rounding has moved them.
    """
    their_digest = {row.id: row.digest for row in their_rows.having("id", ids)}
    ours_shared = ours.rows.kept.having("id", their_digest)
    in_doubt = [r.id for r in ours_shared if r.digest is None or r.digest != their_digest[r.id]]
    our_kept = ours.rows.kept.only("id", in_doubt)
    our_place = {row_id: place for place, row_id in enumerate(our_kept.column("id"))}
    their_kept = their_rows.kept.only("id", our_place)
    ids = their_kept.column("id")
    our_features = our_kept.features(ours.columns.count)
    our_x = ours.row_format(our_features[[our_place[row_id] for row_id in ids]])
    their_x = ours.row_format(their_kept.features(ours.columns.count))
    differs = (our_x - their_x).norm(dim=1) > _SAME_IMAGE * our_x.norm(dim=1)
    clashes = list(compress(ids, differs.tolist()))
    if clashes:
        raise ValueError(
            f"The id {some_of(clashes)} stands for different rows in the two models. Give one "
            "model other ids with rename_ids."
        )


def _absorbed(ours: AdapterState, theirs: AdapterState) -> AdapterState:
    """Add what only they have to our solver. Both have the same labels."""
    their_sums, summed, single = _what_they_bring(ours, theirs)
    if their_sums is not None:  # our rows that are in those sums would count twice
        twice = {row.id: 0.0 for row in ours.rows.having("id", summed.column("id"))}
        ours = replace(reweighted(ours.with_every_label_declared(), twice), declared=ours.declared)

    our_ids = ours.rows.column("id")
    new = single.without("id", our_ids)
    folded, held = ours.folded_and_held()
    rows = folded + summed.without("id", our_ids) + held + new

    def learn() -> Solver:
        if len(new) == 0 and their_sums is None:
            return ours.whole_solver
        return ours.settings.learn(ours.whole_solver, ours.batch_of(new), their_sums)

    return grown(replace(ours, origins=ours.origins | theirs.origins), rows, learn)


def _what_they_bring(
    ours: AdapterState, theirs: AdapterState
) -> tuple[Folded | None, Store, Store]:
    """Return their sums, unless we have those; the rows in their sums; and their other rows."""
    are_related = not ours.origins.isdisjoint(theirs.origins)
    if theirs.keeps_every_row and not (are_related and ours.has_nameless_rows):
        return None, NO_ROWS, theirs.rows
    summed, held = theirs.folded_and_held()
    our_summed, _ = ours.folded_and_held()
    sums_overlap = our_summed.having("id", summed.column("id"))
    if (are_related or sums_overlap) and _same_sums(ours.sums, theirs.sums):
        return None, summed, held
    if sums_overlap or (are_related and (ours.has_nameless_rows or theirs.has_nameless_rows)):
        raise ValueError(
            "The models have rows in common, and have folded them into sums from which they "
            "cannot be told apart, so they would count twice. Learn the new rows in a new model "
            "and merge that, or keep the rows with keep_rows=True or a larger buffer_size."
        )
    return theirs.sums, summed, held


def _same_sums(ours: Folded | None, theirs: Folded | None) -> bool:
    """Compare Y'F, of which one may have more targets, all without rows."""
    if ours is None or theirs is None:
        return False
    shorter, longer = sorted((ours.moments.cross, theirs.moments.cross), key=len)
    return torch.equal(shorter, longer[: len(shorter)]) and not longer[len(shorter) :].any()
