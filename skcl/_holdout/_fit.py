"""What a holdout says of one model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from skcl._compute import accuracy_interval, collect, to_tensor
from skcl._core import Label, Ordered, Reader, Record, Writer, to_numpy
from skcl._holdout._bound import images_needed, threshold_for
from skcl._holdout._confidence import fit_confidence
from skcl._holdout._likeness import Geometry, fit_likeness
from skcl._holdout._misses import MissLimit, cost_of, fit_limits
from skcl.runtime import (
    N_SIGNS,
    ClassRules,
    Likeness,
    Promise,
    Scored,
    answer_columns,
    signs_of,
    tempered,
)

Chunks: TypeAlias = list[tuple[Scored, Tensor]]  # of consecutive rows, with their features


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    """What its holdout says of a model as it is now.

    Attributes
    ----------
    n_images, n_right : int
        The size of the holdout, and how many of its images the model gets right.
    n_left_out : int
        How many more it had, which the model has learned.
    max_error : float or None
        The error rate that was asked for.
    threshold : float or None
        The lowest confidence that is sure, for an image like the holdout's. None if no rate was
        asked for, or if the holdout cannot show that any answers meet it. Then none is sure.
    answered : float or None
        The share of images like the holdout's that get a sure answer, if a rate was asked for.
    n_needed : int or None
        If a rate has no threshold, about how large a holdout would give one. None if even the
        surest answers are wrong too often.
    unchecked_classes : list of labels
        The classes of which the holdout has no image, and so says nothing.
    limits : list of MissLimit
        For each limit on misses, what it does on the holdout.
    unknown_tags : list of labels
        The tags that nobody looked for in some of its images. Those images show no error rate.
    """

    n_images: int
    n_right: int
    n_left_out: int
    max_error: float | None
    threshold: float | None
    answered: float | None
    n_needed: int | None
    unchecked_classes: list[Label]
    limits: list[MissLimit]
    unknown_tags: list[Label] = field(default_factory=list)

    @property
    def accuracy(self) -> float | None:
        """The accuracy on the holdout, unless that is empty."""
        return self.n_right / self.n_images if self.n_images else None

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% confidence interval of `accuracy`."""
        return accuracy_interval(self.n_right, self.n_images)


def report_from(record: Record) -> CalibrationReport:
    limits: Record = {"limits": [MissLimit(**limit) for limit in record["limits"]]}
    return CalibrationReport(**record | limits)


def promise_in(report: CalibrationReport, likeness: Likeness | None) -> Promise | None:
    if report.max_error is None:
        return None
    return Promise(report.threshold, None if report.threshold is None else likeness)


def record_of(promise: Promise | None, report: CalibrationReport, out: Writer) -> Record:
    """Return the entries that the record of a fit has, for classes and for tags."""
    likeness = promise and promise.likeness and promise.likeness.to_record(out)
    return {"report": asdict(report), "likeness": likeness}


def _as_stated(chunks: Chunks, log_odds: np.ndarray) -> np.ndarray:
    """Return the confidence that each row is given at these odds, and so what `is_sure` sees.

    The two differ for a stranger, since the best of K classes never has under 1 / K.
    """
    if not chunks:
        return log_odds
    logits = torch.cat([answers.logits() for answers, _ in chunks])
    return to_numpy(tempered(logits, to_tensor(log_odds, logits.device)[:, None]).amax(dim=1))


def _best_scores(answers: Scored) -> Tensor:
    return answers.scores.amax(dim=1).double().cpu()


def _likeness(chunks: Chunks, targets: Tensor, geometry: Geometry) -> tuple[Likeness, np.ndarray]:
    """Also say which rows are like the holdout. Strangers, whose target is -1, do not shape it."""
    scores = torch.cat([_best_scores(answers) for answers, _ in chunks])
    features = torch.cat([features for _, features in chunks])
    known = targets >= 0
    likeness, known_are_alike = fit_likeness(
        geometry, features[known], scores[known], targets[known]
    )
    alike = np.empty(len(targets), bool)
    alike[to_numpy(known)] = known_are_alike
    alike[to_numpy(~known)] = to_numpy(likeness.is_alike(features[~known], scores[~known]))
    return likeness, alike


def promise_from(
    confidence: np.ndarray, right: np.ndarray, alike: np.ndarray, max_error: float
) -> tuple[float | None, float, int | None]:
    """Return the threshold, the share answered and the images needed. Only `alike` rows count."""
    threshold = threshold_for(confidence[alike], right[alike], max_error)
    if threshold is not None:
        return threshold, float(np.mean(alike & (confidence >= threshold))), None
    n_needed = images_needed(confidence[alike], right[alike], max_error)
    if n_needed is not None and alike.any():
        n_needed = math.ceil(n_needed / alike.mean())
    return None, 0.0, n_needed


@dataclass(frozen=True, eq=False)
class Fit:
    rules: ClassRules
    report: CalibrationReport

    @classmethod
    def of(
        cls,
        chunks: Chunks,
        geometry: Geometry,
        classes: Sequence[Label],
        ordered: Ordered,
        labels: Sequence[Label],
        max_error: float | None,
        max_miss: Mapping[Label, float],
        n_left_out: int,
    ) -> Self:
        """Fit to the answers for rows that have `labels`. One that is no class is a mistake."""
        column_of = {label: column for column, label in enumerate(classes)}
        targets = np.array([column_of.get(label, -1) for label in labels], int)
        scores, signs = torch.empty(0, max(len(classes), 1)), np.empty((0, 2, N_SIGNS))
        if chunks:
            scores = torch.from_numpy(collect(answers.scores for answers, _ in chunks))
            signs = collect(signs_of(answers) for answers, _ in chunks).reshape(-1, 2, N_SIGNS)
        thresholds, limits = fit_limits(scores, labels, classes, ordered, max_miss)
        best = to_numpy(scores.argmax(dim=1))
        given = to_numpy(answer_columns(scores, thresholds))
        right = best == targets
        coefficients, log_odds = fit_confidence(signs, right)
        threshold, answered, n_needed = None, None, None
        likeness, alike = None, np.zeros(len(right), bool)
        if max_error is not None:
            if (targets >= 0).sum() > 1:
                likeness, alike = _likeness(chunks, torch.from_numpy(targets), geometry)
            stated = _as_stated(chunks, log_odds)
            threshold, answered, n_needed = promise_from(
                stated, right, alike & (given == best), max_error
            )
        seen = set(labels)
        report = CalibrationReport(
            n_images=len(right),
            n_right=int((given == targets).sum()),
            n_left_out=n_left_out,
            max_error=max_error,
            threshold=threshold,
            answered=answered,
            n_needed=n_needed,
            unchecked_classes=[label for label in classes if label not in seen],
            limits=limits,
        )
        return cls(ClassRules(coefficients, thresholds, promise_in(report, likeness)), report)

    def costs(
        self, scores: Tensor, labels: Sequence[Label], classes: Sequence[Label]
    ) -> list[Record]:
        """Return what each limit on misses does on some labelled rows, with its `trade_off`."""
        return [
            cost_of(scores, labels, classes, self.rules.thresholds, one)
            for one in self.report.limits
        ]

    def to_record(self, out: Writer) -> Record:
        rules = self.rules
        own = {
            "coefficients": np.asarray(rules.coefficients).tolist(),
            "thresholds": rules.thresholds,
        }
        return own | record_of(rules.promise, self.report, out)

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        return cls(ClassRules.from_record(record, file), report_from(record["report"]))
