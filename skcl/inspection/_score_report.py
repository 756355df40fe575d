"""All that ``skcl score`` says of a model, and whether that is good enough."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skcl._core import Record, some_of
from skcl._holdout import Holdout, costs_of_limits, holdout_of
from skcl.classifier import (
    ON_THE_HOLDOUT,
    NoFairFigure,
    answerer_of,
    classes_of,
    figures_of,
    figures_on_new_images,
    head_of,
    how_left_out,
    images_to_score,
    rows_of,
)
from skcl.inspection._accuracy import compare_features, compare_left_out, leave_one_out
from skcl.inspection._comparison import Comparison, LeaveOneOutResult
from skcl.inspection._tag_comparison import TagComparison
from skcl.persistence import ModelFileError
from skcl.runtime import Drift

_NOT_SHOWN = (
    "leave-one-out cannot show that the model meets the minimum: {}. Score it on images that it "
    "has not learned, calibrate it on a holdout, or learn its images again with --group or "
    "--group-by."
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ScoreReport:
    """A model's accuracy, and what that was measured on. Iterating gives each class's figures.

    Attributes
    ----------
    comparison : Comparison
        The answer for each image that was scored. By leave-one-out it is a `LeaveOneOutResult`.
    images : list of dicts
        The ``path`` of each of those, and its ``id`` if the model has it.
    measured_on : str
        Which images they are, in words.
    figures : list of dicts
        The model's own accuracies: by leave-one-out, on its last batch and on its holdout.
    drift : Drift or None
        Whether a source's images are unlike the model's own.
    warnings : list of str
        What looks wrong with the source's labels.
    left_out : dict of str to int
        How many of a source's images were not scored: ``n_learned``, ``n_of_learned_groups`` and
        ``n_disputed``, which have two labels.
    flattery : str or None
        Why the accuracy may be too high, if it may.
    limits : list of dicts
        The fields of a `MissLimit` for each limit on misses, counted on the source or else on the
        holdout. ``trade_off`` has the shares of false alarms and of misses at other thresholds.
    """

    comparison: Comparison
    images: list[Record]
    measured_on: str
    figures: list[Record]
    drift: Drift | None = None
    warnings: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    flattery: str | None = None
    limits: list[Record] = field(default_factory=list)

    @property
    def accuracy(self) -> float:
        """The share of the scored images that are right."""
        return self.comparison.accuracy

    @property
    def is_leave_one_out(self) -> bool:
        """Whether the images are the model's own, each scored as if it had not been learned."""
        return isinstance(self.comparison, LeaveOneOutResult)

    def why_below(self, minimum: float) -> str | None:
        """Return why this does not show a `minimum` accuracy, or None if it does.

        By leave-one-out the holdout must reach the minimum too. Without a holdout, every image
        must have been left out with its group.
        """
        below = f"is below the minimum of {minimum}"
        if self.accuracy < minimum:
            kind = "leave-one-out " if self.is_leave_one_out else ""
            return f"the {kind}accuracy, {self.accuracy:.4f}, {below}"
        accuracies = {figure["name"]: figure["accuracy"] for figure in self.figures}
        on_holdout = accuracies.get("holdout")
        if not self.is_leave_one_out or on_holdout is None:
            return self.flattery and _NOT_SHOWN.format(self.flattery)
        if on_holdout < minimum:
            return f"on the holdout the accuracy, {on_holdout:.4f}, {below}"
        return None

    def _answers_at(self, places: np.ndarray) -> list[Record]:
        result = self.comparison
        columns = {"label": result.labels, "predicted": result.predicted}
        if result.predicted_before is not None:
            columns["predicted_before"] = result.predicted_before
        return [self.images[at] | {k: v[at].item() for k, v in columns.items()} for at in places]

    def to_dict(self) -> Record:
        """Return what ``skcl score --json`` prints."""
        result = self.comparison
        facts = result.to_dict()
        facts["mistakes"] = self._answers_at(result.mistakes)
        if result.predicted_before is not None:
            facts["fixed"], facts["broken"] = map(self._answers_at, (result.fixed, result.broken))
        facts |= {"leave_one_out": self.is_leave_one_out, "figures": self.figures}
        facts |= {"measured_on": self.measured_on, **self.left_out}
        if isinstance(result, LeaveOneOutResult):
            facts["n_groups"] = result.n_groups
            facts["unscored"] = [{"label": k, "count": n} for k, n in result.unscored.items()]
        if self.limits:
            facts["limits"] = self.limits
        if self.left_out:
            facts["drift"] = self.drift and asdict(self.drift)
        return facts

    def __iter__(self) -> Iterator[Record]:
        return iter(self.comparison)

    def __repr__(self) -> str:
        return f"<ScoreReport: {self.accuracy:.1%} of {len(self.images)}, on {self.measured_on}>"


def _on_source(
    model: BaseEstimator, source: Any, against: BaseEstimator | None, group_by: str | None
) -> ScoreReport:
    fair = images_to_score([model] if against is None else [model, against], source, group_by)
    images = fair.examples
    result = compare_features(model, images.pictures, images.features, images.labels, against)

    problems = [f"{some_of(fair.disputed)} has two labels"] if fair.disputed else []
    named = result.tags if isinstance(result, TagComparison) else images.labels
    unknown = sorted(set(named).difference(classes_of(model)))
    if unknown:
        problems.append(f"the model has no label {some_of(unknown)}")
    for problem in problems:
        warnings.warn(problem, stacklevel=3)
    return ScoreReport(
        comparison=result,
        images=[{"path": images.name(at)} for at in range(len(images.labels))],
        measured_on=f"the images in {images.source}"
        + (f", without {fair.left_out}" if fair.left_out else ""),
        figures=figures_of(model),
        drift=answerer_of(model).drift_if_cheap(images.features, len(images.labels)),
        warnings=problems,
        limits=costs_of_limits(head_of(model), images.features, result.labels.tolist()),
        left_out={
            "n_learned": fair.n_learned,
            "n_of_learned_groups": fair.n_of_learned_groups,
            "n_disputed": len(fair.disputed),
        },
    )


def _flattery(model: BaseEstimator, result: LeaveOneOutResult) -> str | None:
    n_alone = rows_of(model).column("group").count(None)
    if n_alone:
        return f"{n_alone} images have no group, so those taken together vouch for each other"
    if result.unscored:
        return f"it leaves out {some_of(list(result.unscored))}, of which no group can be scored"
    return None


def _on_holdout(model: BaseEstimator, holdout: Holdout) -> ScoreReport:
    inputs = holdout.inputs.value
    return ScoreReport(
        comparison=compare_features(head_of(model), inputs, inputs, holdout.labels, None),
        images=[{"id": row.id, "path": row.path} for row in holdout.rows],
        measured_on=ON_THE_HOLDOUT,
        figures=figures_of(model),
    )


def _on_own_images(
    model: BaseEstimator, against: BaseEstimator | None, holdout: Holdout | None
) -> ScoreReport:
    """Score by leave-one-out, or where that cannot be done on the holdout."""
    try:
        result = leave_one_out(model) if against is None else compare_left_out(model, against)
    except ModelFileError:
        raise
    except ValueError as error:
        if holdout is None or against is not None:
            raise NoFairFigure(str(error)) from error
        return _on_holdout(model, holdout)
    return ScoreReport(
        comparison=result,
        images=[{"id": i, "path": path} for i, path in zip(result.ids, result.paths, strict=True)],
        measured_on=how_left_out(model),
        figures=figures_on_new_images(model),
        flattery=_flattery(model, result),
    )


def score_report(
    model: BaseEstimator,
    source: Any = None,
    *,
    against: BaseEstimator | None = None,
    group_by: str | None = None,
) -> ScoreReport:
    """Measure a model as ``skcl score`` does, on images that do not flatter it.

    Parameters
    ----------
    model : ImageClassifier
        The model of interest.
    source : path or ImageSet, default=None
        Labelled images: those marked test, or else val, or else all. Any that either model has
        learned are left out. By default the model's own images are scored by leave-one-out, or
        if it keeps no rows its holdout.
    against : ImageClassifier, default=None
        An earlier model, say.
    group_by : str, default=None
        As in ``learn``. Images of a group that either model has learned are left out.

    Returns
    -------
    report : ScoreReport
        Its `why_below` is the gate of ``--min-accuracy``.
    """
    if source is not None:
        return _on_source(model, source, against, group_by)
    head = head_of(model)
    holdout = holdout_of(head)
    if holdout is None or not len(holdout.rows):
        return _on_own_images(model, against, None)
    report = _on_own_images(model, against, holdout)
    return replace(report, limits=costs_of_limits(head, holdout.inputs.value, holdout.labels))
