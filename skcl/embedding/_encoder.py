"""Loaded encoders, shared by every embedder in the process."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from skcl._compute import running_exactly, tensor_digest
from skcl._core import to_numpy
from skcl._images import DECODING_VERSION
from skcl.embedding._batches import FittingBatches
from skcl.runtime import Provenance, identity_of, probe_images, stamp_of, version_of

T = TypeVar("T")

_LOADING = threading.Lock()


def first_line(error: BaseException) -> str:
    """Return the gist of a library's error, to quote in ours."""
    return str(error).strip().partition("\n")[0].rstrip(".")


@dataclass(frozen=True, eq=False)
class Encoder:
    """A frozen network from preprocessed pixels to features. It must never be changed."""

    network: nn.Module
    preprocess: Callable[[Image.Image], Tensor]
    settings: dict[str, object]  # what decides the output, besides the weights
    library: str
    two_towers: bool = False  # whether the checkpoint also has a text tower
    parts: tuple[int, ...] | None = None  # the widths, if the output has several kinds of feature
    text_digests: Sequence[str] = ()  # of a text tower that is not kept, and is in the identity
    folder: Path | None = None  # of a checkpoint of transformers
    provenance: Provenance | None = None  # if it has an adapted part
    kept: dict[Hashable, Any] = field(default_factory=dict, init=False)  # see `once`

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return ``make()``, which is then kept for as long as the encoder is."""
        if key not in self.kept:
            self.kept[key] = make()
        return self.kept[key]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def digests(self) -> list[str]:
        """Return a hash of each tensor that the identity covers."""
        return [*map(tensor_digest, self.network.state_dict().values()), *self.text_digests]

    @cached_property
    def identity(self) -> str:
        """A hash of the weights and the settings, wherever they were loaded from."""
        return identity_of(self.digests(), self.settings)

    @cached_property
    def cache_key(self) -> str:
        """Stricter than the identity: it changes with any code that could move a feature."""
        versions = map(version_of, (self.library, "torchvision", "pillow"))
        return identity_of([self.identity], {"versions": [*versions, DECODING_VERSION]})

    def features(self, pixels: Tensor) -> np.ndarray:
        """Run the network on a batch, in float32.

        Not in inference mode: BEiT caches a tensor, with which it could then never be fine-tuned.
        """
        with running_exactly(self.device):
            return to_numpy(self.network(pixels.to(self.device, torch.float32)))

    @cached_property
    def probe_pixels(self) -> Tensor:
        return torch.stack([self.preprocess(image) for image in probe_images()])

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The channels, height and width of one preprocessed image."""
        return self.probe_pixels.shape[1:]

    @cached_property
    def probes(self) -> np.ndarray:
        """The features of `probe_images`."""
        return FittingBatches().run(self.features, self.probe_pixels)


@contextmanager
def building_network() -> Iterator[None]:
    """Keep the initial weights that a new network draws from moving the caller's generator."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        yield


@lru_cache(maxsize=4)
def _load(
    loader: Callable[..., Encoder], names: tuple[object, ...], device: torch.device, stamp: str
) -> Encoder:
    with building_network():
        encoder = loader(*names)
        encoder.network.eval().requires_grad_(False).to(device=device, dtype=torch.float32)
    return encoder


def shared_encoder(
    loader: Callable[..., Encoder],
    names: tuple[object, ...],
    device: torch.device,
    files: Iterable[Path],
) -> Encoder:
    """Return ``loader(*names)`` on `device`, loading it again only if its local `files` changed."""
    with _LOADING:
        return _load(loader, names, device, stamp_of(files))
