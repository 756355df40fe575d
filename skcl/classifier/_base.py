"""A pipeline whose steps are made from its parameters, and whose changes are recorded."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skcl._core import Record
from skcl._holdout import holdout_of
from skcl._store import Store
from skcl.classifier._history import History, total_of
from skcl.classifier._names import add_names, described_classes, prompts_with
from skcl.classifier._recipe import new_pipeline
from skcl.embedding import clear_from_cache
from skcl.pipeline import (
    IncrementalPipeline,
    PipelineState,
    Steps,
    capabilities_of,
    copy_of,
    embedder_of,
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
    n_images: int | None = None  # by default, how many more or fewer there are
    made: bool = True
    final: bool = False  # it removed an image, so there is no way back
    score: Record = field(default_factory=dict)  # for its entry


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
            inner = ((name, name.rpartition("__")[2]) for name in model.get_params())
            at_once = {name: mine[last] for name, last in inner if last in changed & {*_AT_ONCE}}
            self._take(model.set_params(**at_once | others), self._history)
            if (embedder := embedder_of(model)) is not None:
                nested = (name for name in mine if name.startswith("encoder__"))
                embedder.set_params(**{k.removeprefix("encoder__"): mine[k] for k in nested})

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
        width = getattr(able.learner, "n_components", None)
        self.width = None if self.width is None and width == RAILPrimal().n_components else width
        self._steps, self.state_, self._history = model.steps, model.state_, history

    def _start_afresh(self) -> None:
        new = clone(self)
        new._started()
        if not self._former:  # the same objects go on as the steps, as in any pipeline
            for (_, step), (_, unfitted) in zip(self.steps, new.steps, strict=True):
                if isinstance(step, BaseEstimator):
                    step.__dict__ = unfitted.__dict__
            new._steps = self._steps
        self._steps, self.state_, self._history = new._steps, new.state_, new._history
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
        rows, total = _all_images(change.model), total_of(change.model)
        before = None if action == "forget" else copy_of(change.model, snapshot=True)
        with restored_on_failure(self, self.steps):
            yield change
            model, n_images = change.model, change.n_images
            if change.made:
                n_images = abs(total_of(model) - total) if n_images is None else n_images
                before = None if change.final else before
                entry = change.action, n_images, batch
                history = history.then(model, *entry, before, **change.score)
            self._follow(model, replace(history, rows=capabilities_of(model).rows))
        if action == "forget" or change.final:
            self._clear_cache(rows.column("digest"))

    def _clear_cache(self, digests: list[str | None]) -> None:
        """Delete the cached embeddings of those `digests` that the model no longer has."""
        if (embedder := embedder_of(self)) is not None and embedder.cache_dir is not None:
            gone = set(digests).difference(_all_images(self).column("digest"))
            clear_from_cache(embedder.cache_dir, filter(None, gone))


def _all_images(model: IncrementalPipeline) -> Store:
    """Return the rows that a model has learned, and those of its holdout."""
    rows, holdout = capabilities_of(model).rows, holdout_of(model[-1])
    return rows if holdout is None else Store(rows.blocks + holdout.rows.blocks)


def _same(a: object, b: object) -> bool:
    return a is b or (isinstance(a, str | int) and isinstance(b, str | int) and a == b)
