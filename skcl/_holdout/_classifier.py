"""`calibrate` and `is_sure`, and keeping a classifier's holdout in step with it."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from torch import Tensor

from skcl._core import (
    CPU,
    Answers,
    ContinualClassifier,
    Data,
    Labels,
    Reader,
    Record,
    Writer,
    check_row_labels,
    collect,
    full_precision,
    some_of,
    to_tensor,
)
from skcl._holdout._bound import fewest_images
from skcl._holdout._fit import CalibrationReport, Fit
from skcl._holdout._holdout import Holdout, Inputs, check_max_error
from skcl._holdout._likeness import Space
from skcl._images import Picture, as_pictures
from skcl._store import NO_ROWS, Features, Store


class Geometry(NamedTuple):
    """How a classifier compares rows."""

    parts: Sequence[int] | None  # the widths of the kinds of feature, if it tells several apart
    features_by_direction: bool  # the length of a row's features does not count
    inputs_by_direction: bool  # nor does that of its input


class CalibratedClassifier(ContinualClassifier):
    """Takes its probabilities from a holdout once it has one, and until then from its own rows.

    The holdout is fitted when it is first needed after a change, and that fit is saved.
    """

    _holdout: Holdout | None = None

    @abstractmethod
    def _checked_input(self, X: Data) -> Inputs:
        """Check that the model can answer, and `X`."""

    @abstractmethod
    def _answer_chunks(self, inputs: Inputs) -> Iterator[Answers]:
        """Yield the scores of checked input, with the model's own calibration."""

    @abstractmethod
    def _scoring(self) -> tuple[object, str]:
        """Return the state, if there is one, and a name for all else that the answers depend on."""

    @abstractmethod
    def _learned_state(self) -> Any:
        """Return the state that has the learned rows, or None before a fit."""

    @abstractmethod
    def _geometry(self) -> Geometry:
        """Say how the model compares rows."""

    def learned_rows(self) -> Store:
        """Return the table of learned rows. See :class:`skcl.Head`."""
        state = self._learned_state()
        return NO_ROWS if state is None else state.rows

    def _answers_and_features(self, inputs: Inputs) -> Iterator[tuple[Answers, Tensor]]:
        """As `_answer_chunks`, with the features of the same rows, on the CPU."""
        start = 0
        for answers in self._answer_chunks(inputs):
            stop = start + len(answers.scores)
            if answers.features is None:
                yield answers, to_tensor(np.asarray(inputs)[start:stop], CPU)
            else:
                yield answers, answers.features.cpu()
            start = stop

    def _fit_of(self, holdout: Holdout) -> Fit:
        state, rule = self._scoring()
        fits = holdout.fits.setdefault(holdout if state is None else state, {})
        if rule not in fits:
            labels, chunks, features = holdout.rows.column("label"), [], torch.empty(0, 0)
            if labels:
                with full_precision(), torch.no_grad():
                    pairs = list(self._answers_and_features(holdout.inputs.value))
                chunks = [answers for answers, _ in pairs]
                features = torch.cat([some for _, some in pairs])
            known = self.classes_.tolist(), labels, holdout.max_error, holdout.n_left_out
            fits[rule] = Fit.of(chunks, features, partial(_space_of, self), *known)
        return fits[rule]

    def _probability_chunks(self, X: Data) -> Iterator[Tensor]:
        inputs = self._checked_input(X)
        return map(last_stage(self), self._answer_chunks(inputs))

    @property
    def calibration_(self) -> CalibrationReport:
        """What the holdout says of the model as it is now. Only after `calibrate`."""
        if self._holdout is None:
            raise AttributeError("The model has no holdout. Call calibrate.")
        return self._fit_of(self._holdout).report

    def calibrate(self, X: Data, y: Data, max_error: float | None = None) -> Self:
        """Fit the probabilities to a holdout, and find which answers are sure.

        The model keeps the rows in place of any earlier ones, never learns them, and calibrates
        again after each change but `fit`, which drops them. One that is or becomes learned is left
        out, with a warning. ``calibration_`` has the figures. The predicted labels do not change.

        Parameters
        ----------
        X : array-like of length n_samples
            A random sample of the rows that the model will be asked about.
        y : array-like of shape (n_samples,)
            True labels. One that the model does not know counts as a mistake.
        max_error : float, default=None
            A share, such as 0.05. With 90% confidence, no more of the sure answers are wrong.

        Returns
        -------
        self : object
            The calibrated model.
        """
        calibrate(self, X, y, max_error)
        return self

    def is_sure(self, X: Data) -> np.ndarray:
        """Say which answers the `max_error` that `calibrate` was given holds for.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.

        Returns
        -------
        sure : ndarray of bool of shape (n_samples,)
            Whether the highest probability reaches ``calibration_.threshold``, and the row is no
            stranger to the holdout than 95% of the holdout's own rows are to the others.
        """
        if promise_of(self) is None:
            raise NotFittedError("is_sure needs an error rate. Call calibrate with max_error.")
        return np.asarray(probabilities_and_sure(self, X)[1])

    def forget_holdout(self) -> Self:
        """Drop the holdout and its error rate, and return the model."""
        self._holdout = None
        return self


def holdout_of(model: object) -> Holdout | None:
    return model._holdout if isinstance(model, CalibratedClassifier) else None


def give_holdout(model: CalibratedClassifier, holdout: Holdout | None) -> None:
    model._holdout = holdout


def last_stage(model: CalibratedClassifier) -> Callable[[Answers], Tensor]:
    """Return the way from the model's answers to its probabilities."""
    if model._holdout is None:
        return Answers.probabilities
    return model._fit_of(model._holdout).confidence.probabilities


def promise_of(model: object) -> Fit | None:
    """Return what says which answers are sure, if the model was given an error rate."""
    if (holdout := holdout_of(model)) is None or holdout.max_error is None:
        return None
    assert isinstance(model, CalibratedClassifier)
    return model._fit_of(holdout)


def probabilities_and_sure(
    model: CalibratedClassifier, X: Data
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `predict_proba`, and `is_sure` if there is an error rate, from one pass over `X`."""
    if (promise := promise_of(model)) is None:
        return model.predict_proba(X), None
    probabilities, sure = [], []
    with full_precision(), torch.no_grad():
        for answers, features in model._answers_and_features(model._checked_input(X)):
            probabilities.append(promise.confidence.probabilities(answers).cpu())
            sure.append(promise.is_sure(probabilities[-1].amax(dim=1), answers, features))
    return collect(iter(probabilities)), collect(iter(sure))


def nearly_sure(model: CalibratedClassifier, X: Data, margin: float) -> np.ndarray:
    """Say for which of `X` a change of `margin` in a value could change `is_sure`."""
    promise = promise_of(model)
    assert promise is not None
    near = []
    for answers, features in model._answers_and_features(model._checked_input(X)):
        confidence = promise.confidence.probabilities(answers).amax(dim=1).cpu()
        loosely, strictly = (
            promise.is_sure(confidence, answers, features, by) for by in (margin, -margin)
        )
        near.append(loosely != strictly)
    return collect(iter(near))


def _space_of(model: CalibratedClassifier, features: Tensor) -> Space:
    geometry = model._geometry()
    return Space.fit(features, geometry.parts, geometry.features_by_direction)


def _without_learned(
    model: CalibratedClassifier, holdout: Holdout, inputs: Inputs | None, rows: Store
) -> tuple[Holdout, str | None]:
    """Leave out the model's own images, `inputs` and `rows`. Also returns a message on that."""
    digests = set(holdout.rows.column("digest")) - {None}
    learned = {row.digest for row in model.learned_rows().having("digest", digests)}
    by_direction, ids = model._geometry().inputs_by_direction, set[str]()
    if isinstance(inputs, list):
        learned.update(picture.digest for picture in as_pictures(inputs))
    elif inputs is not None:
        ids.update(holdout.ids_among(inputs, by_direction))
    if len(rows.kept):
        ids.update(
            holdout.ids_among(Features(rows.kept.blocks, model.n_features_in_), by_direction)
        )
    if not (gone := [row for row in holdout.rows if row.id in ids or row.digest in learned]):
        return holdout, None
    rest = replace(holdout.without([r.id for r in gone]), n_left_out=holdout.n_left_out + len(gone))
    return rest, (
        f"The model has learned {len(gone)} of the holdout's {len(holdout.rows)} images, which are "
        f"left out of it: {some_of([row.path or row.id for row in gone])}."
    )


@contextmanager
def keeping_apart(model: object, X: Data | None = None, rows: Store = NO_ROWS) -> Iterator[None]:
    """After a block in which `model` learns `X` or `rows`, take those out of its holdout."""
    if not isinstance(model, CalibratedClassifier) or model._holdout is None:
        yield
        return
    before, holdout = dict(vars(model)), model._holdout
    try:
        yield
        inputs = None if X is None else model._checked_input(X)
        model._holdout, message = _without_learned(model, holdout, inputs, rows)
        if message:
            warnings.warn(message, stacklevel=4)
    except BaseException:
        model.__dict__ = before
        raise


def calibrate(
    model: CalibratedClassifier,
    X: Data,
    y: Data,
    max_error: float | None,
    pictures: Sequence[Picture] | None = None,
) -> None:
    """As the method. `pictures` are the images that `X` was computed from."""
    max_error, inputs = check_max_error(max_error), model._checked_input(X)
    labels = check_row_labels(y, len(inputs))
    Labels.of(model.classes_).extended(labels)  # refuses numbers against strings
    pictures = as_pictures(inputs) if isinstance(inputs, list) else pictures
    whole = Holdout.of(inputs, labels, max_error, pictures)
    holdout, message = _without_learned(model, whole, None, model.learned_rows())
    _adopt(model, holdout, message)


def set_max_error(model: CalibratedClassifier, max_error: float | None) -> None:
    """Calibrate on the model's own holdout, for another error rate."""
    if model._holdout is None or not len(model._holdout.rows):
        raise ValueError("The model has no holdout. Give labelled images that it never learned.")
    _adopt(model, replace(model._holdout, max_error=check_max_error(max_error)), None)


def _adopt(model: CalibratedClassifier, holdout: Holdout, message: str | None) -> None:
    """Give `model` the holdout, if that is large enough, with warnings of what it lacks."""
    size, max_error = len(holdout.rows), holdout.max_error
    if size == 0:
        raise ValueError("The model has learned all of these images. A holdout needs other ones.")
    if max_error is not None and size < fewest_images(max_error):
        raise ValueError(
            f"To promise an error under {max_error:g}, a holdout needs at least "
            f"{fewest_images(max_error)} images, and more unless the model gets them all right. "
            f"This one has {size} that the model has not learned."
        )
    unknown = sorted(set(holdout.rows.column("label")).difference(model.classes_.tolist()))
    report = model._fit_of(holdout).report
    for text in (
        message,
        unknown and f"The model has no label {some_of(unknown)}, so those count as mistakes.",
        report.answered == 0 and _why_none_is_sure(report),
    ):
        if text:
            warnings.warn(text, stacklevel=4)
    model._holdout = holdout


def _why_none_is_sure(report: CalibrationReport) -> str:
    """Explain a report that has an error rate and no threshold."""
    start = f"No answer is sure: {report.n_images} images"
    if report.n_needed is None:
        return f"{start} show an error over {report.max_error:g} even among the most confident."
    return (
        f"{start} are too few to show an error under {report.max_error:g}. About "
        f"{report.n_needed} are needed."
    )


def holdout_record(model: object, out: Writer) -> Record:
    """Return what the record of `model` has on its holdout, if it has one."""
    if not isinstance(model, CalibratedClassifier) or (holdout := model._holdout) is None:
        return {}
    fits = {}
    with suppress(NotFittedError):  # it has forgotten all that it knew
        if len(model.classes_):
            fits[model._scoring()[1]] = model._fit_of(holdout).to_record(out)
    return {"holdout": holdout.to_record(out) | {"fits": fits}}


def restore_holdout(model: CalibratedClassifier, record: Record, file: Reader) -> None:
    """Give a model that has its state the holdout that `holdout_record` described."""
    holdout, state = Holdout.from_record(record, file), model._learned_state()
    fits = {rule: Fit.from_record(fit, file) for rule, fit in record["fits"].items()}
    holdout.fits[holdout if state is None else state] = fits
    model._holdout = holdout
