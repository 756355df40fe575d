"""A state without its solver, which takes no room beside a later one, and making it whole again."""

import copy
from dataclasses import replace
from typing import TypeVar, cast

from torch import Tensor

from skcl._core import full_precision, resolve_device
from skcl._linalg import Moments, PrimalSolver, Solver
from skcl._store import UNDO_STEPS, Store
from skcl.rail._corrections import reweighted
from skcl.rail._head import RAILHead, state_of
from skcl.rail._settings import folded_part, landmarks_of, same_landmarks
from skcl.rail._state import AdapterState
from skcl.rail._updates import moved_to

_UNDO_STEPS_WITH_NEW_LANDMARKS = 10  # each may have its own
_UNDO_STEPS_WITHOUT_ROWS = 3  # such a model is kept whole for each of them

HeadT = TypeVar("HeadT")


def snapshot(earlier_head: HeadT) -> HeadT:
    """Return a copy of any estimator, without what `woken` can compute again from its rows."""
    head, state = copy.copy(earlier_head), state_of(earlier_head)
    if isinstance(head, RAILHead) and state is not None and state.keeps_every_row:
        asleep = state.solver.n_held, state.solver.past_outcomes
        head._take_state(replace(state, solver=state.solver.emptied(), asleep=asleep))
    return head


def undo_steps(snapshot: object, later_head: object) -> int:
    """Return how many snapshots to keep, if the last is `snapshot` and led to `later_head`."""
    if not isinstance(later_head, RAILHead):
        return _UNDO_STEPS_WITHOUT_ROWS
    earlier, now = state_of(snapshot), state_of(later_head)
    if earlier is None and hasattr(snapshot, "state_"):
        return _UNDO_STEPS_WITHOUT_ROWS
    if now is None or earlier is None:
        return UNDO_STEPS
    if not now.settings.keep_rows and _holds_more(earlier, now):
        return 0
    if earlier.counts.any():
        return _UNDO_STEPS_WITHOUT_ROWS
    moved = landmarks_of(earlier.solver) and not same_landmarks(earlier.solver, now.solver)
    return _UNDO_STEPS_WITH_NEW_LANDMARKS if moved else UNDO_STEPS


def woken(snapshot: HeadT, later_head: object | None) -> HeadT:
    """Return the head that `snapshot` was taken of. `later_head` is the same model, later on."""
    head, state = copy.copy(snapshot), state_of(snapshot)
    if isinstance(head, RAILHead) and state is not None:
        device, later = resolve_device(head._adapter().device), state_of(later_head)
        with full_precision():
            head._take_state(_awake(state.to(device), later and later.to(device)))
    return head


def _same_gram(one: Moments, other: Moments) -> bool:
    """Compare values, as a move to another device makes a copy of each tensor."""
    ours, theirs = (
        [tensor for strip in moments.gram for tensor in (strip.diagonal, strip.left)]
        for moments in (one, other)
    )
    if len(ours) != len(theirs):
        return False
    return all(a is b or a.equal(b.to(a.device)) for a, b in zip(ours, theirs, strict=True))


def _holds_more(earlier: AdapterState, now: AdapterState) -> bool:
    """Say whether `earlier` has rows that were dropped since, or sums of its own.

    Two sums double a model's size, and their difference gives away the rows in between.
    """
    if len(earlier.rows.kept) > len(now.rows.kept):
        return True
    if earlier.solver is now.solver:
        return False
    before, after = (folded_part(state.solver.opened()) for state in (earlier, now))
    if before is None or after is None:
        return before is not None
    return not _same_gram(before.moments, after.moments)


def _added_since(state: AdapterState, later: AdapterState | None) -> Store | None:
    """Return the last rows of `later`, if those are all that sets it apart from `state`."""
    if later is None or later.settings != state.settings or not later.keeps_every_row:
        return None
    if not same_landmarks(state.solver, later.solver):
        return None
    first, added = later.rows.split(max(0, len(later.rows) - len(state.rows)))
    same = all(first.column(name) == state.rows.column(name) for name in ("id", "label", "weight"))
    # Taking most of the weight out of sums would lose digits.
    heavy = landmarks_of(state.solver) and sum(added.column("weight")) > later.counts.sum() / 2
    return added if same and not heavy else None


def _awake(state: AdapterState, later: AdapterState | None) -> AdapterState:
    """Solve again as before. It is quicker to take rows out of `later`, if that only has more."""
    if state.asleep is None:
        return state
    solver = _solved_again(replace(state, asleep=None), *state.asleep, later)
    return replace(state, solver=solver, asleep=None)


def _solved_again(
    state: AdapterState, n_held: int, past: Tensor, later: AdapterState | None
) -> Solver:
    (folded, held), added = state.rows.split(n_held), _added_since(state, later)
    solver: Solver = state.solver.opened()
    if later is not None and added is not None:
        folded_since = len(later.rows) - later.solver.n_held > len(folded)
        gone = added.column("id") + (held.column("id") if folded_since else [])
        shorter = reweighted(replace(later, declared=frozenset()), dict.fromkeys(gone, 0.0))
        solver = moved_to(shorter, state.labels).solver.opened()
        if not folded_since:
            return solver
    elif len(folded):
        solver = cast(PrimalSolver, solver).folding(state.batch_of(folded).parts("Learning"))
    if len(folded):  # what those rows scored as they were folded, which the calibration needs
        solver = cast(PrimalSolver, solver).with_outcomes(past)
    return solver.appended(state.batch_of(held).rows())
