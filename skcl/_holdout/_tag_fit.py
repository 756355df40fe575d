"""What a holdout says of a model of tags.

An answer is right if all of its tags are. Its confidence is the product of the model's own
probabilities for each tag's answer, so that no fit to the holdout goes into what the holdout tests.
Tags do not compete, and so a limit on misses only lowers one tag's threshold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Self

import numpy as np
import torch

from skcl._compute import collect, corrected_on
from skcl._core import (
    Label,
    Record,
    all_known_are_right,
    cells_of,
    tags_in,
)
from skcl._holdout._fit import Chunks, Fit
from skcl._holdout._holdout import Holdout
from skcl._holdout._likeness import Geometry, fit_likeness
from skcl._holdout._misses import (
    MissLimit,
    TradeOff,
    least_lead_for,
    trade_off,
    uncounted_limit,
    with_counts,
)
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
            own_scores = scores[cells[:, tag] == 1, tag]
            least, holds = least_lead_for(rate, own_scores, len(own_scores))
            least_scores[tag] = min(least_scores[tag], least)
        limits.append(uncounted_limit(label, rate, holds, higher=[]))
    return replace(calibration, least_scores=least_scores), limits


def tags_beyond(tags: Sequence[Label], labels: Sequence[Label]) -> list[Label]:
    """Return the tags that `labels` name and that are not among `tags`, sorted."""
    return sorted(set(tags_in(labels)).difference(map(str, tags)))


class TagFit(Fit):
    _rules_type = TagRules

    @classmethod
    def of(
        cls,
        holdout: Holdout,
        chunks: Chunks,
        geometry: Geometry,
        tags: Sequence[Label],
        own: TagCalibration,
    ) -> Self:
        """Fit to the answers for the holdout's rows. A tag that the model lacks is missed."""
        labels = holdout.labels
        scores = collect(answers.scores.double() for answers, _ in chunks)
        cells = cells_of(labels, tags)
        calibration, limits = _with_limits(
            corrected_on(own, scores, cells), scores, cells, tags, holdout.max_miss
        )
        given, likeliest = calibration.answers(scores), own.answers(scores)
        has_other = (cells_of(labels, tags_beyond(tags, labels)) == 1).any(axis=1)
        right = all_known_are_right(cells, given) & ~has_other
        is_shown, is_unknown = (cells == 1).any(axis=0), np.isnan(cells)
        fit = cls._without_promise(
            holdout,
            TagRules(own, calibration),
            scores,
            tags,
            limits,
            n_right=int(right.sum()),
            unchecked_classes=list(compress(tags, ~is_shown)),
            unknown_tags=list(compress(tags, is_unknown.any(axis=0))),
        )
        if holdout.max_error is None:
            return fit

        # Likeness goes by the features alone, as if the rows had one score and one class.
        features, zeros = torch.cat([x for _, x in chunks]), np.zeros(len(labels))
        likeness, alike = fit_likeness(geometry, features, zeros, zeros)
        # An answer cannot be shown to be right where a cell is unknown.
        counted = alike & (given == likeliest).all(axis=1) & ~is_unknown.any(axis=1)
        confidence = confidence_in(own.probabilities(scores), likeliest)
        return fit._with_promise(holdout.max_error, likeness, confidence, right, counted)

    @staticmethod
    def _effect_of(
        limit: MissLimit,
        rules: TagRules,
        scores: np.ndarray,
        labels: Sequence[Label],
        classes: Sequence[Label],
    ) -> tuple[MissLimit, TradeOff]:
        if limit.label not in classes:
            return limit, []
        tag = classes.index(limit.label)
        cells = cells_of(labels, [limit.label])[:, 0]
        known = ~np.isnan(cells)
        own_scores, is_own = scores[known, tag], cells[known] == 1
        flagged = own_scores >= rules.calibration.least_scores[tag]
        flagged_without = own_scores >= rules.own.least_scores[tag]
        curve = trade_off(own_scores, is_own) if limit.holds else []
        return with_counts(limit, is_own, flagged, flagged_without), curve

    def _rules_record(self) -> Record:
        rules = self.rules
        return {"own": rules.own.to_record(), "calibration": rules.calibration.to_record()}
