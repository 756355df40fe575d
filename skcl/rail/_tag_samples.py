"""Drawing rows so that rare tags have their share, and leaving those rows out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.linalg import LinAlgError

from skcl._compute import to_tensor
from skcl._core import tags_by_known_rows, to_numpy
from skcl._linalg import GroupSample, Pack, Rows
from skcl.rail._batch import Batch
from skcl.rail._groups import Grouping
from skcl.rail._search import Trial

_MOST_JUDGING_RIDGES = 4  # each costs a factorisation for each candidate


@dataclass(frozen=True)
class Draw:
    """Some rows, chosen by their content and so whatever their order."""

    rows: np.ndarray  # their places, in an order of their own
    chances: np.ndarray  # that each had of being drawn
    is_plain: np.ndarray  # whether it would also be in a sample that favours no row

    @classmethod
    def of(cls, cells: np.ndarray, marks: np.ndarray, size: int) -> Self:
        """Draw `size` rows. About as many have each tag, unless it has too few or is common."""
        lots, favour = (64 * marks) % 1, np.full(len(cells), 1 / len(cells))
        for tag in cells.T:
            for rows in (tag == 1, tag == 0):
                share = 1 / (2 * cells.shape[1] * max(rows.sum(), 1))
                favour[rows] = np.maximum(favour[rows], share)
        order = np.argsort(lots / favour, kind="stable")
        drawn = order[:size]
        limit = (lots / favour)[order[size]] if size < len(order) else np.inf
        return cls(drawn, np.minimum(limit * favour[drawn], 1), lots[drawn] < limit / len(cells))


def packs_among(grouping: Grouping, known: np.ndarray, scored: np.ndarray) -> Iterator[Pack]:
    """Pack the groups of the rows in the mask `scored`. Places count only the `known` rows."""
    own = Grouping(*(getattr(grouping, field.name)[known] for field in fields(grouping)))
    own = replace(own, scorable=own.scorable & scored[known])
    return own.packs(np.isin(own.groups, own.groups[own.scorable]))


def can_be_left_out(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Say for each tag whether two groups have it and two lack it, so that any one can go."""
    return np.array(
        [all(len(np.unique(groups[tag == value])) > 1 for value in (0, 1)) for tag in cells.T], bool
    )


def _shares_explained(scores: Tensor, rows: Rows) -> Tensor:
    """Return for each tag the squared correlation of its scores and its cells, with its sign."""
    shares = rows.weights / rows.weights.sum()
    scores, cells = (values - shares @ values for values in (scores, rows.targets.double()))
    spreads = (shares @ scores.square()) * (shares @ cells.square())
    correlations = shares @ (scores * cells) / spreads.sqrt().clamp_min(1e-30)
    return correlations * correlations.abs()


def tag_trial(sample: Batch, rows: Rows) -> Trial | None:
    """Compare settings by how closely each tag's left-out scores follow its cells.

    The `targets` of the `sample` are its cells. Returns None if no tag can be left out.
    """
    grouping, device = Grouping.of(sample, lone_groups=True), rows.x.device
    usable = can_be_left_out(sample.targets, grouping.groups)
    if not usable.any() and sample.groups is not None and sample.trained is None:
        return tag_trial(replace(sample, groups=None), rows)
    cells, judges = sample.targets[:, usable], []
    largest_first = sorted(
        tags_by_known_rows(cells), key=lambda pair: (-len(pair[0]) * len(pair[1]), pair[0].tolist())
    )
    for known, tags in largest_first[:_MOST_JUDGING_RIDGES]:
        packs = list(packs_among(grouping, known, np.ones(len(sample), bool)))
        if packs:
            index = to_tensor(known, device, torch.int64)
            own = replace(rows[index], targets=to_tensor(cells[known][:, tags], device))
            judges.append((index, own, GroupSample.of(own, packs)))
    if not judges:
        return None

    def merits(gram: Tensor, alpha: float, balances: Sequence[float]) -> list[float]:
        of_each_tag = []
        for index, own, left_out in judges:
            try:
                scores = left_out.scores_under(gram[index][:, index], own, alpha)
            except LinAlgError:
                return [-1.0]
            of_each_tag.append(_shares_explained(scores, left_out.rows))
        return [float(np.nan_to_num(to_numpy(torch.cat(of_each_tag)), nan=-1).mean())]

    return Trial(merits, max(float(left_out.rows.weights.sum()) for *_, left_out in judges))
