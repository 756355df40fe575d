"""Cross-validation splitters that go through domains, or sets of classes, in order."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from skcl._core import (
    Data,
    Label,
    Seed,
    check_integer,
    check_labels,
    check_number,
    check_row_labels,
    some_of,
)


@dataclass(frozen=True)
class Domain:
    """The indices of one domain's rows."""

    name: Label
    train: np.ndarray
    test: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.train, self.test])


def _ranks(y: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return a random place for each row within its class, and the size of its class."""
    _, target, sizes = np.unique(y, return_inverse=True, return_counts=True)
    order = np.lexsort((random.rand(len(y)), target))
    ranks = np.empty(len(y), int)
    ranks[order] = np.arange(len(y)) - (sizes.cumsum() - sizes)[target[order]]
    return ranks, sizes[target]


def _stratified_test_mask(y: np.ndarray, share: float, random: np.random.RandomState) -> np.ndarray:
    ranks, sizes = _ranks(y, random)
    spare = np.flatnonzero(ranks < sizes - 1)  # every class keeps a row to train on
    by_turn = spare[np.lexsort((random.rand(len(spare)), ((ranks + 0.5) / sizes)[spare]))]
    return np.isin(np.arange(len(y)), by_turn[: math.ceil(round(share * len(y), 9))])


class StepwiseSplit(BaseCrossValidator):
    """One split for each step of learning. The rows of a step are a `Domain`."""

    test_size: float
    test_mask: Data | None
    n_shots: int | None
    cumulative: bool
    random_state: Seed

    @abstractmethod
    def _domains(self, y: Data | None, groups: Data | None) -> list[Domain]:
        """Return the rows of each step, in the order of learning."""

    def _split_each(self, y: Data | None, groups: np.ndarray) -> list[Domain]:
        """Choose the training and the test rows of each of `groups`."""
        y = np.zeros(len(groups)) if y is None else check_row_labels(y, len(groups))
        share = check_number("test_size", self.test_size, 0, 1, strict=True)
        if share == 1 or len(groups) == 0:
            raise ValueError("There must be rows to train on: test_size must be below 1.")
        mask = None if self.test_mask is None else np.asarray(self.test_mask)
        if mask is not None and (mask.dtype != bool or mask.shape != groups.shape):
            raise ValueError(f"test_mask must be {len(groups)} booleans, one for each row.")

        names = dict.fromkeys(groups.tolist())
        seeds = check_random_state(self.random_state).randint(2**31, size=len(names))
        domains = []
        for name, seed in zip(names, seeds, strict=True):
            rows = np.flatnonzero(groups == name)
            random = np.random.RandomState(seed)
            held = _stratified_test_mask(y[rows], share, random) if mask is None else mask[rows]
            if held.all() or not held.any():
                raise ValueError(
                    f"Domain {name!r} has no {'training' if held.all() else 'test'} rows. It needs "
                    "a class with two rows or more, or a test_mask that marks some of its rows."
                )
            train = rows[~held]
            if self.n_shots is not None:
                train = train[_ranks(y[train], random)[0] < check_integer("n_shots", self.n_shots)]
            domains.append(Domain(name, train, rows[held]))
        return domains

    def split(
        self, X: Data, y: Data | None = None, groups: Data | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of the training and the test rows of each split.

        Parameters
        ----------
        X : array-like of length n_samples
            Only its length is used.
        y : array-like of shape (n_samples,), default=None
            Labels, by which to stratify and to count shots.
        groups : array-like of shape (n_samples,), default=None
            The domain of each row, for a splitter that goes by domains.

        Yields
        ------
        train : ndarray
            Indices, step by step in the order of learning.
        test : ndarray
            Indices.
        """
        check_consistent_length(X, y, groups)
        domains = self._domains(y, groups)
        for k in range(len(domains)):
            seen = domains[0 if self.cumulative else k : k + 1]
            yield np.concatenate([d.train for d in seen]), np.concatenate([d.test for d in seen])


class SequentialDomainSplit(StepwiseSplit):
    """One split for each domain in `groups`, in order of first appearance.

    Each domain's test rows are fixed once, whatever the order. Split k trains on domains 1 to k and
    tests on their held-out rows, which suits tools that refit, such as ``cross_val_score``.

    Parameters
    ----------
    order : sequence, default=None
        Every domain, in the order in which to learn them.
    test_size : float, default=0.25
        Share of each domain to hold out, stratified by class. Every class keeps a training row.
    test_mask : array-like of bool, shape (n_samples,), default=None
        A data set's own test rows, in place of `test_size`.
    n_shots : int, default=None
        The most training rows for each class in each domain.
    cumulative : bool, default=True
        If False, split k has the rows of domain k alone.
    random_state : int, RandomState or None, default=0
        Seed of the held-out rows and of the shots.

    Examples
    --------
    >>> from skcl.model_selection import SequentialDomainSplit
    >>> cv = SequentialDomainSplit(test_mask=[False, False, True, True])
    >>> for train, test in cv.split([[0]] * 4, groups=["z", "a", "z", "a"]):
    ...     print(train, test)
    [0] [2]
    [0 1] [2 3]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        *,
        order: Sequence[Label] | None = None,
        test_size: float = 0.25,
        test_mask: Data | None = None,
        n_shots: int | None = None,
        cumulative: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.order = order
        self.test_size = test_size
        self.test_mask = test_mask
        self.n_shots = n_shots
        self.cumulative = cumulative
        self.random_state = random_state

    def _domains(self, y: Data | None, groups: Data | None) -> list[Domain]:
        domains = self._split_each(y, check_labels(groups, "groups"))
        return domains if self.order is None else in_order(domains, self.order)

    def get_n_splits(
        self, X: Data | None = None, y: Data | None = None, groups: Data | None = None
    ) -> int:
        """Return the number of domains in `groups`, or in `order` if `groups` is None."""
        if groups is None and self.order is not None:
            return len(self.order)
        return len(set(check_labels(groups, "groups")))


def in_order(domains: Sequence[Domain], order: Sequence[Label]) -> list[Domain]:
    """Return `domains` as `order` names them."""
    by_name = {domain.name: domain for domain in domains}
    names = check_labels(order, "order").tolist()
    if len(names) != len(by_name) or set(names) != by_name.keys():
        raise ValueError(
            f"order must name each domain once ({some_of(by_name, 12)}); got {some_of(names, 12)}."
        )
    return [by_name[name] for name in names]
