"""The methods of `Head` that an adapter and a fusion have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from torch import Tensor

from skcl._core import Calibration, full_precision, to_numpy
from skcl._holdout import CalibratedClassifier, Geometry
from skcl._linalg import LeftOut
from skcl._store import LeftOutScores, Store
from skcl.rail._ids import KEEP_ROWS
from skcl.rail._left_out import every_row_left_out
from skcl.rail._state import AdapterState


class RAILHead(CalibratedClassifier):
    """All that it has learned is one `AdapterState`: its own, or that of the adapter inside it."""

    __metadata_request__fit = {"ids": True, "groups": False}  # noqa: RUF012
    __metadata_request__partial_fit = {"ids": True, "groups": False}  # noqa: RUF012
    _before_any_row = "none"  # what it has then, for a message

    @abstractmethod
    def _adapter(self) -> Any:
        """Return the adapter whose parameters say how the model learns."""

    @abstractmethod
    def _learned_state(self) -> AdapterState | None: ...

    @abstractmethod
    def _take_state(self, state: AdapterState) -> None:
        """Make `state` all that the model has learned."""

    @abstractmethod
    def _state_with_rows(self) -> AdapterState:
        """Return the state, ready to answer. Raises NotFittedError if it has no rows."""

    @abstractmethod
    def _own_calibration(self) -> Calibration:
        """Return the calibration that is fitted to the model's own rows."""

    @abstractmethod
    def _scores_and_best(self, left_out: LeftOut) -> tuple[Tensor, Tensor]:
        """Return the scores of left-out rows, (n_rows, n_classes), and the column that wins."""

    def _geometry(self) -> Geometry:
        adapter, state = self._adapter(), self._learned_state()
        parts = adapter.parts if state is None else state.settings.parts
        return Geometry(parts, bool(adapter.normalize), bool(adapter.normalize))

    def describe_rows(self, rows: Store) -> Self:
        """Take a new description of the learned rows. See :class:`skcl.Head`."""
        state = self._learned_state()
        if state is not None and rows is not state.rows:
            self._take_state(replace(state, rows=rows))
        return self

    def keeps_rows(self) -> bool:
        """Say whether `learned_rows` has all that was learned, with the features."""
        state = self._learned_state()
        return state is None or state.keeps_every_row

    def require_rows(self, purpose: str) -> None:
        """Raise a ValueError that names `purpose`, unless the model has rows and keeps them all."""
        state = self._learned_state()
        lack = f"{purpose} needs the rows that the model learned, and "
        if state is None or not state.counts.any():
            raise NotFittedError(f"{lack}it has {self._before_any_row} so far.")
        if state.settings.summarises:
            raise ValueError(f"{lack}it keeps prototypes instead. prototypes=None keeps the rows.")
        if not state.keeps_every_row:
            raise ValueError(f"{lack}it has folded some into sums. {KEEP_ROWS}")

    def left_out_scores(self, lone_groups: bool = False) -> LeftOutScores:
        """Score each learned row as a model without it would. See :class:`skcl.Head`."""
        self.require_rows("Leaving rows out")
        state, classes = self._state_with_rows(), self.classes_
        scores = np.empty((len(state.rows), len(classes)))
        best_columns = np.full(len(state.rows), -1)
        with full_precision():
            for left_out in every_row_left_out(state, lone_groups):
                rows = to_numpy(left_out.index)
                scores[rows], best_columns[rows] = map(to_numpy, self._scores_and_best(left_out))
        scored = np.flatnonzero(best_columns >= 0)
        if len(scored) < len(scores):
            scores = scores[scored]
        return LeftOutScores(scored, scores, classes[best_columns[scored]])


def state_of(head: object) -> AdapterState | None:
    """Return what a RAIL model has learned: None before a fit, and for any other estimator."""
    return head._learned_state() if isinstance(head, RAILHead) else None
