"""A scikit-learn pipeline that can be updated and corrected."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, Self

import numpy as np
import sklearn.pipeline
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from skcl._compute import Wrapper, inner_has, restored_on_failure
from skcl._core import ByLabel, Data, Label, to_numpy
from skcl._holdout import CalibrationReport
from skcl.embedding import Fingerprint
from skcl.pipeline._state import PipelineState, renames_after
from skcl.pipeline._steps import (
    Step,
    estimators_in,
    for_last_step,
    same_transformers,
    tell_parts,
    transformed,
    transformers_in,
)
from skcl.rail import has_learned

DIFFERENT_FEATURES = (
    "The models compute different features: they need the same encoder with the same --layers, "
    "--resize, --bands and --value-range (see skcl info, and refit), and other transformers fitted "
    "on the same rows."
)


def _inherited(name: str, caller: Callable[..., Any]) -> Any:
    """Return scikit-learn's method `name`, run as ``caller(pipeline, method, *args, **kwargs)``."""

    @wraps(getattr(Pipeline, name), assigned=("__name__",))
    def method(self: "IncrementalPipeline", *args: Any, **kwargs: Any) -> Any:
        return caller(self, getattr(super(IncrementalPipeline, self), name), *args, **kwargs)

    method.__doc__ = f"As :meth:`sklearn.pipeline.Pipeline.{name}`."
    return available_if(lambda self: hasattr(super(IncrementalPipeline, self), name))(method)


class IncrementalPipeline(Wrapper, Pipeline):
    """A :class:`~sklearn.pipeline.Pipeline` that forwards every update its last step offers.

    A step that learns from data, such as a scaler, is fitted on the first batch, unless it already
    is, and is then left alone: refitting it would change the features under the classifier.

    The pipeline records the identity of its encoder when it first learns, and refuses another. It
    keeps nothing of images: :class:`~skcl.ImageClassifier` does that.

    Parameters
    ----------
    steps : list of (str, estimator)
        Transformers, then a classifier.
    transform_input : list of str, default=None
        As in scikit-learn; used by `fit` only.
    memory : str or joblib.Memory, default=None
        As in scikit-learn; used by `fit` only.
    verbose : bool, default=False
        As in scikit-learn; used by `fit` only.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skcl import RAILDual
    >>> from skcl.pipeline import make_pipeline
    >>> model = make_pipeline(StandardScaler(), RAILDual())
    >>> model = model.partial_fit([[0, 2], [2, 0]], ["a", "b"]).partial_fit([[9, 9]], ["c"])
    >>> model[0].mean_.tolist(), model.predict([[8, 8]]).tolist()
    ([1.0, 1.0], ['c'])
    """

    state_ = PipelineState()

    @property
    def ids_(self) -> np.ndarray:
        """The id of each row that the last step holds."""
        return self._inner().ids_

    @property
    def calibration_(self) -> CalibrationReport:
        """What the holdout says of the model as it is now. Only after `calibrate`."""
        return self._inner().calibration_

    def _inner(self) -> Step:
        return self.steps[-1][1]

    @contextmanager
    def _updating(self) -> Iterator[Step]:
        with restored_on_failure(self, *estimators_in(self.steps)):
            yield self._inner()

    def _check_encoders(self) -> None:
        self.state_.check(self.steps)
        if not has_learned(self._inner()):
            tell_parts(transformers_in(self.steps), self._inner())

    def _remember_encoders(self) -> None:
        self._check_encoders()
        self.state_ = replace(self.state_, encoders=self.state_.fingerprints(self.steps))

    def _features(self, X: Data) -> Any:
        self._check_encoders()
        return transformed(transformers_in(self.steps), X)

    def _on_same_encoder(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._check_encoders()
        return method(*args, **kwargs)

    def _start_again(
        self, fit: Callable[..., Any], X: Data, y: Data | None = None, **params: object
    ) -> Any:
        """Call one of scikit-learn's methods that fit every step."""
        prefix = "" if get_config()["enable_metadata_routing"] else f"{self.steps[-1][0]}__"
        # These two may be given as partial_fit takes them.
        params = {prefix + k if k in ("ids", "groups") else k: v for k, v in params.items()}
        with self._updating() as last:
            tell_parts(transformers_in(self.steps), last)
            result = fit(X, y, **params)
            self.state_ = PipelineState(PipelineState().fingerprints(self.steps))
        return result

    fit = _inherited("fit", _start_again)
    fit_predict = _inherited("fit_predict", _start_again)
    fit_transform = _inherited("fit_transform", _start_again)
    predict = _inherited("predict", _on_same_encoder)
    predict_proba = _inherited("predict_proba", _on_same_encoder)
    predict_log_proba = _inherited("predict_log_proba", _on_same_encoder)
    decision_function = _inherited("decision_function", _on_same_encoder)
    score = _inherited("score", _on_same_encoder)
    score_samples = _inherited("score_samples", _on_same_encoder)
    transform = _inherited("transform", _on_same_encoder)

    @available_if(inner_has("partial_fit"))
    def partial_fit(self, X: Data, y: Data, classes: Data | None = None, **params: object) -> Self:
        """Transform a batch, and update the last step with it.

        Parameters
        ----------
        X : array-like of length n_samples
            Input of the first step.
        y : array-like of shape (n_samples,)
            Labels.
        classes : array-like, default=None
            Passed to the last step if given.
        **params : dict
            Passed to the last step, such as ``sample_weight``. Its ``name__`` prefix is optional.

        Returns
        -------
        self : object
            The updated pipeline.
        """
        given = for_last_step(self.steps, params)
        if classes is not None:
            given["classes"] = classes
        y = list(y) if isinstance(y, Iterator) else y
        with self._updating() as last:
            self._remember_encoders()
            is_first_batch = not any(name.endswith("_") for name in vars(last))
            features = transformed(transformers_in(self.steps), X, to_numpy(y), is_first_batch)
            last.partial_fit(features, y, **given)
        return self

    @available_if(inner_has("calibrate"))
    def calibrate(
        self,
        X: Data,
        y: Data,
        max_error: float | None = None,
        *,
        max_miss: ByLabel[float] | None = None,
    ) -> Self:
        """Transform a holdout, and calibrate on it as :meth:`skcl.RAILDual.calibrate` does."""
        with self._updating() as last:
            self._remember_encoders()
            last.calibrate(self._features(X), y, max_error, max_miss=max_miss)
        return self

    @available_if(inner_has("is_sure"))
    def is_sure(self, X: Data) -> np.ndarray:
        """Transform `X`, and say which answers are sure as :meth:`skcl.RAILDual.is_sure` does."""
        return self._inner().is_sure(self._features(X))

    @available_if(inner_has("forget_holdout"))
    def forget_holdout(self) -> Self:
        """Drop the holdout and its error rate, and return the pipeline."""
        self._inner().forget_holdout()
        return self

    @available_if(inner_has("forget"))
    def forget(self, X: Data, y: Data, sample_weight: Data | None = None, **params: object) -> Self:
        """Transform rows and remove them, as :meth:`skcl.RAILDual.forget` does."""
        self._inner().forget(self._features(X), y, sample_weight, **params)
        return self

    @available_if(inner_has("rename_classes"))
    def rename_classes(self, mapping: ByLabel[Label]) -> Self:
        """Change labels, as :meth:`skcl.RAILDual.rename_classes` does."""
        with self._updating() as last:
            last.rename_classes(mapping)
            self.state_ = replace(self.state_, renames=renames_after(self.state_.renames, mapping))
        return self

    @available_if(inner_has("refit"))
    def refit(self, **params: object) -> Self:
        """Change the last step's parameters, as :meth:`skcl.RAILDual.refit` does."""
        prefix = f"{self.steps[-1][0]}__"
        with self._updating() as last:
            last.refit(**{name.removeprefix(prefix): value for name, value in params.items()})
        return self

    @available_if(inner_has("add_classes"))
    def add_classes(self, mapping: ByLabel[Data]) -> Self:
        """Grow the vocabulary, as :meth:`skcl.RAILFusion.add_classes` does."""
        self._inner().add_classes(mapping)
        return self

    @available_if(inner_has("remove_classes"))
    def remove_classes(self, labels: Data) -> Self:
        """Shrink the vocabulary, as :meth:`skcl.RAILFusion.remove_classes` does."""
        self._inner().remove_classes(labels)
        return self

    @available_if(inner_has("merge"))
    def merge(self, other: "IncrementalPipeline") -> Self:
        """Add a pipeline that was trained elsewhere, as :meth:`skcl.RAILDual.merge` does.

        Both must have the same encoder, and any other transformers must be fitted alike.
        """
        if not isinstance(other, IncrementalPipeline):
            raise ValueError(f"Cannot merge a {type(other).__name__} into a pipeline.")
        ours = self.state_.fingerprints(self.steps)
        theirs = other.state_.fingerprints(other.steps)
        if not (
            len(ours) == len(theirs)
            and all(map(Fingerprint.agrees_with, ours, theirs))
            and same_transformers(transformers_in(self.steps), transformers_in(other.steps))
        ):
            raise ValueError(DIFFERENT_FEATURES)
        self._inner().merge(other._inner())
        self.state_ = PipelineState(ours, {**other.state_.renames, **self.state_.renames})
        return self


def last_steps_input(model: BaseEstimator, X: Data) -> Any:
    """Return what the last step of any pipeline is given for `X`. For an estimator that is `X`."""
    if isinstance(model, IncrementalPipeline):
        return model._features(X)
    return transformed(transformers_in(model.steps), X) if isinstance(model, Pipeline) else X


def make_pipeline(*steps: Step, **options: object) -> IncrementalPipeline:
    """Make an `IncrementalPipeline` whose steps are named after their classes.

    Parameters
    ----------
    *steps : estimators
        Transformers, then a classifier.
    **options : dict
        Other parameters of `IncrementalPipeline`.

    Returns
    -------
    pipeline : IncrementalPipeline
        It holds the steps themselves, not clones.
    """
    return IncrementalPipeline(sklearn.pipeline.make_pipeline(*steps).steps, **options)
