"""Another method, other settings or another encoder, for the same images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, clone

from skcl._core import Params, Record, check_choice, check_ordered
from skcl._images import Reading
from skcl._similarity import Patches
from skcl.classifier._adapted import NEEDS_ITS_ROWS
from skcl.classifier._calibrating import with_holdout_of
from skcl.classifier._changes import Change
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import pictures_of
from skcl.classifier._learning import with_rows
from skcl.classifier._names import with_names
from skcl.classifier._recipe import (
    as_embedder,
    fusion_settings,
    method_of,
    new_classifier,
    options_in_use,
    reading_to_keep,
    tunes_itself,
    width_parameter,
)
from skcl.classifier._reports import RefitReport
from skcl.classifier._state import ModelState
from skcl.embedding import Embedder, embeds_classes, inner_parts, name_of
from skcl.rail import RAILFusion, adapter_of, learn_rows_of, order_of, require_room, settings_in_use

_TUNED = ("alpha", "gamma", "balance")
_OF_THE_EMBEDDER = ("layers", "resize", "bands", "value_range")
_HOW_IT_RUNS = ("cache_dir", "backend")
_WITHOUT_IMAGES = (
    "Or keep the features that it has, by giving the --value-range, --layers and --resize that "
    "skcl info shows."
)


def _as_candidates(learner: BaseEstimator, params: Params) -> Record:
    """For a learner that tunes itself, make each setting that is given its only candidate."""
    known, translated = learner.get_params(), {}
    for name, value in params.items():
        if name not in _TUNED or name in known:
            translated[name] = value
        elif f"{name}s" in known:
            translated[f"{name}s"] = [value]
        else:
            raise ValueError(f"A {type(learner).__name__} has no {name} (--{name}).")
    return translated


def _freed_settings(learner: BaseEstimator) -> Record:
    """Return the parameters under which the learner of ``auto`` chooses everything again."""
    defaults = type(learner)().get_params()
    candidates = {f"{name}s": defaults[f"{name}s"] for name in _TUNED if f"{name}s" in defaults}
    return candidates | {"part_weights": None, "n_landmarks": "auto"}


def _having_learned_again(old: ModelState, new: ModelState) -> ModelState:
    """Let `new` learn the images of `old` with its own encoder."""
    pictures = pictures_of(list(old.rows), _WITHOUT_IMAGES, old.n_unlisted())
    require_room(new.head, len(pictures))
    new = with_names(new.tied_to_encoder(), [], asked=old.classes)
    new = replace(new, unasked=old.unasked if new.has_vocabulary else frozenset())
    if not pictures:
        return new
    features = new.features(pictures)
    pairs = zip(old.rows, pictures, strict=True)
    rows = [row._replace(rounded_by=picture.rounded_by) for row, picture in pairs]
    return with_rows(new, features, rows, old.classes if old.has_tags else None)


def _way_of_seeing(embedder: Embedder) -> tuple[object, ...]:
    """Return the settings by which the same weights can give other features."""
    layers = np.asarray(embedder.layers).tolist()
    offset = getattr(embedder, "layer_offset", 0)
    return layers, offset, embedder.resize or "published", Reading.of(embedder)


def _embedder_for(
    state: ModelState, method: str | None, encoder: str | Embedder | None, asked: Params
) -> Embedder | None:
    """Return the embedder that a refit asks for, or None if that is the model's own."""
    old = state.encoder
    if old is None or state.transformers:
        if encoder is not None or asked:
            raise ValueError(
                "To embed its images in another way, a model must be an encoder and a classifier "
                "alone."
            )
        return None
    if encoder is None:
        as_auto = {"layers": "auto", "resize": "whole", **reading_to_keep(old)}
        wanted = {**as_auto, **asked} if method == "auto" else asked
        new = clone(old).set_params(**wanted)
        if "layers" in wanted and hasattr(new, "layer_offset"):
            new.layer_offset = 0
        return None if _way_of_seeing(new) == _way_of_seeing(old) else new
    new = as_embedder(
        encoder, str(method or method_of(state.head)), adapter_of(state.head).device, None
    )
    # The model's settings stay, but for those that a given embedder states.
    kept = {name: getattr(old, name) for name in _HOW_IT_RUNS} | reading_to_keep(old)
    if method is None:
        kept["resize"] = old.resize
    for name, value in kept.items():
        if isinstance(encoder, str) or str(getattr(encoder, name)) in ("None", "auto"):
            setattr(new, name, value)
    if isinstance(encoder, str) and old.precision != "auto":  # or else it is as for a new model
        new.precision = old.precision
    if not embeds_classes(new) and not state.learned_classes:
        raise ValueError(f"The model has only names, and {encoder} cannot embed those.")
    return new.set_params(**asked)


def _part_weights(state: ModelState, method: str, tuning: bool) -> Sequence[float] | None:
    """The papers' methods read final features alone. Inner ones stay in the rows, for auto."""
    if method == "auto":
        return None
    if tuning:
        return settings_in_use(state.head).get("part_weights")
    adapted = settings_in_use(state.head)["part_weights"][-1:] if state.adaptation else ()
    n_frozen = len(adapter_of(state.head).parts) - len(adapted)
    inner = [] if state.encoder is None else inner_parts(state.encoder, n_frozen)
    if not inner and not adapted:
        return None
    return (*(0.0 if at in inner else 1.0 for at in range(n_frozen)), *adapted)


def _rebuilt(old: ModelState, method: str, encoder: Embedder | None, params: Params) -> ModelState:
    """Let a new head learn the model's rows, or with another `encoder` its images."""
    was_tuning = tunes_itself(old.head)
    learner = adapter_of(old.head)
    if method == method_of(old.head):
        learner = clone(learner)
    else:
        parts = getattr(learner, "parts", None)
        learner = new_classifier(method, learner.device, tune=was_tuning and method == "primal")
        if encoder is None and parts is not None:
            weights = _part_weights(old, method, tunes_itself(learner))
            learner.set_params(parts=parts, part_weights=weights)
    params = _as_candidates(learner, params)
    was_ordered = order_of(old.head)
    if not old.has_tags:
        learner.set_params(ordered=params.pop("ordered", was_ordered))
    stays_as_it_is = encoder is None and not was_ordered
    reads_names = old.has_vocabulary if stays_as_it_is else embeds_classes(encoder or old.encoder)

    # Fusion keeps its settings and prompts, but for those that come and go with tuning.
    fusion = old.head.get_params(deep=False) if old.has_vocabulary else {}
    fusion["estimator"], prompts = learner, old.prompts
    is_tuning = tunes_itself(learner)
    if not old.has_vocabulary or is_tuning != was_tuning:
        fusion |= fusion_settings(is_tuning)
        prompts = replace(prompts, ensemble=is_tuning)
    if encoder is not None or not old.has_vocabulary:
        fusion["class_embeddings"] = {}
    if reads_names and not order_of(learner) and not old.has_tags:
        head = RAILFusion(**fusion).refit(**params)
    else:
        head = learner.set_params(**params)

    if encoder is not None:
        no_patches = Patches(label=old.patches.label)
        new = replace(
            old, encoder=encoder, head=head, fingerprint=None, prompts=prompts, patches=no_patches
        )
        return with_holdout_of(old, _having_learned_again(old, new))
    if old.learned_classes:
        learn_rows_of(old.head, head)
    new = old.with_head(head)
    new = replace(new, unasked=old.unasked if new.has_vocabulary else frozenset())
    return with_holdout_of(old, with_names(new, old.classes, prompts=prompts))


def _gives_same_features(state: ModelState, embedder: Embedder) -> bool:
    """So it is if the encoder never cropped, or has no inner layers to show."""
    known = state.fingerprint if state.adaptation is None else state.adaptation.frozen_encoder
    if known is None or known.reading != Reading.of(embedder):
        return False
    return known.identity == embedder.identity()


def _refitted(
    state: ModelState, method: str | None, encoder: str | Embedder | None, params: Record
) -> ModelState:
    old_method, was_ordered = str(method_of(state.head)), order_of(state.head)
    if "tune" in params:
        raise ValueError('For a primal that tunes itself, refit to "auto" and then to "primal".')
    if method is not None:
        check_choice("method", method, ("auto", "dual", "primal"))
    if state.has_tags and (method not in (None, "auto") or params.get("ordered")):
        raise ValueError("A model of tags has the method auto, and no grades.")
    if old_method == "duct" and (encoder is None or method is None):
        raise ValueError(
            "DUCT keeps no rows to refit on. To learn its images again with RAIL, give both "
            "--method and --encoder."
        )
    if state.adaptation is not None and not params.get("keep_rows", True):
        raise ValueError(NEEDS_ITS_ROWS)
    new_method = method or old_method
    if was_ordered and new_method == "auto" and params.get("balance"):
        raise ValueError("auto does not balance grades. To do that, give --method dual too.")
    if "width" in params:
        params[width_parameter(new_method)] = params.pop("width")
    if method == old_method == "auto":
        params = _freed_settings(adapter_of(state.head)) | params

    # Without its rows a model forgets an image by embedding it again, perhaps on another CPU.
    needs_float32 = not params.get("keep_rows", True) and state.precision == "auto"
    if needs_float32:
        state = state.with_settings(precision="exact")

    seeing = {name: params.pop(name) for name in _OF_THE_EMBEDDER if name in params}
    embedder = _embedder_for(state, method, encoder, seeing)
    if encoder is None and embedder is not None and _gives_same_features(state, embedder):
        state, embedder = state.with_encoder(embedder).with_adaptation(state.adaptation), None
    if needs_float32 and embedder is None and state.rows.has_any("rounded_by"):
        embedder = clone(state.encoder)
    # Fusion goes when the classes become grades, and comes back when they cease to be.
    is_ordered = bool(check_ordered(params.get("ordered", was_ordered)))
    moves_fusion = embeds_classes(state.encoder) and is_ordered != bool(was_ordered)
    if embedder is not None or new_method != old_method or moves_fusion:
        return _rebuilt(state, new_method, embedder, params)
    params = _as_candidates(adapter_of(state.head), params)
    return state.with_head(state.head_copy().refit(**params))


def _described(state: ModelState) -> Record:
    options, settings = options_in_use(state), settings_in_use(state.head)
    facts = {"method": options["method"]}
    if state.encoder is not None:
        facts["encoder"] = name_of(state.encoder)
        facts |= {name: options[name] for name in ("resize", "bands", "value_range")}
        facts["layers"] = np.asarray(state.encoder.layers).tolist()
        facts["adapted_on_images"] = len(state.trained_on) or None
    facts |= {
        name: settings.get(name) for name in _TUNED if name != "balance" or not state.has_tags
    }
    facts = {name: value for name, value in facts.items() if value is not None}
    if settings.get("parts") is not None:
        facts["part_weights"] = settings["part_weights"]
    return facts | {name: options[name] for name in ("width", "ordered") if name in options}


def refit(
    before: ModelState, method: str | None, encoder: str | Embedder | None, params: Params
) -> Change:
    state = _refitted(before, method, encoder, dict(params))
    report = RefitReport(before=_described(before), after=_described(state))
    return Change(state, HistoryEntry.now("refit", state.n_images()), report)
