"""Leaving out every row of a model that keeps them all, in parts of bounded size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from skcl._core import indices_by_value, progress_bar
from skcl._linalg import LeftOut, PrimalSolver, Solver
from skcl.rail._batch import Batch
from skcl.rail._groups import Grouping, blended_with_kin, pack_left_out
from skcl.rail._landmarks import new_solver
from skcl.rail._state import AdapterState

_PART_ROWS = 2048


def _fair_solvers(
    state: AdapterState, batch: Batch, marks: np.ndarray, kin: np.ndarray
) -> Iterator[tuple[Solver, np.ndarray]]:
    """Yield solvers of all the rows, each with a mask of those that it can score fairly.

    Rows with one number in `kin` are left out together. If one of them went into the model's own
    landmarks, they need other landmarks, which are chosen from about half of the rows or more.
    """
    is_blended = blended_with_kin(state.whole_solver, marks, kin)
    if not is_blended.all():
        yield state.whole_solver, ~is_blended
    n_turns = 2 if is_blended.mean() > 0.5 else 1
    for turn in range(n_turns):
        spared = is_blended & (kin % n_turns == turn)
        if spared.any():
            yield new_solver(state, spared).folding(batch.parts("Learning")), spared


def _by_rows(state: AdapterState, batch: Batch) -> Iterator[LeftOut]:
    marks = batch.marks()
    _, contents = np.unique(marks.astype(np.float32), return_inverse=True)
    for solver, wanted in _fair_solvers(state, batch, marks, contents):
        wanted_rows = np.flatnonzero(wanted)
        _, ranks = np.unique(contents[wanted_rows], return_inverse=True)
        for places in indices_by_value(ranks // _PART_ROWS).values():  # copies stay together
            numbers = wanted_rows[places]
            rows = batch[numbers].rows()
            left_out = cast(PrimalSolver, solver).left_out_among(rows, len(rows), lone_rows=True)
            yield replace(left_out, index=state.indices(numbers)[left_out.index])


def _by_groups(state: AdapterState, batch: Batch, lone_groups: bool) -> Iterator[LeftOut]:
    grouping = Grouping.of(batch, lone_groups or batch.groups is None)
    for solver, wanted in _fair_solvers(state, batch, grouping.marks, grouping.groups):
        for pack in grouping.packs(wanted):
            yield pack_left_out(solver, batch, pack)


def every_row_left_out(state: AdapterState, lone_groups: bool) -> Iterator[LeftOut]:
    """Yield the scores that each row gets from a model without it, its copies and its group.

    If there are groups, a class that has only one is passed over, unless `lone_groups`. So are
    the groups that trained the encoder.
    """
    n_rows = len(state.rows)
    if state.solver.n_held == n_rows and not state.grouped:
        yield state.whole_solver.left_out(n_rows, lone_rows=True)
        return
    batch = state.batch_of(state.rows)
    parts = _by_groups(state, batch, lone_groups) if state.grouped else _by_rows(state, batch)
    with progress_bar("auto", "Leaving out", n_rows, "row") as bar:
        for left_out in parts:
            yield left_out
            bar.update(len(left_out.rows))
