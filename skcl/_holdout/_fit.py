"""What a holdout says of one model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from torch import Tensor

from skcl._compute import accuracy_interval
from skcl._core import Label, Reader, Record, Writer
from skcl._holdout._bound import images_needed, threshold_for
from skcl._holdout._holdout import Holdout
from skcl._holdout._misses import MissLimit, TradeOff
from skcl.runtime import Likeness, Promise, Rules, Scored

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


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """The `Rules` that a holdout gives a model of classes or of tags, and its report."""

    rules: Any
    report: CalibrationReport
    _rules_type: ClassVar[type[Rules]]

    @staticmethod
    @abstractmethod
    def _effect_of(
        limit: MissLimit,
        rules: Any,
        scores: np.ndarray,
        labels: Sequence[Label],
        classes: Sequence[Label],
    ) -> tuple[MissLimit, TradeOff]:
        """Return `limit` with its counts on some labelled rows, and the trade-off if it holds."""

    @abstractmethod
    def _rules_record(self) -> Record:
        """Describe the rules, without their promise."""

    @classmethod
    def _without_promise(
        cls,
        holdout: Holdout,
        rules: Rules,
        scores: np.ndarray,
        classes: Sequence[Label],
        limits: list[MissLimit],
        **findings: Any,
    ) -> Self:
        """Count what the `limits` do on the holdout. `findings` are the report's other fields."""
        labels = holdout.labels
        report = CalibrationReport(
            n_images=len(labels),
            n_left_out=holdout.n_left_out,
            max_error=holdout.max_error,
            threshold=None,
            answered=None,
            n_needed=None,
            limits=[cls._effect_of(one, rules, scores, labels, classes)[0] for one in limits],
            **findings,
        )
        return cls(rules, report)

    def _with_promise(
        self,
        max_error: float,
        likeness: Likeness | None,
        confidence: np.ndarray,
        right: np.ndarray,
        counted: np.ndarray,
    ) -> Self:
        """Find which answers are sure. The arrays have a value for each row of the holdout."""
        evidence = confidence[counted], right[counted], max_error
        threshold = threshold_for(*evidence)
        if threshold is None:
            n_needed = images_needed(*evidence)
            if n_needed is not None and counted.any():
                n_needed = math.ceil(n_needed / counted.mean())
            promise = Promise(None, None)
            report = replace(self.report, answered=0.0, n_needed=n_needed)
        else:
            answered = float(np.mean(counted & (confidence >= threshold)))
            promise = Promise(threshold, likeness)
            report = replace(self.report, answered=answered, threshold=threshold)
        return type(self)(replace(self.rules, promise=promise), report)

    def costs(
        self, scores: np.ndarray, labels: Sequence[Label], classes: Sequence[Label]
    ) -> list[Record]:
        """Return what each limit on misses does on some labelled rows, with its `trade_off`."""
        effects = (
            self._effect_of(one, self.rules, scores, labels, classes) for one in self.report.limits
        )
        return [asdict(limit) | {"trade_off": curve} for limit, curve in effects]

    def to_record(self, out: Writer) -> Record:
        promise = self.rules.promise
        likeness = promise and promise.likeness and promise.likeness.to_record(out)
        return self._rules_record() | {"report": asdict(self.report), "likeness": likeness}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        rules, report = cls._rules_type.from_record(record, file), record["report"]
        limits = [MissLimit(**limit) for limit in report["limits"]]
        return cls(rules, CalibrationReport(**report | {"limits": limits}))
