"""Kernel ridge regression on tags, of which a row may have any number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.exceptions import NotFittedError

from skcl._compute import (
    check_weights,
    full_precision,
)
from skcl._core import (
    ByLabel,
    Data,
    Label,
    Record,
    Tagging,
    check_classes,
    check_labels,
    check_tags,
    tags_in,
)
from skcl._holdout import TagClassifier, keeping_apart, with_labels_renamed
from skcl._linalg import KernelFunction
from skcl._store import LeftOutScores, Row, columns_of
from skcl.rail import _search, _tag_changes
from skcl.rail._choosing import tune
from skcl.rail._groups import check_groups
from skcl.rail._ids import check_ids, made_up_ids, require_kept
from skcl.rail._search import Tuning
from skcl.rail._self_tuning import SelfTuning
from skcl.rail._tag_samples import Draw, tag_trial
from skcl.rail._tag_state import UNTUNED_TAGS, TagState


def _details(
    n_rows: int, sample_weight: Data | None, ids: Data | None, groups: Data | None
) -> Record:
    """Return a caller's arguments as columns of `Row`."""
    details: Record = {"weight": check_weights(sample_weight, n_rows).tolist()}
    if ids is None:
        details |= {"id": made_up_ids(n_rows), "named": [False] * n_rows}
    else:
        details["id"] = check_ids(ids, n_rows)
    group_names = check_groups(groups, n_rows)
    return details if group_names is None else details | {"group": group_names.tolist()}


class RAILMultiLabel(SelfTuning[TagState], TagClassifier):
    """Multi-label kernel ridge classifier that tunes itself, and whose updates equal one fit.

    Each tag is fitted to the rows for which it is known. A tag may arrive at any time, and is
    then unknown for the earlier rows, not absent. Tags that are known for the same rows share one
    Cholesky factor, so the cost grows with the number of such sets and hardly with that of tags.

    It chooses `alpha` and `gamma` by leave-one-out, at its first update and whenever its rows have
    doubled. Each tag's probabilities come from its left-out scores, and so does its threshold,
    which aims at the best F1. A tag is never given until it has been seen present and absent.

    Parameters
    ----------
    alphas, gammas, part_weights
        As in `RAILDualCV`.
    n_landmarks : int, "auto" or None, default=None
        As in `RAILDual`, for each set of rows. The landmarks are rows, with some for each tag.
    kernel, degree, coef0, normalize, parts, device, dtype
        As in `RAILDual`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_tags,)
        The tags, in the order in which they came. Those of an array are numbered from 0.
    class_count_ : ndarray of shape (n_tags,)
        Total weight of the rows that have each tag.
    thresholds_ : ndarray of shape (n_tags,)
        The probability from which `predict` gives each tag.
    alpha_, gamma_, part_weights_, cv_results_
        As in `RAILDualCV`. A candidate's score is the mean, over the tags, of the squared
        correlation between the left-out scores and the cells.
    ids_, n_features_in_, feature_names_in_
        As in `RAILDual`.

    Examples
    --------
    >>> from skcl import RAILMultiLabel
    >>> X = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1]]
    >>> model = RAILMultiLabel().fit(X, [[1, 0], [0, 1], [1, 1], [0, 0]])
    >>> model.predict([[9, 8, 0], [0, 1, 9]]).tolist()
    [[1, 1], [0, 0]]
    """

    _state_type = TagState
    _tuned_names = ("alpha", "gamma", "part_weights")
    balances = (0.0,)  # not a parameter, as tags are never balanced

    def __init__(
        self,
        *,
        alphas: Sequence[float] | None = None,
        gammas: Sequence[float] | None = None,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        normalize: bool = True,
        parts: Sequence[int] | None = None,
        part_weights: Sequence[float] | None = None,
        n_landmarks: int | str | None = None,
        device: str = "auto",
        dtype: str = "float64",
    ) -> None:
        self.alphas = alphas
        self.gammas = gammas
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.normalize = normalize
        self.parts = parts
        self.part_weights = part_weights
        self.n_landmarks = n_landmarks
        self.device = device
        self.dtype = dtype

    @property
    def classes_(self) -> np.ndarray:
        """The tags, in the order in which they came."""
        return self.state_.tags.values.copy()

    @property
    def class_count_(self) -> np.ndarray:
        """Total weight of the rows that have each tag."""
        return self.state_.counts.copy()

    @property
    def gamma_(self) -> float:
        """The kernel's scale in use."""
        return self.state_.settings.gamma

    @property
    def part_weights_(self) -> tuple[float, ...] | None:
        """The weight in use of each of `parts`."""
        return self.state_.settings.part_weights

    def _at(self, state: TagState, tuning: Tuning) -> TagState:
        """Give `state` the settings that `tuning` chose."""
        return replace(state, settings=self._settings_at(tuning.chosen), tuning=tuning)

    def _tuned(self, state: TagState) -> TagState:
        """Choose the settings on a sample of the rows."""
        untuned = self._at(state, UNTUNED_TAGS)
        settings = untuned.settings
        batch, grouping = untuned.batch, untuned.grouping
        if batch.trained is not None:  # a sample may lack the row that makes its group so
            batch = replace(batch, trained=grouping.flattered)
        tuning = tune(
            batch[Draw.of(batch.targets, grouping.marks, _search.SAMPLE_ROWS).rows],
            tag_trial,
            settings,
            settings.start(batch[:0].rows()),
            self._given_grid(),
            chooses_weights=self.part_weights is None,
            former=state.tuning,
            n_rows=len(batch),
        )
        return self._at(state, tuning)

    @full_precision()
    def _solved(self, state: TagState, before: TagState) -> TagState:
        """Solve `state`, which follows `before`. Tune if the rows have doubled."""
        if not state.has_rows:
            state = self._at(state, UNTUNED_TAGS)
        elif len(state.rows) >= 2 * state.tuning.n_rows or not state.tuning.tried:
            state = self._tuned(state)
        return state.solved_after(before)

    def _learned_anew(self, state: TagState) -> TagState:
        empty = self._new_state(state.columns)
        return self._solved(replace(empty, tags=state.tags, rows=state.rows), empty)

    def _grow_to(self, state: TagState) -> None:
        """Take a state that may have new tags. Nobody has looked for those in the holdout."""
        holdout = self._holdout
        if holdout is not None:
            looked_for = {*map(str, self.classes_.tolist()), *tags_in(holdout.rows.column("label"))}
            new = set(map(str, state.tags.values.tolist())) - looked_for
            if new:
                rows = holdout.rows.with_tags_changed(lambda tags: tags.with_unknown(new))
                holdout = replace(holdout, rows=rows)
        self.state_, self._holdout = state, holdout

    def _after_learning(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None,
        ids: Data | None,
        groups: Data | None,
        afresh: bool = False,
    ) -> TagState:
        before, matrix = self._state_and_matrix(X, afresh)
        tagging = check_tags(y, len(matrix), before.tags.values.tolist())
        details = _details(len(matrix), sample_weight, ids, groups)
        return self._solved(_tag_changes.with_rows(before, matrix, tagging, details), before)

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
        y : array-like or data frame of shape (n_samples, n_tags)
            1 where a tag is present, 0 where it is absent, and NaN where that is unknown. A data
            frame's columns name the tags. It may also be a list of the names of each row's tags.
        sample_weight, ids, groups : array-like of shape (n_samples,), default=None
            As in :meth:`RAILDual.fit`.

        Returns
        -------
        self : object
            The fitted model.
        """
        state = self._after_learning(X, y, sample_weight, ids, groups, afresh=True)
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
        """Learn more rows. The result equals one `fit` on all cells so far, at the same settings.

        Parameters
        ----------
        X : array-like or tensor of shape (n_samples, n_features)
            Features.
        y : array-like or data frame of shape (n_samples, n_tags)
            As in `fit`. A data frame may have any columns, and says nothing of the other tags. An
            array has those of ``classes_``, and if those are numbers it may have more. With lists
            of names, a row lacks each other tag that the model has or that is named in this call.
        classes : array-like, default=None
            Not used. scikit-learn's own classifiers need it, so its tools pass it.
        sample_weight, ids, groups : array-like of shape (n_samples,), default=None
            As in :meth:`RAILDual.fit`.

        Returns
        -------
        self : object
            The updated model.
        """
        with keeping_apart(self, X):
            self._grow_to(self._after_learning(X, y, sample_weight, ids, groups))
        return self

    def learn_rows(self, X: Data, rows: Sequence[Row], classes: Data | None = None) -> Self:
        """As `partial_fit`, with all that is known of each row. `classes` are tags to add first."""
        details = columns_of(rows)
        tagging = Tagging(details.pop("label"))
        with keeping_apart(self, X):
            before, matrix = self._state_and_matrix(X)
            state = _tag_changes.with_tags(before, check_classes(classes).tolist())
            state = _tag_changes.with_rows(state, matrix, tagging, details)
            self._grow_to(self._solved(state, before))
        return self

    def add_tags(self, tags: Data) -> Self:
        """Add tags that are unknown for every row so far, and return the model."""
        before, names = self._state_to_update(), check_labels(tags, "tags").tolist()
        # Nothing is solved: a tag without a known cell has no ridge, and its column comes last.
        self._grow_to(_tag_changes.with_tags(before, names))
        return self

    def relabel(self, ids: Data, labels: Data) -> Self:
        """Give rows other tags. The result equals a fresh fit with those, at the same settings.

        Parameters
        ----------
        ids : array-like of str or int
            Values from ``ids_``.
        labels : array-like or data frame of shape (n_ids, n_tags)
            As `y` in `partial_fit`. A tag for which a data frame has no column stays as it is.

        Returns
        -------
        self : object
            The corrected model.
        """
        before, names = self._state_to_update(), check_ids(ids)
        tagging = check_tags(labels, len(names), self.classes_.tolist(), "labels")
        self._grow_to(self._solved(_tag_changes.relabelled(before, names, tagging), before))
        return self

    def forget_ids(self, ids: Data) -> Self:
        """Remove rows by their ids, as :meth:`RAILDual.forget_ids` does, and return the model."""
        before, names = self._state_to_update(), check_ids(ids)
        require_kept(before.rows, names)
        self.state_ = self._solved(replace(before, rows=before.rows.without("id", names)), before)
        return self

    def forget_classes(self, labels: Data) -> Self:
        """Remove some tags, and return the model. Their rows stay, with the other tags."""
        before, tags = self._state_to_update(), check_labels(labels, "labels")
        state = self._solved(_tag_changes.without_tags(before, tags), before)
        holdout = self._holdout
        if holdout is not None:
            names = list(map(str, tags.tolist()))
            holdout = replace(
                holdout, rows=holdout.rows.with_tags_changed(lambda t: t.without(names))
            )
        self.state_, self._holdout = state, holdout
        return self

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Rename or join tags, all at once, and return the model."""
        before = self._state_to_update()
        state = self._solved(_tag_changes.renamed(before, mapping), before)
        holdout = with_labels_renamed(self._holdout, mapping, are_tags=True)
        self.state_, self._holdout = state, holdout
        return self

    def _absorb(self, ours: TagState, theirs: TagState) -> None:
        self._grow_to(self._solved(_tag_changes.merged(ours, theirs), ours))

    def _refitted(self) -> TagState:
        return self._learned_anew(self.state_)

    def _state_with_rows(self) -> TagState:
        state = self._placed_state()
        if state.is_asleep or not state.has_rows or not len(state.tags):
            raise NotFittedError("The model has no rows, or no tags. It must learn some first.")
        return state

    def left_out_scores(self, lone_groups: bool = False) -> LeftOutScores:
        """Score each learned row as a model without it would. A cell without a score has NaN."""
        self.require_rows("Leaving rows out")
        state = self._state_with_rows()
        with full_precision():
            scores = state.left_out_scores(np.ones(len(state.rows), bool))
        rows = np.flatnonzero(~np.isnan(scores).all(axis=1))
        predicted = (scores[rows] >= state.calibration.least_scores).astype(int)
        return LeftOutScores(rows, scores[rows], predicted)
