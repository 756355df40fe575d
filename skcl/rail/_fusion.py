"""Zero-shot prediction for labels that are not learned yet, fused with an adapter for the rest."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from torch import Tensor

from skcl._compute import (
    MERGE_SETTINGS,
    PREDICT_ROWS,
    Columns,
    Wrapper,
    check_features,
    first_features,
    refuse_differences,
    resolve_device,
    to_tensor,
)
from skcl._core import (
    ByLabel,
    Data,
    Label,
    Labels,
    Record,
    check_classes,
    check_labels,
    learned_labels,
    some_of,
    spans,
)
from skcl._holdout import keeping_apart, with_labels_renamed
from skcl._store import Row, Stage
from skcl.rail._adapter import RAILAdapter
from skcl.rail._fusion_state import (
    FusionSettings,
    FusionState,
    fused_calibration,
    fused_left_out,
)
from skcl.rail._head import OneLabelHead
from skcl.rail._left_out import every_row_left_out
from skcl.rail._state import AdapterState
from skcl.rail._vocabulary import (
    NO_EMBEDDING,
    Vocabulary,
    decoded_labels,
    read_vocabulary,
    vocabulary_labels,
)
from skcl.runtime import Calibration, Fuser, Scored


class RAILFusion(Wrapper, OneLabelHead):
    """A RAIL adapter behind a zero-shot gate. It predicts before any fit.

    With ``z = softmax(logit_scale * cos(x, class_embeddings))``, the score of a row is z where the
    best label of z is not learned. Elsewhere it is ``(1 - w) z + w a``, with the adapter's scores a
    and ``w = adapter_weight``. So, with the default `gate`, learning some classes never costs a
    zero-shot prediction of another.

    Parameters
    ----------
    estimator : RAIL adapter
        The adapter. A clone of it is trained.
    class_embeddings : mapping of label to array-like of shape (n_features,)
        The vocabulary, such as an embedder's ``embed_classes`` returns. In one of over a million
        numbers, replace a vector to change it: an edit inside an array goes unnoticed.
    adapter_weight : float or "auto", default=0.8
        The adapter's share of the fused score, from 0 to 1. With ``"auto"`` it is ``0.8 - 0.2 / n``
        for a class of n rows: the fewer the images, the more the text counts.
    logit_scale : float, default=100.0
        Inverse temperature of the zero-shot softmax.
    targets : {"one-hot", "embeddings"}, default="one-hot"
        What the adapter regresses on. With ``"embeddings"`` it predicts a class embedding, and a is
        the zero-shot softmax of that prediction over the learned labels.
    gate : {"zero-shot", "both"}, default="zero-shot"
        What decides whether a row's label is a learned one. With ``"both"``, the zero-shot logit
        of a learned class of n rows first gains ``4 (a - 0.45 + 0.2 / n)``, with a clipped to
        [0, 1]. That is more accurate on the whole, but a zero-shot answer can change.

    Attributes
    ----------
    estimator_ : RAIL adapter
        The trained adapter.

    Examples
    --------
    >>> from skcl import RAILDual, RAILFusion
    >>> model = RAILFusion(RAILDual(), {"cat": [1, 0, 0], "dog": [0, 1, 0], "owl": [0, 0, 1]})
    >>> rows = [[1, 0.99, 0], [0, 0.1, 1]]
    >>> model.predict(rows).tolist()
    ['cat', 'owl']
    >>> model.partial_fit([[1, 0, 0], [1, 0.9, 0]], ["cat", "dog"]).predict(rows).tolist()
    ['dog', 'owl']
    """

    _before_any_row = "only names"

    state_: FusionState
    _last_vocabulary: Vocabulary | None = None  # a cache, which no pickle or clone has

    def __init__(
        self,
        estimator: RAILAdapter,
        class_embeddings: ByLabel[Data],
        *,
        adapter_weight: float | str = 0.8,
        logit_scale: float = 100.0,
        targets: str = "one-hot",
        gate: str = "zero-shot",
    ) -> None:
        self.estimator = estimator
        self.class_embeddings = class_embeddings
        self.adapter_weight = adapter_weight
        self.logit_scale = logit_scale
        self.targets = targets
        self.gate = gate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def __getstate__(self) -> Record:
        return {name: value for name, value in vars(self).items() if name != "_last_vocabulary"}

    def __copy__(self) -> Self:
        """Share what was learned and prepared, but no object that either may change in place."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        twin.estimator = copy.copy(self.estimator)
        twin.class_embeddings = copy.copy(self.class_embeddings)
        if hasattr(self, "state_"):
            twin.state_ = FusionState(copy.copy(self.estimator_))
        return twin

    def _vocabulary(self) -> Vocabulary:
        """Return `class_embeddings` in checked form. It is read again only if it has changed."""
        last = self._last_vocabulary
        if last is None or not last.is_of(self.class_embeddings):
            last = self._last_vocabulary = Vocabulary(self.class_embeddings)
        return last

    def _labels(self) -> Labels:
        """Return the labels of the vocabulary, which may be none, without reading its vectors."""
        last = self._last_vocabulary
        if last is not None and last.has_labels_of(self.class_embeddings):
            return last.labels
        return vocabulary_labels(self.class_embeddings)

    @property
    def classes_(self) -> np.ndarray:
        """The whole vocabulary, sorted."""
        return self._labels().values.copy()

    @property
    def class_count_(self) -> np.ndarray:
        """Total weight of the rows of each label in ``classes_``; positive if it is learned."""
        labels = self._labels()
        counts = np.zeros(len(labels))
        if hasattr(self, "state_"):
            weights = self.estimator_.class_count_
            counts[labels.encode(self._learned(), NO_EMBEDDING)] = weights[weights > 0]
        return counts

    @property
    def estimator_(self) -> RAILAdapter:
        """The trained adapter."""
        return self.state_.adapter

    @property
    def ids_(self) -> np.ndarray:
        """The id of each row that the adapter holds."""
        return self.estimator_.ids_

    def _columns(self) -> Columns:
        return self.estimator_._columns()

    def _learned(self) -> np.ndarray:
        return learned_labels(getattr(self, "estimator_", None))

    def _settings(self) -> FusionSettings:
        return FusionSettings.of(self.get_params(deep=False))

    def _inner(self) -> object:
        return self.estimator

    def _adapter_to_update(self) -> RAILAdapter:
        """Return a copy of the adapter, which shares its immutable state."""
        self._settings()
        if not hasattr(self, "state_"):
            return clone(self.estimator)
        if type(self.estimator_) is not type(self.estimator):
            raise ValueError("estimator was replaced. Set it back, or call fit to start again.")
        # The adapter itself refuses parameters that have changed since it was trained.
        return copy.copy(self.estimator_).set_params(**self.estimator.get_params())

    def _require_labels(self, *lists: np.ndarray) -> None:
        vocabulary = self._vocabulary()
        for labels in lists:
            vocabulary.labels.encode(labels, NO_EMBEDDING)

    def _keep(self, adapter: RAILAdapter) -> None:
        self._vocabulary().require_fit(adapter)
        self.state_ = FusionState(adapter)

    @contextmanager
    def _updating(self) -> Iterator[RAILAdapter]:
        adapter = self._adapter_to_update()
        yield adapter
        self._keep(adapter)

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        *,
        ids: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Start again, and learn `X` and `y`, as :meth:`RAILDual.fit` does.

        Every label must be in the vocabulary. If instead `y` has every number from 0 to
        ``n_classes - 1``, as ``cross_val_predict`` makes it, those stand for ``classes_``.
        """
        self._settings()
        y = decoded_labels(self.class_embeddings, check_labels(y))
        self._require_labels(y)
        self._keep(clone(self.estimator).fit(X, y, sample_weight, ids=ids, groups=groups))
        return self.forget_holdout()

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
        """Learn more rows, as :meth:`RAILDual.partial_fit` does.

        Every label must be in the vocabulary. Those in `classes` stay zero-shot without rows.
        """
        with keeping_apart(self, X), self._updating() as adapter:
            y, classes = check_labels(y), check_classes(classes)
            self._require_labels(y, classes)
            adapter.partial_fit(X, y, classes, sample_weight, ids=ids, groups=groups)
        return self

    def learn_rows(self, X: Data, rows: Sequence[Row], classes: Data | None = None) -> Self:
        """As `partial_fit`, with all that is known of each row."""
        with keeping_apart(self, X), self._updating() as adapter:
            classes = check_classes(classes)
            self._require_labels(check_labels([row.label for row in rows]), classes)
            adapter.learn_rows(X, rows, classes)
        return self

    def add_classes(self, mapping: ByLabel[Data]) -> Self:
        """Add labels to the vocabulary, or give known ones new embeddings.

        Parameters
        ----------
        mapping : mapping of label to array-like of shape (n_features,)
            The class embeddings. The mapping that the model was made with is not changed.

        Returns
        -------
        self : object
            The model, with ``class_embeddings`` bound to a new mapping.
        """
        vocabulary_labels(mapping)
        embeddings = {**self.class_embeddings, **mapping}
        vocabulary = Vocabulary(embeddings)
        if hasattr(self, "state_"):
            vocabulary.require_width(self.estimator_.parts, self.n_features_in_)
        self.class_embeddings, self._last_vocabulary = embeddings, vocabulary
        return self

    def remove_classes(self, labels: Data) -> Self:
        """Take labels out of the vocabulary.

        Parameters
        ----------
        labels : array-like
            Labels that are not learned. Call `forget_classes` first for those that are.

        Returns
        -------
        self : object
            The model, with ``class_embeddings`` bound to a new mapping.
        """
        labels = check_labels(labels, "labels")
        self._labels().encode(labels)
        gone = set(labels.tolist())
        learned = sorted(gone.intersection(self._learned().tolist()))
        if learned:
            raise ValueError(f"{some_of(learned)} has been learned. Call forget_classes first.")
        self.class_embeddings = {k: v for k, v in self.class_embeddings.items() if k not in gone}
        return self

    def forget(
        self, X: Data, y: Data, sample_weight: Data | None = None, *, ids: Data | None = None
    ) -> Self:
        """Remove rows, as :meth:`RAILDual.forget` does.

        A label that is left without rows returns to zero-shot.
        """
        with self._updating() as adapter:
            adapter.forget(X, y, sample_weight, ids=ids)
        return self

    def forget_classes(self, labels: Data) -> Self:
        """Remove every row of `labels`, which stay in the vocabulary and return to zero-shot."""
        labels = check_labels(labels, "labels")
        self._labels().encode(labels)
        learned = labels[np.isin(labels, self._learned())]
        if len(learned):
            with self._updating() as adapter:
                adapter.forget_classes(learned)
        return self

    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Change labels in the adapter and the vocabulary, as :meth:`RAILDual.rename_classes` does.

        A label takes its embedding with it, unless its new name already has one.
        """
        self._labels().renamed(mapping)
        renames = {old: new for old, new in mapping.items() if old != new}
        before = self.class_embeddings
        embeddings = {label: vector for label, vector in before.items() if label not in renames}
        for old, new in renames.items():
            embeddings.setdefault(new, before[old])
        if hasattr(self, "state_"):
            adapter = self._adapter_to_update()
            in_adapter = {old: new for old, new in renames.items() if old in adapter.state_.labels}
            self.state_ = FusionState(adapter.rename_classes(in_adapter))
        self.class_embeddings = embeddings
        self._holdout = with_labels_renamed(self._holdout, renames)
        return self

    def refit(self, **params: object) -> Self:
        """Change parameters without the data, as :meth:`RAILDual.refit` does.

        Those of the adapter may be given with or without ``estimator__``.
        """
        own_names = self.get_params(deep=False).keys() - {"estimator"}
        own: Record = {"class_embeddings": self.class_embeddings}
        inner = {}
        for name, value in params.items():
            if name in own_names:
                own[name] = value
            else:
                inner[name.removeprefix("estimator__")] = value
        estimator = clone(self.estimator).set_params(**inner)
        trial = copy.copy(self).set_params(**own, estimator=estimator)
        trial._settings()
        if hasattr(self, "state_"):
            trial._keep(self._adapter_to_update().refit(**inner))
        self.__dict__ = trial.__dict__
        return self

    def merge(self, other: Self) -> Self:
        """Add the vocabulary and the rows of another fusion, as :meth:`RAILDual.merge` does.

        A label that both have must have the same embedding. This model keeps its `gate`.
        """
        if not isinstance(other, RAILFusion):
            raise ValueError(f"Cannot merge a {type(other).__name__} into a RAILFusion.")
        refuse_differences(self._settings().mixing(), other._settings().mixing(), MERGE_SETTINGS)
        labels, theirs = read_vocabulary(other.class_embeddings)
        with keeping_apart(self, rows=other.learned_rows()):
            self.add_classes({**other.class_embeddings, **self.class_embeddings})
            joint_labels, joint_vectors = read_vocabulary(self.class_embeddings)
            ours = joint_vectors[joint_labels.encode(labels.values)]
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-4):
                raise ValueError("The models have different embeddings for a label they share.")
            if hasattr(other, "state_"):
                with self._updating() as adapter:
                    adapter.merge(other.estimator_)
        return self

    def _fuser_and_state(self) -> tuple[Fuser, AdapterState | None]:
        """Return the fusion rule, and the adapter's state if it has any rows."""
        settings, device = self._settings(), resolve_device(self.estimator.device)
        state = None
        if hasattr(self, "state_") and self.estimator_.state_.has_rows:
            params = self.estimator.get_params()
            for name in params.keys() & {"device", "balance"}:  # these take effect at once
                setattr(self.estimator_, name, params[name])
            state = self.estimator_._placed_state()
        return settings.fuser(self._vocabulary(), state, device), state

    def _checked_input(self, X: Data) -> np.ndarray:
        return check_features(self, X) if hasattr(self, "state_") else first_features(X)[0]

    def _answer_chunks(self, inputs: np.ndarray) -> Iterator[Scored]:
        fuser, state = self._fuser_and_state()
        vocabulary = cast(Vocabulary, self._last_vocabulary)
        vocabulary.require_width(self._geometry().parts, inputs.shape[1])
        adapter_scores = iter(()) if state is None else state.score_chunks(inputs)
        for span in spans(len(inputs), PREDICT_ROWS):
            x = to_tensor(inputs[span], fuser.embeddings.device)
            yield fuser(x, next(adapter_scores, None))

    def _own_calibration(self) -> Calibration | None:
        fuser, state = self._fuser_and_state()
        return None if state is None else fused_calibration(fuser, state)

    def _scoring(self) -> tuple[object, str]:
        fuser, state = self._fuser_and_state()
        return state, fuser.rule

    def _adapter(self) -> RAILAdapter:
        if not isinstance(self.estimator, RAILAdapter):
            self._settings()  # which says so
        return self.estimator

    def _learned_state(self) -> AdapterState | None:
        return self.estimator_.state_ if hasattr(self, "state_") else None

    def _take_state(self, state: AdapterState) -> None:
        adapter = copy.copy(self.estimator_) if hasattr(self, "state_") else clone(self._adapter())
        adapter.state_ = state
        self.state_ = FusionState(adapter)

    def _left_out_answers(self, lone_groups: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        fuser, state = self._fuser_and_state()
        assert state is not None
        for left_out in every_row_left_out(state, lone_groups):
            scores = fused_left_out(fuser, state, left_out).scores
            yield left_out.index, scores, scores.argmax(dim=1)

    def export_stages(self) -> list[Stage]:
        """Return the steps from features to scores, for an export."""
        fuser, state = self._fuser_and_state()
        adapter_scores = (lambda x: None) if state is None else state.ridge()
        calibration = self._own_calibration()
        return [lambda x: replace(fuser(x, adapter_scores(x)), calibration=calibration)]
