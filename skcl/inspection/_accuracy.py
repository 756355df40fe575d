"""Accuracy, on given rows or by leave-one-out, and beside another model's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from sklearn.base import BaseEstimator

from skcl._compute import to_tensor
from skcl._core import (
    SAME_COSINE,
    Data,
    Labels,
    Record,
    TagSet,
    cells_of,
    check_labels,
    check_row_labels,
    check_tags,
    labels_of,
    to_numpy,
)
from skcl._holdout import rules_of, tags_beyond, verdicts_of
from skcl._similarity import LearnedRows
from skcl.classifier import (
    classes_of,
    computes_alike,
    features_of,
    grades_of,
    has_tags,
    head_of,
    renames_of,
    todays_labels,
)
from skcl.inspection._comparison import Comparison, LeaveOneOutResult
from skcl.inspection._tag_comparison import TagComparison, TagLeaveOneOutResult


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
        if has_tags(learned.head):
            cause = "Every tag is present, or absent, in at most one image or group"
        if learned.rows.has_any("trained_encoder"):
            cause += " or has trained the encoder"
        raise ValueError(
            f"{cause}, so none can be scored. Learn images from another group, or score the model "
            "on images that it has not learned."
        )
    facts: Record = {
        "labels": learned.labels[rows],
        "predicted": _as_labels(learned.head, left_out.predicted),
        "ids": learned.ids[rows],
        "paths": learned.paths[rows],
        "scores": left_out.scores,
        "n_groups": len(set(learned.rows.column("group")) - {None}),
    }
    if has_tags(learned.head):
        return _tags_left_out(learned, facts)
    scored_classes = set(learned.labels[rows].tolist())
    unscored = Counter(label for label in learned.labels.tolist() if label not in scored_classes)
    grades = grades_of(learned.head)
    return LeaveOneOutResult(grades=grades, unscored=dict(sorted(unscored.items())), **facts)


def _tags_left_out(learned: LearnedRows, facts: Record) -> LeaveOneOutResult:
    tags, own = classes_of(learned.head), rules_of(learned.head).own
    counts = (cells_of(learned.labels.tolist(), tags) == 1).sum(axis=0).tolist()
    is_unscored = np.isnan(facts["scores"]).all(axis=0)
    return TagLeaveOneOutResult(
        tags=tags,
        probabilities=own.probabilities(torch.from_numpy(facts["scores"])).numpy(),
        thresholds=own.thresholds,
        unscored={tags[at]: counts[at] for at in np.flatnonzero(is_unscored) if counts[at]},
        **facts,
    )


def _as_labels(model: BaseEstimator, answers: Data) -> np.ndarray:
    """Return what ``predict`` gave as one label for each row."""
    answers = np.asarray(answers)
    return np.array(labels_of(answers, classes_of(model))) if answers.ndim == 2 else answers


def _require_same_kind(model: BaseEstimator, against: BaseEstimator) -> None:
    if has_tags(model) != has_tags(against):
        raise ValueError("A model of tags cannot be compared with one of classes.")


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
    labels = np.asarray(answers).tolist()
    if has_tags(model):
        return np.array(todays_labels(model, (str(TagSet.of(v).renamed(former)) for v in labels)))
    return np.array(todays_labels(model, (former.get(v, v) for v in labels)))


def _compare_tags(
    model: BaseEstimator, features: Data, y: Data, before: np.ndarray | None
) -> TagComparison:
    head, known = head_of(model), classes_of(model)
    probabilities, answers, _ = verdicts_of(head, features)
    labels = todays_labels(model, check_tags(y, len(answers), known).labels_among(known))
    others = tags_beyond(known, labels)
    return TagComparison(
        labels=np.array(labels),
        predicted=_as_labels(model, answers),
        predicted_before=before,
        tags=[*known, *others],
        probabilities=np.pad(probabilities, [(0, 0), (0, len(others))]),
        thresholds=np.append(head.thresholds_, np.ones(len(others))),
    )


def compare_features(
    model: BaseEstimator, X: Data, features: Data, y: Data, against: BaseEstimator | None
) -> Comparison:
    """As `compare`, given the `features` that `model` has made of `X`."""
    before = None
    if against is not None:
        _require_same_kind(model, against)
        alike = computes_alike(model, against)
        answers = head_of(against).predict(features) if alike else against.predict(X)
        before = _in_names_of(model, against, _as_labels(against, answers))
    if has_tags(model):
        return _compare_tags(model, features, y, before)

    predicted = np.asarray(head_of(model).predict(features))
    labels = check_row_labels(y, len(predicted))
    if renames_of(model):
        labels = check_labels(todays_labels(model, labels.tolist()))
    for some in (predicted, before):
        if some is not None and some.dtype != object:
            Labels.of(some).extended(labels)  # refuses numbers against strings
    grades = grades_of(model, labels.tolist())
    return Comparison(labels=labels, predicted=predicted, predicted_before=before, grades=grades)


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
    _require_same_kind(model, against)
    _check_groups_agree(ours, theirs)
    result, old = _left_out(ours), _left_out(theirs, lone_groups=True)
    answers = dict(zip(old.ids, old.predicted.tolist(), strict=True))
    if new := [i for i, row_id in enumerate(result.ids) if row_id not in answers]:
        if not computes_alike(model, against):
            raise ValueError("The models have different encoders. Give images to compare them on.")
        place_of = {row_id: place for place, row_id in enumerate(ours.ids)}
        rows = ours.X[np.array([place_of[row_id] for row_id in result.ids[new]])]
        predicted = _as_labels(against, head_of(against).predict(rows))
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
