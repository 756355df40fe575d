"""What a holdout says of a model of tags.

An answer is right if all of its tags are. Its confidence is the product of the model's own
probabilities for each tag's answer, so that no fit to the holdout goes into what the holdout tests.
Tags do not compete, and so a limit on misses only lowers one tag's threshold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._compute import collect, corrected_on
from skcl._core import (
    Label,
    Reader,
    Record,
    Writer,
    all_known_are_right,
    cells_of,
    tags_in,
    to_numpy,
)
from skcl._holdout._bound import fewest_images, most_misses
from skcl._holdout._fit import (
    CalibrationReport,
    Chunks,
    promise_from,
    promise_in,
    record_of,
    report_from,
)
from skcl._holdout._likeness import Geometry, fit_likeness
from skcl._holdout._misses import ROUNDING, MissLimit, trade_off, with_counts
from skcl.runtime import TagCalibration, TagRules, confidence_in


def _with_limits(
    calibration: TagCalibration,
    scores: np.ndarray,
    cells: np.ndarray,
    tags: Sequence[Label],
    max_miss: Mapping[Label, float],
) -> tuple[TagCalibration, list[MissLimit]]:
    """A limit on a tag that is gone or not learned does not hold, and changes no answer."""
    least_scores, limits = calibration.least_scores.copy(), []
    for label, rate in max_miss.items():
        holds = False
        if label in tags and calibration.slopes[tags.index(label)] > 0:
            tag = tags.index(label)
            own_scores = np.sort(scores[cells[:, tag] == 1, tag])
            n_to_spare = most_misses(len(own_scores), rate)
            holds = n_to_spare >= 0
            if len(own_scores):
                least = own_scores[max(n_to_spare, 0)] - ROUNDING
                least_scores[tag] = min(least_scores[tag], least)
        n_needed = fewest_images(rate)
        limits.append(
            MissLimit(label=label, higher_grades=[], max_miss=rate, holds=holds, n_needed=n_needed)
        )
    return replace(calibration, least_scores=least_scores), limits


@dataclass(frozen=True, eq=False)
class TagFit:
    """It is used as a `Fit` is."""

    rules: TagRules
    report: CalibrationReport

    @classmethod
    def of(
        cls,
        chunks: Chunks,
        geometry: Geometry,
        own: TagCalibration,
        tags: Sequence[Label],
        labels: Sequence[Label],
        max_error: float | None,
        max_miss: Mapping[Label, float],
        n_left_out: int,
    ) -> Self:
        """Fit to the answers for rows that have `labels`. A tag that the model lacks is missed."""
        scores = np.empty((0, len(tags)))
        if chunks:
            scores = collect(answers.scores.double() for answers, _ in chunks)
        cells = cells_of(labels, tags)
        calibration, limits = _with_limits(
            corrected_on(own, scores, cells), scores, cells, tags, max_miss
        )
        given, likeliest = calibration.answers(scores), own.answers(scores)
        other_tags = sorted(set(tags_in(labels)).difference(map(str, tags)))
        has_other = (cells_of(labels, other_tags) == 1).any(axis=1)
        right = all_known_are_right(cells, given) & ~has_other

        threshold, answered, n_needed, likeness = None, None, None, None
        if max_error is not None:
            alike = np.zeros(len(right), bool)
            if len(right) > 1:
                features, no_scores = torch.cat([x for _, x in chunks]), torch.zeros(len(right))
                likeness, alike = fit_likeness(geometry, features, no_scores, no_scores)
            # An answer cannot be shown to be right where a cell is unknown.
            counted = alike & (given == likeliest).all(axis=1) & ~np.isnan(cells).any(axis=1)
            confidence = confidence_in(own.probabilities(scores), likeliest)
            threshold, answered, n_needed = promise_from(confidence, right, counted, max_error)

        is_shown = (cells == 1).any(axis=0)
        report = CalibrationReport(
            n_images=len(right),
            n_right=int(right.sum()),
            n_left_out=n_left_out,
            max_error=max_error,
            threshold=threshold,
            answered=answered,
            n_needed=n_needed,
            unchecked_classes=list(compress(tags, ~is_shown)),
            limits=limits,
            unknown_tags=list(compress(tags, np.isnan(cells).any(axis=0))),
        )
        fit = cls(TagRules(own, calibration, promise_in(report, likeness)), report)
        counted_limits = [fit._counted(scores, cells, tags, limit)[0] for limit in limits]
        return replace(fit, report=replace(report, limits=counted_limits))

    def _counted(
        self, scores: np.ndarray, cells: np.ndarray, tags: Sequence[Label], limit: MissLimit
    ) -> tuple[MissLimit, list[tuple[float, float]]]:
        """Return what `limit` does on some rows, and its `trade_off`."""
        if limit.label not in tags:
            return limit, []
        tag = tags.index(limit.label)
        known = ~np.isnan(cells[:, tag])
        own_scores, is_own = scores[known, tag], cells[known, tag] == 1
        flagged, without = (
            own_scores >= one.least_scores[tag] for one in (self.rules.calibration, self.rules.own)
        )
        curve = trade_off(own_scores, is_own) if limit.holds else []
        return with_counts(limit, is_own, flagged, without), curve

    def costs(self, scores: Tensor, labels: Sequence[Label], tags: Sequence[Label]) -> list[Record]:
        cells = cells_of(labels, tags)
        pairs = (self._counted(to_numpy(scores), cells, tags, one) for one in self.report.limits)
        return [asdict(limit) | {"trade_off": curve} for limit, curve in pairs]

    def to_record(self, out: Writer) -> Record:
        rules = self.rules
        both = {"own": rules.own.to_record(), "calibration": rules.calibration.to_record()}
        return both | record_of(rules.promise, self.report, out)

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        return cls(TagRules.from_record(record, file), report_from(record["report"]))
