"""Metrics of continual learning.

Most are functions of the score matrix R, where ``R[i, j]`` is the accuracy on domain j after
learning domain i. A cell that was not evaluated is NaN, and so is any metric that needs it.
"""

import numpy as np
from numpy.typing import ArrayLike

from skcl._core import check_integer, check_labels, check_row_labels

__all__ = [
    "average_accuracy",
    "backward_transfer",
    "domain_correlation",
    "expected_calibration_error",
    "forgetting",
    "in_domain_accuracy",
    "last_accuracy",
    "pooled_accuracy",
    "transfer_accuracy",
]


def _matrix(scores: ArrayLike) -> np.ndarray:
    matrix = np.asarray(scores, dtype=float)
    if matrix.ndim != 2 or matrix.size == 0 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"scores must have one row and one column a domain; got {matrix.shape}.")
    return matrix


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else float("nan")


def last_accuracy(scores: ArrayLike) -> float:
    """Return Last: the mean accuracy over the domains after the last step.

    Examples
    --------
    >>> last_accuracy([[1.0, 0.25], [0.5, 1.0]])
    0.75
    """
    return float(_matrix(scores)[-1].mean())


def average_accuracy(scores: ArrayLike) -> float:
    """Return Average: the mean accuracy over all steps and domains.

    Examples
    --------
    >>> average_accuracy([[1.0, 0.25], [0.5, 1.0]])
    0.6875
    """
    return float(_matrix(scores).mean())


def transfer_accuracy(scores: ArrayLike) -> float:
    """Return Transfer: a domain's mean accuracy before it is learned, averaged over the domains.

    It is NaN for one domain.

    Examples
    --------
    >>> transfer_accuracy([[1.0, 0.25], [0.5, 1.0]])
    0.25
    """
    matrix = _matrix(scores)
    return _mean([matrix[:j, j].mean() for j in range(1, len(matrix))])


def forgetting(scores: ArrayLike) -> float:
    """Return the mean drop from a domain's best accuracy, once learned, to its final one.

    The best is taken up to the step before last, so the result is negative if later domains
    helped. It is NaN for one domain.

    Examples
    --------
    >>> forgetting([[1.0, 0.25], [0.5, 1.0]])
    0.5
    """
    matrix = _matrix(scores)
    return _mean([matrix[j:-1, j].max() - matrix[-1, j] for j in range(len(matrix) - 1)])


def backward_transfer(scores: ArrayLike) -> float:
    """Return the mean change in a domain's accuracy, from its own step to the last.

    It is negative if later domains did harm, and NaN for one domain. The definition is that of
    Lopez-Paz and Ranzato, "Gradient Episodic Memory for Continual Learning", NeurIPS 2017.

    Examples
    --------
    >>> backward_transfer([[1.0, 0.25], [0.5, 1.0]])
    -0.5
    """
    matrix = _matrix(scores)
    return _mean([matrix[-1, j] - matrix[j, j] for j in range(len(matrix) - 1)])


def pooled_accuracy(scores: ArrayLike, n_test: ArrayLike) -> np.ndarray:
    """Return the accuracy after each step on all test rows of the domains seen so far.

    The DUCT paper's A-bar is the mean of these, and its A_B is the last.

    Parameters
    ----------
    scores : array-like of shape (n_domains, n_domains)
        The score matrix.
    n_test : array-like of shape (n_domains,)
        Number of test rows in each domain.

    Returns
    -------
    accuracy : ndarray of shape (n_domains,)
        One value for each step.

    Examples
    --------
    >>> pooled_accuracy([[1.0, 0.25], [0.5, 1.0]], n_test=[30, 10]).tolist()
    [1.0, 0.625]
    """
    matrix, sizes = _matrix(scores), np.asarray(n_test, dtype=float)
    if sizes.shape != (len(matrix),) or not (sizes > 0).all():
        raise ValueError(f"n_test must be {len(matrix)} positive numbers; got {n_test!r}.")
    return np.tril(matrix) @ sizes / sizes.cumsum()


def expected_calibration_error(
    y_true: ArrayLike, probabilities: ArrayLike, classes: ArrayLike, *, n_bins: int = 15
) -> float:
    """Return the mean gap between the top label's probability and its accuracy.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    probabilities : array-like of shape (n_samples, n_classes)
        The output of ``predict_proba``.
    classes : array-like of shape (n_classes,)
        The label of each column.
    n_bins : int, default=15
        Number of bins of equal width. Each counts by its share of the rows.

    Returns
    -------
    error : float
        From 0 to 1.

    Examples
    --------
    >>> expected_calibration_error(["a", "b"], [[0.75, 0.25], [0.75, 0.25]], ["a", "b"])
    0.25
    """
    probabilities = np.asarray(probabilities, dtype=float)
    classes = check_labels(classes, "classes")
    if probabilities.shape[1:] != classes.shape:
        raise ValueError(
            f"probabilities must have {len(classes)} columns; got shape {probabilities.shape}."
        )
    confidence = probabilities.max(axis=1)
    right = classes[probabilities.argmax(axis=1)] == check_row_labels(y_true, len(confidence))
    bins = np.minimum(confidence * check_integer("n_bins", n_bins), n_bins - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))


def in_domain_accuracy(y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike) -> float:
    """Return the fraction of rows that are given a label of their own domain.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels. A domain's labels are those that its rows have here.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    groups : array-like of shape (n_samples,)
        The domain of each row.

    Returns
    -------
    accuracy : float
        From 0 to 1.

    Examples
    --------
    >>> true, predicted = ["pug", "husky", "iris", "rose"], ["pug", "pug", "pug", "rose"]
    >>> in_domain_accuracy(true, predicted, groups=[0, 0, 1, 1])
    0.75
    """
    true = check_labels(y_true, "y_true").tolist()
    predicted = check_row_labels(y_pred, len(true), "y_pred").tolist()
    domains = check_row_labels(groups, len(true), "groups").tolist()
    own = set(zip(domains, true, strict=True))
    return _mean([pair in own for pair in zip(domains, predicted, strict=True)])


def domain_correlation(weights: ArrayLike, class_domains: ArrayLike) -> np.ndarray:
    """Return the Pearson correlation between domain prototypes: means of their classes' weights.

    Parameters
    ----------
    weights : array-like of shape (n_classes, n_weights)
        Such as ``RAILPrimal.coef_`` or ``RAILDual.dual_coef_.T``.
    class_domains : array-like of shape (n_classes,)
        The domain of each class.

    Returns
    -------
    correlation : ndarray of shape (n_domains, n_domains)
        Domains are in order of first appearance.

    Examples
    --------
    >>> domain_correlation([[0, 1, 4], [2, 3, 2], [3, 2, 1]], ["a", "a", "b"]).round(2).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    matrix = np.asarray(weights, dtype=float)
    domains = check_row_labels(class_domains, len(matrix), "class_domains")
    prototypes = [matrix[domains == domain].mean(axis=0) for domain in dict.fromkeys(domains)]
    return np.atleast_2d(np.corrcoef(prototypes))
