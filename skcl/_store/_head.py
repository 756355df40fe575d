"""What an `ImageClassifier` asks of the classifier behind its encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from skcl._core import Data
from skcl._store._blocks import Row
from skcl._store._store import Store

Stage: TypeAlias = Callable[[Any], Any]  # from a batch to a batch, in a way torch can trace

NO_GROUPS = "Groups are for leaving images out, which DUCT and prototypes cannot do."


@dataclass(frozen=True, eq=False)
class LeftOutScores:
    """What a head would say of each of its rows, had it never learned that row.

    Attributes
    ----------
    rows : ndarray of int of shape (n_scored,)
        The place in ``learned_rows()`` of each row that can be scored, in order.
    scores : ndarray of shape (n_scored, n_classes)
        Columns follow ``classes_``.
    predicted : ndarray of shape (n_scored,)
        The label that each row would be given. With tags, a 1 or 0 for each score.
    """

    rows: np.ndarray
    scores: np.ndarray
    predicted: np.ndarray


@runtime_checkable
class Head(Protocol):
    """A classifier that learns in updates, and keeps a table of the rows that it has learned.

    The RAIL adapters, `RAILFusion` and `DUCTClassifier` are heads. ``copy.copy(head)`` is cheap:
    the copy shares what was learned, and either of the two can then change without the other.
    An update that fails leaves the head as it was.
    """

    def learn_rows(self, X: Data, rows: Sequence[Row], classes: Data | None = None) -> Self:
        """Make one update, as ``partial_fit`` does, and list `rows` among the learned ones.

        Parameters
        ----------
        X : array-like of length n_samples
            The head's input.
        rows : sequence of Row of length n_samples
            The id, label, weight and group of each, and all else that is known of it. A row of
            weight 0 is not learned, and only adds its label to ``classes_``.
        classes : array-like, default=None
            Labels to add to ``classes_`` before they have rows.

        Returns
        -------
        self : object
            The updated head.
        """

    def learned_rows(self) -> Store:
        """Return the table of learned rows. It is the same object until the rows change."""

    def describe_rows(self, rows: Store) -> Self:
        """Take a new description of the learned rows, such as their paths, and return the head.

        `rows` must make the same model: the same features, labels and weights, in the same order.
        """

    def keeps_rows(self) -> bool:
        """Say whether `learned_rows` has all that was learned, with the features."""

    def require_rows(self, purpose: str) -> None:
        """Raise a ValueError that names `purpose`, unless the head has rows and keeps them all."""

    def predict(self, X: Data) -> np.ndarray:
        """Return the label of each row, of shape (n_samples,)."""

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return calibrated probabilities, of shape (n_samples, n_classes)."""

    def decision_function(self, X: Data) -> np.ndarray:
        """Return the score of each class. For two classes, the second score minus the first."""

    def left_out_scores(self, lone_groups: bool = False) -> LeftOutScores:
        """Score each learned row as a head without it, its copies and its group would.

        Parameters
        ----------
        lone_groups : bool, default=False
            Also score the rows of a class that has only one group, though they cannot be right.

        Returns
        -------
        left_out : LeftOutScores
            A head that does not keep its rows refuses, as in `require_rows`.
        """

    def export_stages(self) -> list[Stage]:
        """Return the steps from a tensor of inputs to its scores, which torch can trace."""
