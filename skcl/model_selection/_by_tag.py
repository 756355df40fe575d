"""Learning in steps that each bring new images and new tags."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from skcl._core import (
    Data,
    Label,
    Seed,
    cells_of,
    check_integer,
    check_tags,
    some_of,
    take,
)
from skcl._holdout import has_tags, verdicts_of
from skcl.classifier import ImageClassifier, features_of, head_of
from skcl.model_selection._results import SequentialResult
from skcl.rail import take_parts

_USUAL_STEPS = 5
_SHARE_TESTED = 0.25


class _OneTag(ClassifierMixin, BaseEstimator):
    """Answers that were already given for a tag, as a scorer asks for them: by row numbers."""

    classes_ = np.array([0, 1])

    def __init__(self, probabilities: np.ndarray, answers: np.ndarray) -> None:
        self.probabilities = probabilities
        self.answers = answers

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.answers[rows]

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - self.probabilities[rows], self.probabilities[rows]])


def _tags_of_each_step(
    tags: list[Label], order: Sequence[Label] | None, n_steps: int | None, seed: Seed
) -> list[list[Label]]:
    if order is None:
        order = [tags[at] for at in check_random_state(seed).permutation(len(tags))]
    if sorted(order, key=str) != sorted(tags, key=str):
        raise ValueError(f"The order must name each tag once: {some_of(tags, 12)}.")
    n_steps = min(_USUAL_STEPS, len(tags)) if n_steps is None else check_integer("n_steps", n_steps)
    if not 0 < n_steps <= len(tags):
        raise ValueError(f"Cannot share {len(tags)} tags among {n_steps} steps.")
    return [[order[at] for at in step] for step in np.array_split(range(len(order)), n_steps)]


def _scores_of_tags(
    model: BaseEstimator, X: Data, cells: np.ndarray, scorer: Callable[..., float]
) -> np.ndarray:
    """Score each of the model's tags on the rows for which it is known, if any has it."""
    probabilities, answers, _ = verdicts_of(model, X)
    scores = np.full(probabilities.shape[1], np.nan)
    for tag in np.flatnonzero((cells[:, : len(scores)] == 1).any(axis=0)):
        rows = np.flatnonzero(~np.isnan(cells[:, tag]))
        given = _OneTag(probabilities[:, tag], answers[:, tag])
        scores[tag] = scorer(given, rows, cells[rows, tag].astype(int))
    return scores


def _mean_of_scored(scores: np.ndarray) -> float:
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def evaluate_tags(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    *,
    test_mask: Data | None = None,
    n_steps: int | None = None,
    order: Sequence[Label] | None = None,
    scoring: str | Callable[..., float] = "average_precision",
    random_state: Seed = 0,
) -> SequentialResult:
    """Learn tags in turn, and score every tag so far after every step.

    The training rows are shared out evenly among the steps, at random. Those of a step have the
    cells of its own tags and of the earlier ones. A later tag stays unknown for them.

    Parameters
    ----------
    estimator : RAILMultiLabel, or ImageClassifier with ``multilabel=True``
        It is cloned.
    X : array-like of length n_samples
        Its input.
    y : array-like or data frame of shape (n_samples, n_tags)
        As :meth:`skcl.RAILMultiLabel.fit` takes it.
    test_mask : array-like of bool of shape (n_samples,), default=None
        The rows to test on. By default a random quarter.
    n_steps : int, default=None
        By default five, or one for each tag if there are fewer.
    order : sequence of labels, default=None
        Every tag, in the order of arrival. By default the order is drawn at random.
    scoring : str or callable, default="average_precision"
        A scorer of scikit-learn's for two classes, such as ``"f1"``. It is applied to each tag.
    random_state : int, RandomState or None, default=0
        Seed of the order and of the rows' shares.

    Returns
    -------
    result : SequentialResult
        Its ``domains`` are the tags of each step, and each score is the mean over those.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skcl import RAILMultiLabel
    >>> from skcl.model_selection import evaluate_tags
    >>> X, y = make_multilabel_classification(400, n_classes=3, random_state=0)
    >>> evaluate_tags(RAILMultiLabel(), X, y, n_steps=2, order=[2, 0, 1]).domains
    ['2;0', '1']
    """
    estimator = clone(estimator)
    random, scorer = check_random_state(random_state), get_scorer(scoring)
    model = clone(head_of(estimator))
    if not has_tags(model):
        raise ValueError("evaluate_tags needs a RAILMultiLabel, or multilabel=True.")
    n_rows = len(X)  # type: ignore[arg-type]
    tagging = check_tags(y, n_rows, [])
    steps = _tags_of_each_step(tagging.tags, order, n_steps, random)
    cells = cells_of(tagging.labels, [tag for step in steps for tag in step])
    is_tested = random.permutation(n_rows) < _SHARE_TESTED * n_rows
    if test_mask is not None:
        is_tested = np.asarray(test_mask)
    if is_tested.dtype != bool or is_tested.shape != (n_rows,):
        raise ValueError(f"test_mask must have True or False for each of the {n_rows} rows.")
    train, test = random.permutation(np.flatnonzero(~is_tested)), np.flatnonzero(is_tested)
    if len(train) < len(steps) or not len(test):
        raise ValueError(f"There must be a test row, and {len(steps)} training rows or more.")
    if isinstance(estimator, ImageClassifier) and estimator.encoder_ is not None:
        X = features_of(estimator, X)
        take_parts(model, estimator.encoder_.parts())

    ends = np.cumsum(list(map(len, steps)))
    scores, so_far = np.full((len(steps), len(steps)), np.nan), np.empty(len(steps))
    for step, rows in enumerate(np.array_split(train, len(steps))):
        model.partial_fit(take(X, rows), cells[rows, : ends[step]])
        of_tags = _scores_of_tags(model, take(X, test), cells[test], scorer)
        scores[step, : step + 1] = list(map(_mean_of_scored, np.split(of_tags, ends[:step])))
        so_far[step] = _mean_of_scored(of_tags)
    return SequentialResult(
        [";".join(map(str, step)) for step in steps],
        scores,
        np.full(len(steps), len(test)),
        scoring=scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score"),
        pooled_scores=so_far,
    )
