"""Questions about the steps of a pipeline, which may be any scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import joblib
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from skcl._core import Data, Params, Record
from skcl.embedding import Embedder
from skcl.rail import adapter_of, take_parts

Step: TypeAlias = Any  # an estimator, "passthrough" or None
Steps: TypeAlias = Sequence[tuple[str, Step]]


def _in_use(steps: Steps) -> list[Step]:
    return [step for _, step in steps if step not in (None, "passthrough")]


def transformers_in(steps: Steps) -> list[Step]:
    return _in_use(steps[:-1])


def steps_of(model: BaseEstimator) -> list[Step]:
    """Return the estimators of a pipeline, or a list of the one estimator that is no pipeline."""
    return _in_use(model.steps) if isinstance(model, Pipeline) else [model]


def _with_nested(steps: list[Step]) -> list[Step]:
    """Return `steps`, and the estimators inside those that are pipelines, unions or wrappers."""
    inner = (step.get_params().values() for step in steps if isinstance(step, BaseEstimator))
    return [*steps, *(v for values in inner for v in values if isinstance(v, BaseEstimator))]


def embedders_in(steps: Steps) -> list[Embedder]:
    return [step for step in _with_nested(transformers_in(steps)) if isinstance(step, Embedder)]


def tell_parts(transformers: Sequence[Step], head: Step) -> None:
    """Tell a classifier that is about to start which kinds of feature its embedder gives."""
    if len(transformers) != 1 or not isinstance(transformers[0], Embedder):
        return
    embedder = transformers[0]
    parts = embedder.parts()
    given = getattr(adapter_of(head), "parts", None)
    # A caller may divide the columns of an embedder that has no parts of its own.
    if parts or (given is not None and sum(given) != len(embedder.get_feature_names_out())):
        take_parts(head, parts)


def needs_fit(step: Step) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return True
    return False


def transformed(
    transformers: Sequence[Step], X: Data, y: Data | None = None, may_fit: bool = False
) -> Any:
    """Put `X` through `transformers`. If it `may_fit`, one that needs fitting is fitted first."""
    for step in transformers:
        if may_fit and needs_fit(step):
            step.fit(X, y)
        X = step.transform(X)
    return X


def estimators_in(steps: Steps) -> list[Step]:
    """Return every object that an update of the pipeline may change."""
    return [step for step in _with_nested(_in_use(steps)) if hasattr(step, "__dict__")]


def for_last_step(steps: Steps, params: Params) -> Record:
    """Return `params` under the names that the last step's ``partial_fit`` takes."""
    name, last = steps[-1]
    request = get_routing_for_object(last) if get_config()["enable_metadata_routing"] else None
    asked = request.partial_fit.requests if isinstance(request, MetadataRequest) else {}
    aliases = {alias: key for key, alias in asked.items() if isinstance(alias, str)}
    return {aliases.get(key, key.removeprefix(f"{name}__")): v for key, v in params.items()}


def _computed_by(step: Step) -> str:
    """Return a hash of what a fitted or stateless transformer computes."""
    state = vars(step) if get_tags(step).requires_fit else step.get_params(deep=False)
    values = ((name, value) for name, value in state.items() if not name.startswith("_"))
    hashes = ((k, joblib.hash(v.tolist() if hasattr(v, "tolist") else v)) for k, v in values)
    return joblib.hash((type(step).__name__, sorted(hashes)))


def same_transformers(ours: Sequence[Step], theirs: Sequence[Step]) -> bool:
    """Say whether two lists of transformers compute the same, apart from their embedders."""

    def hashes(steps: Sequence[Step]) -> list[str]:
        return [_computed_by(step) for step in steps if not isinstance(step, Embedder)]

    return hashes(ours) == hashes(theirs)
