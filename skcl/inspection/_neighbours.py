"""How like a model's learned rows some others are."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from skcl._compute import check_features
from skcl._core import Data
from skcl._similarity import LearnedRows, NearestExamples
from skcl.classifier import answerer_of, familiarity_to, features_of, head_of, reading_of
from skcl.runtime import Drift, Embedded


def _features(model: BaseEstimator, X: Data) -> np.ndarray:
    return check_features(head_of(model), features_of(model, X))


def nearest_examples(model: BaseEstimator, X: Data, k: int = 3) -> NearestExamples:
    """Find the learned rows that are most like each of `X`, to show why the model answers so.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows.
    X : array-like of length n_samples
        The model's input.
    k : int, default=3
        Rows to find for each.

    Returns
    -------
    examples : NearestExamples
        Their ids, labels, similarities and paths.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.inspection import nearest_examples
    >>> model = RAILDual().fit([[1, 0], [0, 1]], ["a", "b"], ids=["first", "second"])
    >>> nearest_examples(model, [[3, 4]], k=2).ids.tolist()
    [['second', 'first']]
    """
    learned = LearnedRows.of(head_of(model), "Finding the nearest examples")
    return replace(learned.examples_like(_features(model, X), k), reading=reading_of(model))


def familiarity(model: BaseEstimator, X: Data) -> np.ndarray:
    """Return about the share of the learned classes' images that look stranger than each of `X`.

    Rejecting what is below 0.05 loses about 5% of those images. Two signs count, each ranked among
    its leave-one-out values: the best score of a dual with a narrow kernel, which shows an unknown
    class, and the nearest row, which shows another kind of image. A class that has only a name is
    not familiar. The first call after an update or a load costs about one fit.

    An `ImageClassifier` that began with one class judges the images that it takes for that class by
    their strangest patches, which show a small defect.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows.
    X : array-like of length n_samples
        The model's input.

    Returns
    -------
    familiarity : ndarray of shape (n_samples,)
        From 0 to 1.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skcl import RAILDual
    >>> from skcl.inspection import familiarity
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RAILDual().fit(X[y < 5], y[y < 5])
    >>> bool((familiarity(model, X[y == 7]) < 0.05).mean() > 0.9)
    True
    """
    if answerer_of(model).patch_judge():
        return familiarity_to(model, X)
    LearnedRows.of(head_of(model), "Familiarity")  # or say why it has none
    return answerer_of(model).familiarity(Embedded([], _features(model, X)))


def drift(model: BaseEstimator, X: Data) -> Drift:
    """Check whether far more of some images are unfamiliar than should be. No labels are needed.

    At most 2,048 of them are compared with about 4,096 of the model's rows. Under fusion, those
    that are given a class with only a name are passed over.

    Parameters
    ----------
    model : RAIL adapter, fusion or pipeline
        It must hold its rows.
    X : array-like of length n_samples
        The model's input.

    Returns
    -------
    drift : Drift
        Its ``detected`` is the answer.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.datasets import load_digit_domains
    >>> from skcl.inspection import drift
    >>> X, y, domains = load_digit_domains()
    >>> model = RAILDual().fit(X[domains == "upright"], y[domains == "upright"])
    >>> drift(model, X[domains == "rotated"]).detected
    True
    """
    LearnedRows.of(head_of(model), "Checking for drift")  # or say why it has none
    return answerer_of(model).drift(_features(model, X))
