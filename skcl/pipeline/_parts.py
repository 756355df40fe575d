"""Finding the parts of a model, whether or not it is a pipeline."""

import os
from collections.abc import Iterable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skcl._core import Data
from skcl._images import Picture
from skcl._store import Capabilities, Row, capabilities
from skcl.embedding import Embedder, Fingerprint, absolute_folder
from skcl.pipeline._pipeline import IncrementalPipeline, make_pipeline


def as_pipeline(model: BaseEstimator) -> IncrementalPipeline:
    return model if isinstance(model, IncrementalPipeline) else make_pipeline(model)


def classifier_of(model: BaseEstimator) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def capabilities_of(model: BaseEstimator) -> Capabilities:
    """Return what the model's classifier can do."""
    return capabilities(classifier_of(model))


def embedder_of(model: BaseEstimator) -> Embedder | None:
    """Return the embedder that reads the model's images."""
    first = model[0] if isinstance(model, Pipeline) else model
    return next((v for v in (first, capabilities(first).backbone) if isinstance(v, Embedder)), None)


def caches_of(model: BaseEstimator) -> frozenset[str]:
    """Return the folder of the model's cache, and of each that it has used before."""
    former = model.state_.caches if isinstance(model, IncrementalPipeline) else frozenset[str]()
    present = absolute_folder(getattr(embedder_of(model), "cache_dir", None))
    return former | {os.fspath(present)} if isinstance(present, str | os.PathLike) else former


def remember_caches(model: IncrementalPipeline, more: Iterable[str] = ()) -> None:
    """Tie the model's cache to its folder, and note that and `more` for forgetting to clear."""
    if (embedder := embedder_of(model)) is not None:
        embedder.cache_dir = absolute_folder(embedder.cache_dir)
    model.state_ = model.state_.with_caches([*caches_of(model), *more])


def fingerprint_of(model: BaseEstimator) -> Fingerprint | None:
    """Return what the model knows of the encoder that it was made with, without loading that."""
    if isinstance(model, IncrementalPipeline) and model.state_.encoders:
        return model.state_.encoders[0]
    return capabilities_of(model).fingerprint


def copy_of(model: BaseEstimator, snapshot: bool = False) -> IncrementalPipeline:
    """Return a plain pipeline that shares what `model` has learned, and is changed on its own."""
    steps = (model if isinstance(model, Pipeline) else make_pipeline(model)).steps
    parts = ((name, capabilities(step)) for name, step in steps)
    new = IncrementalPipeline([(k, v.snapshot() if snapshot else v.copy()) for k, v in parts])
    new.state_ = getattr(model, "state_", new.state_) if isinstance(model, Pipeline) else new.state_
    return new


def rows_called(model: IncrementalPipeline, names: Data) -> list[list[Row]]:
    """Return the rows that each id or path stands for: none, if the model has no such image."""
    with model._updating():
        found = model._resolved(names)
    rows = capabilities_of(model).rows.having("id", (i for ids in found for i in ids))
    by_id = {row.id: row for row in rows}
    return [[by_id[i] for i in ids if i in by_id] for ids in found]


def place_images(model: IncrementalPipeline, pictures: list[Picture]) -> int:
    """Find the rows of those `pictures` that the model cannot point to, and count them."""
    waiting = len(model.state_.unplaced)
    model._place(pictures)
    return waiting - len(model.state_.unplaced)


def learn_batch(
    model: IncrementalPipeline, X: Data, y: Data, features: Data | None = None, **params: object
) -> Data:
    """As ``partial_fit``, and return the `features_of` `X`, which the caller may have."""
    return model._learn(X, y, None, params, features)


def remember_encoders(model: IncrementalPipeline) -> None:
    """Refuse another encoder than the model's own, or take this one if it has none yet."""
    model._remember_encoders()


def features_of(model: BaseEstimator, X: Data) -> Any:
    """Return what the model's classifier would be given for `X`."""
    if isinstance(model, IncrementalPipeline):
        return model._features(X)
    return model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X


def computes_alike(a: BaseEstimator, b: BaseEstimator) -> bool:
    """Say whether two models give their classifiers the same features."""
    if isinstance(a, IncrementalPipeline) and isinstance(b, IncrementalPipeline):
        return a._computes_like(b)
    return not isinstance(a, Pipeline) and not isinstance(b, Pipeline)
