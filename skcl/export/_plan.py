"""The way from a graph's input to the classifier's, and examples on which to check it."""

import contextlib
from dataclasses import asdict, dataclass

import numpy as np
from PIL import Image, ImageOps
from sklearn.base import BaseEstimator

from skcl._core import Data, Record, to_numpy
from skcl._images import Rendered, read_rgb
from skcl._store import Stage
from skcl.classifier import (
    ImageClassifier,
    embedded_for,
    embedder_of,
    head_of,
    reading_of,
    rows_of,
    transformers_of,
)
from skcl.embedding import (
    Embedder,
    black_and_white,
    encoder_of,
    find_resizing,
    giving_patches,
    name_of,
)
from skcl.export._graph import as_float64, pixel_stage, transformer_stage
from skcl.pipeline import transformed
from skcl.rail import adapter_of
from skcl.runtime import probe_images

_EXAMPLE_SIZE = 640, 640
_LEARNED_ROWS = 64
_LEARNED_IMAGES = 5  # that join the probes, if their files still exist


@dataclass(frozen=True)
class Plan:
    """The way to the classifier's input, and `examples` with the `features` that it must give."""

    inputs: str
    stages: list[Stage]
    examples: np.ndarray
    features: Data
    metadata: Record
    patches: np.ndarray | None = None  # if the stages give those after the features


def _stages_after_encoder(transformers: list[BaseEstimator]) -> list[Stage]:
    stages: list[Stage] = [as_float64]
    dtype = np.dtype(np.float32)  # of the graph's input, and of an embedder's output
    for step in transformers:
        stages.append(transformer_stage(step, dtype))
        width = getattr(step, "n_features_in_", 1)  # a Normalizer works without being fitted
        dtype = np.asarray(step.transform(np.ones((1, width), dtype))).dtype
    return stages


def _fine_tunes(model: BaseEstimator) -> bool:
    return getattr(head_of(model), "backbone", None) is not None


def _example_images(model: BaseEstimator) -> list[Image.Image]:
    paths = list(filter(None, rows_of(model).column("path")))
    some = paths[:: max(1, len(paths) // _LEARNED_IMAGES)][:_LEARNED_IMAGES]
    images = probe_images()
    for path in some:
        with contextlib.suppress(OSError, ValueError):  # it is gone, or has been replaced
            images.append(ImageOps.contain(read_rgb(path, reading_of(model)), _EXAMPLE_SIZE))
    return images


def _from_pixels(model: ImageClassifier, embedder: Embedder, with_familiarity: bool) -> Plan:
    images = _example_images(model)
    rate = 0 if with_familiarity else None
    embedded = embedded_for(model, list(map(Rendered.of, images)), unknown=rate)
    patches = embedded.patches if with_familiarity else None
    encoder = encoder_of(embedder if patches is None else giving_patches(embedder), "cpu")
    resizing = find_resizing(encoder)
    if resizing is None:
        raise ValueError(
            "The encoder's preprocessing is more than a resize and a crop, as a pair's is. Export "
            'the model from features, with inputs="features" (--from features).'
        )
    stages = [pixel_stage(*black_and_white(encoder))]
    if not _fine_tunes(model):  # or else the encoder is among the head's own stages
        stages += [encoder.network, *_stages_after_encoder(transformers_of(model))]
    metadata = {"resizing": asdict(resizing), "encoder": name_of(embedder)}
    metadata |= asdict(reading_of(model))
    examples = np.stack(list(map(resizing, images)))
    return Plan("pixels", stages, examples, embedded.features, metadata, patches)


def _example_features(classifier: BaseEstimator) -> np.ndarray:
    """Return random rows, and mixtures of what the model knows, about which it is in doubt."""
    known = [*getattr(classifier, "class_embeddings", {}).values()][:8]
    parts = getattr(adapter_of(classifier), "parts", None)
    kept = rows_of(classifier).kept
    if parts is not None:
        known = [np.pad(to_numpy(name), (0, sum(parts[1:]))) for name in known]
    if len(kept):
        ids = kept.column("id")[:: max(1, len(kept) // _LEARNED_ROWS)]
        known += [*kept.only("id", ids).features(classifier.n_features_in_)]
    rows = np.array([to_numpy(row) for row in known], float)
    random = np.random.default_rng(0)
    width = rows.shape[1] if known else classifier.n_features_in_
    mixed = ((rows + random.permutation(rows)) / 2).reshape(-1, width)
    return np.concatenate([mixed, random.normal(size=(8, width))])


def _from_features(model: BaseEstimator, embedder: Embedder | None) -> Plan:
    if _fine_tunes(model):
        raise ValueError(
            "A DUCTClassifier with a backbone exports from pixels, and only if that is an embedder."
        )
    transformers = transformers_of(model)
    stages = _stages_after_encoder(transformers)
    examples = _example_features(head_of(model))
    for step in reversed(transformers):  # rounding shows only on rows like the model's own
        examples = getattr(step, "inverse_transform", np.asarray)(examples)
    examples = np.vstack([examples, np.zeros_like(examples[:1])]).astype(np.float32)
    features = transformed(transformers, examples.astype(float))
    metadata = {} if embedder is None else {"encoder": name_of(embedder)}
    return Plan("features", stages, examples, features, metadata)


def plan_for(model: ImageClassifier, inputs: str, with_familiarity: bool) -> Plan:
    embedder = embedder_of(model)
    if embedder is None and inputs == "pixels":
        raise ValueError("The model takes features. To export from pixels, start with an embedder.")
    if embedder is None or inputs == "features":
        return _from_features(model, embedder)
    return _from_pixels(model, embedder, with_familiarity)
