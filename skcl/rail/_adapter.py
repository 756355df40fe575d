"""The labels, updates and corrections that the two RAIL adapters share."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from skcl._compute import (
    MERGE_SETTINGS,
    SETTINGS_CHANGED,
    Columns,
    check_features,
    check_weights,
    first_features,
    full_precision,
    refuse_differences,
    resolve_device,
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
from skcl._store import NO_GROUPS, Row, Stage, columns_of
from skcl.rail import _corrections, _updates
from skcl.rail._batch import Batch
from skcl.rail._groups import check_groups
from skcl.rail._head import OneLabelHead
from skcl.rail._ids import check_ids, check_new, with_ids_renamed
from skcl.rail._left_out import every_row_left_out
from skcl.rail._merging import merged
from skcl.rail._settings import Settings
from skcl.rail._state import AdapterState
from skcl.rail._updates import Details
from skcl.runtime import Calibration, Scored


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


class RAILAdapter(OneLabelHead):
    """Checks what the caller gives, and leaves the work to `_updates` and `_corrections`."""

    _state_type: ClassVar[type[AdapterState]]

    device: str
    balance: float
    parts: Sequence[int] | None = None
    part_weights: Sequence[float] | None = None
    state_: AdapterState

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self.state_.classes

    @property
    def class_count_(self) -> np.ndarray:
        """Total weight of each label's rows. A label is learned while this is positive."""
        return self.state_.counts[self.state_.labels.order]

    @property
    def ids_(self) -> np.ndarray:
        """The id of each row that the model holds."""
        return np.array(self.state_.rows.kept.column("id"), dtype=object)

    @full_precision()
    def _coefficients(self) -> np.ndarray:
        """Return a copy of the coefficients, with a row for each of ``classes_``."""
        check_is_fitted(self)
        return to_numpy(self.state_.solver.solution.coefficients)[self.state_.labels.order]

    def _columns(self) -> Columns:
        return self.state_.columns

    def _settings(self) -> Settings:
        """Check the parameters."""
        return self._state_type.settings_type.of(self.get_params(deep=False))

    def _balance(self) -> float:
        return check_number("balance", self.balance, 0, 1)

    def _placed_state(self) -> AdapterState:
        """Return the state, following the two parameters that take effect at once."""
        check_is_fitted(self)
        state, device, balance = self.state_, resolve_device(self.device), self._balance()
        if state.solver.device != device:
            state = self.state_ = state.to(device)
        if state.settings.balance != balance:
            state = self.state_ = replace(state, settings=replace(state.settings, balance=balance))
        return state

    def _state_to_update(self) -> AdapterState:
        """Return the state, unless the parameters have changed since it was learned."""
        state, settings = self._placed_state(), self._settings()
        refuse_differences(state.settings.lasting(), settings.lasting(), SETTINGS_CHANGED)
        return replace(state, settings=settings)

    def _new_state(self, columns: Columns) -> AdapterState:
        return self._state_type.start(self._settings(), columns, resolve_device(self.device))

    def _state_without_rows(self, columns: Columns, declared: np.ndarray) -> AdapterState:
        """Return the state of a model that has forgotten all that it learned."""
        return _updates.with_labels(self._new_state(columns), declared, declared)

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
        if afresh or not hasattr(self, "state_"):
            matrix, columns = first_features(X)
            state = self._new_state(columns)
        else:
            state, matrix = self._state_to_update(), check_features(self, X)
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
        if not state.has_rows:
            raise ValueError("Every sample weight is zero, so there is nothing to learn.")
        self.state_, self._holdout = state, None
        return self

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

    def rename_ids(self, mapping: Mapping[str, str]) -> Self:
        """Give rows other ids, from a mapping of old id to new id, and return the model."""
        check_is_fitted(self)
        self.state_ = replace(self.state_, rows=with_ids_renamed(self.state_.rows, mapping))
        return self

    @full_precision()
    def refit(self, **params: object) -> Self:
        """Change parameters, and become the model that a fresh fit with them would give.

        It needs no data, as it uses the rows that are held. A `RAILPrimal` that has dropped rows
        can change only the parameters that its sums do not depend on, such as `alpha`.

        Parameters
        ----------
        **params : dict
            As for ``set_params``.

        Returns
        -------
        self : object
            The model, with the new parameters.
        """
        check_is_fitted(self)
        state = copy.copy(self).set_params(**params)._refitted()
        self.set_params(**params).state_ = state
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

    def merge(self, other: Self) -> Self:
        """Add a model that was trained elsewhere, as if its rows had been learned here.

        An id that both models have counts once, so two copies of a model can be updated apart and
        then merged. A row that only one of them forgot comes back.

        Parameters
        ----------
        other : estimator of the same class
            A fitted model with the same settings. It is not changed.

        Returns
        -------
        self : object
            The model of both sets of rows.
        """
        if type(other) is not type(self):
            raise ValueError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        check_is_fitted(other)
        theirs = other.state_.to(resolve_device(self.device))
        with full_precision(), keeping_apart(self, rows=theirs.rows):
            fitted = hasattr(self, "state_")
            ours = self._state_to_update() if fitted else self._new_state(theirs.columns)
            self.state_ = self._merged(ours, theirs)
        return self

    def _merged(self, ours: AdapterState, theirs: AdapterState) -> AdapterState:
        refuse_differences(ours.settings.mergeable(), theirs.settings.lasting(), MERGE_SETTINGS)
        return merged(ours, theirs)

    def _state_with_rows(self) -> AdapterState:
        state = self._placed_state()
        if not state.has_rows:
            raise NotFittedError(f"This {type(self).__name__} has no rows. Call partial_fit.")
        return state

    def _checked_input(self, X: Data) -> np.ndarray:
        check_is_fitted(self)
        return check_features(self, X)

    def _answer_chunks(self, inputs: Any) -> Iterator[Scored]:
        return map(Scored, self._state_with_rows().score_chunks(inputs))

    def _scoring(self) -> tuple[object, str]:
        state = self._state_with_rows()
        return state, state.rule

    def _adapter(self) -> Self:
        return self

    def _own_calibration(self) -> Calibration:
        return self._state_with_rows().calibration()

    def _left_out_answers(self, lone_groups: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        state = self._placed_state()
        for left_out in every_row_left_out(state, lone_groups):
            is_gone = state.in_class_order(left_out.counts) == 0
            scores = state.left_out_scores(left_out).masked_fill(is_gone, 0)
            yield left_out.index, scores, scores.masked_fill(is_gone, -torch.inf).argmax(dim=1)

    def export_stages(self) -> list[Stage]:
        """Return the steps from features to scores, for an export."""
        state = self._state_with_rows()
        return [state.ridge(), partial(Scored, calibration=state.calibration())]
