"""Changes to the rows and the tags of a `TagState`. Each leaves its ridges to be solved again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from skcl._core import (
    ByLabel,
    Label,
    Labels,
    Tagging,
    TagSet,
    check_labels,
    check_renames,
    some_of,
    with_columns,
)
from skcl._store import Store
from skcl.rail._ids import check_new, require_kept
from skcl.rail._merging import require_same_rows
from skcl.rail._tag_state import TagState


def with_tags(state: TagState, tags: Sequence[Label]) -> TagState:
    """Add those of `tags` that are new. Nobody has looked for them in the rows so far."""
    known = state.tags.values.tolist()
    new = [tag for tag in tags if str(tag) not in map(str, known)]
    if not new:
        return state
    rows = state.rows.with_tags_changed(lambda tag_set: tag_set.with_unknown(map(str, new)))
    every_tag = state.tags.extended(check_labels(new, "the tags"))
    return replace(state, tags=every_tag, rows=rows, saved_calibration=None)


def with_rows(
    state: TagState, X: np.ndarray, tagging: Tagging, details: Mapping[str, Sequence[object]]
) -> TagState:
    """Add rows. `details` are their other columns of `Row`. One without weight is left out."""
    check_new(state.rows, list(map(str, details["id"])))
    state = with_tags(state, tagging.tags)
    new = Store.of(X, **details, label=tagging.labels_among(state.tags.values.tolist()))
    return replace(state, rows=state.rows + new.without("weight", [0]))


def relabelled(state: TagState, ids: Sequence[str], tagging: Tagging) -> TagState:
    """Give rows other labels. A tag for which a matrix has no column stays as it is."""
    require_kept(state.rows, ids)
    state, given = with_tags(state, tagging.tags), dict[str, str]()
    for row_id, label in zip(ids, tagging.labels, strict=True):
        if given.setdefault(row_id, label) != label:
            raise ValueError(f"The id {row_id!r} is given two labels.")
    if tagging.columns is not None:
        for row in state.rows.having("id", ids):
            given[row.id] = with_columns(row.label, given[row.id], tagging.columns)
    changes = {row_id: {"label": label} for row_id, label in given.items()}
    return replace(state, rows=state.rows.updated(changes))


def without_tags(state: TagState, tags: np.ndarray) -> TagState:
    staying = np.delete(state.tags.values, state.tags.encode(tags))
    names = list(map(str, tags.tolist()))
    rows = state.rows.with_tags_changed(lambda tag_set: tag_set.without(names))
    return replace(state, tags=Labels(staying), rows=rows)


def renamed(state: TagState, mapping: ByLabel[Label]) -> TagState:
    tags, _ = state.tags.renamed(mapping)
    renames = check_renames(mapping)
    rows = state.rows.with_tags_changed(lambda tag_set: tag_set.renamed(renames))
    return replace(state, tags=tags, rows=rows)


def merged(ours: TagState, theirs: TagState) -> TagState:
    """Add their rows. One that both have counts once, with every cell that either knows."""
    ours = with_tags(ours, theirs.tags.values.tolist())
    theirs = with_tags(theirs, ours.tags.values.tolist())
    shared = {row.id: row for row in theirs.rows.having("id", ours.rows.column("id"))}
    changes = {}
    for row in ours.rows.having("id", shared):
        one, other = TagSet.of(row.label), TagSet.of(shared[row.id].label)
        disputed = (one.present - other.names) | (other.present - one.names)
        if disputed:
            raise ValueError(
                f"The row {row.id!r} has {some_of(sorted(disputed))} in one model and not in the "
                "other. Use relabel or forget_ids on one of them."
            )
        both = TagSet(one.present | other.present, one.unknown & other.unknown)
        changes[row.id] = {"label": str(both)}
    require_same_rows(ours, theirs.rows, shared)
    return replace(ours, rows=ours.rows.updated(changes) + theirs.rows.without("id", shared))
