"""Choosing alpha and gamma on the first domain, as the paper does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from torch import Tensor
from torch.linalg import LinAlgError

from skcl._compute import first_features, full_precision, resolve_device
from skcl._core import Data, Labels, check_number, check_row_labels
from skcl._linalg import Rows, Sample, draw_sample, require_memory
from skcl.rail._adapter import RAILAdapter
from skcl.rail._batch import Batch

_ALPHAS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_GAMMAS = (*_ALPHAS, 10.0)


@dataclass(frozen=True, eq=False)
class TuningResult:
    """What `tune_first_domain` found.

    Attributes
    ----------
    best_estimator : RAILDual or RAILPrimal
        An unfitted clone with the best parameters.
    best_params : dict
        ``alpha``, and ``gamma`` if the estimator uses it.
    errors : ndarray of shape (n_gammas, n_alphas)
        Leave-one-out squared error, summed over the targets and averaged over the rows. There is
        one row if gamma is not used.
    """

    best_estimator: RAILAdapter
    best_params: dict[str, float]
    errors: np.ndarray


def _error(gram: Tensor, rows: Rows, sample: Sample, alpha: float) -> float:
    try:
        scores = sample.scores_under(gram, rows, alpha)
    except LinAlgError:
        return np.inf
    return float((scores - sample.rows.one_hot(scores.shape[1])).square().sum(dim=1).mean())


def _advise_fewer_rows(available_bytes: int) -> str:
    return f"Pass at most {int((max(0, available_bytes) / 40) ** 0.5):,} rows."  # 32 bytes a pair


def tune_first_domain(
    estimator: RAILAdapter,
    X: Data,
    y: Data,
    *,
    alphas: Sequence[float] = _ALPHAS,
    gammas: Sequence[float] = _GAMMAS,
) -> TuningResult:
    """Choose alpha and gamma by regression error on one domain, to keep for all later ones.

    The error is the closed-form leave-one-out one, so no row is set aside.

    Parameters
    ----------
    estimator : RAILDual or RAILPrimal
        Gives the other parameters. It is not changed.
    X : array-like of shape (n_samples, n_features)
        Features of the first domain.
    y : array-like of shape (n_samples,)
        Its labels.
    alphas : sequence of float, default=(1e-6, 1e-5, ..., 1)
        Penalties to try.
    gammas : sequence of float, default=(1e-6, 1e-5, ..., 10)
        Kernel scales to try, for the rbf and poly kernels.

    Returns
    -------
    result : TuningResult
        The best parameters, and the error of every pair.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skcl import RAILDual
    >>> from skcl.rail import tune_first_domain
    >>> X, y = load_digits(return_X_y=True)
    >>> tune_first_domain(RAILDual(), X[:300], y[:300]).best_params["gamma"]
    1.0
    """
    if not isinstance(estimator, RAILAdapter) or hasattr(estimator, "retune"):
        raise ValueError(f"estimator must be a RAILDual or RAILPrimal; got {estimator!r}.")
    alphas = [check_number("alphas", alpha, strict=True) for alpha in alphas]
    gammas = [check_number("gammas", gamma, strict=True) for gamma in gammas]
    if not alphas or not gammas:
        raise ValueError("alphas and gammas must each have at least one value.")
    settings = clone(estimator).set_params(dtype="float64")._settings()
    X = first_features(X)[0]
    y = check_row_labels(y, len(X))
    labels = Labels.of(y)
    form = settings.row_format(resolve_device(estimator.device))
    rows = Batch(X, labels.encode(y), np.ones(len(X)), form).rows()
    require_memory(rows.x, 4 * len(X) ** 2, f"Tuning on {len(X):,} rows", _advise_fewer_rows)

    with full_precision():
        sample = draw_sample(rows, rows.counts(len(labels)), len(rows))
        if len(sample.rows) == 0:
            raise ValueError("Tuning needs a class with at least two different rows.")
        solver, uses_gamma = settings.start(rows[:0]), settings.uses_gamma
        grams = (settings.gram(solver, rows.x, g) for g in (gammas if uses_gamma else gammas[:1]))
        errors = np.array([[_error(k, rows, sample, alpha) for alpha in alphas] for k in grams])
    best_gamma, best_alpha = np.unravel_index(np.nanargmin(errors), errors.shape)
    best = {"alpha": alphas[best_alpha]} | ({"gamma": gammas[best_gamma]} if uses_gamma else {})
    return TuningResult(clone(estimator).set_params(**best), best, errors)
