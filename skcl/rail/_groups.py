"""Rows that were taken together, and so vouch for each other unless they are left out together."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import to_tensor
from skcl._core import SAME_ROW, Data, evenly, indices_by_value, to_numpy, unit_rows
from skcl._linalg import LeftOut, Pack, Solver, marks_of, packs_of, sketch
from skcl.rail._batch import Batch

_SAMPLE_ROWS = 2048  # that calibration needs
_SAMPLE_ROWS_OF_A_GROUP = 512
_MOST_SPARED = 0.25  # of the rows


def _group_name(value: object) -> str | None:
    if isinstance(value, str):
        return str(value) or None
    if str(value) in ("None", "nan", "<NA>", "NaT"):
        return None
    if isinstance(value, float) and value.is_integer():  # a column of numbers with a gap
        value = int(value)
    return str(value)


def check_groups(groups: Data | None, n_rows: int) -> np.ndarray | None:
    """Return the name of each row's group, which is None where the value is missing."""
    if groups is None:
        return None
    values = np.asarray(to_numpy(groups), dtype=object)
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have one value for each of the {n_rows} rows; got shape {values.shape}."
        )
    return np.array([_group_name(value) for value in values.tolist()], dtype=object)


def _signatures(x: Tensor) -> Tensor:
    """Return each row's mark, and three more numbers that tell it from other rows: (n_rows, 4)."""
    return torch.cat([marks_of(x)[:, None], sketch(unit_rows(x))[:, 1:4]], dim=1)


def _number_contents(signatures: np.ndarray) -> np.ndarray:
    """Number the rows in the order of their marks, with one number for the copies of a row."""
    order = signatures[:, 0].argsort()
    differs_from_last = np.abs(np.diff(signatures[order], axis=0)).max(axis=1) > SAME_ROW
    contents = np.zeros(len(signatures), int)
    contents[order[1:]] = differs_from_last.cumsum()
    return contents


def _number_groups(names: np.ndarray, contents: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Number the groups in an order that looks random, and that the order of rows cannot change."""
    keys = [name or content for name, content in zip(names, contents.tolist(), strict=True)]
    number_of_key: dict[str | int, int] = {}
    groups = np.array([number_of_key.setdefault(key, len(number_of_key)) for key in keys])

    least_marks = np.full(len(number_of_key), np.inf)
    np.minimum.at(least_marks, groups, marks)
    lots = (64 * least_marks) % 1
    tie_breakers = [zlib.crc32(repr(key).encode()) for key in number_of_key]  # if they share a row
    return np.lexsort((tie_breakers, lots)).argsort()[groups]


@dataclass(frozen=True)
class Grouping:
    """The groups of some rows. A row that has none is a group by itself, with its copies.

    Each attribute, and each mask that a method takes or gives, has one value for each row.
    """

    groups: np.ndarray  # the number of the row's group
    contents: np.ndarray  # a number that the row shares with its copies
    marks: np.ndarray
    # Whether the encoder was trained on the row's group or on a copy of it. Its features then give
    # its label away, so leaving it out of the ridge would show nothing.
    flattered: np.ndarray
    scorable: np.ndarray  # whether it is not flattered, and its class has another group

    @classmethod
    def of(cls, batch: Batch, lone_groups: bool = False) -> Self:
        """Find the groups, at the cost of one pass over the rows.

        With `lone_groups` a row is scorable without another group in its class, and the targets
        are not read, so they may be tags.
        """
        signatures = batch.numbers(_signatures, width=4)
        marks = signatures[:, 0]
        contents = _number_contents(signatures)
        mark_of_content = np.empty(len(batch))
        mark_of_content[contents] = marks  # those of copies may differ by rounding
        groups = _number_groups(batch.group_names, contents, mark_of_content[contents])

        trained = np.isin(contents, contents[batch.is_trained])
        flattered = np.isin(groups, groups[trained])
        scorable = ~flattered
        if not lone_groups:
            target_and_group = batch.targets * len(batch) + groups
            n_groups_of_target = np.bincount(np.unique(target_and_group) // len(batch))
            scorable &= n_groups_of_target[batch.targets] > 1
        return cls(groups, contents, marks, flattered, scorable)

    @cached_property
    def _sample_sizes(self) -> np.ndarray:
        """How many rows of each group calibration would score."""
        return np.bincount(self.groups, self.scorable).clip(max=_SAMPLE_ROWS_OF_A_GROUP)

    def sample(self, allowed: np.ndarray) -> np.ndarray:
        """Narrow a mask of whole groups to as many as calibration needs."""
        sizes = self._sample_sizes * (np.bincount(self.groups, allowed) > 0)
        rows_before = sizes.cumsum() - sizes
        return allowed & (rows_before < _SAMPLE_ROWS)[self.groups]

    def spared(self) -> np.ndarray:
        """Return a mask of the groups to keep out of the landmarks, for the calibration."""
        n_rows = len(self.groups)
        sizes = np.bincount(self.groups)
        candidates = np.flatnonzero(self._sample_sizes)
        room = max(_MOST_SPARED * n_rows, sizes[candidates].min(initial=n_rows))
        n_wanted = _SAMPLE_ROWS / 2
        chosen = []
        for group in candidates:
            if n_wanted > 0 and sizes[group] <= room:
                chosen.append(group)
                room -= sizes[group]
                n_wanted -= self._sample_sizes[group]
        return np.isin(self.groups, chosen)

    def packs(self, wanted: np.ndarray, most_scored: int | None = None) -> Iterator[Pack]:
        """Yield the groups in a mask, each with the copies that its rows have in other groups."""
        has_copies = np.bincount(self.contents)[self.contents] > 1
        repeated = np.flatnonzero(has_copies)
        places_of_content = indices_by_value(self.contents[repeated])

        rows = np.flatnonzero(wanted)
        rows = rows[self.contents[rows].argsort(kind="stable")]
        sets = []
        for places in indices_by_value(self.groups[rows]).values():
            members = rows[places]
            scored = evenly(members[self.scorable[members]], most_scored or len(members))
            if len(scored):
                shared_contents = set(self.contents[members[has_copies[members]]])
                copies = (repeated[places_of_content[content]] for content in shared_contents)
                leaving = np.concatenate([members, *copies])
                sets.append((scored, np.setdiff1d(leaving, scored)))
        return packs_of(sets)


def blended_with_kin(solver: Solver, marks: np.ndarray, kin: np.ndarray) -> np.ndarray:
    """Say for each row whether any with its number in `kin` is blended into a landmark."""
    if solver.landmarks is None:
        return np.zeros(len(marks), bool)
    is_blended = to_numpy(solver.landmarks.blends(to_tensor(marks, solver.device)))
    return np.isin(kin, kin[is_blended])


def pack_left_out(solver: Solver, batch: Batch, pack: Pack) -> LeftOut:
    """Score the sets of `pack`. `batch` has rows that were learned, with the held ones last."""
    rows = batch[pack.index.ravel()].rows()
    n_folded = len(batch) - solver.n_held
    scores = solver.scores_without(rows, pack.index - n_folded)
    scored = pack.scored_places(solver.device)
    index = to_tensor(pack.index[pack.scored], solver.device, torch.int64)
    return LeftOut(index, rows[scored], scores[scored], pack.counts_without(rows, solver.counts()))


def sample_of_groups(solver: Solver, batch: Batch) -> LeftOut:
    """As `Solver.left_out_sample`, with each row's group left out."""
    grouping = Grouping.of(batch)
    is_fair = ~blended_with_kin(solver, grouping.marks, grouping.groups)
    packs = grouping.packs(grouping.sample(is_fair), _SAMPLE_ROWS_OF_A_GROUP)
    no_rows = batch[:0].rows()
    no_scores = solver.weights.new_zeros((0, solver.n_targets))
    nothing = LeftOut(no_rows.targets, no_rows, no_scores, no_scores)
    return LeftOut.joined([nothing, *(pack_left_out(solver, batch, pack) for pack in packs)])
