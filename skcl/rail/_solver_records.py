"""A solver as a record: what predicting needs is read at once, and the factors when needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from skcl._core import PartGone, Reader, Record, Writer, full_precision, require
from skcl._linalg import (
    DualSolution,
    Folded,
    Moments,
    Panel,
    PrimalSolution,
    PrimalSolver,
    Rows,
    SavedSolver,
    Solution,
    Solver,
    Strip,
    require_memory,
)
from skcl.rail._settings import DualSettings, PrimalSettings, Settings, folded_part


def _write_strips(strips: Sequence[Strip], out: Writer) -> list[Record]:
    return [{"left": out.array(s.left), "diagonal": out.array(s.diagonal)} for s in strips]


def _read_strips(records: list[Record], file: Reader, dtype: str, size: int) -> tuple[Strip, ...]:
    strips, start = [], 0
    for record in records:
        left = file.tensor(record["left"], dtype, [None, start])
        require(len(left), "a strip is empty")
        strips.append(Strip(left, file.tensor(record["diagonal"], dtype, [len(left)] * 2)))
        start += len(left)
    require(start == size, "a matrix is incomplete")
    return tuple(strips)


def _write_folded(folded: Folded, out: Writer) -> Record:
    return {
        "gram": _write_strips(folded.moments.gram, out),
        "cross": out.array(folded.moments.cross),
        "counts": out.array(folded.moments.counts),
        "outcomes": out.array(folded.outcomes),
        "factor": None if out.compact else _write_strips(folded.factor, out),
        "z": None if out.compact else out.array(folded.z),
    }


def _read_folded(
    record: Record, file: Reader, dtype: str, solver: PrimalSolver, counts: Tensor
) -> Folded:
    shape = [len(counts), solver.width]
    gram = _read_strips(record["gram"], file, dtype, solver.width)
    moments = Moments(gram, file.tensor(record["cross"], dtype, shape), counts)
    outcomes = file.tensor(record["outcomes"], "float64", [None, 3])
    if record["factor"] is None:
        return Folded.of(moments, solver.alpha, outcomes)
    factor = _read_strips(record["factor"], file, dtype, solver.width)
    return Folded(moments, factor, file.tensor(record["z"], dtype, shape), outcomes)


def write_solver(solver: Solver, settings: Settings, out: Writer) -> Record:
    """Return the record of `solver`."""
    system, folded = solver.system, folded_part(solver)
    record: Record = {
        "rows": out.array(solver.held.x),
        "targets": out.array(solver.targets),
        "weights": out.array(solver.weights),
        "coefficients": out.array(solver.solution.coefficients),
        "factor": None if out.compact else _write_strips(system.factor, out),
        "z": None if out.compact else [out.array(panel.z) for panel in system.panels],
    }
    if isinstance(solver, PrimalSolver) and isinstance(settings, PrimalSettings):
        drawn_again = out.compact and settings.random_state is not None
        record["layer"] = None if solver.layer is None or drawn_again else out.array(solver.layer)
        record["folded"] = None if folded is None else _write_folded(folded, out)
    return record


def _with_factor(solver: Solver, rows: Rows, record: Record, file: Reader, dtype: str) -> Solver:
    """Return `solver`, which holds no row, with `rows` and their stored factor."""
    strips, panels = _read_strips(record["factor"], file, dtype, len(rows)), []
    if isinstance(solver, PrimalSolver):
        require_memory(rows.x, len(rows) * solver.width, "The model's buffer", "Free some memory.")
        solver = replace(solver, x=rows.x)
    for strip, name in zip(strips, record["z"], strict=True):
        z = file.tensor(name, dtype, [len(strip), None])
        require(z.shape[1] <= solver.n_targets, "there are more targets than labels")
        x = rows.x[strip.span]
        # The primal's whitened features are many times the size of the rows, so not stored.
        x = solver.whitened(x)[0] if isinstance(solver, PrimalSolver) else x.clone()
        panels.append(Panel(x, strip, z))
    system = replace(solver.system, panels=tuple(panels))
    return replace(solver, system=system, targets=rows.targets, weights=rows.weights)


def _read_whole(
    record: Record, dtype: str, solver: Solver, rows: Rows, folded_counts: Tensor, file: Reader
) -> Solver:
    with full_precision(), torch.inference_mode(False):
        if isinstance(solver, PrimalSolver) and record["folded"] is not None:
            folded = _read_folded(record["folded"], file, dtype, solver, folded_counts)
            solver = replace(solver, folded=folded)
        if record["factor"] is None:
            return solver.appended(rows)
        try:
            return _with_factor(solver, rows, record, file, dtype)
        except PartGone:
            return solver.appended(rows)


def _read_layer(record: Record, file: Reader, settings: PrimalSettings, x: Tensor) -> Tensor | None:
    if record["layer"] is not None:
        return file.tensor(
            record["layer"], settings.dtype, [settings.n_components or 0, x.shape[1]]
        )
    require(settings.n_components is None or settings.random_state is not None, "no layer")
    return settings.draw_layer(x)


def read_solver(
    record: Record, file: Reader, settings: Settings, n_features: int, n_targets: int
) -> Solver | SavedSolver:
    """Return the solver that `write_solver` wrote."""
    dtype, targets = settings.dtype, file.indices(record["targets"], n_targets)
    x = file.tensor(record["rows"], dtype, [len(targets), n_features])
    rows = Rows(x, targets, file.tensor(record["weights"], "float64", [len(targets)]))
    require((rows.weights > 0).all(), "a weight is not positive")
    none, counts, folded_counts = Rows.joined([rows[:0]]), rows.counts(n_targets), rows.weights[:0]

    start: Solver
    if isinstance(settings, PrimalSettings):
        start = PrimalSolver.start(settings.alpha, _read_layer(record, file, settings, x), none)
        if record["folded"] is not None:
            folded_counts = file.tensor(record["folded"]["counts"], "float64", [None])
            require(len(folded_counts) <= n_targets, "there are more sums than labels")
            counts[: len(folded_counts)] += folded_counts
    else:
        start = settings.start(none)
    read = partial(_read_whole, record, dtype, start.widened(n_targets), rows, folded_counts)
    if record["coefficients"] is None:
        return read(file)

    width = start.width if isinstance(start, PrimalSolver) else len(rows)
    coefficients = file.tensor(record["coefficients"], dtype, [n_targets, width])
    solution: Solution
    if isinstance(settings, DualSettings):
        solution = DualSolution(settings.function, x.split(2048), coefficients)
    else:
        assert isinstance(start, PrimalSolver)
        solution = PrimalSolution(start.layer, coefficients)
    return SavedSolver(rows, counts, solution, file.later(read))
