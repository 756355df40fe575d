"""The methods of `Head` that RAIL's classifiers have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from torch import Tensor

from skcl._compute import full_precision
from skcl._core import to_numpy
from skcl._holdout import CalibratedClassifier, Geometry
from skcl._store import LeftOutScores
from skcl.rail._ids import KEEP_ROWS
from skcl.rail._state import AdapterState
from skcl.rail._tag_state import TagState


class RAILHead(CalibratedClassifier):
    """All that it has learned is one state, which has its settings and its rows."""

    __metadata_request__fit = {"ids": True, "groups": False}  # noqa: RUF012
    __metadata_request__partial_fit = {"ids": True, "groups": False}  # noqa: RUF012
    _before_any_row = "none"  # what it has then, for a message

    @abstractmethod
    def _adapter(self) -> Any:
        """Return the adapter whose parameters say how the model learns."""

    def _geometry(self) -> Geometry:
        adapter, state = self._adapter(), self._learned_state()
        parts = adapter.parts if state is None else state.settings.parts
        return Geometry(parts, bool(adapter.normalize), bool(adapter.normalize))

    def keeps_rows(self) -> bool:
        """Say whether `learned_rows` has all that was learned, with the features."""
        state = self._learned_state()
        return state is None or state.keeps_every_row

    def require_rows(self, purpose: str) -> None:
        """Raise a ValueError that names `purpose`, unless the model has rows and keeps them all."""
        state = self._learned_state()
        lack = f"{purpose} needs the rows that the model learned, and "
        if state is None or not state.has_rows:
            raise NotFittedError(f"{lack}it has {self._before_any_row} so far.")
        if state.settings.summarises:
            raise ValueError(f"{lack}it keeps prototypes instead. prototypes=None keeps the rows.")
        if not state.keeps_every_row:
            raise ValueError(f"{lack}it has folded some into sums. {KEEP_ROWS}")


class OneLabelHead(RAILHead):
    """Its state is an `AdapterState`: its own, or that of the adapter inside it."""

    @abstractmethod
    def _left_out_answers(self, lone_groups: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the numbers of some rows, their left-out scores, and the column that wins."""

    def left_out_scores(self, lone_groups: bool = False) -> LeftOutScores:
        """Score each learned row as a model without it would."""
        self.require_rows("Leaving rows out")
        n_rows, classes = len(self.learned_rows()), self.classes_
        scores = np.empty((n_rows, len(classes)))
        best_columns = np.full(n_rows, -1)
        with full_precision():
            for answers in self._left_out_answers(lone_groups):
                rows, their_scores, their_columns = map(to_numpy, answers)
                scores[rows], best_columns[rows] = their_scores, their_columns
        scored = np.flatnonzero(best_columns >= 0)
        if len(scored) < n_rows:  # else a copy would only take room
            scores = scores[scored]
        return LeftOutScores(scored, scores, classes[best_columns[scored]])


def state_of(head: object) -> AdapterState | None:
    """Return what an adapter or a fusion has learned: None before a fit, and for any other."""
    return head._learned_state() if isinstance(head, OneLabelHead) else None


def any_state_of(head: object) -> AdapterState | TagState | None:
    """As `state_of`, also for a model of tags."""
    return head._learned_state() if isinstance(head, RAILHead) else None
