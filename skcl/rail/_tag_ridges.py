"""One ridge for each set of rows on which some tags are known, and bringing those up to date.

A factor depends on the rows alone. So tags that are known for the same rows share one, and after
any change a ridge starts from the factor that one of its tags had before.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Columns, Frozen, to_tensor
from skcl._core import NO_LABELS, Label, Labels, Part, cells_of, tags_by_known_rows
from skcl._linalg import DualSolver, Solver, TagSums, first_rows_tagged
from skcl._store import NO_ROWS, Features, Store
from skcl.rail._batch import Batch, RowFormat
from skcl.rail._settings import DualSettings
from skcl.rail._tag_samples import Draw


@dataclass(frozen=True, eq=False)
class Problem(Frozen):
    """What the ridges are fitted to: rows whose labels are sets of `tags`."""

    settings: DualSettings
    columns: Columns
    on_device: Tensor  # an empty one, which moves with the rest
    tags: Labels = NO_LABELS
    rows: Store = NO_ROWS

    @property
    def device(self) -> torch.device:
        return self.on_device.device

    @cached_property
    def row_format(self) -> RowFormat:
        return self.settings.row_format(self.device)

    def names_of(self, tags: np.ndarray) -> list[Label]:
        """Return the tags that some columns of the cells stand for."""
        return self.tags.values[tags].tolist()

    @cached_property
    def cells(self) -> np.ndarray:
        """(n_rows, n_tags)."""
        return cells_of(self.rows.column("label"), self.tags.values.tolist())

    @cached_property
    def batch(self) -> Batch:
        """All the rows, with their cells for targets."""
        return Batch.with_targets(self.rows, self.columns.count, self.cells, self.row_format)

    def known_rows(self, tags: np.ndarray) -> np.ndarray:
        """Return the places of the rows of the ridge that has the columns `tags`."""
        return np.flatnonzero(~np.isnan(self.cells[:, tags[0]]))

    def batch_of(self, places: np.ndarray, tags: np.ndarray) -> Batch:
        """Return some rows for the ridge of some tags. Their features are read when needed."""
        features = Features(self.rows.blocks, self.columns.count, places)
        targets, weights = self.cells[places][:, tags], self.batch.weights[places]
        return Batch(features, targets, weights, self.row_format)

    def points(self, places: np.ndarray) -> Tensor:
        """Return some rows as the kernel takes them."""
        return self.row_format(self.batch.X[places])

    def empty_solver(self, tags: np.ndarray, landmarks: np.ndarray | None) -> Solver:
        settings, no_rows = self.settings, self.batch_of(np.arange(0), tags).rows()
        if landmarks is None:
            solver: Solver = settings.start(no_rows)
        else:
            solver = TagSums.on(settings.alpha, settings.function, self.points(landmarks), no_rows)
        return solver.widened(len(tags))

    def new_solver(self, tags: np.ndarray, landmarks: np.ndarray | None) -> Solver:
        solver = self.empty_solver(tags, landmarks)
        batch = self.batch_of(self.known_rows(tags), tags)
        if isinstance(solver, TagSums):
            return solver.changed([], batch.parts("Learning"))
        return self.settings.learn(solver, batch)


@dataclass(frozen=True, eq=False)
class TagRidge(Frozen):
    tags: np.ndarray  # their columns among the cells
    landmarks: np.ndarray | None  # the places of those rows, unless it scores against all its own
    n_rows_then: int  # that it had when it chose the landmarks
    coefficients: Tensor  # (n_tags, n_landmarks or n_known_rows)
    solver: Part[Solver] | None  # None if that has to be computed again

    def solver_for(self, problem: Problem) -> Solver:
        if self.solver is None:
            return problem.new_solver(self.tags, self.landmarks)
        solver = self.solver.value
        return solver if solver.device == problem.device else solver.to(problem.device)


@dataclass(frozen=True, eq=False)
class Earlier:
    """The ridges of the same settings before a change, and where each row has gone since."""

    problem: Problem
    ridges: tuple[TagRidge, ...]
    new_places: np.ndarray  # -1 for a row that is gone

    def ridge_of(self, tags: list[Label]) -> TagRidge | None:
        """Return the ridge that had most of `tags`, if any had one."""
        overlaps = [len(set(tags) & set(self.problem.names_of(r.tags))) for r in self.ridges]
        return self.ridges[np.argmax(overlaps)] if any(overlaps) else None


def _extended_factor(now: Problem, tags: np.ndarray, earlier: Earlier, old: TagRidge) -> Solver:
    """Keep the factor up to the first row that has changed its place, and learn the others."""
    known, known_before = now.known_rows(tags), earlier.problem.known_rows(old.tags)
    size = min(len(known), len(known_before))
    is_same = earlier.new_places[known_before[:size]] == known[:size]
    n_same = size if is_same.all() else int(is_same.argmin())
    if n_same == 0 or old.solver is None:
        return now.new_solver(tags, None)
    solver = cast(DualSolver, old.solver_for(earlier.problem))
    targets = to_tensor(now.cells[known[:n_same]][:, tags], solver.device, torch.int64)
    solver = first_rows_tagged(solver, targets)
    rest = now.batch_of(known[n_same:], tags)
    return now.settings.learn(solver, rest) if len(rest) else solver


def _changed_sums(
    now: Problem, tags: np.ndarray, landmarks: np.ndarray, earlier: Earlier, old: TagRidge
) -> Solver:
    """Take the rows that are gone or have other cells out of the sums, and add the new ones."""
    names = now.names_of(tags)
    old_names = earlier.problem.names_of(old.tags)
    if old.solver is None or not set(names) <= set(old_names):
        return now.new_solver(tags, landmarks)
    among_old = np.array([old_names.index(name) for name in names])
    old_tags, known_before = old.tags[among_old], earlier.problem.known_rows(old.tags)
    places = earlier.new_places[known_before]
    cells_before = earlier.problem.cells[known_before][:, old_tags]
    stays = (places >= 0) & (cells_before == now.cells[places][:, tags]).all(axis=1)
    if stays.mean() < 0.5:  # taking most of the rows out would lose digits
        return now.new_solver(tags, landmarks)

    solver = cast(TagSums, old.solver_for(earlier.problem))
    solver = solver.of_tags(to_tensor(among_old, solver.device, torch.int64))
    removed = earlier.problem.batch_of(known_before[~stays], old_tags)
    added = now.batch_of(np.setdiff1d(now.known_rows(tags), places[stays]), tags)
    if not len(removed) and not len(added):
        return solver
    return solver.changed(removed.parts(), added.parts("Learning"))


def _solved(now: Problem, known: np.ndarray, tags: np.ndarray, earlier: Earlier) -> TagRidge:
    """Landmarks stay until the rows have doubled or halved, or one of them is forgotten."""
    old = earlier.ridge_of(now.names_of(tags))
    landmarks = None
    n_rows_then = len(known)
    if not now.settings.wants_landmarks(len(known), 0):
        if old is not None and old.landmarks is None:
            solver = _extended_factor(now, tags, earlier, old)
        else:
            solver = now.new_solver(tags, None)
    elif (
        old is not None
        and old.landmarks is not None
        and old.n_rows_then / 2 < len(known) < 2 * old.n_rows_then
        and (earlier.new_places[old.landmarks] >= 0).all()
    ):
        landmarks, n_rows_then = earlier.new_places[old.landmarks], old.n_rows_then
        solver = _changed_sums(now, tags, landmarks, earlier, old)
    else:
        batch = now.batch_of(known, tags)
        draw = Draw.of(batch.targets, batch.marks(), now.settings.most_landmarks(0))
        landmarks = known[draw.rows]
        solver = now.new_solver(tags, landmarks)
    coefficients = solver.coefficients_up_to(len(solver.system.panels))
    return TagRidge(tags, landmarks, n_rows_then, coefficients, Part(solver))


def ridges_for(now: Problem, before: Problem, ridges: tuple[TagRidge, ...]) -> tuple[TagRidge, ...]:
    """Solve a problem, starting from the `ridges` of one `before` it if the settings allow."""
    place_of = {row_id: place for place, row_id in enumerate(now.rows.column("id"))}
    new_places = np.array([place_of.get(row_id, -1) for row_id in before.rows.column("id")], int)
    earlier = Earlier(before, ridges if before.settings == now.settings else (), new_places)
    return tuple(
        _solved(now, known, tags, earlier) for known, tags in tags_by_known_rows(now.cells)
    )
