"""Accuracy, on given rows or by leave-one-out, and beside another model's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import (
    Data,
    Label,
    Labels,
    Record,
    accuracy_interval,
    check_labels,
    check_row_labels,
    to_numpy,
    to_tensor,
)
from skcl._holdout import holdout_of
from skcl._similarity import SAME_COSINE, LearnedRows
from skcl.classifier import (
    classes_of,
    computes_alike,
    features_of,
    grades_of,
    head_of,
    renames_of,
    todays_labels,
)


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

    @cached_property
    def _right(self) -> np.ndarray:
        return self.predicted == self.labels

    @cached_property
    def _right_before(self) -> np.ndarray:
        before = self.predicted_before
        return self._right if before is None else before == self.labels

    def _by_class(self, right: np.ndarray) -> dict[Label, tuple[int, int]]:
        classes, index, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        hits = np.bincount(index, right).astype(int)
        order = np.argsort(hits / counts, kind="stable")
        return {classes[i].item(): (int(hits[i]), int(counts[i])) for i in order}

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
        return {
            label: right / count for label, (right, count) in self._by_class(self._right).items()
        }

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
    def fixed(self) -> np.ndarray:
        """The indices of the rows that only this model gets right."""
        return np.flatnonzero(self._right & ~self._right_before)

    @property
    def broken(self) -> np.ndarray:
        """The indices of the rows that only the other model gets right."""
        return np.flatnonzero(~self._right & self._right_before)

    def __iter__(self) -> Iterator[Record]:
        before = self._by_class(self._right_before)
        for label, (n_right, count) in self._by_class(self._right).items():
            entry: Record = {"label": label, "count": count, "accuracy": n_right / count}
            entry["interval"] = accuracy_interval(n_right, count)
            if self.predicted_before is not None:
                entry["accuracy_before"] = before[label][0] / count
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


def leave_one_out(model: BaseEstimator) -> LeaveOneOutResult:
    """Score each held row as a model fitted without it would, at the cost of about one fit.

    Copies of a row are left out together, and so are the rows of a group. Without fusion or groups,
    the only row of a class is always wrong. The groups that trained an adapted encoder are not
    scored, since their features give their labels away.
    On landmarks it costs up to three fits, as a row must stay out of the landmarks too.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows. A self-tuning adapter keeps its settings.

    Returns
    -------
    result : LeaveOneOutResult
        The rows that can be scored, in the order of ``ids_``.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.inspection import leave_one_out
    >>> model = RAILDual().fit([[9, 0], [9, 1], [1, 9], [0, 9]], ["a", "a", "b", "b"])
    >>> leave_one_out(model).class_accuracy
    {'a': 1.0, 'b': 1.0}
    """
    return _left_out(LearnedRows.of(head_of(model), "Leave-one-out"))


def _left_out(learned: LearnedRows, lone_groups: bool = False) -> LeaveOneOutResult:
    left_out = learned.head.left_out_scores(lone_groups)
    rows = left_out.rows
    if not len(rows):
        cause = "Every class has a single group"
        if learned.rows.has_any("trained_encoder"):
            cause += " or has trained the encoder"
        raise ValueError(
            f"{cause}, so none can be scored. Learn images from another group, or score the model "
            "on images that it has not learned."
        )
    scored_classes = set(learned.labels[rows].tolist())
    unscored = Counter(label for label in learned.labels.tolist() if label not in scored_classes)
    return LeaveOneOutResult(
        labels=learned.labels[rows],
        predicted=left_out.predicted,
        grades=grades_of(learned.head),
        ids=learned.ids[rows],
        paths=learned.paths[rows],
        scores=left_out.scores,
        n_groups=len(set(learned.rows.column("group")) - {None}),
        unscored=dict(sorted(unscored.items())),
    )


def compare(
    model: BaseEstimator, X: Data, y: Data, against: BaseEstimator | None = None
) -> Comparison:
    """Score a model on labelled rows, and see what it gets right that another does not.

    Parameters
    ----------
    model : classifier or pipeline
        The model of interest.
    X : array-like of length n_samples
        Its input. Two models with the same encoder embed each image once.
    y : array-like of shape (n_samples,)
        True labels. One that `model` has renamed follows, also in the answers of `against`. One
        that a model does not know counts as a mistake.
    against : classifier or pipeline, default=None
        An earlier model, say.

    Returns
    -------
    result : Comparison
        Accuracy overall and by class, the confusions, and the rows fixed and broken.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.inspection import compare
    >>> X, y = [[1, 0], [0, 1]], ["a", "b"]
    >>> result = compare(RAILDual().fit(X, y), X, y, against=RAILDual().fit(X[:1], y[:1]))
    >>> result.accuracy, result.accuracy_before, result.fixed.tolist()
    (1.0, 0.5, [1])
    """
    X = list(X) if isinstance(X, Iterator) else X
    return compare_features(model, X, features_of(model, X), y, against)


def _in_names_of(model: BaseEstimator, other: BaseEstimator, answers: Data) -> np.ndarray:
    """Return the `answers` of `other` across the renames of whichever model is the later."""
    known = set(classes_of(model))
    former = {
        now: old for old, now in renames_of(other).items() if old in known and now not in known
    }
    return np.array(todays_labels(model, (former.get(v, v) for v in np.asarray(answers).tolist())))


def compare_features(
    model: BaseEstimator, X: Data, features: Data, y: Data, against: BaseEstimator | None
) -> Comparison:
    """As `compare`, given the `features` that `model` has made of `X`."""
    predicted, before = np.asarray(head_of(model).predict(features)), None
    labels = check_row_labels(y, len(predicted))
    if renames_of(model):
        labels = check_labels(todays_labels(model, labels.tolist()))
    if against is not None:
        alike = computes_alike(model, against)
        answers = head_of(against).predict(features) if alike else against.predict(X)
        before = _in_names_of(model, against, answers)
    for some in (predicted, before):
        if some is not None and some.dtype != object:
            Labels.of(some).extended(labels)  # refuses numbers against strings
    grades = grades_of(model, labels.tolist())
    return Comparison(labels=labels, predicted=predicted, predicted_before=before, grades=grades)


def on_holdout(model: BaseEstimator) -> Comparison | None:
    """Return the model's answers on its holdout, if that has images."""
    holdout = holdout_of(head_of(model))
    if holdout is None or not len(holdout.rows):
        return None
    predicted = head_of(model).predict(holdout.inputs.value)
    labels = check_labels(holdout.rows.column("label"))
    return Comparison(labels=labels, predicted=predicted, grades=grades_of(model, labels.tolist()))


def _check_groups_agree(ours: LearnedRows, theirs: LearnedRows) -> None:
    """Refuse to compare unless the other model, too, answers each row without its group."""
    known = dict(zip(theirs.ids, theirs.rows.column("group"), strict=True))
    names = set(known.values()) - {None}
    for row_id, group in zip(ours.ids, ours.rows.column("group"), strict=True):
        if known[row_id] != group if row_id in known else group in names:
            raise ValueError(
                "The models have different groups, so they would not leave out the same images. "
                "Give images to compare them on."
            )


def compare_left_out(model: BaseEstimator, against: BaseEstimator) -> LeaveOneOutResult:
    """Return `leave_one_out`, with the answers that `against` gives without each row."""
    ours, theirs = (LearnedRows.of(head_of(m), "Leave-one-out") for m in (model, against))
    _check_groups_agree(ours, theirs)
    result, old = leave_one_out(model), _left_out(theirs, lone_groups=True)
    answers = dict(zip(old.ids, old.predicted.tolist(), strict=True))
    if new := [i for i, row_id in enumerate(result.ids) if row_id not in answers]:
        if not computes_alike(model, against):
            raise ValueError("The models have different encoders. Give images to compare them on.")
        place_of = {row_id: place for place, row_id in enumerate(ours.ids)}
        rows = ours.X[np.array([place_of[row_id] for row_id in result.ids[new]])]
        predicted = head_of(against).predict(rows)
        # A row that it has under another id gets the answer from when that was left out.
        best, twin = (to_numpy(v[:, 0]) for v in theirs.nearest(to_tensor(rows, theirs.device), 1))
        twin_ids = np.where(best >= SAME_COSINE, theirs.ids[twin], None)
        for row_id, twin_id, label in zip(
            result.ids[new], twin_ids, predicted.tolist(), strict=True
        ):
            answers[row_id] = answers.get(twin_id, label)
    return replace(
        result, predicted_before=_in_names_of(model, against, [answers[i] for i in result.ids])
    )
