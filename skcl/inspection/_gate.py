"""Whether a model is good enough, by figures that do not flatter it."""

from sklearn.base import BaseEstimator

from skcl._core import some_of
from skcl.classifier import holdout_facts
from skcl.inspection._accuracy import Comparison, LeaveOneOutResult
from skcl.pipeline import capabilities_of

_WAYS_OUT = (
    "Score it on images that it has not learned, calibrate it on a holdout, or learn its images "
    "again with --group or --group-by."
)


def _why_it_flatters(model: BaseEstimator, result: LeaveOneOutResult) -> str | None:
    if n_alone := capabilities_of(model).rows.column("group").count(None):
        return f"{n_alone} images have no group, so those taken together vouch for each other"
    if result.unscored:
        return f"it leaves out {some_of(list(result.unscored))}, of which there is a single group"
    return None


def why_below(model: BaseEstimator, result: Comparison, minimum: float) -> str | None:
    """Return why `result` does not show that the model meets a `minimum` accuracy, if so.

    Unless it is by leave-one-out, the result must be of images that the model has not learned.
    """
    if result.accuracy < minimum:
        return f"the accuracy, {result.accuracy:.4f}, is below the minimum of {minimum}"
    if not isinstance(result, LeaveOneOutResult):
        return None
    holdout = holdout_facts(model)
    if holdout and holdout["n_images"]:
        accuracy = holdout["n_right"] / holdout["n_images"]
        if accuracy < minimum:
            return f"on the holdout the accuracy, {accuracy:.4f}, is below the minimum of {minimum}"
        return None
    if reason := _why_it_flatters(model, result):
        return f"leave-one-out cannot show that the model meets the minimum: {reason}. {_WAYS_OUT}"
    return None
