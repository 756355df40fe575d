"""Learning one domain after another, and scoring every domain after every step."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer
from sklearn.utils import check_consistent_length, check_random_state, get_tags

from skcl._compute import ContinualClassifier
from skcl._core import Data, Label, Seed, check_integer, check_labels, take
from skcl.classifier import ImageClassifier, untrained_pipeline
from skcl.duct import caching_frozen_outputs
from skcl.model_selection._results import OrdersResult, SequentialResult
from skcl.model_selection._split import Domain, SequentialDomainSplit, StepwiseSplit, in_order
from skcl.pipeline import steps_of, tell_parts
from skcl.rail import RAILFusion

Scoring: TypeAlias = str | Callable[..., float] | None


@dataclass(frozen=True)
class Experiment:
    """An unfitted classifier, the transformers still before it, and the rows that will be used."""

    transformers: list[BaseEstimator]
    classifier: BaseEstimator
    X: Data
    y: np.ndarray
    domains: list[Domain]
    scorer: Callable[..., float] | None  # None for accuracy
    scoring: str | None  # its name

    @classmethod
    def of(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Data,
        groups: Data | None,
        cv: StepwiseSplit | None,
        scoring: Scoring,
        labels_apart: bool = False,
    ) -> "Experiment":
        """Split the rows, and apply the leading stateless steps of a pipeline to each used row."""
        cv = SequentialDomainSplit() if cv is None else cv
        if not isinstance(cv, StepwiseSplit):
            raise ValueError(
                f"cv must be a SequentialDomainSplit, a ClassIncrementalSplit or None; got {cv!r}."
            )
        scorer = None if scoring is None else get_scorer(scoring)
        if isinstance(estimator, ImageClassifier):  # fusion needs every name before the first step
            labels = check_labels(y).tolist()
            names = (
                [""] * len(labels) if groups is None else check_labels(groups, "groups").tolist()
            )
            estimator = untrained_pipeline(estimator, labels, names, labels_apart)
        *transformers, classifier = steps_of(estimator)
        if not hasattr(classifier, "partial_fit"):
            raise ValueError(f"{classifier!r} has no partial_fit, so it cannot learn in steps.")
        y = check_labels(y)
        check_consistent_length(X, y)
        domains = cv._domains(y, groups)
        trained = y[np.concatenate([domain.train for domain in domains])]
        tested = y[np.concatenate([domain.test for domain in domains])]
        used = np.sort(np.concatenate([domain.rows for domain in domains]))
        place_of = used.searchsorted
        domains = [Domain(d.name, place_of(d.train), place_of(d.test)) for d in domains]
        if not np.isin(tested, trained).any():
            warnings.warn(
                f"No test label, such as {tested[0].item()!r}, is among the training labels, such "
                f"as {trained[0].item()!r}, so learning cannot help. Check the layout.",
                stacklevel=3,
            )
        classifier = clone(classifier)
        tell_parts(transformers, classifier)
        X = take(X, used) if len(used) < len(y) else X
        while transformers and not get_tags(transformers[0]).requires_fit:
            X = clone(transformers.pop(0)).fit_transform(X, y[used])
        name = scoring if isinstance(scoring, str | None) else getattr(scoring, "__name__", "score")
        return cls(transformers, classifier, X, y[used], domains, scorer, name)

    def transformed(self) -> "Experiment":
        """Fit the remaining transformers on the first domain, and apply them to every row."""
        X = self.X
        first = self.domains[0].train
        for step in self.transformers:
            X = clone(step).fit(take(X, first), self.y[first]).transform(X)
        return replace(self, transformers=[], X=X)

    def learn(self, model: BaseEstimator, rows: np.ndarray, classes: np.ndarray) -> BaseEstimator:
        """Update `model`. Only other packages' classifiers are told the labels in advance."""
        told = {} if isinstance(model, ContinualClassifier) else {"classes": classes}
        model.partial_fit(take(self.X, rows), self.y[rows], **told)
        return model

    def predictions(self, model: BaseEstimator, rows: np.ndarray) -> np.ndarray:
        return np.asarray(model.predict(take(self.X, rows)))

    def score(self, model: BaseEstimator, rows: np.ndarray) -> float:
        """Score a model on some rows. A scorer that does not apply gives NaN."""
        if self.scorer is None:
            return float(np.mean(self.predictions(model, rows) == self.y[rows]))
        try:
            return self.scorer(model, take(self.X, rows), self.y[rows])
        except ValueError as error:  # such as a log loss, while the model lacks some of the labels
            warnings.warn(f"Some scores are NaN, because the scorer failed: {error}", stacklevel=1)
            return math.nan

    def result(
        self, scores: np.ndarray, zero_shot: np.ndarray | None, pooled: Sequence[float] = ()
    ) -> SequentialResult:
        if np.isnan([*scores.flat, *pooled]).all():
            raise ValueError("The scorer failed on every domain after every step.")
        names = [domain.name for domain in self.domains]
        sizes = np.array([len(domain.test) for domain in self.domains])
        return SequentialResult(
            names, scores, sizes, zero_shot, self.scoring, np.array(pooled) if pooled else None
        )

    def run(self, orders: Sequence[list[Domain]]) -> list[SequentialResult]:
        """Evaluate one clone over each order of the domains."""
        with caching_frozen_outputs(self.classifier, len(self.y)) as classifier:
            return [replace(self, classifier=classifier, domains=o)._run() for o in orders]

    def _run(self) -> SequentialResult:
        ready = self.transformed()
        model = clone(self.classifier)
        classes = np.unique(self.y)

        def on_each_domain() -> np.ndarray:
            return np.array([ready.score(model, domain.test) for domain in self.domains])

        zero_shot = on_each_domain() if isinstance(model, RAILFusion) else None
        scores, pooled = [], []
        for step, domain in enumerate(self.domains, 1):
            ready.learn(model, domain.train, classes)
            scores.append(on_each_domain())
            if self.scorer is not None:  # unlike accuracy, it does not follow from the domains' own
                rows_so_far = np.concatenate([seen.test for seen in self.domains[:step]])
                pooled.append(ready.score(model, rows_so_far))
        return self.result(np.array(scores), zero_shot, pooled)


def evaluate_sequential(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    groups: Data | None = None,
    cv: StepwiseSplit | None = None,
    *,
    scoring: Scoring = None,
) -> SequentialResult:
    """Learn one domain at a time, and score every domain after every step.

    One clone gets one ``partial_fit`` for each domain. In a pipeline each row is transformed once,
    so each image is embedded once. A test label that the model does not know counts as a mistake.

    Parameters
    ----------
    estimator : classifier with ``partial_fit``, or a pipeline that ends in one
        It is not changed. A classifier from another package is given ``classes=``.
    X : array-like of length n_samples
        Features or images.
    y : array-like of shape (n_samples,)
        Labels.
    groups : array-like of shape (n_samples,), default=None
        The domain of each row, unless `cv` makes its steps from the classes.
    cv : SequentialDomainSplit or ClassIncrementalSplit, default=None
        The order, the test rows and the shots. By default a quarter of each domain is held out.
    scoring : str or callable, default=None
        A scorer of scikit-learn's, or its name, in place of accuracy. Where it raises a ValueError,
        the score is NaN, with a warning.

    Returns
    -------
    result : SequentialResult
        The score matrix and its metrics.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.model_selection import evaluate_sequential
    >>> result = evaluate_sequential(RAILDual(), *load_digit_domains())
    >>> result.scores.shape, result.last > 0.9
    ((4, 4), True)
    """
    experiment = Experiment.of(estimator, X, y, groups, cv, scoring)
    return experiment.run([experiment.domains])[0]


def evaluate_orders(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    groups: Data | None = None,
    cv: StepwiseSplit | None = None,
    *,
    scoring: Scoring = None,
    orders: int | Sequence[Sequence[Label]] = 5,
    random_state: Seed = 0,
) -> OrdersResult:
    """Run `evaluate_sequential` over several orders of the domains, on the same test rows.

    This is the domain-incremental protocol of the DUCT paper.

    Parameters
    ----------
    estimator, X, y, groups, cv, scoring
        As in `evaluate_sequential`.
    orders : int or sequence of sequences, default=5
        The orders, or how many different ones to use: that of `cv`, then random ones. There are
        fewer if the domains do not have that many.
    random_state : int, RandomState or None, default=0
        Seed of the random orders.

    Returns
    -------
    result : OrdersResult
        Each order's result, and the mean and spread of the metrics.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.model_selection import evaluate_orders
    >>> result = evaluate_orders(RAILDual(), *load_digit_domains(), orders=2)
    >>> result.std["a_b"]  # RAIL ends at the same model in any order
    0.0
    """
    if isinstance(orders, str) or not hasattr(orders, "__len__"):
        orders = check_integer("orders", orders)
    elif len(orders) == 0:
        raise ValueError("orders must have at least one order.")
    experiment = Experiment.of(estimator, X, y, groups, cv, scoring)
    if isinstance(orders, int):
        names = [domain.name for domain in experiment.domains]
        random = check_random_state(random_state)
        drawn = {tuple(names): None}
        while len(drawn) < min(orders, math.factorial(len(names))):
            drawn[tuple(names[i] for i in random.permutation(len(names)))] = None
        orders = list(drawn)
    return OrdersResult(experiment.run([in_order(experiment.domains, order) for order in orders]))
