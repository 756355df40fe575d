"""Batching, caching and sharding, for every embedder."""

import copy
import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from torch import Tensor

from skcl._compute import CPU, check_device, has_workers, resolve_device, run_tasks
from skcl._core import Data, FilePath, check_choice, check_integer, progress_bar, spans
from skcl._images import Bands, Picture, Reading, ValueRange, as_pictures
from skcl.embedding._adaptation import Adaptation
from skcl.embedding._batches import FittingBatches
from skcl.embedding._conversion import is_converted
from skcl.embedding._encoder import Encoder, shared_encoder
from skcl.embedding._engines import BACKENDS, PRECISIONS, Engine, engine_for, rounding_engine
from skcl.embedding._layers import Layers, check_layers, with_layers
from skcl.embedding._patches import patch_encoder
from skcl.embedding._resizing import RESIZES, seeing_whole
from skcl.embedding._shortcut import saves_time, shortcut_to
from skcl.embedding._transformers import definite_source
from skcl.runtime import (
    BFLOAT16,
    FEW_IMAGES,
    EmbeddingCache,
    Run,
    Shortcut,
    absolute_folder,
    embedded_batches,
    files_in,
    identity_of,
    name_in_a_model,
    rounds_unasked,
    stamp_of,
)

_SHARD_IMAGES = 256
_MANY_IMAGES = 1000
_AS_LEARNED = "as learned"  # a precision: fast, even on a CPU where that gains nothing
# The parameters that play no part in going from RGB pixels to exact features.
_NOT_OF_THE_NETWORK = {
    "backend",
    "precision",
    "batch_size",
    "cache_dir",
    "n_jobs",
    "device",
    "progress",
    "bands",
    "value_range",
}


@lru_cache(maxsize=4)
def _variant(encoder: Encoder, whole: bool, blocks: Layers, offset: int) -> Encoder:
    """Return the same weights as an encoder that sees whole images, or shows inner layers."""
    if whole:
        encoder = seeing_whole(encoder)
    return with_layers(encoder, blocks, offset) if blocks else encoder


@dataclass(eq=False, repr=False, kw_only=True)
class Embedder(TransformerMixin, BaseEstimator, ABC):
    """Holds only parameters. The weights live in a store that the whole process shares.

    These are the parameters that every embedder has. `ViTEmbedder` describes them.
    """

    revision: str | None = None
    layers: Layers = None
    resize: str | None = None
    bands: Bands = None
    value_range: ValueRange = "auto"
    backend: str = "auto"
    precision: str = "exact"
    batch_size: int | str = "auto"
    cache_dir: FilePath | None = None
    n_jobs: int | None = None
    device: str = "auto"
    progress: bool | str = "auto"
    # What `ImageClassifier.adapt` has fitted. It is no parameter, so a clone is the frozen encoder.
    adaptation_: Adaptation | None = field(default=None, init=False)
    _gives_patches: bool = field(default=False, init=False)  # after its features

    # A notebook shows the plain repr. scikit-learn's diagram would load the weights, or download
    # them, to list the output's columns.
    _repr_html_ = _repr_mimebundle_ = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def _source(self) -> dict[str, str | None]:
        """Return the parameters that name the weights, with paths and revisions made definite."""
        return definite_source(vars(self)["model"], self.revision)

    @abstractmethod
    def _frozen_encoder(self) -> Encoder: ...

    def _encoder(self) -> Encoder:
        frozen = self._frozen_encoder()
        encoder = frozen if self.adaptation_ is None else self.adaptation_.encoder_on(frozen)
        return (patch_encoder(encoder) or encoder) if self._gives_patches else encoder

    def _local_files(self) -> list[Path]:
        """Return the files of the weights, or none if they are on the hub."""
        return files_in(os.path.expanduser(vars(self)["model"]))

    def _shared(self, loader: Callable[..., Encoder], *names: object, offset: int = 0) -> Encoder:
        """Return ``loader(*names)`` from the process's store, as `resize` and `layers` ask."""
        whole = check_choice("resize", self.resize, (*RESIZES, None)) == "whole"
        encoder = shared_encoder(loader, names, self._device(), self._local_files())
        return _variant(encoder, whole, check_layers(self.layers), offset)

    def _weights_key(self, **source: str | None) -> str:
        """Return a hash of what decides the features, and of the state of any local files."""
        params = {
            name: value
            for name, value in self.get_params().items()
            if name not in _NOT_OF_THE_NETWORK
        }
        if self.adaptation_ is not None:
            params["adapted"] = self.adaptation_.provenance.name
        if self._gives_patches:
            params["patches"] = True
        return identity_of([type(self).__name__, stamp_of(self._local_files())], params | source)

    def _shortcut(self) -> Shortcut | None:
        """Return the converted encoder, if it may stand in for the loaded one and saves time."""
        usual = self.backend == "auto" and self.precision in ("auto", "exact")
        applies = usual and self._device() == CPU and saves_time()
        return Shortcut.find(self._weights_key()) if applies else None

    def set_params(self, **params: object) -> Self:
        """Set parameters. Naming other weights also clears `revision`, unless that is given."""
        for name in ("model", "pretrained"):
            if name in params and params[name] != getattr(self, name, None):
                params.setdefault("revision", None)
        return super().set_params(**params)

    def identity(self) -> str:
        """Return a hash of the weights and the preprocessing, which does not depend on the name."""
        return self._encoder().identity

    def _may_have_parts(self) -> bool:
        return self.layers is not None or self.adaptation_ is not None

    def parts(self) -> tuple[int, ...] | None:
        """Return the width of each kind of feature, or None if there is one kind."""
        return (self._shortcut() or self._encoder()).parts if self._may_have_parts() else None

    def fit(self, X: Data | None = None, y: Data | None = None) -> Self:
        """Do nothing, because there is nothing to learn, and return the embedder."""
        return self

    def transform(self, X: Data) -> np.ndarray:
        """Embed images.

        Parameters
        ----------
        X : sequence of paths, bytes, binary files, PIL images, arrays or tensors
            Images of any sizes. One that cannot be read raises an error that names it.

        Returns
        -------
        features : ndarray of shape (n_images, n_features), float32
            One row for each image, not normalised.
        """
        pictures = as_pictures(X)
        embed = self._embed_on_workers if has_workers(self.n_jobs) else self._embed_here
        batches = []
        with progress_bar(self.progress, "Embedding", len(pictures), "image") as bar:
            for features in embed(pictures):
                batches.append(features)
                bar.update(len(features))
        return np.concatenate(batches)

    def get_feature_names_out(self, input_features: Data | None = None) -> np.ndarray:
        """Return a name for each output column."""
        width = self._encoder().probes.shape[1]
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(width)], dtype=object)

    def _note_shortcut(self, name: str | None = None) -> None:
        """If the encoder has been converted, let later processes find it: by `name`, or ours."""
        if self._device() == CPU:
            own_name = self._weights_key(**self._source())
            shortcut = self._shortcut() or shortcut_to(self._encoder(), own_name)
            if shortcut is not None:
                shortcut.note_as(name or own_name)

    def _cache(self, encoder_key: str, rounded_by: str | None) -> EmbeddingCache | None:
        if self.cache_dir is None:
            return None
        provenance = None if self.adaptation_ is None else self.adaptation_.provenance
        return EmbeddingCache(self.cache_dir, encoder_key, Reading.of(self), rounded_by, provenance)

    def _embed_here(self, pictures: list[Picture]) -> Iterator[np.ndarray]:
        self._batch_size()  # or refuse it
        shortcut = self._shortcut()
        if shortcut is None or (self.precision == "auto" and rounds_unasked()):
            yield from self._embed_batches(pictures, len(pictures), self._encoder())
            self._note_shortcut()
        else:
            cache_for = partial(self._cache, shortcut.cache_key)
            yield from shortcut.batches(pictures, Reading.of(self), cache_for)

    def _embed_on_workers(self, pictures: list[Picture]) -> Iterator[np.ndarray]:
        # A worker may have another working folder.
        worker = with_adaptation(clone(self), self.adaptation_)
        worker._gives_patches = self._gives_patches
        worker.set_params(**self._source(), cache_dir=absolute_folder(self.cache_dir))
        n_each = math.ceil(len(pictures) / effective_n_jobs(self.n_jobs))
        shards = [pictures[span] for span in spans(len(pictures), min(_SHARD_IMAGES, n_each))]
        sent = ([picture.from_anywhere() for picture in shard] for shard in shards)
        tasks = (partial(worker._embed_shard, shard, n_each) for shard in sent)
        for shard, (features, facts) in zip(shards, run_tasks(tasks, self.n_jobs), strict=True):
            for picture, (digest, rounded_by) in zip(shard, facts, strict=True):
                picture.known_digest = digest
                picture.rounded_by = rounded_by
                picture.release()
            yield features

    def _embed_shard(
        self, pictures: list[Picture], n_images: int
    ) -> tuple[np.ndarray, list[tuple[str, str | None]]]:
        """Return the features, and what the worker has found out about its copy of each picture."""
        features = np.concatenate(list(self._embed_batches(pictures, n_images, self._encoder())))
        return features, [(picture.digest, picture.rounded_by) for picture in pictures]

    def _device(self) -> torch.device:
        """Return where the image tower runs. Only torch uses a GPU."""
        if check_choice("backend", self.backend, BACKENDS) in ("auto", "torch"):
            return resolve_device(self.device)
        if check_device(self.device) not in (None, CPU):
            raise ValueError(f'The back end {self.backend} runs on the CPU. Use backend="auto".')
        return CPU

    def _batch_size(self) -> int:
        if self.batch_size != "auto":
            return check_integer("batch_size", self.batch_size)
        # On a CPU a larger batch is no faster, and takes more memory.
        return max(8, 2 * torch.get_num_threads()) if self._device() == CPU else 128

    def _rounding_engine(self, encoder: Encoder, n_images: int) -> Engine | None:
        if self.precision == _AS_LEARNED:
            return engine_for(encoder, self.backend, True, n_images, insist=True)
        precision = check_choice("precision", self.precision, PRECISIONS)
        return rounding_engine(encoder, self.backend, precision, n_images)

    def _embed_batches(
        self, pictures: list[Picture], n_images: int, encoder: Encoder
    ) -> Iterator[np.ndarray]:
        """Yield the features of `pictures`, of the `n_images` that this process is to embed."""
        # Exact features are the same from every engine, so the choice of one can wait.
        engine = self._rounding_engine(encoder, n_images)
        rounded_by, reading = None if engine is None else engine.rounded_by, Reading.of(self)
        # Under fast a JPEG may be decoded this small, which leaves the encoder something to shrink.
        enough = 3 * max(encoder.input_shape[1:]) // 2 if rounded_by in BACKENDS else None
        for picture in pictures:
            picture.rounded_by = rounded_by

        def pixels_of(picture: Picture) -> Tensor:
            return encoder.preprocess(picture.pixels(reading, enough))

        def start(n_expected: int) -> Run:
            n_expected = n_expected * n_images // len(pictures)
            chosen = engine or engine_for(encoder, self.backend, False, n_expected)
            return partial(FittingBatches().run, chosen.run)

        cache = None if self.cache_dir is None else self._cache(encoder.cache_key, rounded_by)
        return embedded_batches(pictures, self._batch_size(), pixels_of, start, cache)


def encoder_of(embedder: Embedder, device: str | None = None) -> Encoder:
    """Return the loaded network of `embedder`, on its own device unless another is given."""
    if device is not None:
        embedder = copy.copy(embedder).set_params(device=device, backend="torch")
    return embedder._encoder()


def with_adaptation(embedder: Embedder, adaptation: Adaptation | None) -> Embedder:
    """Return a copy that has another adapted part, or none."""
    embedder = copy.copy(embedder)
    embedder.adaptation_ = adaptation
    if adaptation is None:
        del embedder.adaptation_  # as in an embedder that never had one, which can be saved
    return embedder


def _rounding_only_if_asked(embedder: Embedder) -> Embedder:
    """Return a copy in which ``precision="auto"`` has become exact."""
    embedder = copy.copy(embedder)
    if embedder.precision == "auto":
        embedder.precision = "exact"
    return embedder


def giving_patches(embedder: Embedder) -> Embedder:
    """Return a copy whose output goes on with some patches, if its inner layers show any."""
    embedder = _rounding_only_if_asked(embedder)  # what that costs is known only for features
    embedder._gives_patches = True
    return embedder


def convert_if_frozen_is(variant: Embedder, identity: str) -> None:
    """Keep an adapted encoder, or one that gives patches, as quick to start as the frozen one."""
    if variant._device() == CPU and is_converted(variant._frozen_encoder()):
        if not is_converted(variant._encoder()):
            engine_for(variant._encoder(), variant.backend, False, n_images=sys.maxsize)
        variant._note_shortcut()
        note_for_models(variant, identity)


def note_for_models(embedder: Embedder, identity: str) -> None:
    """Let ``skcl predict`` find any conversion of the encoder that a model knows by `identity`."""
    name = name_in_a_model(identity, embedder._source(), embedder._gives_patches)
    embedder._note_shortcut(name)


def start_engine(embedder: Embedder, may_convert: bool) -> None:
    """Start what many images would run on, which from then on also takes a few at a time."""
    encoder = embedder._encoder()
    is_ready = may_convert or is_converted(encoder)
    if is_ready and embedder._rounding_engine(encoder, _MANY_IMAGES) is None:
        engine_for(encoder, embedder.backend, False, _MANY_IMAGES)


def for_answers(embedder: Embedder, n_images: int) -> Embedder:
    """Return the embedder for features that are not kept. A few come sooner in float32."""
    return _rounding_only_if_asked(embedder) if n_images <= FEW_IMAGES else embedder


def rounding_as(embedder: Embedder, rounded_by: str | None) -> Embedder:
    """Return a copy that gives the features of a picture which was so `rounded_by`."""
    embedder = copy.copy(embedder)
    if rounded_by is None:
        return embedder.set_params(precision="exact")
    if rounded_by == BFLOAT16:
        return embedder.set_params(precision="auto", backend="auto")
    return embedder.set_params(precision=_AS_LEARNED, backend=rounded_by)


def shortcut_of(embedder: Embedder) -> Shortcut | None:
    """Return what would embed a few images without loading the network, if anything."""
    return embedder._shortcut()


def outputs_of(encoder: Encoder, embedder: Embedder, X: Data) -> Iterator[np.ndarray]:
    """Yield another encoder's output in batches, with the engine and the cache of `embedder`."""
    backend = embedder.backend if encoder.device == CPU else "torch"
    embedder = _rounding_only_if_asked(embedder)  # as for patches
    embedder.set_params(device=str(encoder.device), backend=backend)
    pictures = as_pictures(X)
    return embedder._embed_batches(pictures, len(pictures), encoder)


def source_of(embedder: Embedder) -> dict[str, str | None]:
    """Return the parameters by which another process will find the same weights."""
    return embedder._source()
