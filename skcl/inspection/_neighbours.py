"""The learned rows that are most like a new one."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Data, check_integer, full_precision, to_numpy, to_tensor
from skcl.inspection._holdings import Holdings


@dataclass(frozen=True, eq=False)
class NearestExamples:
    """The learned rows that are most like each of some others, the nearest first.

    Attributes
    ----------
    ids, labels : ndarray of shape (n_samples, k)
        Of the learned rows.
    similarity : ndarray of shape (n_samples, k)
        The cosine between the features.
    paths : ndarray of shape (n_samples, k)
        Where their images were last seen, or None.
    """

    ids: np.ndarray
    labels: np.ndarray
    similarity: np.ndarray
    paths: np.ndarray


def nearest_in(held: Holdings, features: np.ndarray, k: int) -> NearestExamples:
    if check_integer("k", k) > len(held.ids):
        raise ValueError(f"k={k}, but the model holds only {len(held.ids)} rows.")
    with full_precision():
        similarity, index = map(to_numpy, held.nearest(to_tensor(features, held.device), k))
    return NearestExamples(held.ids[index], held.labels[index], similarity, held.paths[index])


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
    held = Holdings.of(model, "Finding the nearest examples")
    return nearest_in(held, held.features(X), k)
