"""`calibrate` and `is_sure`, and keeping a classifier's holdout in step with it."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from torch import Tensor

from skcl._compute import (
    CPU,
    ContinualClassifier,
    class_scores,
    collect,
    full_precision,
    restored_on_failure,
    to_tensor,
)
from skcl._core import (
    ByLabel,
    Data,
    Label,
    Labels,
    Ordered,
    Reader,
    Record,
    Writer,
    check_labels,
    check_ordered,
    check_row_labels,
    some_of,
)
from skcl._holdout._bound import fewest_images
from skcl._holdout._class_fit import ClassFit
from skcl._holdout._fit import CalibrationReport, Chunks, Fit
from skcl._holdout._holdout import Holdout, Inputs, check_max_error
from skcl._holdout._likeness import Geometry
from skcl._holdout._misses import MissLimit, check_max_miss, covered_by
from skcl._holdout._overlap import among
from skcl._images import Picture, Reading, as_pictures
from skcl._store import NO_ROWS, Features, Store
from skcl.runtime import ClassRules, Rules, Scored, Verdicts


class CalibratedClassifier(ContinualClassifier):
    """Takes its probabilities from a holdout once it has one, and until then from its own rows.

    The holdout is fitted when it is first needed after a change, and that fit is saved.
    """

    ordered: Ordered = False  # a parameter of those that take grades
    _holdout: Holdout | None = None
    _fit_type: ClassVar[type[Fit]] = ClassFit

    @abstractmethod
    def _checked_input(self, X: Data) -> Inputs:
        """Check that the model can answer, and `X`."""

    @abstractmethod
    def _answer_chunks(self, inputs: Any) -> Iterator[Scored]:
        """Yield the scores of checked input, without a calibration."""

    @abstractmethod
    def _own_calibration(self) -> Any:
        """Return the calibration that is fitted to the model's own rows, if it has any."""

    @abstractmethod
    def _scoring(self) -> tuple[object, str]:
        """Return the state, if there is one, and a name for all else that the answers depend on."""

    @abstractmethod
    def _geometry(self) -> Geometry:
        """Say how the model compares rows."""

    def _learned_state(self) -> Any:
        """Return the state that has the learned rows, or None before a fit."""
        return getattr(self, "state_", None)

    def _take_state(self, state: Any) -> None:
        """Make `state` all that the model has learned."""
        self.state_ = state

    def learned_rows(self) -> Store:
        """Return the table of learned rows."""
        state = self._learned_state()
        return NO_ROWS if state is None else state.rows

    def describe_rows(self, rows: Store) -> Self:
        """Take a new description of the learned rows."""
        state = self._learned_state()
        if state is not None and rows is not state.rows:
            self._take_state(replace(state, rows=rows))
        return self

    def _score_chunks(self, X: Data) -> Iterator[Tensor]:
        return (answers.scores for answers in self._answer_chunks(self._checked_input(X)))

    def _calibrated_chunks(self, inputs: Inputs) -> Iterator[Scored]:
        """As `_answer_chunks`, with the model's own calibration."""
        chunks, calibration = self._answer_chunks(inputs), self._own_calibration()
        return (replace(answers, calibration=calibration) for answers in chunks)

    def _answers_and_features(self, inputs: Inputs) -> Iterator[tuple[Scored, Tensor]]:
        """As `_calibrated_chunks`, with the features of the same rows, on the CPU."""
        start = 0
        for answers in self._calibrated_chunks(inputs):
            stop = start + len(answers.scores)
            if answers.features is None:
                yield answers, to_tensor(inputs[start:stop], CPU)
            else:
                yield answers, answers.features.cpu()
            start = stop

    def _checked_labels(self, y: Data, n_rows: int) -> list[Label]:
        """Check the true labels of some rows, which may be new to the model."""
        labels = check_row_labels(y, n_rows)
        Labels.of(self.classes_).extended(labels)  # refuses numbers against strings
        return labels.tolist()

    def _unknown_among(self, labels: Sequence[Label]) -> list[Label]:
        return sorted(set(labels).difference(self.classes_.tolist()))

    def _require_can_be_missed(self, label: Label) -> None:
        if not covered_by(label, self.classes_.tolist(), check_ordered(self.ordered)):
            raise ValueError(
                f"{label!r} cannot be missed: it is the only class, or the lowest grade. A limit "
                "on a grade is on answers that are too low."
            )

    def _own_rules(self) -> Rules:
        """Return how it answers without a holdout."""
        return ClassRules()

    def _new_fit(self, chunks: Chunks, holdout: Holdout) -> Fit:
        classes, ordered = self.classes_.tolist(), check_ordered(self.ordered)
        return ClassFit.of(holdout, chunks, self._geometry(), classes, ordered)

    def _fit_of(self, holdout: Holdout) -> Fit:
        state, rule = self._scoring()
        fits = holdout.fits_of(state)
        if rule not in fits:
            if len(holdout.rows):
                with full_precision(), torch.no_grad():
                    chunks = list(self._answers_and_features(holdout.inputs.value))
            else:  # it has learned or forgotten them all
                no_rows = torch.empty(0, max(len(self.classes_), 1))
                chunks = [(Scored(no_rows), no_rows)]
            fits[rule] = self._new_fit(chunks, holdout)
        return fits[rule]

    def predict(self, X: Data) -> np.ndarray:
        """Return the class with the highest score, or one that a limit on misses calls for.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        if self._holdout is None or not self._holdout.max_miss:
            return super().predict(X)
        return self.classes_[verdicts_of(self, X).columns]

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return calibrated probabilities, ranked as `decision_function` ranks the classes.

        The first call after an update also fits the calibration: to the holdout if `calibrate`
        has given one, and otherwise to the model's own rows.

        Parameters
        ----------
        X : array-like of length n_samples
            Rows of the kind that `fit` takes.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        inputs = self._checked_input(X)
        return collect(map(rules_of(self).probabilities, self._calibrated_chunks(inputs)))

    @property
    def calibration_(self) -> CalibrationReport:
        """What the holdout says of the model as it is now. Only after `calibrate`."""
        if self._holdout is None:
            raise AttributeError("The model has no holdout. Call calibrate.")
        return self._fit_of(self._holdout).report

    def calibrate(
        self,
        X: Data,
        y: Data,
        max_error: float | None = None,
        *,
        max_miss: ByLabel[float] | None = None,
    ) -> Self:
        """Fit the probabilities to a holdout, and find which answers are sure.

        The model keeps the rows in place of any earlier ones, never learns them, and calibrates
        again after each change but `fit`, which drops them. One that is or becomes learned is left
        out, with a warning. ``calibration_`` has the figures. Only `max_miss` changes any label.

        Parameters
        ----------
        X : array-like of length n_samples
            A random sample of the rows that the model will be asked about.
        y : array-like of shape (n_samples,)
            True labels. One that the model does not know counts as a mistake.
        max_error : float, default=None
            A share, such as 0.05. With 90% confidence, no more of the sure answers are wrong.
        max_miss : mapping of label to float, default=None
            Such as ``{"crack": 0.02}``. With 90% confidence, `predict` then misses no more of each
            of those classes. It answers with them more readily, at the cost of false alarms.

        Returns
        -------
        self : object
            The calibrated model.
        """
        calibrate(self, X, y, max_error, max_miss)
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
            stranger to the holdout than 95% of the holdout's own rows are to the others. An answer
            that a limit on misses has changed is never sure.
        """
        if self._holdout is None or self._holdout.max_error is None:
            raise NotFittedError("is_sure needs an error rate. Call calibrate with max_error.")
        return np.asarray(verdicts_of(self, X).sure)

    def forget_holdout(self) -> Self:
        """Drop the holdout, its error rate and its limits on misses, and return the model."""
        self._holdout = None
        return self


def holdout_of(model: object) -> Holdout | None:
    return model._holdout if isinstance(model, CalibratedClassifier) else None


def give_holdout(model: CalibratedClassifier, holdout: Holdout | None) -> None:
    model._holdout = holdout


def rules_of(model: CalibratedClassifier) -> Any:
    """Return the `Rules` by which the model goes from its scores to its answers."""
    return model._own_rules() if model._holdout is None else model._fit_of(model._holdout).rules


def limits_of(model: Any) -> Fit | None:
    """Return the fit to the holdout, if the model was given a limit on misses."""
    holdout = holdout_of(model)
    return model._fit_of(holdout) if holdout is not None and holdout.max_miss else None


def verdicts_of(model: CalibratedClassifier, X: Data, slack: float = 0) -> Verdicts:
    """Return what `predict_proba`, `predict` and `is_sure` would, from one pass over `X`."""
    inputs, rules = model._checked_input(X), rules_of(model)
    with full_precision(), torch.no_grad():
        chunks = [rules.verdicts(*both, slack) for both in model._answers_and_features(inputs)]
    probabilities, columns, sure = zip(*chunks, strict=True)
    is_sure = None if rules.promise is None else collect(sure)
    return Verdicts(collect(probabilities), collect(columns), is_sure)


def near_a_threshold(model: CalibratedClassifier, X: Data, margin: float) -> np.ndarray:
    """Say for which of `X` a change of `margin` in a value could change `predict` or `is_sure`."""
    loosely, strictly = verdicts_of(model, X, margin), verdicts_of(model, X, -margin)
    differs = (loosely.columns != strictly.columns).reshape(len(loosely.columns), -1).any(axis=1)
    return differs | (loosely.sure != strictly.sure)


def _without_learned(
    model: CalibratedClassifier, holdout: Holdout, inputs: Inputs | None, rows: Store
) -> tuple[Holdout, str | None]:
    """Leave out the model's own images, `inputs` and `rows`. Also returns a message on that."""
    own_digests = set(holdout.rows.column("digest")) - {None}
    digests = {row.digest for row in model.learned_rows().having("digest", own_digests)}
    if isinstance(inputs, list):
        digests.update(picture.digest for picture in as_pictures(inputs))
    is_learned = np.array([row.digest in digests for row in holdout.rows], bool)
    by_direction = model._geometry().inputs_by_direction
    if isinstance(inputs, np.ndarray):
        is_learned |= among(holdout.inputs.value, inputs, by_direction)
    if len(rows.kept):
        features = Features(rows.kept.blocks, model.n_features_in_)
        is_learned |= among(holdout.inputs.value, features, by_direction)

    learned = list(compress(holdout.rows, is_learned))
    if not learned:
        return holdout, None
    rest = holdout.without([row.id for row in learned])
    message = (
        f"The model has learned {len(learned)} of the holdout's {len(holdout.rows)} images, which "
        f"are left out of it: {some_of([row.path or row.id for row in learned])}."
    )
    return replace(rest, n_left_out=holdout.n_left_out + len(learned)), message


@contextmanager
def keeping_apart(model: Any, X: Data | None = None, rows: Store = NO_ROWS) -> Iterator[None]:
    """After a block in which `model` learns `X` or `rows`, take those out of its holdout.

    If either step fails, the model is as it was before the block.
    """
    with restored_on_failure(model):
        yield
        if model._holdout is not None:
            inputs = None if X is None else model._checked_input(X)
            model._holdout, message = _without_learned(model, model._holdout, inputs, rows)
            if message:
                warnings.warn(message, stacklevel=4)


def calibrate(
    model: CalibratedClassifier,
    X: Data,
    y: Data,
    max_error: float | None,
    max_miss: ByLabel[float] | None,
    pictures: Sequence[Picture] | None = None,
) -> None:
    """As the method. `pictures` are the images that `X` was computed from."""
    max_error, inputs = check_max_error(max_error), model._checked_input(X)
    labels = model._checked_labels(y, len(inputs))
    pictures = as_pictures(inputs) if isinstance(inputs, list) else pictures
    reading = Reading.of(getattr(model, "backbone", None))
    whole = Holdout.of(inputs, labels, max_error, check_max_miss(max_miss), pictures, reading)
    holdout, message = _without_learned(model, whole, None, model.learned_rows())
    _adopt(model, holdout, message)


def set_rates(
    model: CalibratedClassifier, max_error: float | None, max_miss: ByLabel[float] | None
) -> None:
    """Calibrate on the model's own holdout, for another error rate and other limits."""
    if model._holdout is None or not len(model._holdout.rows):
        raise ValueError("The model has no holdout. Give labelled images that it never learned.")
    max_error, limits = check_max_error(max_error), check_max_miss(max_miss)
    _adopt(model, replace(model._holdout, max_error=max_error, max_miss=limits), None)


def _require_limits_hold(model: CalibratedClassifier, limits: list[MissLimit]) -> None:
    Labels(model.classes_).encode(check_labels([limit.label for limit in limits]))
    for limit in limits:
        model._require_can_be_missed(limit.label)
        start = f"To promise that at most {100 * limit.max_miss:g}% of {limit.label!r} is missed"
        if limit.n_images < limit.n_needed:
            raise ValueError(
                f"{start}, a holdout needs at least {limit.n_needed} images of it. This one has "
                f"{limit.n_images} that the model has not learned."
            )
        if not limit.holds:
            raise ValueError(
                f"{start}, fewer of its images must go to the other classes that have limits. "
                "Raise a rate, or join those classes with rename."
            )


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
    report = model._fit_of(holdout).report
    _require_limits_hold(model, report.limits)
    messages = [message] if message else []
    unknown = model._unknown_among(holdout.labels)
    if unknown:
        messages.append(f"The model has no label {some_of(unknown)}, so those count as mistakes.")
    if report.answered == 0:
        messages.append(_why_none_is_sure(report))
    for text in messages:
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


def holdout_record(model: Any, out: Writer) -> Record:
    """Return what the record of `model` has on its holdout, if it has one."""
    holdout = holdout_of(model)
    if holdout is None:
        return {}
    fits = {}
    with suppress(NotFittedError):  # it has forgotten all that it knew
        if len(model.classes_):
            _, rule = model._scoring()
            fits[rule] = model._fit_of(holdout).to_record(out)
    return {"holdout": holdout.to_record(out) | {"fits": fits}}


def restore_holdout(model: CalibratedClassifier, record: Record, file: Reader) -> None:
    """Give a model that has its state the holdout that `holdout_record` described."""
    holdout = model._holdout = Holdout.from_record(record, file)
    fits = holdout.fits_of(model._learned_state())
    for rule, fit in record["fits"].items():
        fits[rule] = model._fit_type.from_record(fit, file)


def costs_of_limits(model: Any, X: Data, labels: Sequence[Label]) -> list[Record]:
    """Return what each limit on misses does on some labelled rows, with its `trade_off`."""
    fit = limits_of(model)
    if fit is None:
        return []
    return fit.costs(class_scores(model, X), labels, model.classes_.tolist())
