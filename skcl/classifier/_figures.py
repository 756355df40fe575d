"""A model's accuracies, each with what it was measured on."""

from collections import defaultdict
from dataclasses import asdict

from sklearn.base import BaseEstimator

from skcl._compute import accuracy_interval
from skcl._core import Label, Record, some_of
from skcl.classifier._adapted import rows_apart_from_training
from skcl.classifier._classifier import state_of
from skcl.classifier._state import ModelState
from skcl.rail import left_out_tally

ON_THE_HOLDOUT = "the holdout, which is never learned"
_LATEST_CHECKS = 30  # earlier ones were of a worse model


def accuracy_facts(n_right: int, count: int) -> Record:
    interval = accuracy_interval(n_right, count)
    return {"count": count, "accuracy": n_right / count, "interval": interval}


def figure(name: str, n_right: int, count: int, measured_on: str) -> Record:
    return {"name": name, **accuracy_facts(n_right, count), "measured_on": measured_on}


def _caveats_on_groups(state: ModelState) -> str:
    groups, text = state.rows.column("group"), ""
    of_class = defaultdict(set)
    for label, group in set(zip(state.rows.column("label"), groups, strict=True)):
        for one in state.classes_in(label):
            of_class[one].add(group)
    if n_alone := groups.count(None):
        text += f"; {n_alone} of {len(groups)} have none, so too high if those were taken together"
    if n_lone := sum(len(some) == 1 and None not in some for some in of_class.values()):
        text += f"; without {n_lone} of {len(of_class)} classes, which have a single group"
    return text


def _classes_in(state: ModelState, labels: list[Label]) -> set[Label]:
    return {one for label in set(labels) for one in state.classes_in(label)}


def how_left_out(model: BaseEstimator) -> str:
    """Say in a few words what the model's leave-one-out accuracy is measured on."""
    state = state_of(model)
    rows, holdout = state.rows, state.holdout
    how = "each left out alone: too high if some were taken together"
    if rows.has_any("group"):
        how = f"each left out with its group{_caveats_on_groups(state)}"
    if holdout is not None and holdout.max_miss:
        how += "; without the limits on misses"
    if not rows.has_any("trained_encoder"):
        return f"learned images, {how}"
    with_such_images = _classes_in(state, [row.label for row in rows_apart_from_training(rows)])
    lacking = sorted(_classes_in(state, rows.column("label")) - with_such_images)
    if lacking:
        how += f"; there are no such images of {some_of(lacking)}"
    return f"learned images that did not train the encoder, {how}"


def holdout_facts(model: BaseEstimator) -> Record | None:
    """Return ``calibration_`` for JSON, if the model has a holdout and can answer."""
    state = state_of(model)
    is_calibrated = state.holdout is not None and state.can_answer
    return asdict(state.head.calibration_) if is_calibrated else None


def random_checks(model: BaseEstimator, batch: str | None) -> Record | None:
    """Return the accuracy on the latest images that the Label page drew at random for `batch`."""
    state = state_of(model)
    answers = [e for e in state.history.entries if e.action == "label" and e.batch == batch]
    n_forgotten = max(len(answers) - len(state.rows.having("batch", [batch])), 0)
    checks = [entry for entry in answers[n_forgotten:] if entry.n_scored][-_LATEST_CHECKS:]
    if not checks:
        return None
    measured_on = f"the latest random images of {batch!r}, each before it was learned"
    return figure("batch", sum(entry.n_right for entry in checks), len(checks), measured_on)


def _on_last_batch(model: BaseEstimator) -> Record | None:
    last = next((e for e in reversed(state_of(model).history.entries) if e.n_scored), None)
    if last is None:
        return None
    if last.action == "label":
        return random_checks(model, last.batch)
    batch = "the last batch" if last.batch is None else f"the batch {last.batch!r}"
    return figure("batch", last.n_right, last.n_scored, f"{batch}, before it was learned")


def figures_on_new_images(model: BaseEstimator) -> list[Record]:
    """Return the accuracy on the last batch that was scored, and on the holdout."""
    last_batch, holdout = _on_last_batch(model), holdout_facts(model)
    figures = [last_batch] if last_batch else []
    if holdout and holdout["n_images"]:
        figures.append(figure("holdout", holdout["n_right"], holdout["n_images"], ON_THE_HOLDOUT))
    return figures


def figures_of(model: BaseEstimator) -> list[Record]:
    """As `figures_on_new_images`, after leave-one-out on the rows that the model calibrates by."""
    n_right, count = left_out_tally(state_of(model).head)
    left_out = [figure("leave_one_out", n_right, count, how_left_out(model))] if count else []
    return left_out + figures_on_new_images(model)
