"""Summarising each class of a batch by a few weighted rows."""

import numpy as np
import sklearn  # it imports a subpackage on first use

from skcl._core import indices_by_value, to_numpy
from skcl.rail._batch import Batch
from skcl.rail._settings import DualSettings


def _summary(
    X: np.ndarray, weights: np.ndarray, settings: DualSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return the prototypes of one class, and the weight of each."""
    size = settings.n_prototypes
    distinct, inverse = np.unique(X, axis=0, return_inverse=True)
    X, weights = distinct.astype(np.float64), np.bincount(inverse, weights)
    if len(X) <= size:
        return X, weights
    if settings.prototypes == "kmeans":
        cluster = sklearn.cluster.KMeans(size, n_init=3, random_state=0).fit_predict(
            X, sample_weight=weights
        )
        membership = np.eye(size)[cluster]
    else:
        # GaussianMixture takes no weights, so they enter through the means below.
        mixture = sklearn.mixture.GaussianMixture(size, covariance_type="diag", random_state=0)
        membership = mixture.fit(X).predict_proba(X)
    membership = membership * weights[:, None]
    mass = membership.sum(axis=0)
    return membership[:, mass > 0].T @ X / mass[mass > 0, None], mass[mass > 0]


def summarise(batch: Batch, settings: DualSettings) -> Batch:
    """Replace the rows of each class by a few means, weighted by the rows that they cover."""
    X = to_numpy(batch.rows().x)
    summaries = []
    for target, members in indices_by_value(batch.targets).items():
        means, masses = _summary(X[members], batch.weights[members], settings)
        summaries.append((means, np.full(len(means), target), masses))
    means, targets, masses = map(np.concatenate, zip(*summaries, strict=True))
    return Batch(means, targets, masses, batch.format)
