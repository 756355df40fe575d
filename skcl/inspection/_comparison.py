"""A model's answers beside the true labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skcl._compute import accuracy_interval
from skcl._core import Label, Record
from skcl.classifier import accuracy_facts


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Comparison:
    """Predictions beside the true labels. Every row counts once, whatever its weight.

    Iterating over it gives a dictionary for each class, worst first, as a data frame takes them.

    Attributes
    ----------
    labels, predicted : ndarray of shape (n_samples,)
        The true and the predicted label of each row.
    predicted_before : ndarray of shape (n_samples,) or None
        The predictions of the model that it was compared against.
    grades : list of labels or None
        From the lowest to the highest, if the model's classes are grades.
    """

    labels: np.ndarray
    predicted: np.ndarray
    predicted_before: np.ndarray | None = None
    grades: list[Label] | None = None

    def _are_right(self, answers: np.ndarray) -> np.ndarray:
        return answers == self.labels

    @cached_property
    def _right(self) -> np.ndarray:
        return self._are_right(self.predicted)

    @cached_property
    def _right_before(self) -> np.ndarray:
        before = self.predicted_before
        return self._right if before is None else self._are_right(before)

    @property
    def accuracy(self) -> float:
        """The share of rows that are right."""
        return float(self._right.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% confidence interval of `accuracy`."""
        return accuracy_interval(int(self._right.sum()), len(self.labels))

    @property
    def class_accuracy(self) -> dict[Label, float]:
        """The accuracy on each class, worst first."""
        return {entry["label"]: entry["accuracy"] for entry in self}

    @property
    def confusions(self) -> list[tuple[Label, Label, int]]:
        """Each true label, a label that it was taken for, and how often; the commonest first."""
        wrong = (some[~self._right].tolist() for some in (self.labels, self.predicted))
        return [(a, b, count) for (a, b), count in Counter(zip(*wrong, strict=True)).most_common()]

    @cached_property
    def _grade_errors(self) -> np.ndarray:
        """By how many grades each answer is off. A true label that is no grade is passed over."""
        number_of: dict[object, int] = {}
        for number, grade in enumerate(self.grades or ()):
            number_of[grade] = number_of[str(grade)] = number
        true, predicted = (
            np.array([number_of.get(v, number_of.get(str(v), np.nan)) for v in some.tolist()])
            for some in (self.labels, self.predicted)
        )
        return np.abs(true - predicted)[~np.isnan(true)]

    @property
    def mean_grade_error(self) -> float | None:
        """By how many grades an answer is off on average, if the classes are grades."""
        return float(self._grade_errors.mean()) if len(self._grade_errors) else None

    @property
    def off_by_two(self) -> float | None:
        """The share of answers that are off by two grades or more, if the classes are grades."""
        return float(np.mean(self._grade_errors >= 2)) if len(self._grade_errors) else None

    @property
    def accuracy_before(self) -> float | None:
        """The accuracy of the other model, if there is one."""
        return None if self.predicted_before is None else float(self._right_before.mean())

    @property
    def mistakes(self) -> np.ndarray:
        """The indices of the rows that are wrong."""
        return np.flatnonzero(~self._right)

    @property
    def fixed(self) -> np.ndarray:
        """The indices of the rows that only this model gets right."""
        return np.flatnonzero(self._right & ~self._right_before)

    @property
    def broken(self) -> np.ndarray:
        """The indices of the rows that only the other model gets right."""
        return np.flatnonzero(~self._right & self._right_before)

    def __iter__(self) -> Iterator[Record]:
        classes, index, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        hits, hits_before = np.bincount(index, self._right), np.bincount(index, self._right_before)
        for at in np.argsort(hits / counts, kind="stable"):
            count = int(counts[at])
            entry = {"label": classes[at].item(), **accuracy_facts(int(hits[at]), count)}
            if self.predicted_before is not None:
                entry["accuracy_before"] = int(hits_before[at]) / count
            yield entry

    def __repr__(self) -> str:
        before = "" if self.accuracy_before is None else f", was {self.accuracy_before:.1%}"
        return f"<{type(self).__name__}: {self.accuracy:.1%} of {len(self.labels)} right{before}>"

    def to_dict(self) -> Record:
        """Return the accuracies, their intervals and the confusions for JSON."""
        facts = {"count": len(self.labels), "accuracy": self.accuracy, "interval": self.interval}
        if self.predicted_before is not None:
            facts["accuracy_before"] = self.accuracy_before
        if self.mean_grade_error is not None:
            facts |= {"mean_grade_error": self.mean_grade_error, "off_by_two": self.off_by_two}
        confusions = [{"label": a, "predicted": b, "count": n} for a, b, n in self.confusions]
        return facts | {"classes": list(self), "confusions": confusions}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LeaveOneOutResult(Comparison):
    """A `Comparison` of each held row with the answer of a model that never had it.

    Attributes
    ----------
    ids, paths : ndarray of shape (n_held,)
        Each row's id, and where its image was last seen or None.
    scores : ndarray of shape (n_held, n_classes)
        Columns follow the model's ``classes_``.
    n_groups : int
        How many groups the model's rows have. Each was left out as a whole.
    unscored : dict of label to int
        The classes of which no row can be scored, with their numbers of rows. Such a class has a
        single group, without which no model could know it, or all its groups trained the encoder.
    """

    ids: np.ndarray
    paths: np.ndarray
    scores: np.ndarray
    n_groups: int = 0
    unscored: dict[Label, int] = field(default_factory=dict)
