"""A limit on how many images of a class are missed, and what that costs in false alarms.

A class's *lead* is its score minus the best of the others, so it wins where that is positive.
Under a limit it is also the answer from a lower lead. Among the holdout's n images of the class,
the threshold is the lead of the one that has k below it, where k is the most misses whose
Clopper-Pearson limit is within the rate. No fit to the holdout goes into a lead, so that is exact.

Two classes may reach their thresholds on one image. The one with the lower rate has it, and the
other counts such images of its own as missed when its threshold is chosen.

A limit on a grade covers the higher grades too, as if they were one class. So it never lowers an
answer, and limits on several grades do not compete.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from skcl._core import (
    ByLabel,
    Label,
    Ordered,
    check_labels,
    check_number,
    evenly,
    grade_numbers,
    require,
)
from skcl._holdout._bound import fewest_images, most_misses
from skcl.runtime import Threshold, leads_of

_ROUNDING = 1e-6  # so that the image which sets a threshold reaches it in any batch
_CURVE_POINTS = 200

TradeOff: TypeAlias = list[tuple[float, float]]  # the shares of false alarms and of misses


@dataclass(frozen=True, kw_only=True)
class MissLimit:
    """What a limit on one class's misses does on some labelled images.

    Attributes
    ----------
    label : label
        The class.
    higher_grades : list of labels
        Those above it, if the classes are grades. They count as the class in all that follows.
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
    higher_grades: list[Label]
    max_miss: float
    holds: bool
    n_needed: int
    n_images: int = 0
    n_others: int = 0
    n_missed: int = 0
    n_false_alarms: int = 0
    n_missed_without: int = 0
    n_false_alarms_without: int = 0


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


def covered_by(label: Label, classes: Sequence[Label], ordered: Ordered) -> list[Label]:
    """Return `label` and any higher grades, or nothing if a limit on it cannot apply."""
    if label not in classes:
        return []
    covered = [label]
    if ordered:
        ascending = [classes[at] for at in np.argsort(grade_numbers(classes, ordered))]
        covered = ascending[ascending.index(label) :]
    return covered if len(covered) < len(classes) else []


def least_lead_for(rate: float, leads: np.ndarray, n_images: int) -> tuple[float, bool]:
    """Return the threshold for a class of `n_images`, and whether that shows the `rate`.

    `leads` are those of its images that no other limit takes. If they cannot show the rate, the
    threshold misses as few as it can. Without any it is infinite.
    """
    if len(leads) == 0:
        return np.inf, False
    n_taken = n_images - len(leads)
    n_to_spare = most_misses(n_images, rate) - n_taken
    return float(np.sort(leads)[max(n_to_spare, 0)]) - _ROUNDING, n_to_spare >= 0


def uncounted_limit(label: Label, rate: float, holds: bool, higher: list[Label]) -> MissLimit:
    n_needed = fewest_images(rate)
    return MissLimit(
        label=label, higher_grades=higher, max_miss=rate, holds=holds, n_needed=n_needed
    )


def _free_leads(
    scores: np.ndarray, columns: Sequence[int], earlier: Sequence[Threshold]
) -> np.ndarray:
    """Return the lead of `columns` in each row that no `earlier` threshold gives to another."""
    for other in earlier:
        if other.columns[0] not in columns:
            scores = scores[leads_of(scores, other.columns) < other.least_lead]
    return leads_of(scores, columns)


def fit_limits(
    scores: np.ndarray,
    labels: Sequence[Label],
    classes: Sequence[Label],
    ordered: Ordered,
    max_miss: Mapping[Label, float],
) -> tuple[list[Threshold], list[MissLimit]]:
    """Fit to a holdout. A limit on a class that is gone does not hold, and changes no answer."""
    covered = {label: covered_by(label, classes, ordered) for label in max_miss}
    thresholds: list[Threshold] = []
    holds = dict.fromkeys(max_miss, False)
    # The highest grade first. Classes cover one each, and so stay in the order of their rates.
    for label in sorted(filter(covered.get, covered), key=lambda label: len(covered[label])):
        own_scores = scores[are_among(labels, covered[label])]
        columns = [classes.index(one) for one in covered[label]]
        leads = _free_leads(own_scores, columns, thresholds)
        least_lead, holds[label] = least_lead_for(max_miss[label], leads, len(own_scores))
        if len(leads):
            thresholds.append(Threshold(columns, least_lead))
    limits = [
        uncounted_limit(label, rate, holds[label], higher=covered[label][1:])
        for label, rate in max_miss.items()
    ]
    return thresholds, limits


def are_among(labels: Sequence[Label], wanted: Sequence[Label]) -> np.ndarray:
    return np.array([label in wanted for label in labels], bool)


def with_counts(
    limit: MissLimit, is_own: np.ndarray, flagged: np.ndarray, flagged_without: np.ndarray
) -> MissLimit:
    """Each mask has a value for each image: whether it is of the class, and is answered so."""
    return replace(
        limit,
        n_images=int(is_own.sum()),
        n_others=int((~is_own).sum()),
        n_missed=int((is_own & ~flagged).sum()),
        n_false_alarms=int((~is_own & flagged).sum()),
        n_missed_without=int((is_own & ~flagged_without).sum()),
        n_false_alarms_without=int((~is_own & flagged_without).sum()),
    )


def trade_off(leads: np.ndarray, is_own: np.ndarray) -> TradeOff:
    """Return the shares of false alarms and of misses as the threshold falls, if there are any."""
    if is_own.all() or not is_own.any():
        return []
    thresholds = [np.inf, *evenly(np.unique(leads)[::-1], _CURVE_POINTS), -np.inf]
    return [
        (float(np.mean(leads[~is_own] >= least)), float(np.mean(leads[is_own] < least)))
        for least in thresholds
    ]
