"""All that a `RAILMultiLabel` has learned, how it scores rows, and its record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import (
    CPU,
    PREDICT_ROWS,
    Columns,
    fit_tag_calibration,
    full_precision,
    to_tensor,
)
from skcl._core import (
    Labels,
    Params,
    PartGone,
    Reader,
    Record,
    Writer,
    all_known_are_right,
    check_integer,
    require,
    spans,
    tags_by_known_rows,
    to_numpy,
)
from skcl._linalg import DualSolution, Solver
from skcl._store import Store
from skcl.rail._choosing import TYPICAL
from skcl.rail._groups import Grouping
from skcl.rail._search import Tuning
from skcl.rail._settings import DualSettings
from skcl.rail._solver_records import read_factors, write_factors
from skcl.rail._tag_ridges import Problem, TagRidge, ridges_for
from skcl.rail._tag_samples import Draw, can_be_left_out, packs_among
from skcl.runtime import Ridge, TagCalibration, joined_ridges

UNTUNED_TAGS = Tuning(TYPICAL._replace(balance=0.0))
_CALIBRATION_ROWS, _FOR_EACH_TAG = 2048, 64


@dataclass(frozen=True, eq=False)
class TagState(Problem):
    """The rows, and the ridges that are fitted to them."""

    ridges: tuple[TagRidge, ...] = ()
    tuning: Tuning = UNTUNED_TAGS
    saved_calibration: TagCalibration | None = None
    is_asleep: bool = False  # a snapshot for ``undo``, which is saved as it is

    settings_type = DualSettings
    keeps_every_row = True
    rule = "tags"  # nothing changes its scores without an update

    @classmethod
    def start(cls, settings: DualSettings, columns: Columns, device: torch.device) -> Self:
        """Return the state of a model without rows."""
        return cls(settings, columns, torch.empty(0, device=device))

    @property
    def has_rows(self) -> bool:
        return len(self.rows) > 0

    @property
    def n_landmarks(self) -> int:
        return max((len(r.landmarks) for r in self.ridges if r.landmarks is not None), default=0)

    @cached_property
    def counts(self) -> np.ndarray:
        """The weight of the rows that have each tag."""
        return self.batch.weights @ (self.cells == 1)

    @cached_property
    def is_learned(self) -> np.ndarray:
        """Whether each tag has been seen both present and absent."""
        return (self.counts > 0) & (self.cells == 0).any(axis=0)

    def solved_after(self, before: "TagState") -> Self:
        """Fit the ridges to the rows, with as much of the work of `before` as still holds."""
        return replace(self, ridges=ridges_for(self, before, before.ridges), saved_calibration=None)

    def asleep(self) -> Self:
        """Drop the factors, which can be computed again."""
        calibration = vars(self).get("calibration", self.saved_calibration)
        ridges = tuple(replace(ridge, solver=None) for ridge in self.ridges)
        return replace(self, ridges=ridges, saved_calibration=calibration, is_asleep=True)

    @cached_property
    def solution(self) -> DualSolution:
        """All the ridges as one, so that a row meets each point once."""
        places = [
            self.known_rows(ridge.tags) if ridge.landmarks is None else ridge.landmarks
            for ridge in self.ridges
        ]
        pairs = zip(self.ridges, places, strict=True)
        ridges = [(ridge.tags, own, to_numpy(ridge.coefficients)) for ridge, own in pairs]
        every_place, joined = joined_ridges(ridges, len(self.tags))
        points = tuple(self.points(every_place[s]) for s in spans(len(every_place), 2048))
        coefficients = to_tensor(joined, points[0].device, points[0].dtype)
        return DualSolution(self.settings.function, points, coefficients)

    def score_chunks(self, X: np.ndarray) -> Iterator[Tensor]:
        """Yield the scores of checked features, `PREDICT_ROWS` at a time."""
        for span in spans(len(X), PREDICT_ROWS):
            yield self.solution.scores(self.row_format(X[span]))

    def ridge(self) -> Ridge:
        """Return the way from features to scores that torch can trace."""
        coefficients = self.solution.coefficients.T.double().contiguous()
        return Ridge(self.settings.scaling, self.solution.expansion(), coefficients)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.batch, lone_groups=True)

    def left_out_scores(self, wanted: np.ndarray) -> np.ndarray:
        """Score the rows in a mask, each without its group and its copies: (n_rows, n_tags).

        A score is NaN for any other row, for an unknown cell, and where the encoder was trained.
        So are those of a tag that only one group has, or only one lacks.
        """
        scores = np.full((len(self.rows), len(self.tags)), np.nan)
        for ridge in self.ridges:
            known, solver = self.known_rows(ridge.tags), ridge.solver_for(self)
            n_folded = len(known) - solver.n_held
            for pack in packs_among(self.grouping, known, wanted):
                rows = self.batch_of(known[pack.index.ravel()], ridge.tags).rows()
                of_the_pack = to_numpy(solver.scores_without(rows, pack.index - n_folded))
                places = np.ix_(known[pack.index[pack.scored]], ridge.tags)
                scores[places] = of_the_pack[pack.scored.ravel()]
        return np.where(can_be_left_out(self.cells, self.grouping.groups), scores, np.nan)

    def _rows_to_calibrate_by(self) -> Draw:
        grouping, cells = self.grouping, self.cells
        rows = np.flatnonzero(grouping.scorable)
        if self.rows.has_any("group"):  # each row that is drawn would cost its whole group
            rows = np.flatnonzero(grouping.sample(np.ones(len(cells), bool)) & grouping.scorable)
        elif len(rows):
            size = max(_CALIBRATION_ROWS, _FOR_EACH_TAG * len(self.tags))
            draw = Draw.of(cells[rows], grouping.marks[rows], size)
            return replace(draw, rows=rows[draw.rows])
        return Draw(rows, np.ones(len(rows)), np.ones(len(rows), bool))

    @cached_property
    def calibration(self) -> TagCalibration:
        """That of the left-out scores. A tag that rests on one group gets the usual one."""
        if self.saved_calibration is not None:
            return self.saved_calibration
        with full_precision():
            draw = self._rows_to_calibrate_by()
            scores = self.left_out_scores(np.isin(np.arange(len(self.rows)), draw.rows))[draw.rows]
        cells, weights = self.cells[draw.rows], self.batch.weights[draw.rows]
        if len(weights):
            weights = weights / draw.chances / np.mean(1 / draw.chances)
        fitted = fit_tag_calibration(scores, cells, weights, self.is_learned)

        cells = np.where(np.isnan(scores), np.nan, cells)
        counted = draw.is_plain & ~np.isnan(cells).all(axis=1)
        right = all_known_are_right(cells, scores >= fitted.least_scores)[counted]
        return replace(fitted, tally=(int(right.sum()), len(right)))

    def params_in_use(self, params: Params) -> Params:
        lasting = self.settings.lasting()
        if self.tuning.chosen.part_weights is not None or not self.has_rows:
            del lasting["part_weights"]  # they were chosen, or have yet to be
        return {name: lasting.get(name, value) for name, value in params.items()}

    def _ridge_record(self, ridge: TagRidge, out: Writer) -> Record:
        factors = None
        if ridge.solver is not None and not out.compact:
            factors = write_factors(ridge.solver.value, out)
        return {
            "landmarks": None if ridge.landmarks is None else out.array(ridge.landmarks),
            "n_rows_then": ridge.n_rows_then,
            "coefficients": out.array(ridge.coefficients),
            "factors": factors,
        }

    def to_record(self, out: Writer, params: Params) -> Record:
        """The ridges stand in the order that `tags_by_known_rows` gives their tags."""
        calibration = self.saved_calibration
        if self.has_rows and not self.is_asleep:
            calibration = self.calibration
        return {
            **self.columns.to_record(),
            "tags": self.tags.to_record(),
            "rows": self.rows.to_record(out),
            "ridges": [self._ridge_record(ridge, out) for ridge in self.ridges],
            "tuning": self.tuning.to_record(),
            "calibration": calibration and calibration.to_record(),
            "is_asleep": self.is_asleep,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        tuning, columns = Tuning.from_record(record["tuning"]), Columns.from_record(record)
        state = cls(
            DualSettings.of({**params, **tuning.chosen.params()}),
            columns,
            torch.empty(0, device=CPU),
            Labels.from_record(record["tags"]),
            Store.from_record(record["rows"], file, columns.count),
            tuning=tuning,
            saved_calibration=record["calibration"]
            and TagCalibration.from_record(record["calibration"]),
            is_asleep=bool(record["is_asleep"]),
        )
        if file.for_use:
            state.rows.read_all()  # so that it can go on learning whatever becomes of the file
        sets = tags_by_known_rows(state.cells)
        require(len(sets) == len(record["ridges"]), "the tags and their ridges differ")
        ridges = (
            _read_ridge(ridge, file, state, known, tags)
            for ridge, (known, tags) in zip(record["ridges"], sets, strict=True)
        )
        return replace(state, ridges=tuple(ridges))


def _read_solver(record: Record, problem: Problem, ridge: TagRidge, file: Reader) -> Solver:
    held = problem.known_rows(ridge.tags) if ridge.landmarks is None else np.arange(0)
    with full_precision(), torch.inference_mode(False):
        empty = problem.empty_solver(ridge.tags, ridge.landmarks)
        with suppress(PartGone):
            rows = problem.batch_of(held, ridge.tags).rows()
            return read_factors(record, file, problem.settings.dtype, empty, rows)
        return problem.new_solver(ridge.tags, ridge.landmarks)


def _read_ridge(
    record: Record, file: Reader, problem: Problem, known: np.ndarray, tags: np.ndarray
) -> TagRidge:
    landmarks = None
    if record["landmarks"] is not None:
        landmarks = to_numpy(file.indices(record["landmarks"], len(problem.rows)))
    shape = [len(tags), len(known if landmarks is None else landmarks)]
    coefficients = file.tensor(record["coefficients"], problem.settings.dtype, shape)
    n_rows_then = check_integer("n_rows_then", record["n_rows_then"])
    ridge = TagRidge(tags, landmarks, n_rows_then, coefficients, None)
    if record["factors"] is None:
        return ridge
    return replace(
        ridge, solver=file.later(partial(_read_solver, record["factors"], problem, ridge))
    )
