"""Batching, caching and sharding, for every embedder."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
import torch
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from torch import Tensor

from skcl._core import (
    Data,
    FilePath,
    check_integer,
    map_ahead,
    progress_bar,
    resolve_device,
    run_tasks,
    spans,
)
from skcl._images import Picture, as_pictures
from skcl.embedding._cache import EmbeddingCache
from skcl.embedding._encoder import Encoder

_SHARD_IMAGES = 256


class Embedder(TransformerMixin, BaseEstimator, ABC):
    """Holds only parameters. The weights live in a store that the whole process shares."""

    revision: str | None
    batch_size: int | str
    cache_dir: FilePath | None
    n_jobs: int | None
    device: str
    progress: bool | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    @abstractmethod
    def _source(self) -> dict[str, str | None]:
        """Return the parameters that name the weights, with paths and revisions made definite."""

    @abstractmethod
    def _encoder(self) -> Encoder: ...

    def set_params(self, **params: object) -> Self:
        """Set parameters. Naming other weights also clears `revision`, unless that is given."""
        if any(
            params.get(k, v) != v for k, v in vars(self).items() if k in ("model", "pretrained")
        ):
            params.setdefault("revision", None)
        return super().set_params(**params)

    def identity(self) -> str:
        """Return a hash of the weights and the preprocessing, which does not depend on the name."""
        return self._encoder().identity

    def fit(self, X: Data | None = None, y: Data | None = None) -> Self:
        """Do nothing, because there is nothing to learn, and return the embedder."""
        return self

    def transform(self, X: Data) -> np.ndarray:
        """Embed images.

        Parameters
        ----------
        X : sequence of paths, bytes, binary files, PIL images or uint8 arrays
            Images of any sizes. One that cannot be read raises an error that names it.

        Returns
        -------
        features : ndarray of shape (n_images, n_features), float32
            One row for each image, not normalised.
        """
        pictures, workers = as_pictures(X), effective_n_jobs(self.n_jobs)
        parts = self._embed_batches(pictures) if workers == 1 else self._share(pictures, workers)
        done = []
        with progress_bar(self.progress, "Embedding", len(pictures), "image") as bar:
            for part in parts:
                done.append(part)
                bar.update(len(part))
        return np.concatenate(done)

    def get_feature_names_out(self, input_features: Data | None = None) -> np.ndarray:
        """Return a name for each output column."""
        width = self._encoder().probes.shape[1]
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(width)], dtype=object)

    def _share(self, pictures: list[Picture], workers: int) -> Iterator[np.ndarray]:
        worker = clone(self).set_params(**self._source())
        size = min(_SHARD_IMAGES, -(-len(pictures) // workers))
        shards = [pictures[span] for span in spans(len(pictures), size)]
        results = run_tasks((partial(worker._embed_shard, shard) for shard in shards), self.n_jobs)
        for shard, (features, digests) in zip(shards, results, strict=True):
            for picture, digest in zip(shard, digests, strict=True):
                picture.known_digest = digest
                picture.release()
            yield features

    def _embed_shard(self, pictures: list[Picture]) -> tuple[np.ndarray, list[str]]:
        features = np.concatenate(list(self._embed_batches(pictures)))
        return features, [picture.digest for picture in pictures]

    def _embed_batches(self, pictures: list[Picture]) -> Iterator[np.ndarray]:
        # On a CPU a larger batch is no faster, and takes more memory.
        auto = 8 if resolve_device(self.device).type == "cpu" else 128
        size = auto if self.batch_size == "auto" else check_integer("batch_size", self.batch_size)
        encoder = self._encoder()
        cache = (
            None if self.cache_dir is None else EmbeddingCache(self.cache_dir, encoder.cache_key)
        )

        def prepare(picture: Picture) -> np.ndarray | Tensor:
            """Return the image's cached vector, or else its pixels as a tensor."""
            picture.read()
            if cache is None or (vector := cache.get(picture.digest)) is None:
                return encoder.preprocess(picture.pixels())
            picture.release()
            return vector

        batches = [pictures[span] for span in spans(len(pictures), size)]
        for batch, rows in zip(batches, map_ahead(prepare, batches), strict=True):
            pixels = {i: row for i, row in enumerate(rows) if isinstance(row, Tensor)}
            if pixels:
                vectors = encoder.features(torch.stack(list(pixels.values())))
                for i, vector in zip(pixels, vectors, strict=True):
                    rows[i] = vector
                    if cache is not None:
                        cache.put(batch[i].digest, vector)
            yield np.stack(rows)


def encoder_of(embedder: Embedder, device: str | None = None) -> Encoder:
    """Return the loaded network of `embedder`, on its own device unless another is given."""
    return (
        embedder if device is None else copy.copy(embedder).set_params(device=device)
    )._encoder()


def source_of(embedder: Embedder) -> dict[str, str | None]:
    """Return the parameters by which another process will find the same weights."""
    return embedder._source()
