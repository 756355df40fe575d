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
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skcl._core import (
    ByLabel,
    Label,
    Ordered,
    Record,
    check_labels,
    check_number,
    evenly,
    grade_numbers,
    require,
    to_numpy,
)
from skcl._holdout._bound import fewest_images, most_misses
from skcl.runtime import Threshold, answer_columns, leads_of

ROUNDING = 1e-6  # so that the image which sets a threshold reaches it in any batch
_CURVE_POINTS = 200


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


def _fit_threshold(
    scores: Tensor, columns: Sequence[int], rate: float, earlier: Sequence[Threshold]
) -> tuple[Threshold | None, bool]:
    """Fit to the `scores` of a class's own images, and say whether that shows the `rate`.

    If it cannot, the threshold misses as few of those images as it can.
    """
    is_taken = torch.zeros(len(scores), dtype=torch.bool)
    for other in earlier:
        if other.columns[0] not in columns:
            is_taken |= leads_of(scores, other.columns) >= other.least_lead
    free_leads = leads_of(scores[~is_taken], columns).sort().values
    if len(free_leads) == 0:
        return None, False
    n_to_spare = most_misses(len(scores), rate) - int(is_taken.sum())
    return Threshold(columns, float(free_leads[max(n_to_spare, 0)]) - ROUNDING), n_to_spare >= 0


def fit_limits(
    scores: Tensor,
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
        own_rows = [at for at, true in enumerate(labels) if true in covered[label]]
        columns = [classes.index(one) for one in covered[label]]
        threshold, holds[label] = _fit_threshold(
            scores[own_rows], columns, max_miss[label], thresholds
        )
        if threshold is not None:
            thresholds.append(threshold)

    uncounted = (
        MissLimit(
            label=label,
            higher_grades=covered[label][1:],
            max_miss=rate,
            holds=holds[label],
            n_needed=fewest_images(rate),
        )
        for label, rate in max_miss.items()
    )
    return thresholds, [counted_on(scores, labels, classes, thresholds, one) for one in uncounted]


def _is_covered(limit: MissLimit, labels: Sequence[Label]) -> np.ndarray:
    return np.array(
        [label == limit.label or label in limit.higher_grades for label in labels], bool
    )


def counted_on(
    scores: Tensor,
    labels: Sequence[Label],
    classes: Sequence[Label],
    thresholds: Sequence[Threshold],
    limit: MissLimit,
) -> MissLimit:
    """Return `limit`, with what it does on images that have these `scores` and `labels`."""
    is_own_column = _is_covered(limit, classes)
    flagged = is_own_column[to_numpy(answer_columns(scores, thresholds))]
    flagged_without = is_own_column[to_numpy(scores.argmax(dim=1))]
    return with_counts(limit, _is_covered(limit, labels), flagged, flagged_without)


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


def trade_off(leads: np.ndarray, is_own: np.ndarray) -> list[tuple[float, float]]:
    """Return the shares of false alarms and of misses as the threshold falls, if there are any."""
    if is_own.all() or not is_own.any():
        return []
    thresholds = [np.inf, *evenly(np.unique(leads)[::-1], _CURVE_POINTS), -np.inf]
    return [
        (float(np.mean(leads[~is_own] >= least)), float(np.mean(leads[is_own] < least)))
        for least in thresholds
    ]


def cost_of(
    scores: Tensor,
    labels: Sequence[Label],
    classes: Sequence[Label],
    thresholds: Sequence[Threshold],
    limit: MissLimit,
) -> Record:
    """Return the fields of what `counted_on` does, and the `trade_off`."""
    curve = []
    if limit.holds:
        leads = leads_of(scores, np.flatnonzero(_is_covered(limit, classes)).tolist())
        curve = trade_off(to_numpy(leads), _is_covered(limit, labels))
    return asdict(counted_on(scores, labels, classes, thresholds, limit)) | {"trade_off": curve}
