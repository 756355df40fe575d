"""The one way in which a model changes, and the way back.

A change is a function from a state to a `Change`. It alters nothing, so one that fails or is
interrupted leaves the model as it was. `committed` adds it to the history with the state that it
started from, which is all that `undone` needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from skcl._core import Part
from skcl._images import Picture
from skcl._similarity import FEWEST_IMAGES
from skcl._store import UNDO_STEPS, Row, Store
from skcl.classifier._adapted import without_stale_adaptation
from skcl.classifier._good_parts import (
    with_patches,
    with_patches_after_forgetting,
    without_stale_patches,
)
from skcl.classifier._history import History, HistoryEntry
from skcl.classifier._image_rows import count_images
from skcl.classifier._state import ModelState
from skcl.rail import adapter_of, snapshot, undo_steps, woken

_ONLY_ADDING = ("learn", "label", "confirm", "merge", "calibrate")
_BRINGING_IMAGES = ("learn", "label", "relabel", "rename", "merge", "refit")  # to some class


@dataclass(frozen=True)
class Change:
    """A new state, and what there is to say of the way to it."""

    state: ModelState
    entry: HistoryEntry | None  # None if nothing is worth an entry
    report: Any = None
    erased: Sequence[Row] = ()  # images of which nothing may be kept, so there is no way back
    pictures: Sequence[Picture] = ()  # that were learned, and may have no file


def rows_lost(before: Store, after: Store) -> list[Row]:
    """Return the rows that only `before` has, without reading the blocks that both share."""
    old = Store(tuple(block for block in before.blocks if block not in after.blocks))
    new = Store(tuple(block for block in after.blocks if block not in before.blocks))
    return old.having("id", set(old.column("id")).difference(new.column("id")))


def committed(before: ModelState, change: Change) -> ModelState:
    """Return the state after `change`, with its entry and the way back to `before`."""
    state, history = without_stale_patches(change.state), before.history
    action = None if change.entry is None else change.entry.action
    # Any first answer on the Label page makes one class, and its file stays there to be read later.
    if action in _BRINGING_IMAGES and (action != "label" or len(state.rows) >= FEWEST_IMAGES):
        state = with_patches(state, change.pictures)
    elif action == "forget":
        state = with_patches_after_forgetting(state)
    state = state.with_caches(before.caches)
    if change.entry is not None:
        ways_back: tuple[Part[ModelState], ...] = ()
        if action != "forget" and not change.erased:
            patches = before.patches.changed()  # without their judge
            earlier = replace(
                before, head=snapshot(before.head), patches=patches, history=History()
            )
            n_steps = undo_steps(earlier.head, state.head)
            ways_back = (*history.ways_back, Part(earlier))[-n_steps:] if n_steps else ()
        history = History((*history.entries, change.entry), ways_back)
    return replace(state, history=replace(history, rows=state.rows))


def with_first_entry(state: ModelState) -> ModelState:
    """Give a model that has learned without a history one entry for it all."""
    entries: tuple[HistoryEntry, ...] = ()
    if state.classes:
        last_day = max(filter(None, state.rows.column("date")), default=None)
        entries = (HistoryEntry("learn", None, last_day, state.n_images()),)
    return replace(state, history=History(entries, rows=state.rows))


def with_direct_changes(state: ModelState) -> ModelState:
    """Add an entry if a user has changed ``head_`` itself. That may have removed an image."""
    rows, history = state.rows, state.history
    if rows is history.rows or not (rows or history.rows):
        return state
    changed = rows_lost(history.rows, rows) or rows_lost(rows, history.rows)
    entry = HistoryEntry.now("edit", count_images(changed))
    state = without_stale_patches(without_stale_adaptation(state))
    return replace(state, history=History((*history.entries, entry), rows=state.rows))


def former_holdouts(state: ModelState) -> list[Store]:
    """Return the rows of the holdouts that `undo` could bring back."""
    history = state.history
    steps = zip(reversed(history.entries), reversed(history.ways_back), strict=False)
    return [before.value.holdout_rows for entry, before in steps if entry.action == "calibrate"]


def _require_way_back(history: History) -> None:
    if not history.entries:
        raise ValueError("There is nothing to undo.")
    action = history.entries[-1].action
    if action == "forget":
        raise ValueError(
            "The last change was a forget, which cannot be undone: the model keeps nothing of "
            "a forgotten image. To have it back, learn it again with --relearn (relearn=True in "
            "Python)."
        )
    if not history.ways_back:
        raise ValueError(
            f"The last change, a {action}, cannot be undone. The model keeps the way back "
            f"from its last {UNDO_STEPS} changes, or fewer if it keeps no rows or has new "
            "landmarks. It keeps none from one that removed an image, was made without a "
            "history, or changed the sums of a primal without rows. forget can remove images."
        )


def undone(state: ModelState) -> ModelState:
    """Return the state from before the last entry."""
    history = state.history
    _require_way_back(history)
    action = history.entries[-1].action
    earlier = history.ways_back[-1].value.with_caches(state.caches)
    earlier = earlier.on_device(adapter_of(state.head).device)
    only_added = action in _ONLY_ADDING
    earlier = earlier.with_head(woken(earlier.head, state.head if only_added else None))

    # The encoder and the cache may have moved since, and they stay where they are now.
    ours, theirs = state.known_encoder, earlier.known_encoder
    if state.encoder is not None:
        if action != "refit" or (ours and theirs and ours.agrees_with(theirs)):
            earlier_part = earlier.adaptation
            earlier = earlier.with_encoder(state.encoder).with_adaptation(earlier_part)
        else:
            earlier = earlier.with_settings(cache_dir=state.encoder.cache_dir)
    history = History(history.entries[:-1], history.ways_back[:-1], earlier.rows)
    return replace(earlier, history=history)
