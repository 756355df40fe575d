"""Another method, other settings or another encoder, for the same images."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, clone

from skcl._core import Params, Record, check_choice, learned_labels, some_of
from skcl._images import Picture, identify
from skcl._linalg import NO_WEIGHT
from skcl._store import Row, capabilities
from skcl.classifier._calibrating import pass_holdout_on
from skcl.classifier._labels import classes_of
from skcl.classifier._names import add_names
from skcl.classifier._recipe import as_embedder, fusion_settings, new_classifier, width_parameter
from skcl.embedding import Embedder, embeds_classes, inner_parts
from skcl.pipeline import (
    IncrementalPipeline,
    capabilities_of,
    embedder_of,
    fingerprint_of,
    make_pipeline,
)
from skcl.rail import RAILFusion, learn_rows_of

_TUNED = ("alpha", "gamma", "balance")
_OF_THE_EMBEDDER = ("layers", "resize")
_WITHOUT_IMAGES = (
    "Or keep the features that it has, by giving the --layers and --resize that skcl info shows."
)


def _as_candidates(learner: BaseEstimator, params: Params, afresh: bool) -> Record:
    """For a self-tuning learner, make a setting its only candidate. `afresh` frees the others."""
    known, defaults = learner.get_params(), type(learner)().get_params()
    found = {f"{name}s": defaults[f"{name}s"] for name in _TUNED if afresh and f"{name}s" in known}
    found |= {"part_weights": None, "n_landmarks": "auto"} if afresh else {}
    for name, value in params.items():
        if name in _TUNED and not {name, f"{name}s"} & known.keys():
            raise ValueError(f"A {type(learner).__name__} has no {name} (--{name}).")
        found |= {f"{name}s": [value]} if name in _TUNED and name not in known else {name: value}
    return found


def _images_of(model: IncrementalPipeline) -> tuple[list[Row], list[Picture]]:
    """Return the model's rows with their files, having checked that those are still the images."""
    rows = [row for row in capabilities_of(model).rows if row.path is not None]
    total = model[-1].class_count_.sum() if classes_of(model) else 0
    if (unknown := total - sum(row.weight for row in rows)) > NO_WEIGHT * total:
        raise ValueError(
            f"The model has no path for {unknown:g} of its images. Run skcl learn on their folders "
            f"once more, which notes the paths. {_WITHOUT_IMAGES}"
        )
    pictures = [Picture(row.path) for row in rows]
    identify([p for p in pictures if os.path.isfile(str(p.path))], needed=lambda digest: True)
    pairs = zip(rows, pictures, strict=True)
    if gone := [row.path for row, picture in pairs if picture.known_digest != row.digest]:
        raise ValueError(
            f"{len(gone)} of the model's images are gone or have changed: {some_of(gone, 20)}. Run "
            "skcl learn on their folders, and then drop the rest with skcl forget --missing. "
            f"{_WITHOUT_IMAGES}"
        )
    return rows, pictures


def _learn_again(old: IncrementalPipeline, new: IncrementalPipeline) -> None:
    """Let `new` learn the images of `old` with its own encoder."""
    rows, pictures = _images_of(old)
    add_names(new, [], asked=classes_of(old))
    if rows:
        weights = [row.weight for row in rows]
        groups = [row.group for row in rows] if any(row.group for row in rows) else None
        new.partial_fit(pictures, [row.label for row in rows], sample_weight=weights, groups=groups)
    able, kept = capabilities_of(new), ("batch", "date", "filed_under", "confirmed")
    ids = (row.id for row in able.rows if row.digest is not None)
    facts = {i: {k: getattr(row, k) for k in kept} for i, row in zip(ids, rows, strict=True)}
    able.describe_rows(able.rows.updated(facts))
    unasked = old.state_.unasked if able.fused else frozenset()
    new.state_ = replace(new.state_, unasked=unasked)


def _reading_of(embedder: Embedder) -> Record:
    """Return the settings by which the same weights can give other features."""
    layers = None if embedder.layers is None else np.asarray(embedder.layers).tolist()
    offset = getattr(embedder, "layer_offset", 0)
    return {"layers": layers, "layer_offset": offset, "resize": embedder.resize or "published"}


def embedder_for_refit(
    model: IncrementalPipeline, method: str | None, encoder: str | Embedder | None, params: Params
) -> Embedder | None:
    """Return the embedder that a refit asks for, or None if that is the model's own."""
    asked = {name: params[name] for name in _OF_THE_EMBEDDER if name in params}
    old, able = embedder_of(model), capabilities_of(model)
    if old is None or len(model) > 2:
        if encoder is not None or asked:
            raise ValueError(
                "--encoder, --layers and --resize need a model that is an encoder and a classifier "
                "alone."
            )
        return None
    if encoder is None:
        usual = {"layers": "auto", "resize": "whole"} if method == "auto" else {}
        new = clone(old).set_params(**usual | asked)
        if "layers" in usual | asked and hasattr(new, "layer_offset"):
            new.layer_offset = 0
        return None if _reading_of(new) == _reading_of(old) else new
    cache = old.cache_dir if isinstance(encoder, str) else None
    new = as_embedder(encoder, method or str(able.method), able.learner.device, cache)
    if not embeds_classes(new) and not len(learned_labels(model[-1])):
        raise ValueError(f"The model has only names, and {encoder} cannot embed those.")
    return new.set_params(**asked)


def _gives_same_features(model: IncrementalPipeline, embedder: Embedder) -> bool:
    """So it is for an encoder that never cropped, or that has no inner layers to show."""
    known = fingerprint_of(model)
    same_kind = type(embedder) is type(model[0])
    return same_kind and known is not None and known.identity == embedder.identity()


def _weights_under(method: str, tuning: bool, model: IncrementalPipeline) -> Sequence[float] | None:
    """The papers' methods read final features alone. Inner ones stay in the rows, for auto."""
    able = capabilities_of(model)
    if method == "auto":
        return None
    if tuning:
        return able.settings().get("part_weights")
    embedder, n_parts = embedder_of(model), len(able.parts or ())
    inner = [] if embedder is None else inner_parts(embedder, n_parts)
    return tuple(0.0 if at in inner else 1.0 for at in range(n_parts)) if inner else None


def _rebuilt(
    model: IncrementalPipeline, method: str, encoder: Embedder | None, params: Params
) -> IncrementalPipeline:
    able = capabilities_of(model)
    if method == able.method:
        learner = clone(able.learner)
    else:
        tune = able.self_tuning and method == "primal"
        learner = new_classifier(method, able.learner.device, tune=tune)
    tuning, steps = capabilities(learner).self_tuning, [step for _, step in model.steps[:-1]]
    # Fusion keeps its settings, but for those that come and go with tuning.
    recipe_stays = able.fused and tuning == able.self_tuning
    fusion = model[-1].get_params(deep=False) if able.fused else {}
    fusion |= {"estimator": learner} | ({} if recipe_stays else fusion_settings(tuning))
    if encoder is not None:
        steps, fusion["class_embeddings"] = [encoder], {}
    elif able.parts is not None and method != able.method:
        learner.set_params(parts=able.parts, part_weights=_weights_under(method, tuning, model))
    fused = able.fused if encoder is None else embeds_classes(steps[0])
    given = _as_candidates(learner, params, afresh=False)
    classifier = RAILFusion(**fusion).refit(**given) if fused else learner.set_params(**given)

    new, prompts = make_pipeline(*steps, classifier), model.state_.prompts
    prompts = prompts if recipe_stays else replace(prompts, ensemble=tuning)
    if encoder is not None:
        new.state_ = replace(model.state_, encoders=None, prompts=prompts)
        _learn_again(model, new)
        return new
    if len(learned_labels(model[-1])):
        learn_rows_of(model[-1], classifier)
    new.state_ = model.state_
    add_names(new, [], prompts)
    return new


def refitted(
    model: IncrementalPipeline, method: str | None, encoder: str | Embedder | None, params: Params
) -> IncrementalPipeline:
    """Return `model` with other settings, or a new pipeline that has learned its images."""
    able = capabilities_of(model)
    params = {name.removeprefix(f"{model.steps[-1][0]}__"): v for name, v in params.items()}
    if "tune" in params:
        raise ValueError('For a primal that tunes itself, refit to "auto" and then to "primal".')
    if "width" in params:
        params[width_parameter(method or str(able.method))] = params.pop("width")
    if method is not None:
        check_choice("method", method, ("auto", "dual", "primal"))
    if not hasattr(able.learner, "refit") and (encoder is None or method is None):
        raise ValueError(
            "DUCT keeps no rows to refit on. To learn its images again with RAIL, give both "
            "--method and --encoder."
        )
    embedder = embedder_for_refit(model, method, encoder, params)
    params = {name: value for name, value in params.items() if name not in _OF_THE_EMBEDDER}
    if encoder is None and embedder is not None and _gives_same_features(model, embedder):
        model.steps[0], embedder = (model.steps[0][0], embedder), None
    afresh = method == "auto" == able.method
    if embedder is None and method in (None, able.method):
        return model.refit(**_as_candidates(able.learner, params, afresh))
    if afresh:
        params = _as_candidates(able.learner, params, afresh)
    new = _rebuilt(model, method or str(able.method), embedder, params)
    pass_holdout_on(model, new, embed=embedder is not None)
    return new
