"""The rows that a model has learned, as new ones are compared with them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skcl._core import SAME_ROW, TagSet, as_float64, evenly, indices_by_value, unit_rows
from skcl._store import Features, Store
from skcl.runtime._ridge import KernelValues, Ridge, Scaling

# The paper's wide kernel gives high scores far from any row, so the judge has its own settings.
JUDGE_ALPHA = 0.03
JUDGE_GAMMA = 1.5
FEW_ROWS = 4096  # up to which NumPy fits the judge's ridge about as quickly as the solvers would
_LEAST_OF_A_CLASS = 3
_NEARLY_ALL = 0.75  # of a class's rows; the rest may well be wrong labels


def without_lone_groups(rows: Store) -> Store:
    """Take the groups from the classes that have nearly all their rows in one.

    Such a class cannot be judged by its other groups, and its rows can still judge each other.
    """
    if not rows.has_any("group"):
        return rows
    labels = rows.column("label")
    class_sizes = Counter(labels)
    sizes_in_groups = Counter(zip(labels, rows.column("group"), strict=True))
    lone_classes = {
        label
        for (label, group), size in sizes_in_groups.items()
        if group and size > _NEARLY_ALL * class_sizes[label]
    }
    return rows.updated({row.id: {"group": None} for row in rows.having("label", lone_classes)})


def group_numbers(rows: Store) -> np.ndarray:
    """Number each row by the first of its group. One without a group has its own number."""
    first_rows: dict[str, int] = {}
    names = enumerate(rows.column("group"))
    return np.array([at if name is None else first_rows.setdefault(name, at) for at, name in names])


class LeftOutFit(NamedTuple):
    """The judge's ridge, and how it scores some rows without them, their copies and their group."""

    ridge: Ridge
    features: np.ndarray  # (n_scored, n_features), at any scale
    scores: np.ndarray  # (n_scored, n_classes)
    columns: np.ndarray  # of their own classes
    places: np.ndarray | None  # among the rows, if those may have groups


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Each counts once. Rows with tags are all of one class."""

    rows: Store
    n_features: int
    scaling: Scaling
    has_tags: bool
    fit_many: Callable[[Store], LeftOutFit]  # for over `FEW_ROWS`, with torch

    @classmethod
    def of(
        cls,
        rows: Store,
        n_features: int,
        own_scaling: Scaling,
        has_tags: bool,
        fit_many: Callable[[Store], LeftOutFit],
    ) -> Self:
        """An adapted part is not used, so that the rows which trained it can be judged too."""
        scaling = replace(own_scaling, normalize=True)
        if scaling.part_weights is not None and rows.has_any("trained_encoder"):
            scaling = replace(scaling, part_weights=(*scaling.part_weights[:-1], 0.0))
        return cls(rows, n_features, scaling, has_tags, fit_many)

    @property
    def features(self) -> Features:
        return Features(self.rows.blocks, self.n_features)

    @property
    def n_final(self) -> int:
        """The number of first columns, by whose cosines rows are compared."""
        return self.n_features if self.scaling.parts is None else self.scaling.parts[0]

    def final_features(self, label: object) -> np.ndarray:
        """Return those of one class's rows, at length one."""
        features = self.rows.only("label", [label]).features(self.n_features)
        return unit_rows(as_float64(features[:, : self.n_final]))

    def _targets(self) -> np.ndarray:
        return np.unique(self.rows.column("label"), return_inverse=True)[1]

    def bounded(self) -> Self:
        """Return a few thousand of the rows, with as many of each label."""
        if len(self.rows) <= FEW_ROWS:
            return self
        classes = indices_by_value(self._targets()).values()
        most = max(_LEAST_OF_A_CLASS, FEW_ROWS // len(classes))
        ids = np.array(self.rows.column("id"), object)
        chosen = np.concatenate([evenly(rows, most) for rows in classes])
        return replace(self, rows=self.rows.only("id", ids[chosen]))

    def as_judged(self) -> Self:
        """Return the same rows with the classes and the groups by which they are left out."""
        rows = self.rows.with_tags_changed(lambda tags: TagSet()) if self.has_tags else self.rows
        return replace(self, rows=without_lone_groups(rows))

    def left_out_fit(self) -> LeftOutFit:
        """Fit the judge's ridge. `skcl._linalg.groups` derives the scores of rows left out."""
        if len(self.rows) > FEW_ROWS:
            return self.fit_many(self.rows)
        features = self.features[:]
        targets = self._targets()
        x = self.scaling(as_float64(features))
        kernel = KernelValues(x, "rbf", JUDGE_GAMMA)
        gram = kernel(x)
        one_hot = np.eye(targets.max() + 1)[targets]
        are_copies = gram >= np.exp(-JUDGE_GAMMA * SAME_ROW**2 * (x * x).sum(1))[:, None] - 1e-14
        inverse = np.linalg.inv(gram + JUDGE_ALPHA * np.eye(len(x)))
        coefficients = inverse @ one_hot

        has_group = np.array(self.rows.column("group"), object).astype(bool)
        sets = np.where(has_group, len(x) + group_numbers(self.rows), are_copies.argmax(axis=1))
        scores = np.empty_like(one_hot)
        class_sizes = one_hot.sum(axis=0)
        has_others = np.empty(len(x), bool)  # of its class, once it is left out
        for members in indices_by_value(sets).values():
            leaving = np.flatnonzero(are_copies[members].any(axis=0))
            residuals = np.linalg.solve(inverse[np.ix_(leaving, leaving)], coefficients[leaving])
            scores[members] = one_hot[members] - residuals[np.searchsorted(leaving, members)]
            has_others[members] = (class_sizes > one_hot[leaving].sum(axis=0))[targets[members]]
        places = np.flatnonzero(has_others)
        ridge = Ridge(self.scaling, kernel, coefficients)
        return LeftOutFit(ridge, features[places], scores[places], targets[places], places)
