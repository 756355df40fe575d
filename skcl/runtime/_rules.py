"""From scores to probabilities, answers and whether those are sure. `skcl._holdout` fits these.

A positive *slack* lowers each threshold, and a negative one raises it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skcl._core import Array, Reader, Record, as_float64, largest, like, namespace, require
from skcl.runtime._likeness import Likeness
from skcl.runtime._probabilities import Scored, TagCalibration, tempered

_N_SCORES = 3
N_SIGNS = 4 + _N_SCORES
_SUREST = 12.0  # log odds; no holdout could tell a larger value from this one


class Verdicts(NamedTuple):
    probabilities: Array  # (n_rows, n_classes)
    columns: Array  # (n_rows,), of the answers; for tags (n_rows, n_tags), of 1 and 0
    sure: Array | None  # (n_rows,), if there is an error rate


class Promise(NamedTuple):
    """What an answer needs to be sure, under an error rate. Both are None if none can be."""

    least_confidence: float | None
    likeness: Likeness | None

    def holds(self, confidence: Array, features: Array, best_scores: Array, slack: float) -> Array:
        if self.likeness is None or self.least_confidence is None:
            return confidence < 0
        is_alike = self.likeness.is_alike(features, best_scores, slack)
        return is_alike & (confidence >= self.least_confidence - slack)


def _promise_in(record: Record, file: Reader) -> Promise | None:
    report = record["report"]
    if report["max_error"] is None:
        return None
    likeness = record["likeness"] and Likeness.from_record(record["likeness"], file)
    return Promise(report["threshold"], likeness)


class Threshold(NamedTuple):
    """Of a limit on misses."""

    columns: Sequence[int]  # the class's own, and then those of any higher grades
    least_lead: float


def leads_of(scores: Array, columns: Sequence[int]) -> Array:
    """Return each row's best score in some `columns`, minus its best in the others."""
    xp = namespace(scores)
    others = [at for at in range(scores.shape[1]) if at not in columns]
    return xp.max(scores[:, list(columns)], axis=1) - xp.max(scores[:, others], axis=1)


def answer_columns(scores: Array, thresholds: Sequence[Threshold], slack: float = 0) -> Array:
    """Return the column that each row is answered with. An earlier threshold overrules a later."""
    xp = namespace(scores)
    answers = best = xp.argmax(scores, axis=1)
    for columns, least_lead in reversed(thresholds):
        leads = leads_of(scores, columns)
        own_answers = xp.where(leads > 0, best, xp.full_like(best, columns[0]))
        answers = xp.where(leads >= least_lead - slack, own_answers, answers)
    return answers


def signs_of(scored: Scored) -> Array:
    """Return (n_rows, 2 * N_SIGNS): a one, the log odds and other signs of being right, or zeros.

    A row has them in the first half if the model has calibrated it, and else in the second.
    """
    logits = scored.logits()
    xp = namespace(logits)
    best = largest(logits, min(_N_SCORES, logits.shape[1]))
    best = xp.concat([best, *[best[:, -1:]] * (_N_SCORES - best.shape[1])], axis=1)
    odds = scored.log_odds().clip(-_SUREST, _SUREST)
    mean = logits.mean(1)[:, None]
    lead = best[:, :1] - best[:, 1:2]
    signs = xp.concat([xp.ones_like(odds), odds, best, mean, xp.sqrt(lead)], axis=1)
    gated = scored.are_gated()[:, None]
    return xp.concat([signs * ~gated, signs * gated], axis=1)


@dataclass(frozen=True, eq=False)
class ClassRules:
    """The defaults are those of a model without a holdout."""

    coefficients: np.ndarray | None = None  # (2, N_SIGNS), from the signs to the log odds
    thresholds: Sequence[Threshold] = ()
    promise: Promise | None = None

    def probabilities(self, scored: Scored) -> Array:
        """Return rows that sum to one and are ordered like the scores."""
        if self.coefficients is None:
            return scored.probabilities()
        signs = signs_of(scored)
        return tempered(scored.logits(), signs @ like(self.coefficients.reshape(-1, 1), signs))

    def verdicts(self, scored: Scored, features: Array, slack: float = 0) -> Verdicts:
        scores = scored.scores
        xp = namespace(scores)
        probabilities = self.probabilities(scored)
        sure = None
        if self.promise is not None:
            confidence = xp.max(probabilities, axis=1)
            best = xp.max(as_float64(scores), axis=1)
            # An answer that a limit on misses has changed is a precaution, and not the likeliest.
            is_likeliest = answer_columns(scores, self.thresholds, -slack) == scores.argmax(1)
            sure = is_likeliest & self.promise.holds(confidence, features, best, slack)
        return Verdicts(probabilities, answer_columns(scores, self.thresholds, slack), sure)

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> "ClassRules":
        coefficients = np.array(record["coefficients"], float)
        is_valid = coefficients.shape == (2, N_SIGNS) and np.isfinite(coefficients).all()
        require(is_valid, "odd coefficients")
        thresholds = [
            Threshold(list(map(int, columns)), float(lead))
            for columns, lead in record["thresholds"]
        ]
        return cls(coefficients, thresholds, _promise_in(record, file))


def confidence_in(probabilities: Array, given: Array) -> Array:
    """Return the chance that every tag is right, where `given` has 1 or 0 for each."""
    xp = namespace(probabilities)
    return xp.prod(xp.where(given > 0, probabilities, 1 - probabilities), axis=1)


@dataclass(frozen=True, eq=False)
class TagRules:
    """They are used as `ClassRules` are. Without a holdout, the two calibrations are one."""

    own: TagCalibration  # that the model fitted to its own rows
    calibration: TagCalibration  # with the holdout's probabilities, and under the limits
    promise: Promise | None = None

    def probabilities(self, scored: Scored) -> Array:
        return self.calibration.probabilities(scored.scores)

    def verdicts(self, scored: Scored, features: Array, slack: float = 0) -> Verdicts:
        scores = scored.scores
        sure = None
        if self.promise is not None:
            likeliest = self.own.answers(scores)
            confidence = confidence_in(self.own.probabilities(scores), likeliest)
            n_forced = (self.calibration.answers(scores, -slack) - likeliest).sum(1)
            sure = (n_forced <= 0) & self.promise.holds(confidence, features, 0 * confidence, slack)
        return Verdicts(self.probabilities(scored), self.calibration.answers(scores, slack), sure)

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> "TagRules":
        own = TagCalibration.from_record(record["own"])
        calibration = TagCalibration.from_record(record["calibration"])
        return cls(own, calibration, _promise_in(record, file))


Rules = ClassRules | TagRules
