"""Accuracies, the promised error rate and drift, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skcl
from skcl.cli._output import say, some_of, warn

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcl._core import Record
    from skcl.inspection import Drift


def with_interval(entry: Record) -> str:
    low, high = (100 * value for value in entry["interval"])
    return f"{100 * entry['accuracy']:5.1f} ({low:.1f} to {high:.1f}) of {entry['count']}"


def share_right(n_right: int, count: int) -> str:
    return with_interval(skcl.classifier.accuracy_facts(n_right, count))


def figure_line(figure: Record) -> str:
    return f"{with_interval(figure):32}on {figure['measured_on']}"


def promise_line(holdout: Record) -> str:
    """Describe the facts of a holdout that has an error rate."""
    rate = f"{100 * holdout['max_error']:g}%"
    if holdout["threshold"] is not None:
        return (
            f"About {holdout['answered']:.0%} of images like the holdout's get a sure answer. With "
            f"90% confidence, at most {rate} of those are wrong."
        )
    needed = f"about {holdout['n_needed']} images" if holdout["n_needed"] else "a better model"
    if holdout["unknown_tags"]:
        needed = f"a holdout that says which images have {some_of(holdout['unknown_tags'])}"
    return f"No answer is sure: an error under {rate} needs {needed}."


def _share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})" if total else "0 of 0"


def limit_line(limit: Record, where: str = "On the holdout") -> str:
    """Describe the fields of a `MissLimit`."""
    subject = repr(limit["label"]) + (" and higher" if limit["higher_grades"] else "")
    what = f"at most {100 * limit['max_miss']:g}% of {subject} is missed"
    promise = f"With 90% confidence, {what}."
    if not limit["holds"]:
        promise = (
            f"The holdout no longer shows that {what}. That needs the class and another one, "
            f"{limit['n_needed']} images of it, and no other limit that takes too many of those."
        )
    return (
        f"{promise} {where} the misses are {_share(limit['n_missed'], limit['n_images'])}, and the "
        f"false alarms {_share(limit['n_false_alarms'], limit['n_others'])}. Without limits they "
        f"would be {limit['n_missed_without']} and {limit['n_false_alarms_without']}."
    )


def say_promise(model: BaseEstimator) -> None:
    """After a change, say what has become of the error rate and of the limits on misses."""
    facts = skcl.classifier.holdout_facts(model)
    if facts is None:
        return
    if facts["max_error"] is not None:
        tell = warn if facts["threshold"] is None else say
        tell(f"calibrated again on {facts['n_images']} images. {promise_line(facts)}")
    for limit in facts["limits"]:
        tell = say if limit["holds"] else warn
        tell(limit_line(limit))


def drift_warnings(drift: Drift | None, advice: str) -> list[str]:
    """Say on standard error that the images have changed, if so. Returns that for a page."""
    if drift is None or not drift.detected:
        return []
    text = (
        f"{drift.unfamiliar:.0%} of these images are unfamiliar, where about {drift.expected:.0%} "
        "should be. They differ from those that the model knows, so its own accuracy and "
        f"confidences do not apply to them. {advice}"
    )
    warn(text)
    return [text]
