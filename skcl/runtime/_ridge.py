"""From features to the scores of a ridge that has been solved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skcl._core import Array, like, namespace, split_columns, unit_rows


def require_width(parts: Sequence[int] | None, n_features: int) -> None:
    if parts is not None and sum(parts) != n_features:
        raise ValueError(f"X has {n_features} features, but parts add up to {sum(parts)}.")


def weighted(parts: Sequence[Array], weights: Sequence[float]) -> Array:
    """Put parts side by side again. One without weight is left out, and so costs nothing."""
    pairs = zip(parts, weights, strict=True)
    scaled = [part * like(weight**0.5, part) for part, weight in pairs if weight]
    return namespace(parts[0]).concat(scaled, axis=1)


@dataclass(frozen=True)
class Scaling:
    """What is done to rows, (n_rows, n_features), before they are compared."""

    normalize: bool
    parts: tuple[int, ...] | None = None
    part_weights: tuple[float, ...] | None = None

    def __call__(self, x: Array) -> Array:
        if self.parts is None or self.part_weights is None:
            return unit_rows(x) if self.normalize else x
        require_width(self.parts, x.shape[1])
        parts = split_columns(x, self.parts)
        return weighted(list(map(unit_rows, parts)) if self.normalize else parts, self.part_weights)


class KernelValues:
    """Gives ``K(x, points)``. Unlike the solvers' kernel it overwrites nothing."""

    def __init__(
        self, points: Array, kind: object, gamma: float, degree: int = 3, coef0: float = 1.0
    ) -> None:
        if callable(kind):
            raise ValueError("Cannot export a kernel that is a function. Use rbf, linear or poly.")
        self._points = points
        self._squares = (points * points).sum(1)
        self._kind = kind
        self._gamma = gamma
        self._degree = degree
        self._coef0 = coef0

    def __call__(self, x: Array) -> Array:
        products = x @ like(self._points, x).T
        gamma = like(self._gamma, x)
        if self._kind == "linear":
            return products
        if self._kind == "poly":
            return (gamma * products + like(self._coef0, x)) ** self._degree
        distances = (x * x).sum(1)[:, None] + like(self._squares, x) - 2 * products
        return namespace(x).exp(-gamma * distances)


def drawn_layer(random: np.random.RandomState, width: int, n_features: int) -> np.ndarray:
    """Return P. A compact file has only its seed, so this must never change."""
    return random.uniform(-(n_features**-0.5), n_features**-0.5, (width, n_features))


@dataclass(frozen=True, eq=False)
class RandomLayer:
    """Gives ``relu(x P')``, or without a layer `x` itself."""

    layer: Array | None  # P, (width, n_features)

    def __call__(self, x: Array) -> Array:
        return x if self.layer is None else (x @ like(self.layer, x).T).clip(min=0)


def balance_factors(counts: Array, balance: float) -> Array:
    """Return ``(n_c / mean n) ** -balance`` along the last axis; 1 for a class without rows."""
    xp = namespace(counts)
    learned = counts > 0
    n_learned = xp.sum(learned, axis=-1, keepdims=True).clip(min=1)
    mean = xp.sum(counts, axis=-1, keepdims=True) / n_learned
    return xp.where(learned, counts / mean, 1.0) ** -balance


def by_class(
    by_target: Array, counts: Array, balance: float, order: Array, by_grade: Array | None
) -> Array:
    """Balance a solver's columns by the `counts` of its targets, and put them in `order`.

    With `by_grade`, each column then has the score of answering with that grade.
    """
    if balance:
        by_target = by_target * like(balance_factors(counts, balance), by_target)
    ordered = by_target[:, order]
    return ordered if by_grade is None else ordered @ like(by_grade, ordered)


@dataclass(frozen=True, eq=False)
class Ridge:
    """Gives the scores, (n_rows, n_classes), of features in float64."""

    scaling: Scaling
    expansion: Callable[[Array], Array]
    coefficients: Array  # (n_points or width, n_classes)

    def __call__(self, x: Array) -> Array:
        return self.expansion(self.scaling(x)) @ like(self.coefficients, x)


def joined_ridges(
    ridges: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], n_tags: int
) -> tuple[np.ndarray, np.ndarray]:
    """Make one ridge of several, each given as its tags, its points' places and its coefficients.

    Returns the place of every point, and the coefficients, (n_tags, n_points).
    """
    every_place = np.unique(np.concatenate([[0], *(places for _, places, _ in ridges)]))
    joined = np.zeros((n_tags, len(every_place)))
    for tags, places, coefficients in ridges:
        joined[np.ix_(tags, np.searchsorted(every_place, places))] = coefficients
    return every_place, joined
