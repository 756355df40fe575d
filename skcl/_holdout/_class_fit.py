"""What a holdout says of a model of classes."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from skcl._compute import collect, to_tensor
from skcl._core import Label, Ordered, Record, to_numpy
from skcl._holdout._confidence import fit_confidence
from skcl._holdout._fit import Chunks, Fit
from skcl._holdout._holdout import Holdout
from skcl._holdout._likeness import Geometry, fit_likeness
from skcl._holdout._misses import MissLimit, TradeOff, are_among, fit_limits, trade_off, with_counts
from skcl.runtime import N_SIGNS, ClassRules, answer_columns, leads_of, signs_of, tempered


def _as_stated(chunks: Chunks, log_odds: np.ndarray) -> np.ndarray:
    """Return the confidence that each row is given at these odds, and so what `is_sure` sees.

    The two differ for a stranger, since the best of K classes never has under 1 / K.
    """
    logits = torch.cat([answers.logits() for answers, _ in chunks])
    return to_numpy(tempered(logits, to_tensor(log_odds, logits.device)[:, None]).amax(dim=1))


class ClassFit(Fit):
    _rules_type = ClassRules

    @classmethod
    def of(
        cls,
        holdout: Holdout,
        chunks: Chunks,
        geometry: Geometry,
        classes: Sequence[Label],
        ordered: Ordered,
    ) -> Self:
        """Fit to the answers for the holdout's rows. A label that is no class is a mistake."""
        labels = holdout.labels
        column_of = {label: column for column, label in enumerate(classes)}
        targets = np.array([column_of.get(label, -1) for label in labels], int)
        scores = collect(answers.scores for answers, _ in chunks)
        signs = collect(signs_of(answers) for answers, _ in chunks).reshape(-1, 2, N_SIGNS)
        thresholds, limits = fit_limits(scores, labels, classes, ordered, holdout.max_miss)
        best, given = scores.argmax(axis=1), answer_columns(scores, thresholds)
        right = best == targets
        coefficients, log_odds = fit_confidence(signs, right)
        rules, seen = ClassRules(coefficients, thresholds), set(labels)
        fit = cls._without_promise(
            holdout,
            rules,
            scores,
            classes,
            limits,
            n_right=int((given == targets).sum()),
            unchecked_classes=[label for label in classes if label not in seen],
        )
        if holdout.max_error is None:
            return fit

        features = torch.cat([x for _, x in chunks])
        likeness, alike = fit_likeness(geometry, features, scores.max(axis=1), targets)
        confidence, counted = _as_stated(chunks, log_odds), alike & (given == best)
        return fit._with_promise(holdout.max_error, likeness, confidence, right, counted)

    @staticmethod
    def _effect_of(
        limit: MissLimit,
        rules: ClassRules,
        scores: np.ndarray,
        labels: Sequence[Label],
        classes: Sequence[Label],
    ) -> tuple[MissLimit, TradeOff]:
        covered = [limit.label, *limit.higher_grades]
        is_own, is_own_column = are_among(labels, covered), are_among(classes, covered)
        flagged = is_own_column[answer_columns(scores, rules.thresholds)]
        flagged_without = is_own_column[scores.argmax(axis=1)]
        curve = []
        if limit.holds:
            curve = trade_off(leads_of(scores, np.flatnonzero(is_own_column).tolist()), is_own)
        return with_counts(limit, is_own, flagged, flagged_without), curve

    def _rules_record(self) -> Record:
        rules = self.rules
        return {"coefficients": rules.coefficients.tolist(), "thresholds": rules.thresholds}
