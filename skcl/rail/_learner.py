"""What the adapters and `RAILMultiLabel` share: each keeps what it has learned in its own state."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skcl._compute import (
    MERGE_SETTINGS,
    SETTINGS_CHANGED,
    Columns,
    check_features,
    first_features,
    full_precision,
    refuse_differences,
    resolve_device,
)
from skcl._core import Data
from skcl._holdout import keeping_apart
from skcl._store import Stage
from skcl.rail._head import RAILHead
from skcl.rail._ids import with_ids_renamed
from skcl.rail._state import AdapterState
from skcl.rail._tag_state import TagState
from skcl.runtime import Scored

StateT = TypeVar("StateT", bound=AdapterState | TagState)


class Learner(RAILHead, Generic[StateT]):
    """Answers from its state, and sees that the state is fit for an update."""

    _state_type: ClassVar[Any]  # the class of its state
    _may_differ: ClassVar[tuple[str, ...]] = ("n_landmarks",)  # between models that are merged

    device: str
    parts: Sequence[int] | None
    part_weights: Sequence[float] | None
    state_: StateT

    @abstractmethod
    def _state_with_rows(self) -> StateT:
        """Return the placed state, or raise NotFittedError if that cannot answer."""

    @abstractmethod
    def _refitted(self) -> StateT:
        """Return the state that its rows give under the parameters as they are now."""

    @abstractmethod
    def _learned_anew(self, state: StateT) -> StateT:
        """Return what a fresh fit makes of the rows, columns and labels of `state`."""

    @abstractmethod
    def _absorb(self, ours: StateT, theirs: StateT) -> None:
        """Become the model of the rows of two states, whose settings and columns agree."""

    @property
    def ids_(self) -> np.ndarray:
        """The id of each row that the model holds."""
        return np.array(self.state_.rows.kept.column("id"), dtype=object)

    def _columns(self) -> Columns:
        return self.state_.columns

    def _adapter(self) -> Self:
        return self

    def _settings(self) -> Any:
        """Check the parameters, and return them as the `Settings` that its state takes."""
        return self._state_type.settings_type.of(self.get_params(deep=False))

    def _new_state(self, columns: Columns) -> StateT:
        return self._state_type.start(self._settings(), columns, resolve_device(self.device))

    def _placed_state(self) -> StateT:
        """Return the state, following the parameters that take effect at once."""
        check_is_fitted(self)
        device = resolve_device(self.device)
        if self.state_.device != device:
            self._take_state(self.state_.to(device))
        return self.state_

    def _state_to_update(self) -> StateT:
        """Return the state, unless the parameters have changed since it was learned."""
        state, settings = self._placed_state(), self._settings()
        refuse_differences(state.settings.lasting(), settings.lasting(), SETTINGS_CHANGED)
        if vars(settings) == vars(state.settings):  # then it keeps what it has cached
            return state
        return replace(state, settings=settings)  # with those that may change between updates

    def _state_and_matrix(self, X: Data, afresh: bool = False) -> tuple[StateT, np.ndarray]:
        """Check rows that are to be learned, and return them with the state that they join."""
        if afresh or not hasattr(self, "state_"):
            matrix, columns = first_features(X)
            return self._new_state(columns), matrix
        return self._state_to_update(), check_features(self, X)

    def _start_again(self, state: StateT) -> Self:
        """End a `fit`."""
        if not state.has_rows:
            raise ValueError("Every sample weight is zero, so there is nothing to learn.")
        self.state_, self._holdout = state, None
        return self

    def rename_ids(self, mapping: Mapping[str, str]) -> Self:
        """Give rows other ids, from a mapping of old id to new id, and return the model."""
        check_is_fitted(self)
        return self.describe_rows(with_ids_renamed(self.state_.rows, mapping))

    @full_precision()
    def refit(self, **params: object) -> Self:
        """Change parameters, and become the model that a fresh fit with them would give.

        It needs no data, as it uses the rows that are held. A model that has dropped rows, as only
        a primal does, can change only what its sums do not depend on, such as `alpha`.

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

    def merge(self, other: Self) -> Self:
        """Add a model that was trained elsewhere, as if its rows had been learned here.

        An id that both models have counts once, so two copies of a model can be updated apart and
        then merged. A row that only one of them forgot comes back. With `RAILMultiLabel`, a tag
        that only one of the two has is unknown for the rows of the other.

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
        theirs = other.state_
        with full_precision(), keeping_apart(self, rows=theirs.rows):
            is_fitted = hasattr(self, "state_")
            ours = self._state_to_update() if is_fitted else self._new_state(theirs.columns)
            settings = ours.settings.lasting()
            fixed = {name: settings[name] for name in settings if name not in self._may_differ}
            refuse_differences(fixed, theirs.settings.lasting(), MERGE_SETTINGS)
            if not ours.columns.agrees_with(theirs.columns):
                raise ValueError("Only models with the same feature columns can be merged.")
            self._absorb(ours, theirs)
        return self

    def _checked_input(self, X: Data) -> np.ndarray:
        check_is_fitted(self)
        return check_features(self, X)

    def _answer_chunks(self, inputs: Any) -> Iterator[Scored]:
        return map(Scored, self._state_with_rows().score_chunks(inputs))

    def _scoring(self) -> tuple[object, str]:
        state = self._state_with_rows()
        return state, state.rule

    def _own_calibration(self) -> Any:
        return self._state_with_rows().calibration

    def export_stages(self) -> list[Stage]:
        """Return the steps from features to scores, for an export."""
        state = self._state_with_rows()
        return [state.ridge(), partial(Scored, calibration=state.calibration)]
