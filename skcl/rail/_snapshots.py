"""The way back for ``undo``: a head as it was before a change.

A solver can be computed again from the rows. So the snapshot of a head that keeps its rows is
*asleep*: it has an empty solver, shares its rows with the later head, and takes almost no room.
"""

import copy
from dataclasses import replace
from typing import TypeVar, cast

import torch
from torch import Tensor

from skcl._compute import full_precision, resolve_device
from skcl._linalg import Folded, PrimalSolver, Solver
from skcl._store import UNDO_STEPS, Store
from skcl.rail._corrections import reweighted
from skcl.rail._head import RAILHead, any_state_of, state_of
from skcl.rail._state import AdapterState, Asleep
from skcl.rail._tag_state import TagState
from skcl.rail._updates import moved_to

_UNDO_STEPS_WITH_NEW_LANDMARKS = 10  # each snapshot may have its own
_UNDO_STEPS_WITHOUT_ROWS = 3  # each snapshot is a whole model

HeadT = TypeVar("HeadT")


def snapshot(earlier_head: HeadT) -> HeadT:
    """Return a copy of any estimator, without what `woken` can compute again from its rows."""
    head = copy.copy(earlier_head)
    state = any_state_of(head)
    if isinstance(state, TagState):
        cast(RAILHead, head)._take_state(state.asleep())
    elif state is not None and state.keeps_every_row:
        solver = state.solver
        asleep = Asleep(solver.n_held, solver.past_outcomes)
        cast(RAILHead, head)._take_state(replace(state, solver=solver.emptied(), asleep=asleep))
    return head


def undo_steps(snapshot: object, later_head: object) -> int:
    """Return how many snapshots to keep, if the last is `snapshot` and led to `later_head`."""
    earlier, later = state_of(snapshot), state_of(later_head)
    if earlier is None or later is None:
        both_are_rail = isinstance(snapshot, RAILHead) and isinstance(later_head, RAILHead)
        return UNDO_STEPS if both_are_rail else _UNDO_STEPS_WITHOUT_ROWS
    if not later.settings.keep_rows and _gives_away_dropped_rows(earlier, later):
        return 0
    if earlier.has_rows:  # in its solver, so it is not asleep
        return _UNDO_STEPS_WITHOUT_ROWS
    if earlier.landmarks and not _same_landmarks(earlier, later):
        return _UNDO_STEPS_WITH_NEW_LANDMARKS
    return UNDO_STEPS


def woken(snapshot: HeadT, later_head: object | None) -> HeadT:
    """Return the head that `snapshot` was taken of.

    `later_head` is the same model after it learned more, if there is one. It only saves time.
    """
    head = copy.copy(snapshot)
    state, later = any_state_of(head), state_of(later_head)
    if isinstance(state, TagState):  # it can answer, and its next update solves it again
        cast(RAILHead, head)._take_state(replace(state, is_asleep=False))
    elif state is not None and state.asleep is not None:
        rail_head = cast(RAILHead, head)
        device = resolve_device(rail_head._adapter().device)
        state = state.to(device)
        with full_precision():
            solver = _solved_again(state, later and later.to(device))
        rail_head._take_state(replace(state, solver=solver, asleep=None))
    return head


def _gives_away_dropped_rows(earlier: AdapterState, later: AdapterState) -> bool:
    """Say whether `earlier` has rows that were dropped since, or sums of other rows.

    The difference of two sums gives away the rows in between.
    """
    if len(earlier.rows.kept) > len(later.rows.kept):
        return True
    if earlier.solver is later.solver or earlier.sums is None:
        return False
    return later.sums is None or not _squares(earlier.sums).equal(_squares(later.sums))


def _squares(sums: Folded) -> Tensor:
    """Return the diagonal of F'F, which every row adds to, whatever its label."""
    return torch.cat([strip.diagonal.diagonal() for strip in sums.moments.gram]).cpu()


def _same_landmarks(one: AdapterState, other: AdapterState) -> bool:
    """Say whether two states have equal landmarks, or both have none."""
    if one.landmarks is None or other.landmarks is None:
        return one.landmarks is other.landmarks
    return one.landmarks.centres.cpu().equal(other.landmarks.centres.cpu())


def _rows_added_since(state: AdapterState, later: AdapterState) -> Store | None:
    """Return the last rows of `later`, if taking those out of its solver gives that of `state`."""
    same_problem = later.settings == state.settings and _same_landmarks(state, later)
    if not same_problem or not later.keeps_every_row:
        return None
    first_rows, added = later.rows.split(max(0, len(later.rows) - len(state.rows)))
    if any(
        first_rows.column(name) != state.rows.column(name) for name in ("id", "label", "weight")
    ):
        return None
    if state.landmarks and sum(added.column("weight")) > later.counts.sum() / 2:
        return None  # taking most of the weight out of sums would lose digits
    return added


def _solved_again(state: AdapterState, later: AdapterState | None) -> Solver:
    """Return the solver that `state` had before it fell asleep, with the same rows folded."""
    asleep = cast(Asleep, state.asleep)
    folded, held = state.rows.split(asleep.n_held)
    added = None if later is None else _rows_added_since(state, later)

    if later is None or added is None:
        solver = state.whole_solver
        if len(folded):
            solver = cast(PrimalSolver, solver).folding(state.batch_of(folded).parts("Learning"))
    elif len(later.rows) - later.solver.n_held <= len(folded):  # nothing was folded since
        return _solver_without(later, added, state)
    else:
        solver = _solver_without(later, Store(added.blocks + held.blocks), state)

    if len(folded):
        solver = cast(PrimalSolver, solver).with_outcomes(asleep.past_outcomes)
    return solver.appended(state.batch_of(held).rows())


def _solver_without(later: AdapterState, gone: Store, state: AdapterState) -> Solver:
    """Take rows out of the solver of `later`, and give it the targets of `state`."""
    undeclared = replace(later, declared=frozenset())
    shorter = reweighted(undeclared, dict.fromkeys(gone.column("id"), 0.0))
    return moved_to(shorter, state.labels).whole_solver
