"""Finding the parts of a model, whether or not it is a pipeline."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skcl._core import Data
from skcl._images import Catalogue
from skcl.duct import DUCTClassifier
from skcl.embedding import Embedder, Fingerprint
from skcl.pipeline._pipeline import IncrementalPipeline, make_pipeline
from skcl.rail import RAILDual, RAILDualCV, RAILFusion, RAILPrimal, RAILPrimalCV

_METHODS: dict[type, str] = {
    RAILDualCV: "auto",
    RAILPrimalCV: "primal",
    RAILDual: "dual",
    RAILPrimal: "primal",
    DUCTClassifier: "duct",
}


def as_pipeline(model: BaseEstimator) -> IncrementalPipeline:
    return model if isinstance(model, IncrementalPipeline) else make_pipeline(model)


def classifier_of(model: BaseEstimator) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def learner_of(model: BaseEstimator) -> Any:
    """Return the adapter or DUCT classifier whose parameters apply, inside any fusion."""
    classifier = classifier_of(model)
    return classifier.estimator if isinstance(classifier, RAILFusion) else classifier


def embedder_of(model: BaseEstimator) -> Embedder | None:
    """Return the embedder that reads the model's images."""
    first = model[0] if isinstance(model, Pipeline) else model
    first = first.backbone if isinstance(first, DUCTClassifier) else first
    return first if isinstance(first, Embedder) else None


def fingerprint_of(model: BaseEstimator) -> Fingerprint | None:
    """Return what the model knows of the encoder that it was made with, without loading that."""
    if isinstance(model, IncrementalPipeline) and model.state_.encoders:
        return model.state_.encoders[0]
    classifier = classifier_of(model)
    fitted = isinstance(classifier, DUCTClassifier) and hasattr(classifier, "state_")
    return classifier.state_.origin.encoder if fitted else None


def features_of(model: BaseEstimator, X: Data) -> Data:
    """Return what the model's classifier would be given for `X`."""
    if isinstance(model, IncrementalPipeline):
        return model._features(X)
    return model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X


def method_of(model: BaseEstimator) -> str | None:
    """Return the ``--method`` that makes such a model, or None if it is not a classifier."""
    return _METHODS.get(type(learner_of(model)))


def catalogue_of(model: BaseEstimator) -> Catalogue:
    """Return the images that the model has learned: none, unless it is a pipeline of images."""
    if not isinstance(model, IncrementalPipeline):
        return Catalogue()
    return model.state_.following(model[-1]).catalogue


def computes_alike(a: BaseEstimator, b: BaseEstimator) -> bool:
    """Say whether two models give their classifiers the same features."""
    if isinstance(a, IncrementalPipeline) and isinstance(b, IncrementalPipeline):
        return a._computes_like(b)
    return not isinstance(a, Pipeline) and not isinstance(b, Pipeline)
