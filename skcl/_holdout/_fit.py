"""What a holdout says of one model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from skcl._compute import CPU, Answers, accuracy_interval, collect, tempered, to_tensor
from skcl._core import Label, Ordered, Reader, Record, Writer, require, to_numpy
from skcl._holdout._bound import images_needed, threshold_for
from skcl._holdout._confidence import N_SIGNS, fit_confidence, signs_of
from skcl._holdout._likeness import Geometry, Likeness
from skcl._holdout._misses import MissLimit, Threshold, answer_columns, cost_of, fit_limits

Chunks: TypeAlias = list[tuple[Answers, Tensor]]  # of consecutive rows, with their features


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


def _as_stated(chunks: Chunks, log_odds: np.ndarray) -> np.ndarray:
    """Return the confidence that each row is given at these odds, and so what `is_sure` sees.

    The two differ for a stranger, since the best of K classes never has under 1 / K.
    """
    if not chunks:
        return log_odds
    logits = torch.cat([answers.logits() for answers, _ in chunks])
    return to_numpy(tempered(logits, to_tensor(log_odds, logits.device)[:, None]).amax(dim=1))


def _best_scores(answers: Answers) -> Tensor:
    return answers.scores.amax(dim=1).double().cpu()


def _likeness(chunks: Chunks, targets: Tensor, geometry: Geometry) -> tuple[Likeness, np.ndarray]:
    """Also say which rows are like the holdout. Strangers, whose target is -1, do not shape it."""
    scores = torch.cat([_best_scores(answers) for answers, _ in chunks])
    features = torch.cat([features for _, features in chunks])
    known = targets >= 0
    likeness, known_are_alike = Likeness.fit(
        geometry, features[known], scores[known], targets[known]
    )
    alike = np.empty(len(targets), bool)
    alike[to_numpy(known)] = known_are_alike
    strangeness = likeness.strangeness(features[~known], scores[~known])
    alike[to_numpy(~known)] = to_numpy(strangeness <= likeness.limit)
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
    coefficients: Tensor  # of `fit_confidence`, on the CPU
    report: CalibrationReport
    likeness: Likeness | None  # if there is a threshold
    thresholds: Sequence[Threshold]  # of the limits on misses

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
            signs = collect(signs_of(answers) for answers, _ in chunks)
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
        return cls(coefficients, report, None if threshold is None else likeness, thresholds)

    def probabilities(self, answers: Answers) -> Tensor:
        """Return rows that sum to one and are ordered like the scores."""
        signs = signs_of(answers).flatten(1)
        return tempered(answers.logits(), signs @ self.coefficients.to(signs.device).reshape(-1, 1))

    def columns(self, answers: Answers, slack: float = 0) -> Tensor:
        """Return the column of each row's answer: the best, unless a limit on misses has it."""
        return answer_columns(answers.scores, self.thresholds, slack)

    def is_sure(
        self, probabilities: Tensor, answers: Answers, features: Tensor, slack: float = 0
    ) -> Tensor:
        """Return (n_rows,), in a way that torch can trace. Both tensors are on the CPU."""
        confidence = probabilities.amax(dim=1)
        if self.likeness is None or self.report.threshold is None:
            return torch.zeros_like(confidence).bool()
        strangeness = self.likeness.strangeness(features, _best_scores(answers))
        is_alike = strangeness <= self.likeness.limit * (1 + slack)
        # An answer that a limit on misses has changed is a precaution, and not the likeliest one.
        is_likeliest = (self.columns(answers, -slack) == answers.scores.argmax(dim=1)).cpu()
        return is_alike & is_likeliest & (confidence >= self.report.threshold - slack)

    def costs(
        self, scores: Tensor, labels: Sequence[Label], classes: Sequence[Label]
    ) -> list[Record]:
        """Return what each limit on misses does on some labelled rows, with its `trade_off`."""
        return [
            cost_of(scores, labels, classes, self.thresholds, one) for one in self.report.limits
        ]

    def to_record(self, out: Writer) -> Record:
        return {
            "coefficients": self.coefficients.tolist(),
            "report": asdict(self.report),
            "likeness": self.likeness and self.likeness.to_record(out),
            "thresholds": self.thresholds,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        coefficients = to_tensor(record["coefficients"], CPU)
        is_valid = coefficients.shape == (2, N_SIGNS) and coefficients.isfinite().all()
        require(is_valid, "odd coefficients")
        likeness = record["likeness"] and Likeness.from_record(record["likeness"], file)
        report = report_from(record["report"])
        thresholds = [
            Threshold(list(map(int, columns)), float(lead))
            for columns, lead in record["thresholds"]
        ]
        return cls(coefficients, report, likeness, thresholds)
