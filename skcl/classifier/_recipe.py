"""What each ``method`` stands for."""

from typing import Any

from sklearn.base import BaseEstimator, clone

from skcl._core import Record, check_choice
from skcl._store import capabilities
from skcl.duct import DUCTClassifier
from skcl.embedding import (
    RESIZES,
    Embedder,
    Prompts,
    absolute_folder,
    embeds_classes,
    make_embedder,
)
from skcl.pipeline import IncrementalPipeline, PipelineState, make_pipeline
from skcl.rail import RAILDual, RAILDualCV, RAILFusion, RAILPrimal, RAILPrimalCV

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
    seed: int = 0,
    tune: bool = False,
    width: int | None = None,
) -> BaseEstimator:
    """Return the unfitted learner of a method. `tune` chooses between the two primals."""
    check_choice("method", method, METHODS)
    if check_choice("tune", tune, (True, False)) and method != "primal":
        raise ValueError("--tune is for --method primal. The tuned dual is auto.")
    if method == "duct":
        if width is not None:
            raise ValueError("DUCT has no width. --width is for --method auto, dual or primal.")
        given: Record = {} if epochs is None else {"epochs": epochs}
        return DUCTClassifier(random_state=seed, device=device, **given)
    if epochs is not None or trainable_blocks is not None:
        raise ValueError("--epochs and --trainable-blocks are for --method duct.")
    if method == "primal":
        rows: Record = {"keep_rows": True} if keep_rows else {"buffer_size": 0}
        layer: Record = {} if width is None else {"n_components": width}
        return (RAILPrimalCV if tune else RAILPrimal)(device=device, **rows, **layer)
    if not keep_rows:
        raise ValueError(f"The method {method} needs its rows. To keep none, use primal or duct.")
    if method == "auto":
        return RAILDualCV(n_landmarks="auto" if width is None else width, device=device)
    return RAILDual(n_landmarks=width, device=device)


def width_parameter(method: str) -> str:
    """Return the parameter of a method's learner that ``width`` stands for."""
    return "n_components" if method == "primal" else "n_landmarks"


def width_of(learner: BaseEstimator) -> int | None:
    """Return the width of a primal's layer, or a dual's landmarks if a number was asked for."""
    width = getattr(learner, width_parameter(str(capabilities(learner).method)), None)
    return None if width == "auto" else width


def as_embedder(
    encoder: str | Embedder, method: str, device: str, cache_dir: Any, resize: str | None = None
) -> Embedder:
    """Return the embedder for a name. One that is given keeps the settings that it states."""
    if isinstance(encoder, str):
        # Only a model that can weigh an encoder's inner layers takes them unasked.
        embedder = make_embedder(encoder, layers="auto" if method == "auto" else None)
    elif isinstance(encoder, Embedder):
        embedder = clone(encoder)
    else:
        raise ValueError(f'encoder must be an embedder, or a name such as "clip"; got {encoder!r}.')
    check_choice("resize", resize, (*RESIZES, None))
    embedder.resize = resize or embedder.resize or ("whole" if method == "auto" else "published")
    given: Record = {} if device == "auto" else {"device": device}
    embedder.cache_dir = absolute_folder(embedder.cache_dir if cache_dir is None else cache_dir)
    return embedder.set_params(**given)


def new_pipeline(
    encoder: str | Embedder,
    method: str,
    device: str,
    cache_dir: Any = None,
    resize: str | None = None,
    **options: Any,
) -> IncrementalPipeline:
    """Return an unfitted pipeline. Under fusion its vocabulary is still empty."""
    classifier = new_classifier(method, device, **options)
    embedder = as_embedder(encoder, method, device, cache_dir, resize)
    able = capabilities(classifier)
    if (blocks := options.get("trainable_blocks")) is not None:
        blocks = None if blocks == "all" else blocks
        return make_pipeline(classifier.set_params(backbone=embedder, trainable_blocks=blocks))
    if embeds_classes(embedder) and method != "duct":
        classifier = RAILFusion(classifier, {}, **fusion_settings(able.self_tuning))
    model = make_pipeline(embedder, classifier)
    model.state_ = PipelineState(prompts=Prompts(ensemble=able.self_tuning))
    return model
