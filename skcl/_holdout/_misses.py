"""A limit on how many images of a class are missed, and what that costs in false alarms.

A class's *lead* is its score minus the best of the others, so it wins where that is positive.
Under a limit it is also the answer from a lower lead. Among the holdout's n images of the class,
the threshold is the lead of the one that has k below it, where k is the most misses whose
Clopper-Pearson limit is within the rate. No fit to the holdout goes into a lead, so that is exact.

Two classes may reach their thresholds on one image. The one with the lower rate has it, and the
other counts such images of its own as missed when its threshold is chosen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skcl._core import ByLabel, Label, check_labels, check_number, evenly, require, to_numpy
from skcl._holdout._bound import fewest_images, most_misses

_ROUNDING = 1e-6  # so that the image which sets a threshold reaches it in any batch
_CURVE_POINTS = 200

Thresholds = Sequence[tuple[int, float]]  # a column and its least lead, the lowest rate first


@dataclass(frozen=True, kw_only=True)
class MissLimit:
    """What a limit on one class's misses does on some labelled images.

    Attributes
    ----------
    label : label
        The class.
    max_miss : float
        The share of its images that may get another answer.
    holds : bool
        Whether the holdout shows that, with 90% confidence. It does not once it has too few
        images of the class, or if classes with lower rates take too many of them.
    n_needed : int
        How many images of the class a holdout needs for this rate.
    n_images, n_others : int
        How many images are of the class, and how many are not.
    n_missed, n_false_alarms : int
        How many of the first get another answer, and how many of the others get this one.
    n_missed_without, n_false_alarms_without : int
        The same without any limit.
    """

    label: Label
    max_miss: float
    holds: bool
    n_needed: int
    n_images: int
    n_others: int
    n_missed: int
    n_false_alarms: int
    n_missed_without: int
    n_false_alarms_without: int


def check_max_miss(max_miss: ByLabel[float] | None) -> dict[Label, float]:
    """Return the rate of each label, the lowest first."""
    if max_miss is None:
        return {}
    if not isinstance(max_miss, Mapping):
        raise ValueError(f'max_miss must be like {{"crack": 0.02}}; got {max_miss!r}.')
    labels, rates = check_labels(list(max_miss), "max_miss").tolist(), {}
    for label, rate in zip(labels, max_miss.values(), strict=True):
        rates[label] = check_number("max_miss, a share such as 0.02,", rate, 0, 1, strict=True)
        require(rates[label] < 1, "max_miss must be a share under 1, such as 0.02.")
    return dict(sorted(rates.items(), key=lambda pair: pair[::-1]))


def _leads(scores: Tensor, column: int) -> Tensor:
    others = torch.cat([scores[:, :column], scores[:, column + 1 :]], dim=1)
    return scores[:, column] - others.amax(dim=1)


def answer_columns(scores: Tensor, thresholds: Thresholds, slack: float = 0) -> Tensor:
    """Return the column that each row is answered with, in a way that torch can trace."""
    columns = scores.argmax(dim=1)
    for column, least_lead in reversed(thresholds):
        columns = columns.masked_fill(_leads(scores, column) >= least_lead - slack, column)
    return columns


def fit_thresholds(
    scores: Tensor, targets: np.ndarray, rates: Mapping[int, float]
) -> tuple[Thresholds, set[int]]:
    """Return a threshold for the columns in `rates`, and the columns whose rate is shown.

    If a rate cannot be shown, the threshold misses as few of the holdout's images as it can.
    """
    thresholds, shown = [], set()
    is_taken = np.zeros(len(targets), bool)
    for column, rate in rates.items():
        leads = to_numpy(_leads(scores, column))
        is_own = targets == column
        free_leads = np.sort(leads[is_own & ~is_taken])
        if len(free_leads) == 0:
            continue
        n_to_spare = most_misses(int(is_own.sum()), rate) - int((is_own & is_taken).sum())
        if n_to_spare >= 0:
            shown.add(column)
        least_lead = float(free_leads[max(n_to_spare, 0)]) - _ROUNDING
        thresholds.append((column, least_lead))
        is_taken |= leads >= least_lead
    return thresholds, shown


def limit_on(
    label: Label,
    rate: float,
    holds: bool,
    labels: np.ndarray,
    answers: np.ndarray,
    plain: np.ndarray,
) -> MissLimit:
    """Count among images with `labels`, which get `answers`, and would get `plain` ones."""
    is_own = labels == label
    return MissLimit(
        label=label,
        max_miss=rate,
        holds=holds,
        n_needed=fewest_images(rate),
        n_images=int(is_own.sum()),
        n_others=int((~is_own).sum()),
        n_missed=int((answers[is_own] != label).sum()),
        n_false_alarms=int((answers[~is_own] == label).sum()),
        n_missed_without=int((plain[is_own] != label).sum()),
        n_false_alarms_without=int((plain[~is_own] == label).sum()),
    )


def trade_off(scores: np.ndarray, column: int, is_own: np.ndarray) -> list[tuple[float, float]]:
    """Return the shares of false alarms and of misses, as a class's threshold falls."""
    leads = to_numpy(_leads(torch.from_numpy(scores), column))
    thresholds = [np.inf, *evenly(np.unique(leads)[::-1], _CURVE_POINTS), -np.inf]
    return [
        (float(np.mean(leads[~is_own] >= least)), float(np.mean(leads[is_own] < least)))
        for least in thresholds
    ]
