"""A pipeline whose steps are made from its parameters, and whose changes are recorded."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skcl._core import Record
from skcl._store import Row, Store
from skcl.classifier._calibrating import holdout_rows
from skcl.classifier._history import History, count_images, lists_every_image, rows_lost, total_of
from skcl.classifier._names import add_names, described_classes, prompts_with
from skcl.classifier._recipe import new_pipeline, width_of
from skcl.classifier._traces import Forgotten, clear_caches, delete_copies
from skcl.datasets import folders_with
from skcl.pipeline import (
    IncrementalPipeline,
    PipelineState,
    Steps,
    caches_of,
    capabilities_of,
    copy_of,
    embedder_of,
    remember_caches,
    restored_on_failure,
)
from skcl.rail import RAILPrimal

_AT_ONCE = ("device", "cache_dir")  # the other parameters say how a model starts
_PIPELINES = ("transform_input", "memory", "verbose")


@dataclass
class Change:
    """A change under way, which is made to a plain pipeline."""

    model: IncrementalPipeline
    action: str
    n_images: int | None = None  # by default, how many it adds or removes
    made: bool = True
    final: bool = False  # it removed an image, so there is no way back
    score: Record = field(default_factory=dict)  # for its entry
    erased: list[Row] = field(default_factory=list)  # what it removed, wherever that was kept


class RecordedPipeline(IncrementalPipeline):
    """All that `ImageClassifier` needs to be a scikit-learn pipeline with parameters of its own."""

    transform_input, memory, verbose = None, None, False
    encoder: Any
    method: str
    tune: bool
    width: int | None
    classes: Any
    templates: Any
    resize: str | None
    device: str

    _steps: Steps | None = None
    _history: History | None = None  # None until the steps have been given `classes`
    _former: Mapping[str, Any] = {}  # the values, when it learned, of parameters changed since
    _unsaved = Forgotten()
    _is_dry_run = False

    def _made_steps(self) -> Steps:
        if self._steps is None:
            params = self.get_params(deep=False)
            model = new_pipeline(**{k: params[k] for k in params.keys() - {"classes", "templates"}})
            self._steps, self.state_ = model.steps, model.state_
        return self._steps

    def _plain(self) -> IncrementalPipeline:
        """Return a plain pipeline of the very same steps."""
        options = {name: getattr(self, name) for name in _PIPELINES}
        model = IncrementalPipeline(list(self._made_steps()), **options)
        model.state_ = self.state_
        return model

    def _started(self) -> History:
        """Return the history, having embedded `classes` if this is the model's first use."""
        if self._history is None:
            model = self._plain()
            with restored_on_failure(model, model.steps):
                asked, prompts = (
                    described_classes(model, self.classes),
                    prompts_with(model, self.templates),
                )
                texts = {label: some for label, some in asked.items() if some}
                add_names(model, [], prompts.updated(descriptions=texts), asked)
            self.state_, self._history = model.state_, History(capabilities_of(model).rows)
        self._history = self._history.following(self._plain())
        return self._history

    @property
    def steps(self) -> Steps:
        """The embedder and the classifier, each with its name."""
        if self._history is None:
            self._started()
        return self._made_steps()

    @steps.setter
    def steps(self, steps: Steps) -> None:
        self._steps = steps

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return IncrementalPipeline(self.steps, memory=self.memory, verbose=self.verbose)[index]
        return super().__getitem__(index)

    def __sklearn_tags__(self) -> Tags:
        try:
            tags = self._plain().__sklearn_tags__()
        except ValueError:  # a parameter is wrong, as fit will say
            tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        with contextlib.suppress(AttributeError, NotFittedError):
            return len(self.classes_) > 0
        return False

    def __sklearn_clone__(self) -> Self:
        new = type(self)(**clone(self.get_params(deep=False), safe=False))
        if self._steps is not None and not self._former:
            new._take(clone(self._plain()), None)
            new.state_ = PipelineState(prompts=self.state_.prompts, unasked=self.state_.unasked)
        return new

    def get_params(self, deep: bool = True) -> Record:
        """Return the parameters. If `deep`, also those of the steps, as a pipeline names them."""
        params = BaseEstimator.get_params(self, deep)
        if deep:
            with contextlib.suppress(ValueError):  # a parameter is wrong, as fit will say
                params |= self._plain().get_params()
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the model's parameters, or its steps'. See `refit` for a model that has learned."""
        with restored_on_failure(self, self._steps or ()):
            self._set_params(params)
        return self

    def _set_params(self, params: Record) -> None:
        own = self.get_params(deep=False)
        mine = {k: v for k, v in params.items() if k.partition("__")[0] in own}
        changed = {k for k, v in mine.items() if k in own and not _same(v, own[k])}
        BaseEstimator.set_params(self, **mine)
        if changed.difference(_AT_ONCE):
            former = {k: own[k] for k in changed.difference(_AT_ONCE)} | dict(self._former)
            self._former = {k: v for k, v in former.items() if not _same(v, getattr(self, k))}
            if self._history is None or not self._history.entries:
                self._steps, self._history, self._former = None, None, {}
        others = {k: v for k, v in params.items() if k not in mine}
        if others or self._steps is not None:
            model = self._plain()
            caches = caches_of(model)
            inner = ((name, name.rpartition("__")[2]) for name in model.get_params())
            at_once = {name: mine[last] for name, last in inner if last in changed & {*_AT_ONCE}}
            model.set_params(**at_once | others)
            if (embedder := embedder_of(model)) is not None:
                nested = (name for name in mine if name.startswith("encoder__"))
                embedder.set_params(**{k.removeprefix("encoder__"): mine[k] for k in nested})
            remember_caches(model, caches)
            self._take(model, self._history)

    def _take(self, model: IncrementalPipeline, history: History | None) -> None:
        self._steps, self.state_, self._history = model.steps, model.state_, history
        for name in _PIPELINES:
            setattr(self, name, getattr(model, name))

    def _follow(self, model: IncrementalPipeline, history: History) -> None:
        """As `_take`, for a model that may have another encoder or method."""
        embedder = embedder_of(model)
        if self._steps is None or embedder is not embedder_of(self._plain()):
            self.encoder = None if embedder is None else clone(embedder)
            if self.resize is not None and embedder is not None:
                self.resize = embedder.resize
        able = capabilities_of(model)
        self.method = able.method or self.method
        self.tune = able.self_tuning and self.method == "primal"
        width = width_of(able.learner)
        is_default = self.method == "primal" and width == RAILPrimal().n_components
        self.width = None if self.width is None and is_default else width
        self._steps, self.state_, self._history = model.steps, model.state_, history

    def _start_afresh(self) -> None:
        new = clone(self)
        new._started()
        if not self._former:  # the same objects go on as the steps, as in any pipeline
            for (_, step), (_, unfitted) in zip(self.steps, new.steps, strict=True):
                if isinstance(step, BaseEstimator):
                    step.__dict__ = unfitted.__dict__
            new._steps = self._steps
        self.state_ = new.state_.with_caches(self.state_.caches)
        self._steps, self._history = new._steps, new._history
        self._former = {}

    @contextlib.contextmanager
    def _changing(self, action: str, batch: str | None = None) -> Iterator[Change]:
        """Make a change, all or nothing, and give it an entry."""
        if self._former:
            raise ValueError(
                "Parameters have changed since the model learned. Use refit for another method or "
                "encoder, learn for classes and templates, or fit to start again."
            )
        history, change = self._started(), Change(self._plain(), action)
        rows, aside = capabilities_of(change.model).rows, holdout_rows(change.model)
        total = None if lists_every_image(change.model) else total_of(change.model)
        caches, banned = caches_of(change.model), change.model.state_.banned
        before = None if action == "forget" else copy_of(change.model, snapshot=True)
        with restored_on_failure(self, self.steps):
            yield change
            model, n_images = change.model, change.n_images
            remember_caches(model, caches)
            if action == "forget" or change.final:
                change.erased += rows_lost(rows, capabilities_of(model).rows)
                change.erased += rows_lost(aside, holdout_rows(model))
            if change.made:
                if n_images is None:
                    n_images = _count_changed(change, rows, total)
                before = None if change.final else before
                entry = change.action, n_images, batch
                history = history.then(model, *entry, before, **change.score)
            self._follow(model, replace(history, rows=capabilities_of(model).rows))
        newly_banned = model.state_.banned - banned
        self._clear_caches([*newly_banned, *(row.digest for row in change.erased)])
        self._unsaved = self._unsaved.with_rows(change.erased)

    def _clear_caches(self, digests: Iterable[str | None]) -> None:
        """Delete the cached embeddings of those `digests` that the model does not have."""
        if not self._is_dry_run:
            clear_caches(self, digests)


def _count_changed(change: Change, rows: Store, total: int | None) -> int:
    """Count the images that a change adds or removes.

    Before it the model had these `rows`, or if it could not list its images, that `total`.
    """
    n_erased = count_images(change.erased)
    if total is not None:
        return abs(total_of(change.model) - total) or n_erased
    return n_erased or count_images(rows_lost(capabilities_of(change.model).rows, rows))


def start_dry_run(model: RecordedPipeline) -> None:
    """From here on, let no change to `model` write to its cache or clear it."""
    remember_caches(model)
    if (embedder := embedder_of(model)) is not None:
        embedder.cache_dir = None
    model._is_dry_run = True


def forgotten_since_saved(model: RecordedPipeline) -> frozenset[str]:
    """Return the digests of the images that were forgotten since the model was loaded or saved."""
    return model._unsaved.digests


def finish_forgetting(model: BaseEstimator) -> None:
    """Delete the unpacked copies of what `model` has forgotten, now that it is saved."""
    if isinstance(model, RecordedPipeline) and model._unsaved.digests:
        digests = model._unsaved.digests
        delete_copies(model, model._unsaved.folders | folders_with(digests), digests)
        model._unsaved = Forgotten()


def _same(a: object, b: object) -> bool:
    return a is b or (isinstance(a, str | int) and isinstance(b, str | int) and a == b)
