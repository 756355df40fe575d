"""Building a model's graph, checking it against the model, and writing it."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skcl._compute import full_precision
from skcl._core import FilePath, Record, check_choice, check_flag
from skcl._holdout import has_tags, holdout_of, limits_of, near_a_threshold, rules_of, verdicts_of
from skcl._similarity import LearnedRows, has_rows
from skcl._store import Stage
from skcl._version import VERSION
from skcl.classifier import (
    Embedded,
    answerer_of,
    exactly_on_cpu,
    familiarity_to,
    head_of,
    method_of,
)
from skcl.embedding import NotConverted, require_installed, to_onnx
from skcl.export._files import OPSET, in_float32, write_graph
from skcl.export._graph import ByPatches, Graph
from skcl.export._plan import Plan, plan_for
from skcl.rail import adapter_of, answers_from_rows, tuning_facts
from skcl.runtime import TooFewRows, judge_of, onnx_session

_TOLERANCE = 1e-3
_FAMILIARITY_TOLERANCE = 0.01  # it is a rank, and so magnifies the encoder's rounding
_LEAST_COMPARED = 1e-4  # probability


class _Disagrees(ValueError):
    """A graph does not give the model's answers."""


def _is_familiarity_usual(head: Any) -> bool:
    """By default a graph that has all the rows anyway gives it, if calibrated or of one class."""
    holds_them = answers_from_rows(head) and "landmarks" not in tuning_facts(head)
    is_useful = holdout_of(head) is not None or (len(head.classes_) == 1 and not has_tags(head))
    return holds_them and has_rows(head) and is_useful


def _familiarity_stage(head: Any, wanted: bool | None) -> Stage | None:
    """Return None if the graph is not to have that output."""
    if wanted or (wanted is None and _is_familiarity_usual(head)):
        try:
            return judge_of(LearnedRows.of(head, "Familiarity").as_known()).stage
        except TooFewRows:
            if wanted:
                raise
    return None


def _by_patches(model: BaseEstimator, plan: Plan) -> ByPatches | None:
    judge, head = None if plan.patches is None else answerer_of(model).patch_judge(), head_of(model)
    if judge is None:
        return None
    return ByPatches(judge, head.classes_.tolist().index(judge.label), head.n_features_in_)


def _ways_to_weights_alone(head: Any, sure: bool, familiarity: bool | None) -> list[str]:
    """Return what it would take for the graph to hold no image's features."""
    ways = []
    if has_tags(head):
        ways.append("make a model of classes instead, since one of tags answers from its rows")
    elif answers_from_rows(head):
        ways.append("refit a copy of the model with --method primal (RAILPrimal in Python)")
    if sure and rules_of(head).promise is not None:
        ways.append("give --no-sure (sure=False), as that output needs the holdout's features")
    if familiarity:
        ways.append("do not ask for familiarity")
    return ways


def _checked_difference(outputs: Record, expected: Record, at_the_edge: np.ndarray) -> float:
    """Refuse outputs that are not the model's. Returns the largest difference of a probability."""
    differences = {name: np.abs(1.0 * outputs[name] - expected[name]) for name in expected}
    for name in differences.keys() & {"answer", "sure"}:  # which rounding may decide
        differences[name][at_the_edge] = 0
    for name, difference in differences.items():
        allowed = _FAMILIARITY_TOLERANCE if name == "familiarity" else _TOLERANCE
        if not difference.max() <= allowed:
            raise _Disagrees(
                f"The graph's values of {name} differ from the model's by {difference.max():.1e}, "
                f"which is more than {allowed}. Nothing was written."
            )
    return float(differences["probabilities"].max())


def _require_same_ratios(outputs: np.ndarray, expected: np.ndarray) -> None:
    """Rounding that would move an answer in doubt hardly moves a sure one, but shows in ratios."""
    compared = expected > _LEAST_COMPARED
    if not np.allclose(outputs[compared], expected[compared], rtol=_TOLERANCE, atol=0):
        raise _Disagrees


def _traced(network: Graph, plan: Plan, outputs: Iterable[str], metadata: Record) -> Any:
    """Return the graph as an `onnx_ir.Model`."""
    example = torch.from_numpy(plan.examples[:2])
    names = (plan.inputs, *outputs)
    try:
        traced = to_onnx(network, example, names, any_batch=True, opset=OPSET).model
    except NotConverted as error:
        raise ValueError(f"Cannot export this model, because {error}.") from error
    for node in traced.graph:  # these hold the paths and lines of the code that was traced
        node.metadata_props.clear()
    traced.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    traced.producer_name = "skcl"
    traced.producer_version = VERSION
    return traced


def exported(
    model: BaseEstimator,
    path: FilePath,
    *,
    inputs: str,
    with_features: bool,
    sure: bool,
    familiarity: bool | None,
    dtype: str,
) -> Record:
    """As `export_onnx`. Returns the facts that ``skcl export`` prints."""
    require_installed("Exporting", "onnxscript", "onnxruntime")
    check_choice("inputs", inputs, ("auto", "pixels", "features"))
    check_choice("dtype", dtype, ("auto", "float32", "float64"))
    check_choice("familiarity", familiarity, (None, True, False))
    check_flag("with_features", with_features)
    check_flag("sure", sure)
    if method_of(head_of(model)) is None:
        kind = type(adapter_of(head_of(model))).__name__
        raise ValueError(f"Cannot export a {kind}: only skcl's classifiers.")
    model = exactly_on_cpu(model)
    head = head_of(model)
    check_is_fitted(head)
    ways = _ways_to_weights_alone(head, sure, familiarity)
    if ways and not with_features:
        raise ValueError(
            "This graph would hold the features of the model's images, which anyone who has the "
            "file could read. To allow that, give --with-features (with_features=True). For a "
            f"graph of weights alone, {', and '.join(ways)}."
        )
    rules, limits = rules_of(head), limits_of(head)
    if not sure:  # so that nothing of the holdout is traced
        rules = replace(rules, promise=None)
    # Checking rows have no column names, which is no fault here.
    with warnings.catch_warnings(action="ignore", category=UserWarning), full_precision():
        familiarity_stage = _familiarity_stage(head, familiarity)
        with_familiarity = familiarity_stage is not None
        plan = plan_for(model, inputs, with_familiarity)
        metadata = {"labels": head.classes_.tolist(), **plan.metadata}
        # What the model itself gives for the examples, under the name of each output.
        verdicts = verdicts_of(head, plan.features)
        at_the_edge = near_a_threshold(head, plan.features, _TOLERANCE)
        expected: Record = {"probabilities": verdicts.probabilities}
        if has_tags(head):
            expected["answer"] = verdicts.columns
            metadata["thresholds"] = head.thresholds_.tolist()
        if limits is not None:
            expected["answer"] = verdicts.columns
            metadata["max_miss"] = [[limit.label, limit.max_miss] for limit in limits.report.limits]
        if rules.promise is not None:
            expected["sure"] = verdicts.sure
            report = head.calibration_
            metadata.update(max_error=report.max_error, threshold=report.threshold)
        if with_familiarity:
            embedded = Embedded([], plan.features, plan.patches)
            expected["familiarity"] = familiarity_to(model, embedded)
        network = Graph(
            plan.stages,
            head.export_stages(),
            rules,
            list(expected),
            familiarity_stage,
            _by_patches(model, plan),
        )
    traced = _traced(network, plan, expected, metadata)

    def check(file: Path, strictly: bool) -> float:
        session = onnx_session(file, torch.get_num_threads())
        outputs = dict(zip(expected, session.run(None, {plan.inputs: plan.examples}), strict=True))
        if strictly:
            _require_same_ratios(outputs["probabilities"], expected["probabilities"])
        return _checked_difference(outputs, expected, at_the_edge)

    def write(dtype: str, strictly: bool = False) -> Record:
        graph = in_float32(traced) if dtype == "float32" else traced
        difference, files = write_graph(graph, Path(path), partial(check, strictly=strictly))
        return {
            "inputs": plan.inputs,
            "outputs": list(expected),
            "classes": len(head.classes_),
            "largest_difference": difference,
            "bytes": sum(file.stat().st_size for file in files),
            "holds_training_features": bool(ways),
            "dtype": dtype,
            "weights_file": str(files[1]) if files[1:] else None,
        }

    if dtype != "auto":
        return write(dtype)
    try:
        return write("float32", strictly=True)
    except _Disagrees:
        return write("float64")


def export_onnx(
    model: BaseEstimator,
    path: FilePath,
    *,
    inputs: str = "auto",
    with_features: bool = False,
    sure: bool = True,
    familiarity: bool | None = None,
    dtype: str = "auto",
) -> None:
    """Write a model as one ONNX graph that gives its calibrated ``probabilities``.

    The graph is run, and written only if it agrees with the model to 1e-3. It cannot learn. This
    needs ``skcl[fast]``.

    Parameters
    ----------
    model : estimator
        A fitted classifier, fusion or pipeline of this package.
    path : path
        The file, which is replaced atomically. Its metadata has ``labels`` and, for pixels,
        ``resizing``, as JSON. Over 1.5 GB of weights go into a second file beside it.
    inputs : {"auto", "pixels", "features"}, default="auto"
        The graph's input, and its name: uint8 of shape (n, height, width, 3), or float32 of shape
        (n, n_features). ``"auto"`` is pixels if the model has an embedder.
    with_features : bool, default=False
        Allow a graph that holds the features of images, which anyone who has the file can read.
        A dual's does, as does one with ``sure`` or ``familiarity``. Otherwise those are refused.
    sure : bool, default=True
        Whether a model that was calibrated with ``max_error`` gives the output ``sure``.
    familiarity : bool, default=None
        Whether to add the output ``familiarity``, which needs every training image's features. By
        default a dual that is calibrated or has one class gives it, unless it is on landmarks.
    dtype : {"auto", "float32", "float64"}, default="auto"
        In which the graph computes after the encoder. The GPUs of browsers and phones need
        float32, which ``"auto"`` takes if that keeps the ratios of the probabilities to 1e-3.
    """
    exported(
        model,
        path,
        inputs=inputs,
        with_features=with_features,
        sure=sure,
        familiarity=familiarity,
        dtype=dtype,
    )
