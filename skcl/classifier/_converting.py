"""From an `ImageClassifier` to a pipeline or a record, and back."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator

from skcl._core import Label, Params, Reader, Record, Writer
from skcl.classifier._changes import with_first_entry
from skcl.classifier._classifier import ImageClassifier, state_of
from skcl.classifier._history import History
from skcl.classifier._in_memory import InMemory
from skcl.classifier._names import warn_of_missing_templates, with_names
from skcl.classifier._recipe import method_of, new_state, params_like
from skcl.classifier._state import ModelState
from skcl.classifier._traces import Erased, delete_copies
from skcl.datasets import folders_with
from skcl.embedding import Embedder
from skcl.pipeline import IncrementalPipeline, PipelineState, make_pipeline
from skcl.rail import adapter_of


def _classifier_in(state: ModelState, params: Params | None = None) -> ImageClassifier:
    if method_of(state.head) is None:
        kind = type(adapter_of(state.head)).__name__
        raise ValueError(f"The file holds a {kind}, which is not a classifier.")
    model = ImageClassifier(**params or params_like(state))
    model._state = state
    return model


def as_classifier(model: BaseEstimator) -> ImageClassifier:
    """Return an `ImageClassifier` that has what a pipeline or a bare estimator has learned."""
    if isinstance(model, ImageClassifier):
        return model
    return _classifier_in(with_first_entry(ModelState.of(model)))


def as_loaded(model: ImageClassifier, loaded: BaseEstimator) -> BaseEstimator:
    """Return a model of features as the kind of object that `as_classifier` made it from."""
    state = state_of(model)
    if state.encoder is not None:
        return model
    if not isinstance(loaded, IncrementalPipeline):
        return state.head
    loaded.steps[-1] = loaded.steps[-1][0], state.head
    loaded.state_ = PipelineState(loaded.state_.encoders, state.renames)
    return loaded


def exactly_on_cpu(model: BaseEstimator) -> ImageClassifier:
    """Return a copy that runs with torch, on the CPU and without a cache."""
    state = state_of(model).on_device("cpu")
    state = state.with_settings(
        backend="torch", precision="exact", cache_dir=None, n_jobs=None, progress=False
    )
    return _classifier_in(with_first_entry(state))


def untrained_pipeline(
    model: ImageClassifier, labels: Sequence[Label], domains: Sequence[Label], apart: bool = False
) -> IncrementalPipeline:
    """Return the steps of a model that has not learned, having all the `labels` in any vocabulary.

    `domains` has the domain of each label. If they are kept `apart`, and have templates of their
    own, each label is ``domain/label``.
    """
    state, domain_names = state_of(model), list(map(str, domains))
    prompts = state.prompts
    warn_of_missing_templates(prompts, domain_names)
    if prompts.by_domain and apart:
        keys = [f"{domain}/{label}" for domain, label in zip(domains, labels, strict=True)]
        texts = {key: prompts.texts(label) for key, label in zip(keys, labels, strict=True)}
        labels, prompts = keys, prompts.updated(descriptions=texts)
    prompts = prompts.seen_in(zip(labels, domain_names, strict=True))
    return make_pipeline(*with_names(state, sorted(set(labels)), prompts=prompts).steps)


def untrained_on(model: ImageClassifier, embedder: Embedder) -> ImageClassifier:
    """Return a new model of ``method="auto"`` that words its classes as `model` does."""
    state = state_of(model)
    new = new_state(embedder, "auto", adapter_of(state.head).device, multilabel=state.has_tags)
    return _classifier_in(replace(new, prompts=replace(state.prompts, ensemble=True)))


def params_to_save(model: ImageClassifier) -> Record:
    params = model.get_params(deep=False)
    classes = params["classes"]
    if not isinstance(classes, str | os.PathLike | Mapping | tuple | None):
        params["classes"] = list(classes)
    if not isinstance(params["ordered"], bool):
        params["ordered"] = list(params["ordered"])
    return params


def learned_record(model: ImageClassifier, out: Writer) -> Record:
    """Return the entries of a model's record besides its kind and its parameters."""
    if model._is_dry_run:
        raise ValueError("A dry run cannot be saved. Make the change on the model itself.")
    state = state_of(model)
    if state.fingerprint is None:
        state = state.tied_to_encoder()
    judge = InMemory(state).patch_judge()
    return {
        "state": state.to_record(out),
        "history": state.history.to_record(out),
        "patch_judge": judge and judge.to_record() | {"is_only_class": len(state.classes) == 1},
    }


def classifier_from(record: Record, file: Reader, params: Params) -> ImageClassifier:
    """Rebuild a model. One that was saved as a pipeline has no `params`, and may lack a history."""
    state = ModelState.from_record(record["state"], file)
    if record["history"] is None:
        return _classifier_in(with_first_entry(state), params)
    read_state = partial(ModelState.from_record, file=file)
    history = History.from_record(record["history"], file, read_state, state.rows)
    return _classifier_in(replace(state, history=history), params)


def add_caches(model: Any, folders: Iterable[str]) -> None:
    """Tell a model of more folders that may have embeddings of its images."""
    if isinstance(model, ImageClassifier):
        model._state = state_of(model).with_caches(folders)


def finish_forgetting(model: Any) -> None:
    """Delete the unpacked copies of what a model has forgotten, now that it is saved."""
    if isinstance(model, ImageClassifier) and model._erased.digests:
        digests = model._erased.digests
        delete_copies(state_of(model), model._erased.folders | folders_with(digests), digests)
        model._erased = Erased()
