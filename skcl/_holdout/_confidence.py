"""The chance that an answer is right, as a logistic regression on a holdout.

It corrects the log odds that the model itself gives, so with few rows those stand. Its inputs are
those log odds, the three best scores, the mean score and the root of the lead. Rows that fusion
leaves to zero-shot have other kinds of scores, and so coefficients of their own.

An offset for each class answers more of a holdout's own photos, but learns its visits by heart: on
other visits to a shop, 12 to 15% of the sure answers were then wrong where 10% had been promised.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from skcl.runtime import N_SIGNS


def _fitted(signs: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, and the log odds that each row gets from a fit without it."""
    own = np.eye(N_SIGNS)[1]
    if not len(signs):
        return own, np.empty(0)
    # Standardised, so that one prior suits scores of any scale.
    spread = np.sqrt(signs.var(axis=0) + 1)
    basis = np.diag(1 / spread)
    basis[0, 1:] = -(signs.mean(axis=0) / spread)[1:]
    x, start = signs @ basis, signs @ own

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        odds = start + x @ theta
        value = np.logaddexp(0, odds).sum() - odds @ right + theta @ theta / 2
        return value, x.T @ (expit(odds) - right) + theta

    theta = minimize(loss, np.zeros(N_SIGNS), jac=True, method="BFGS", tol=1e-9).x
    odds = start + x @ theta
    chance = expit(odds)
    # One Newton step away from the fit.
    curvature = chance * (1 - chance)
    reach = np.sum(x @ np.linalg.inv(x.T * curvature @ x + np.eye(N_SIGNS)) * x, axis=1)
    return own + basis @ theta, odds + reach * (chance - right) / (1 - reach * curvature)


def fit_confidence(signs: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, (2, N_SIGNS), and each row's log odds from a fit without it."""
    coefficients, odds = np.empty((2, N_SIGNS)), np.empty(len(right))
    for kind in range(2):
        rows = signs[:, kind, 0] > 0
        coefficients[kind], odds[rows] = _fitted(signs[rows, kind], right[rows].astype(float))
    return coefficients, odds
