"""Adding other models to a model."""

from collections.abc import Sequence
from dataclasses import replace

from skcl._similarity import Patches
from skcl.classifier._adapted import on_frozen_features, without_stale_adaptation
from skcl.classifier._changes import Change, former_holdouts
from skcl.classifier._correcting import counted_once, rename
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import digests_of
from skcl.classifier._labels import renames_in_force
from skcl.classifier._recognising import has_rows_without_image
from skcl.classifier._removing import without_held_out, without_rows
from skcl.classifier._reports import MergeReport
from skcl.classifier._state import ModelState
from skcl.embedding import Prompts
from skcl.pipeline import DIFFERENT_FEATURES
from skcl.rail import corrects_rows


def _following_renames(state: ModelState, other: ModelState) -> ModelState:
    """Rename those of a model's classes that `other` has renamed."""
    classes = set(state.classes)
    mapping = {old: now for old, now in renames_in_force(other).items() if old in classes}
    return rename(state, mapping).state if mapping else state


def _with_groups_of(state: ModelState, other: ModelState) -> ModelState:
    """Give the images that have no group the one that they have in `other`."""
    if not other.rows.has_any("group") or not corrects_rows(state.head):
        return state
    groups = {row.id: row.group for row in other.rows if row.group}
    lacking = {r.id: groups[r.id] for r in state.rows.having("id", groups) if r.group is None}
    return state.with_groups(lacking)


def _both_prompts(ours: Prompts, theirs: Prompts) -> Prompts:
    return replace(
        ours,
        by_domain={**theirs.by_domain, **ours.by_domain},
        descriptions={**theirs.descriptions, **ours.descriptions},
        domains={**theirs.domains, **ours.domains},
    )


def _both_patches(ours: Patches, theirs: Patches) -> Patches:
    label = theirs.label if ours.label is None else ours.label
    return ours.changed(of_image={**theirs.of_image, **ours.of_image}, label=label)


def _merged(ours: ModelState, theirs: ModelState) -> ModelState:
    """What either model has renamed, or forgotten for good, stays so. Otherwise ours stands."""
    if not hasattr(ours.head, "merge"):
        raise ValueError("DUCT models cannot be merged. Learn the other's images instead.")
    if ours.has_tags != theirs.has_tags:
        raise ValueError("A model of tags and one of classes cannot be merged.")
    if not ours.adapted_like(theirs):
        ours, theirs = on_frozen_features(ours), on_frozen_features(theirs)
    if not ours.computes_like(theirs):
        raise ValueError(DIFFERENT_FEATURES)
    theirs = _following_renames(theirs, ours)
    ours = _following_renames(ours.tied_to_encoder(), theirs)
    state = replace(
        ours,
        head=ours.head_copy().merge(theirs.head),
        prompts=_both_prompts(ours.prompts, theirs.prompts),
        unasked=ours.unasked & theirs.unasked,
        renames={**theirs.renames, **ours.renames},
        forgotten=ours.forgotten | theirs.forgotten,
        patches=_both_patches(ours.patches, theirs.patches),
    )
    if has_rows_without_image(theirs) and theirs.precision == "exact" and ours.precision == "auto":
        state = state.with_settings(precision="exact")  # as those are recognised by their features
    added_ids = set(theirs.rows.column("id")).difference(ours.rows.column("id"))
    state = counted_once(state, dict.fromkeys(added_ids))
    state = without_rows(state, state.rows.having("digest", state.forgotten))
    state = without_held_out(state, state.holdout_rows.having("digest", state.forgotten))
    return without_stale_adaptation(_with_groups_of(state, theirs)).with_caches(theirs.caches)


def merge(before: ModelState, others: Sequence[ModelState]) -> Change:
    state = before
    for other in others:
        state = _merged(state, other)

    def forgotten_in(model: ModelState) -> set[str]:
        return digests_of(model.rows.having("digest", state.forgotten))

    forgotten_here = forgotten_in(before)
    added = state.n_images() - before.n_images() + len(forgotten_here)
    offered = sum(other.n_images() - len(forgotten_in(other)) for other in others)
    known_classes = set(before.classes)
    report = MergeReport(
        added=added,
        shared=offered - added,
        left_out=len(forgotten_here.union(*map(forgotten_in, others))),
        new_classes=[label for label in state.classes if label not in known_classes],
        removed_adapted_part=not all(state.adapted_like(model) for model in (before, *others)),
    )
    stores = before.rows, before.holdout_rows, *former_holdouts(before)
    erased = [row for rows in stores for row in rows.having("digest", state.forgotten)]
    return Change(state, HistoryEntry.now("merge", added), report, erased)
