"""What each ``method`` stands for."""

from dataclasses import asdict
from typing import Any

from sklearn.base import BaseEstimator, clone

from skcl._core import Ordered, Record, check_choice, check_flag, check_ordered
from skcl._holdout import has_tags
from skcl._images import AS_STORED, Bands, Reading, ValueRange
from skcl.classifier._names import described_classes, prompts_with, with_names
from skcl.classifier._state import ModelState
from skcl.duct import DUCTClassifier
from skcl.embedding import (
    RESIZES,
    Embedder,
    Prompts,
    embeds_classes,
    make_embedder,
    rounds_at_no_cost,
)
from skcl.rail import (
    RAILDual,
    RAILDualCV,
    RAILFusion,
    RAILMultiLabel,
    RAILPrimal,
    RAILPrimalCV,
    adapter_of,
    order_of,
)
from skcl.runtime import absolute_folder

METHODS = ("auto", "dual", "primal", "duct")


def fusion_settings(self_tuning: bool) -> Record:
    """Return how an adapter joins zero-shot: the way of ``method="auto"``, or the paper's."""
    if self_tuning:
        return {"adapter_weight": "auto", "gate": "both"}
    return {"adapter_weight": 0.8, "gate": "zero-shot"}


def new_classifier(
    method: str,
    device: str,
    *,
    keep_rows: bool = True,
    epochs: int | None = None,
    trainable_blocks: int | str | None = None,
    tune: bool = False,
    width: int | None = None,
    ordered: Ordered = False,
    multilabel: bool = False,
) -> BaseEstimator:
    """Return the unfitted learner of a method. `tune` chooses between the two primals."""
    check_choice("method", method, METHODS)
    if check_choice("tune", tune, (True, False)) and method != "primal":
        raise ValueError("--tune is for --method primal. The tuned dual is auto.")
    shared: Record = {"ordered": check_ordered(ordered), "device": device}
    if check_flag("multilabel", multilabel) and (method != "auto" or shared["ordered"]):
        raise ValueError("--multilabel is for --method auto, and excludes --ordered.")
    if method == "duct":
        if shared["ordered"]:
            raise ValueError("DUCT has no grades. --ordered is for --method auto, dual or primal.")
        if width is not None:
            raise ValueError("DUCT has no width. --width is for --method auto, dual or primal.")
        given: Record = {} if epochs is None else {"epochs": epochs}
        return DUCTClassifier(random_state=0, device=device, **given)
    if epochs is not None or trainable_blocks is not None:
        raise ValueError("--epochs and --trainable-blocks are for --method duct.")
    if method == "primal":
        rows: Record = {"keep_rows": True} if keep_rows else {"buffer_size": 0}
        layer: Record = {} if width is None else {"n_components": width}
        return (RAILPrimalCV if tune else RAILPrimal)(**shared, **rows, **layer)
    if not keep_rows:
        raise ValueError(f"The method {method} needs its rows. To keep none, use primal or duct.")
    n_landmarks = "auto" if width is None else width
    if multilabel:
        return RAILMultiLabel(n_landmarks=n_landmarks, device=device)
    if method == "auto":
        return RAILDualCV(n_landmarks=n_landmarks, **shared)
    return RAILDual(n_landmarks=width, **shared)


def width_parameter(method: str) -> str:
    """Return the parameter of a method's learner that ``width`` stands for."""
    return "n_components" if method == "primal" else "n_landmarks"


def method_of(head: object) -> str | None:
    """Return the method that makes such a head, or None if it is not one of skcl's classifiers."""
    methods = {
        RAILDualCV: "auto",
        RAILMultiLabel: "auto",
        RAILDual: "dual",
        RAILPrimalCV: "primal",
        RAILPrimal: "primal",
        DUCTClassifier: "duct",
    }
    adapter = adapter_of(head)
    return next((method for kind, method in methods.items() if isinstance(adapter, kind)), None)


def tunes_itself(head: object) -> bool:
    return hasattr(adapter_of(head), "retune")


def options_in_use(state: ModelState) -> Record:
    """Return the options of `ImageClassifier` that say how a model now learns, where they apply."""
    learner, method = adapter_of(state.head), method_of(state.head)
    options: Record = {"method": method}
    if state.encoder is not None:
        options["resize"] = state.encoder.resize or "published"
        options |= asdict(Reading.of(state.encoder))
    width = getattr(learner, width_parameter(str(method)), None)
    if width not in (None, "auto"):
        options["width"] = width
    if order_of(learner):
        options["ordered"] = order_of(learner)
    if state.has_tags:
        options["multilabel"] = True
    if method == "primal":
        options |= {"keep_rows": learner.keep_rows, "tune": tunes_itself(learner)}
    if method == "duct":
        options["epochs"] = learner.epochs
    if state.fine_tunes:
        options["trainable_blocks"] = learner.trainable_blocks or "all"
    return options


def as_embedder(
    encoder: str | Embedder, method: str, device: str, cache_dir: Any, resize: str | None = None
) -> Embedder:
    """Return the embedder for a name. One that is given keeps the settings that it states."""
    if isinstance(encoder, str):
        embedder = make_embedder(encoder)
        if method == "auto":  # the papers' methods get the papers' features
            precision = "auto" if rounds_at_no_cost(embedder) else "exact"
            embedder.set_params(layers="auto", precision=precision)
    elif isinstance(encoder, Embedder):
        embedder = clone(encoder)
    else:
        raise ValueError(f'encoder must be an embedder, or a name such as "clip"; got {encoder!r}.')
    check_choice("resize", resize, (*RESIZES, None))
    embedder.resize = resize or embedder.resize or ("whole" if method == "auto" else "published")
    given: Record = {} if device == "auto" else {"device": device}
    embedder.cache_dir = absolute_folder(embedder.cache_dir if cache_dir is None else cache_dir)
    return embedder.set_params(**given)


def reading_to_keep(embedder: Embedder) -> Record:
    """Return the bands and the range for reading a model's images afresh."""
    value_range = Reading.of(embedder).value_range
    return {
        "bands": embedder.bands,
        "value_range": "auto" if value_range == AS_STORED else value_range,
    }


def new_state(
    encoder: str | Embedder,
    method: str,
    device: str,
    cache_dir: Any = None,
    resize: str | None = None,
    bands: Bands = None,
    value_range: ValueRange = None,
    **options: Any,
) -> ModelState:
    """Return a model that has learned nothing. Under fusion its vocabulary is still empty."""
    head = new_classifier(method, device, **options)
    embedder = as_embedder(encoder, method, device, cache_dir, resize)
    given = {"bands": bands, "value_range": value_range}
    Reading.of(embedder.set_params(**{k: v for k, v in given.items() if v is not None}))
    blocks = options.get("trainable_blocks")
    if blocks is not None:
        head.set_params(backbone=embedder, trainable_blocks=None if blocks == "all" else blocks)
    elif embeds_classes(embedder) and method != "duct" and not (order_of(head) or has_tags(head)):
        head = RAILFusion(head, {}, **fusion_settings(tunes_itself(head)))
    return ModelState(embedder, head, prompts=Prompts(ensemble=tunes_itself(head)))


def starting_state(classes: Any, templates: Any, **params: Any) -> ModelState:
    """Return what the parameters of an `ImageClassifier` stand for."""
    state = new_state(**params)
    asked = described_classes(state, classes)
    return with_names(state, [], asked, prompts_with(state, templates, asked))


def params_like(state: ModelState) -> Record:
    """Return parameters for an `ImageClassifier` that was not made from any, such as a pipeline."""
    params = options_in_use(state) | {"device": adapter_of(state.head).device, "encoder": None}
    if state.encoder is not None:
        params |= {"encoder": clone(state.encoder), "cache_dir": state.encoder.cache_dir}
    if state.has_vocabulary and embeds_classes(state.encoder):
        prompts = state.prompts
        asked = (label for label in state.classes if label not in state.unasked)
        params["classes"] = {label: prompts.descriptions.get(label, ()) for label in asked} or None
        params["templates"] = {"": prompts.templates, **prompts.by_domain}
    return params
