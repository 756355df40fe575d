"""The labels, updates and corrections that the two RAIL adapters share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from skcl._compute import (
    check_features,
    check_weights,
    full_precision,
)
from skcl._core import (
    ByLabel,
    Data,
    Label,
    Record,
    check_classes,
    check_labels,
    check_number,
    check_row_labels,
    take,
    to_numpy,
)
from skcl._holdout import keeping_apart, with_labels_renamed
from skcl._store import NO_GROUPS, Row, columns_of
from skcl.rail import _corrections, _updates
from skcl.rail._batch import Batch
from skcl.rail._groups import check_groups
from skcl.rail._head import OneLabelHead
from skcl.rail._ids import check_ids, check_new
from skcl.rail._learner import Learner
from skcl.rail._left_out import every_row_left_out
from skcl.rail._merging import merged
from skcl.rail._state import AdapterState
from skcl.rail._updates import Details


def _details(ids: Data | None, groups: Data | None = None) -> Record:
    """Return a caller's arguments as columns of `Row`, not yet checked."""
    return {"group": groups} if ids is None else {"group": groups, "id": ids}


def _weighted_rows(
    state: AdapterState, X: np.ndarray, y: np.ndarray, weights: np.ndarray, details: Details
) -> tuple[Batch, Details]:
    """Return the rows that have any weight, and their details."""
    details = dict(details)
    groups = details.pop("group", None)
    if groups is not None and state.settings.summarises:
        raise ValueError(NO_GROUPS)
    targets = state.labels.encode(y)
    trained = np.array(details["trained_encoder"]) if "trained_encoder" in details else None
    batch = Batch(X, targets, weights, state.row_format, check_groups(groups, len(X)), trained)
    if details:
        details["id"] = check_ids(details["id"], len(X))
    if weights.all():
        return batch, details
    used = np.flatnonzero(weights)
    return batch[used], {name: take(values, used) for name, values in details.items()}


class RAILAdapter(Learner[AdapterState], OneLabelHead):
    """Checks what the caller gives, and leaves the work to `_updates` and `_corrections`."""

    balance: float

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self.state_.classes

    @property
    def class_count_(self) -> np.ndarray:
        """Total weight of each label's rows. A label is learned while this is positive."""
        return self.state_.counts[self.state_.labels.order]

    @full_precision()
    def _coefficients(self) -> np.ndarray:
        """Return a copy of the coefficients, with a row for each of ``classes_``."""
        check_is_fitted(self)
        return to_numpy(self.state_.solver.solution.coefficients)[self.state_.labels.order]

    def _balance(self) -> float:
        return check_number("balance", self.balance, 0, 1)

    def _placed_state(self) -> AdapterState:
        state, balance = super()._placed_state(), self._balance()
        if state.settings.balance != balance:
            state = self.state_ = replace(state, settings=replace(state.settings, balance=balance))
        return state

    def _learned_anew(self, state: AdapterState) -> AdapterState:
        """It must be unfitted, and is left fitted."""
        rows, labels = state.rows, state.labels.values
        if not len(rows):
            return _updates.with_labels(self._new_state(state.columns), labels, labels)
        self.learn_rows(rows.features(state.columns.count), list(rows), sorted(state.declared))
        learned = replace(self.state_, columns=state.columns, origins=state.origins)
        return learned.next(learned.whole_solver, rows)

    def _learned(self, state: AdapterState, batch: Batch, details: Details) -> AdapterState:
        return _updates.learned(state, batch, details)

    @full_precision()
    def _after_learning(
        self,
        X: Data,
        y: Data,
        classes: Data | None,
        sample_weight: Data | None,
        details: Details,
        afresh: bool = False,
    ) -> AdapterState:
        """Check an update, and return the state that it leads to."""
        state, matrix = self._state_and_matrix(X, afresh)
        labels = check_row_labels(y, len(matrix))
        weights = check_weights(sample_weight, len(matrix))
        declared = check_classes(classes)
        state = _updates.with_labels(state, labels, labels[weights == 0])
        state = _updates.with_labels(state, declared, declared)
        batch, details = _weighted_rows(state, matrix, labels, weights, details)
        check_new(state.rows, details.get("id", ()))
        return self._learned(state, batch, details)

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        *,
        ids: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Start again, and learn `X` and `y`.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,)
            Labels: strings or integers.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals two copies of the row.
        ids : array-like of str or int, default=None
            A new id for each row, by which to correct it later. By default they are made up.
        groups : array-like of shape (n_samples,), default=None
            The visit, video or patient that each row comes from. Rows of one group, in any call,
            are left out together to tune, calibrate and score. A missing value is no group.

        Returns
        -------
        self : object
            The fitted model.
        """
        state = self._after_learning(X, y, None, sample_weight, _details(ids, groups), afresh=True)
        return self._start_again(state)

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Data | None = None,
        sample_weight: Data | None = None,
        *,
        ids: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Learn more rows. The result equals one `fit` on all rows so far.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,)
            Labels, known or new.
        classes : array-like, default=None
            Labels to add to ``classes_`` before they have rows. Never required.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals two copies of the row.
        ids : array-like of str or int, default=None
            A new id for each row, by which to correct it later. By default they are made up.
        groups : array-like of shape (n_samples,), default=None
            The visit, video or patient that each row comes from. Rows of one group, in any call,
            are left out together to tune, calibrate and score. A missing value is no group.

        Returns
        -------
        self : object
            The updated model.
        """
        with keeping_apart(self, X):
            self.state_ = self._after_learning(X, y, classes, sample_weight, _details(ids, groups))
        return self

    def learn_rows(self, X: Data, rows: Sequence[Row], classes: Data | None = None) -> Self:
        """As `partial_fit`, with all that is known of each row."""
        details = columns_of(rows)
        labels, weights = details.pop("label"), details.pop("weight", None)
        with keeping_apart(self, X):
            self.state_ = self._after_learning(X, labels, classes, weights, details)
        return self

    @full_precision()
    def forget(
        self, X: Data, y: Data, sample_weight: Data | None = None, *, ids: Data | None = None
    ) -> Self:
        """Remove rows. The result equals a fresh fit on the rows that remain.

        A row matches a held one with its label if they differ by at most 1e-4 of its length.
        A row without a match is refused, unless a `RAILPrimal` has dropped rows of that label:
        it cannot see those, and trusts that the row is one of them.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, n_features)
            Rows that were learned.
        y : array-like of shape (n_samples,)
            The labels they were learned with. One that is left without rows leaves ``classes_``,
            unless it was declared.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight to remove from each row; 1 by default.
        ids : array-like of str or int, default=None
            A row whose id and label the model has is found by those, whatever its features.

        Returns
        -------
        self : object
            The corrected model.
        """
        state, matrix = self._state_to_update(), check_features(self, X)
        labels = check_row_labels(y, len(matrix))
        weights = check_weights(sample_weight, len(matrix))
        batch, details = _weighted_rows(state, matrix, labels, weights, _details(ids))
        self.state_ = _corrections.forgotten(state, batch, details.get("id", ()))
        return self

    @full_precision()
    def forget_ids(self, ids: Data) -> Self:
        """Remove rows by their ids. The result equals a fresh fit on the rows that remain.

        Parameters
        ----------
        ids : array-like of str or int
            Values from ``ids_``.

        Returns
        -------
        self : object
            The corrected model.
        """
        self.state_ = _corrections.without_ids(self._state_to_update(), check_ids(ids))
        return self

    @full_precision()
    def relabel(self, ids: Data, labels: Data) -> Self:
        """Give rows other labels. The result equals a fresh fit with those labels.

        Parameters
        ----------
        ids : array-like of str or int
            Values from ``ids_``.
        labels : array-like
            The right label of each, known or new.

        Returns
        -------
        self : object
            The corrected model.
        """
        state, names = self._state_to_update(), check_ids(ids)
        y = check_row_labels(labels, len(names), "labels")
        self.state_ = _corrections.relabelled(state, names, y)
        return self

    def _refitted(self) -> AdapterState:
        return _updates.refitted(self._placed_state(), self._settings())

    @full_precision()
    def forget_classes(self, labels: Data) -> Self:
        """Remove every row of some labels. A `RAILPrimal` must still have those rows.

        Parameters
        ----------
        labels : array-like
            Labels from ``classes_``.

        Returns
        -------
        self : object
            The model that a fresh fit without those labels would give.
        """
        state = self._state_to_update()
        self.state_ = _corrections.without_classes(state, check_labels(labels, "labels"))
        return self

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Change labels, as if their rows had always had the new ones.

        Parameters
        ----------
        mapping : mapping of old label to new label
            Applied all at once, so labels can swap. A new label may be one that exists. A grade
            keeps its place, for which `ordered` may be bound to a list of the new labels.

        Returns
        -------
        self : object
            The corrected model.
        """
        state = _corrections.renamed(self._state_to_update(), mapping)
        holdout = with_labels_renamed(self._holdout, mapping)
        self.state_, self._holdout, self.ordered = state, holdout, state.settings.ordered
        return self

    def _absorb(self, ours: AdapterState, theirs: AdapterState) -> None:
        self.state_ = merged(ours, theirs)

    def _state_with_rows(self) -> AdapterState:
        state = self._placed_state()
        if not state.has_rows:
            raise NotFittedError(f"This {type(self).__name__} has no rows. Call partial_fit.")
        return state

    def _left_out_answers(self, lone_groups: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        state = self._placed_state()
        for left_out in every_row_left_out(state, lone_groups):
            is_gone = state.in_class_order(left_out.counts) == 0
            scores = state.left_out_scores(left_out).masked_fill(is_gone, 0)
            yield left_out.index, scores, scores.masked_fill(is_gone, -torch.inf).argmax(dim=1)
