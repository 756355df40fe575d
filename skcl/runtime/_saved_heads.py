"""A RAIL classifier's record, read for answering alone. persistence/FORMAT.md describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from skcl._core import (
    Label,
    Labels,
    Reader,
    Record,
    as_float64,
    cells_of,
    closeness,
    require,
    tags_by_known_rows,
    unit_rows,
)
from skcl._store import NO_ROWS, Features, Store
from skcl.runtime._fusion import Fuser, columns_for
from skcl.runtime._probabilities import Calibration, Scored, TagCalibration
from skcl.runtime._ridge import (
    KernelValues,
    RandomLayer,
    Ridge,
    Scaling,
    by_class,
    drawn_layer,
    joined_ridges,
)
from skcl.runtime._rules import ClassRules, Rules, TagRules

_kernel_in = itemgetter("kernel", "gamma", "degree", "coef0")
_UNSCALED = Scaling(normalize=False)


@dataclass(frozen=True, eq=False)
class SavedHead:
    classes: list[Label]
    counts: np.ndarray  # the weight of each class's rows
    scored: Callable[[np.ndarray], Scored]  # from features in float64
    rules: Rules
    rows: Store = NO_ROWS  # none, if it keeps prototypes in their place
    n_features: int = 0
    scaling: Scaling = _UNSCALED


def read_coefficients(
    record: Record, file: Reader, dtype: str, shape: tuple[int, int]
) -> np.ndarray:
    """Return a solver's, (n_targets, n_rows or width). `skcl.rail` stores a base and a tail."""

    def matrix(name: str, n_rows: int | None = None) -> np.ndarray:
        values = file.matrix(name, [n_rows, None])
        require(values.dtype == dtype, f"array {name} has the wrong form")
        return values

    base = matrix(record["coefficients"])
    tail = record.get("tail", [])
    n_targets, width = shape
    require(len(base) <= n_targets and base.shape[1] <= width, "there are too many coefficients")
    if base.shape == shape and not tail:
        return base
    covered = base.shape[1]
    coefficients = np.pad(base, [(0, n_targets - len(base)), (0, width - covered)])
    for index, name in enumerate(tail, start=-len(tail)):
        directions = matrix(name)
        z = matrix(record["z"][index], len(directions))
        covered = directions.shape[1]
        coefficients[: z.shape[1], :covered] += z.T @ directions
    require(covered == width, "the coefficients are incomplete")
    return coefficients


def _settings(record: Record, file: Reader) -> Record:
    """Return an adapter's parameters, with what it has chosen for itself."""
    params = {name: file.value(value) for name, value in record["params"].items()}
    return params if "alpha" in params else params | record["state"]["tuning"]["chosen"]


def _scaling(settings: Record) -> Scaling:
    if settings["parts"] is None:
        return Scaling(settings["normalize"])
    parts = tuple(np.ravel(settings["parts"]).tolist())
    weights = np.ones(len(parts)) if settings["part_weights"] is None else settings["part_weights"]
    return Scaling(settings["normalize"], parts, tuple(np.ravel(weights).tolist()))


def _expansion(
    state: Record, file: Reader, settings: Record, scaling: Scaling, rows: Store
) -> tuple[Any, int]:
    """Return what an adapter's coefficients multiply, and how many columns that gives."""
    n_features = state["n_features"]
    n_inputs = scaling(np.ones((1, n_features))).shape[1]  # a part without weight is left out
    if "kernel" in settings:
        if "landmarks" in state:
            points = file.matrix(state["landmarks"]["centres"], [None, n_inputs])
        else:
            _, held = rows.split(state["n_held"])
            points = scaling(as_float64(held.features(n_features)))
        return KernelValues(points, *_kernel_in(settings)), len(points)
    width = settings["n_components"]
    if width is None:
        return RandomLayer(None), n_inputs
    if state["layer"] is None:
        layer = drawn_layer(np.random.RandomState(settings["random_state"]), width, n_inputs)
    else:
        layer = file.matrix(state["layer"], [width, n_inputs])
    return RandomLayer(as_float64(layer)), width


def _adapter(record: Record, file: Reader) -> SavedHead | None:
    state = record["state"]
    if state is None:
        return None
    labels = Labels.from_record(state["labels"])
    counts = file.matrix(state["counts"], [len(labels)])
    if not counts.any():
        return None
    settings = _settings(record, file)
    classes = labels.values[labels.order].tolist()
    rows = Store.from_record(state["rows"], file, state["n_features"])
    scaling = _scaling(settings)
    expansion, width = _expansion(state, file, settings, scaling, rows)
    by_target = read_coefficients(state, file, settings["dtype"], (len(labels), width))
    by_grade = closeness(classes, settings["ordered"]) if settings["ordered"] is not False else None
    balance = float(settings["balance"])
    coefficients = by_class(as_float64(by_target.T), counts, balance, labels.order, by_grade)
    ridge = Ridge(scaling, expansion, coefficients)
    calibration = Calibration.from_record(state["calibrations"][f"balance {balance}"])
    return SavedHead(
        classes,
        counts[labels.order],
        lambda x: Scored(ridge(x), calibration),
        ClassRules(),
        rows if settings.get("prototypes") is None else NO_ROWS,
        state["n_features"],
        scaling,
    )


def _fusion(record: Record, file: Reader) -> SavedHead | None:
    vocabulary = file.value(record["params"]["class_embeddings"])
    if not vocabulary:
        return None
    classes = sorted(vocabulary)
    embeddings = unit_rows(as_float64([vocabulary[label] for label in classes]))
    names = "adapter_weight", "logit_scale", "targets", "gate"
    settings = [record["params"][name] for name in names]
    state = record["state"]
    adapter = state and _adapter(state["estimator"], file)
    if adapter is None:
        zero_shot = Fuser(embeddings, None, None, *settings)
        return SavedHead(
            classes, np.zeros(len(classes)), lambda x: zero_shot(x, None), ClassRules()
        )
    columns = columns_for(classes, adapter.classes)
    fuser = Fuser(embeddings, columns, adapter.counts, *settings)
    calibrations = state["estimator"]["state"]["calibrations"]
    [rule] = (rule for rule in calibrations if "fusion" in rule)
    fused = Calibration.from_record(calibrations[rule])
    return replace(
        adapter,
        classes=classes,
        counts=np.append(adapter.counts, 0)[columns],
        scored=lambda x: replace(fuser(x, adapter.scored(x).scores), calibration=fused),
    )


def _tags(record: Record, file: Reader) -> SavedHead | None:
    state = record["state"]
    if state is None or not state["rows"] or not state["tags"]["values"]:
        return None
    settings = _settings(record, file)
    tags = Labels.from_record(state["tags"]).values.tolist()
    n_features = state["n_features"]
    rows = Store.from_record(state["rows"], file, n_features)
    cells = cells_of(rows.column("label"), tags)
    ridges = []
    for ridge, (places, own) in zip(state["ridges"], tags_by_known_rows(cells), strict=True):
        if ridge["landmarks"] is not None:
            places = file.array(ridge["landmarks"], "int64", [None])
        ridges.append((own, places, file.matrix(ridge["coefficients"], [len(own), len(places)])))
    places, coefficients = joined_ridges(ridges, len(tags))
    scaling = _scaling(settings)
    points = scaling(as_float64(Features(rows.blocks, n_features)[places]))
    joined = Ridge(scaling, KernelValues(points, *_kernel_in(settings)), coefficients.T)
    calibration = TagCalibration.from_record(state["calibration"])
    return SavedHead(
        tags,
        (cells == 1).sum(axis=0),
        lambda x: Scored(joined(x), calibration),
        TagRules(calibration, calibration),
        rows,
        n_features,
        scaling,
    )


_READERS = {
    "RAILDual": _adapter,
    "RAILDualCV": _adapter,
    "RAILPrimal": _adapter,
    "RAILPrimalCV": _adapter,
    "RAILFusion": _fusion,
    "RAILMultiLabel": _tags,
}


def read_head(record: Record, file: Reader) -> SavedHead | None:
    """Return None unless it is a RAIL classifier that can answer."""
    head = _READERS[record["kind"]](record, file) if record["kind"] in _READERS else None
    if head is None or "holdout" not in record:
        return head
    [fit] = record["holdout"]["fits"].values()
    return replace(head, rules=head.rules.from_record(fit, file))
