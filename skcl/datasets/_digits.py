"""Small domains that need no download."""

import numpy as np


def load_digit_domains() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return scikit-learn's digits as four domains: upright, rotated, inverted and flipped.

    Each digit is in one domain only, so no test row is a changed copy of a training row.

    Returns
    -------
    X : ndarray of shape (1797, 64)
        Pixels from -1 to 1.
    y : ndarray of shape (1797,)
        The digit.
    groups : ndarray of shape (1797,)
        The name of the domain.

    Examples
    --------
    >>> from skcl.datasets import load_digit_domains
    >>> X, y, groups = load_digit_domains()
    >>> groups[:4].tolist()
    ['upright', 'rotated', 'inverted', 'flipped']
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = digits.images / 8 - 1
    views = {
        "upright": images,
        "rotated": np.rot90(images, axes=(1, 2)),
        "inverted": -images,
        "flipped": images[:, ::-1],
    }
    rows = np.arange(len(images))
    X = np.stack(list(views.values()))[rows % len(views), rows].reshape(len(images), -1)
    return X, digits.target, np.array(list(views))[rows % len(views)]
