"""A solver as a record: what predicting needs is read at once, and the factors when needed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from skcl._compute import CPU, from_host, full_precision
from skcl._core import Labels, PartGone, Reader, Record, Writer, check_integer, require
from skcl._linalg import (
    NO_TARGET,
    DualSolution,
    Folded,
    Landmarks,
    LandmarkSolver,
    Moments,
    Panel,
    PrimalSolver,
    Rows,
    SavedSolver,
    Solver,
    Strip,
    require_memory,
)
from skcl._store import Store
from skcl.rail._batch import Batch
from skcl.rail._coefficient_records import write_coefficients
from skcl.rail._settings import DualSettings, PrimalSettings, Settings
from skcl.runtime import read_coefficients


def _write_strips(strips: Sequence[Strip], out: Writer) -> list[Record]:
    return [{"left": out.lasting(s.left), "diagonal": out.lasting(s.diagonal)} for s in strips]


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


def _read_folded(record: Record, file: Reader, dtype: str, solver: PrimalSolver) -> Folded:
    counts = file.tensor(record["counts"], "float64", [None])
    require(len(counts) <= solver.n_targets, "there are more sums than labels")
    shape = [len(counts), solver.width]
    gram = _read_strips(record["gram"], file, dtype, solver.width)
    moments = Moments(gram, file.tensor(record["cross"], dtype, shape), counts)
    outcomes = file.tensor(record["outcomes"], "float64", [None, 3])
    if record["factor"] is None:
        return Folded.of(moments, solver.alpha, solver.layer, outcomes)
    factor = _read_strips(record["factor"], file, dtype, solver.width)
    return Folded(moments, factor, file.tensor(record["z"], dtype, shape), outcomes)


def _write_landmarks(solver: LandmarkSolver, out: Writer) -> Record:
    landmarks, probe = solver.layer, solver.probe
    arrays = ("centres", "targets", "masses", "marks", "owners")
    record: Record = {name: out.array(getattr(landmarks, name)) for name in arrays}
    record["n_rows"] = landmarks.n_rows
    record["probe"] = [out.array(array) for array in (probe.x, probe.targets, probe.weights)]
    return record


def _read_indices(name: str, file: Reader, size: int, low: int, stop: int) -> Tensor:
    indices = file.tensor(name, "int64", [size])
    require(((low <= indices) & (indices < stop)).all(), "an index is out of range")
    return indices


def _read_landmarks(
    record: Record, file: Reader, settings: DualSettings, n_features: int, n_targets: int
) -> Landmarks:
    centres = file.tensor(record["centres"], "float64", [None, n_features])
    marks = file.tensor(record["marks"], "float64", [None])
    require(len(centres) and settings.n_landmarks is not None, "the landmarks are not valid")
    return Landmarks(
        settings.function,
        centres,
        _read_indices(record["targets"], file, len(centres), NO_TARGET, n_targets),
        file.tensor(record["masses"], "float64", [len(centres)]),
        marks,
        _read_indices(record["owners"], file, len(marks), 0, len(centres)),
        check_integer("n_rows", record["n_rows"]),
    )


def _read_probe(names: list[str], file: Reader, solver: Solver) -> Rows:
    x = file.tensor(names[0], "float64", [None, solver.held.x.shape[1]])
    targets = _read_indices(names[1], file, len(x), 0, solver.n_targets)
    return Rows(x, targets, file.tensor(names[2], "float64", [len(x)]))


def write_factors(solver: Solver, out: Writer) -> Record:
    """Return the part of a record that only an update needs."""
    system = solver.system
    record: Record = {
        "factor": None if out.compact else _write_strips(system.factor, out),
        "z": None if out.compact else [out.array(panel.z) for panel in system.panels],
    }
    if isinstance(solver, PrimalSolver):
        record["folded"] = solver.folded and _write_folded(solver.folded, out)
    return record


def write_solver(solver: Solver, settings: Settings, out: Writer) -> Record:
    """Return the record of `solver`."""
    record: Record = {"n_held": solver.n_held, "counts": out.array(solver.counts())}
    record |= write_factors(solver, out)
    if isinstance(solver, LandmarkSolver):
        record["landmarks"] = _write_landmarks(solver, out)
    elif isinstance(solver, PrimalSolver):
        drawn_again = out.compact and cast(PrimalSettings, settings).random_state is not None
        record["layer"] = None if solver.layer is None or drawn_again else out.array(solver.layer)
    return record | write_coefficients(solver, settings, record, out)


def _with_factor(solver: Solver, rows: Rows, record: Record, file: Reader, dtype: str) -> Solver:
    """Return `solver`, which holds no row, with `rows` and their stored factor."""
    strips, panels = _read_strips(record["factor"], file, dtype, len(rows)), []
    if isinstance(solver, PrimalSolver):
        require_memory(rows.x, len(rows) * solver.width, "The model's buffer", solver.advice)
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


def read_factors(record: Record, file: Reader, dtype: str, solver: Solver, rows: Rows) -> Solver:
    """Return the empty `solver` with what `write_factors` wrote, holding `rows`."""
    if isinstance(solver, PrimalSolver) and record["folded"] is not None:
        solver = replace(solver, folded=_read_folded(record["folded"], file, dtype, solver))
    if isinstance(solver, LandmarkSolver):
        solver = replace(solver, probe=_read_probe(record["landmarks"]["probe"], file, solver))
    if record["factor"] is not None:
        with suppress(PartGone):
            return _with_factor(solver, rows, record, file, dtype)
    return solver.appended(rows)


def _read_layer(record: Record, file: Reader, settings: PrimalSettings, x: Tensor) -> Tensor | None:
    if record["layer"] is not None:
        return file.tensor(
            record["layer"], settings.dtype, [settings.n_components or 0, x.shape[1]]
        )
    require(settings.n_components is None or settings.random_state is not None, "no layer")
    return settings.draw_layer(x)


def _read_empty(
    record: Record, file: Reader, settings: Settings, no_rows: Rows, n_targets: int
) -> Solver:
    """Return the solver as it was before it learned anything, with its layer or landmarks."""
    if isinstance(settings, PrimalSettings):
        layer = _read_layer(record, file, settings, no_rows.x)
        return PrimalSolver.start(settings.alpha, layer, no_rows)
    if "landmarks" in record:
        width, dual = no_rows.x.shape[1], cast(DualSettings, settings)
        landmarks = _read_landmarks(record["landmarks"], file, dual, width, n_targets)
        return LandmarkSolver.on(settings.alpha, landmarks, no_rows)
    return settings.start(no_rows)


def read_solver(
    record: Record, file: Reader, settings: Settings, rows: Store, n_features: int, labels: Labels
) -> Solver | SavedSolver:
    """Return the solver that `write_solver` wrote. Only a plain dual reads its rows at once."""
    dtype, n_held, n_targets = settings.dtype, record["n_held"], len(labels)
    require(type(n_held) is int and 0 <= n_held <= len(rows.kept), "the held rows are missing")
    row_format = settings.row_format(CPU)
    no_rows = row_format.no_rows(n_features)
    counts = file.tensor(record["counts"], "float64", [n_targets])
    empty = _read_empty(record, file, settings, no_rows, n_targets).widened(n_targets)

    def held_rows() -> Rows:
        _, held = rows.split(n_held)
        return Batch.of(held, n_features, labels, row_format).rows()

    def read(file: Reader) -> Solver:
        with full_precision(), torch.inference_mode(False):
            solver = read_factors(record, file, dtype, empty, held_rows())
        require(torch.allclose(solver.counts(), counts), "the rows and their counts differ")
        return solver

    if record["coefficients"] is None:
        return read(file)
    past_outcomes = empty.past_outcomes
    if isinstance(empty, PrimalSolver):
        if record["folded"] is not None:
            past_outcomes = file.tensor(record["folded"]["outcomes"], "float64", [None, 3])
        coefficients = from_host(read_coefficients(record, file, dtype, (n_targets, empty.width)))
        solution = empty.solution_of(coefficients)
    else:
        coefficients = from_host(read_coefficients(record, file, dtype, (n_targets, n_held)))
        x = no_rows.x
        if file.for_use:
            rows.read_all()  # so that the model can go on learning whatever becomes of the file
            x = held_rows().x
        solution = DualSolution(empty.system.kernel, x.split(2048), coefficients)
    return SavedSolver(empty, n_held, counts, past_outcomes, solution, file.later(read))
