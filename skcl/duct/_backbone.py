"""The pretrained network phi_0, of whichever kind, and copies of it with other weights."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from skcl._images import Reading, as_pictures
from skcl._training import (
    ArraySource,
    Back,
    Cut,
    Front,
    ImageSource,
    Source,
    find_cut,
    in_passes,
    keys_of,
    last_blocks,
    outputs_for,
    rearranged,
    rows_a_pass,
)
from skcl.duct._frozen import frozen_outputs_of
from skcl.embedding import Embedder

Weights = Mapping[str, Tensor]
Inputs = np.ndarray | list[object]  # checked arrays, or images


class ResidualMap(nn.Module):
    """``x + x D`` with D = 0 at the start: the backbone for rows that are already features."""

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__()
        self.D = nn.Parameter(torch.zeros(width, width, dtype=torch.float64, device=device))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(x, x, self.D)


@dataclass(frozen=True, eq=False)
class Backbone:
    """phi_0, which is never changed, and the way that inputs reach it.

    Networks always run in evaluation mode. Normalisation layers therefore keep their pretrained
    statistics, which are no part of a task vector, and a batch can be split without effect.
    """

    network: nn.Module
    preprocess: Callable[[Image.Image], Tensor] | None
    trainable_blocks: int | None
    device: torch.device
    embedder: Embedder | None = None  # whose network this is

    @cached_property
    def _names(self) -> dict[str, str]:
        """Map the key of each trainable parameter to its name."""
        everything = set(self.network.parameters())
        if self.trainable_blocks is not None:
            everything = set(last_blocks(self.network, self.trainable_blocks))
        # What the caller froze stays frozen, unless that is all of it.
        chosen = {p for p in everything if p.requires_grad} or everything
        names = [name for name, p in self.network.named_parameters() if p in chosen]
        return dict(zip(keys_of(map(self.network.get_parameter, names)), names, strict=True))

    def weights_of(self, network: nn.Module) -> dict[str, Tensor]:
        """Return the trainable parameters of phi_0 or of a copy."""
        return {key: network.get_parameter(name) for key, name in self._names.items()}

    def aligned(self, offset: Weights) -> dict[str, Tensor]:
        """Return an offset that may have been saved under another release of a library."""
        return rearranged(offset, self.weights_of(self.network)) if offset else {}

    def shifted(self, offset: Weights) -> nn.Module:
        """Return a new network ``phi_0 + offset`` that shares the frozen parameters."""
        start = self.weights_of(self.network)
        offset = self.aligned(offset)
        replacements = {
            id(p): nn.Parameter(p.detach(), requires_grad=False) for p in self.network.parameters()
        }
        for key, p in start.items():
            replacements[id(p)] = nn.Parameter(p.detach() + offset.get(key, 0))
        return copy.deepcopy(self.network, replacements).eval()

    @property
    def pass_rows(self) -> int:
        """The most rows in one pass, which bounds the memory of activations."""
        return 1024 if isinstance(self.network, ResidualMap) else rows_a_pass(self.device)

    def source(self, X: Inputs) -> Source:
        """Wrap checked input."""
        dtype = next((p.dtype for p in self.network.parameters()), torch.float32)
        if self.preprocess is None:
            return ArraySource(np.asarray(X), self.device, dtype)
        pictures = as_pictures(list(X))
        reading = Reading.of(self.embedder)
        return ImageSource(pictures, self.preprocess, reading, self.device, dtype)

    def outputs(
        self, network: nn.Module, source: Source, rows: np.ndarray | None = None
    ) -> Iterator[Tensor]:
        """Run `network` over `source`, or some `rows` of it, without gradients."""
        return outputs_for(network, in_passes(source, self.pass_rows, rows))

    def frozen_outputs(self, X: Inputs) -> tuple[Cut, Iterator[Tensor]] | None:
        """Return the cut before the trainable blocks and the output there, if there is a cut."""
        count = self.trainable_blocks
        if count is None:
            return None
        if self.embedder is not None:
            return frozen_outputs_of(self.embedder, count, self.device, X)
        source = self.source(X)
        cut = find_cut(self.network, count, next(source.read([np.arange(min(2, len(source)))])))
        return None if cut is None else (cut, self.outputs(Front(self.network, count), source))

    def features(self, network: nn.Module, X: Inputs) -> Iterator[Tensor]:
        """Yield the output of phi_0 or of a copy, by way of an embedder's engine if that helps."""
        frozen = None if self.embedder is None else self.frozen_outputs(X)
        if frozen is None:
            return self.outputs(network, self.source(X))
        cut, hidden = frozen
        return outputs_for(Back(network, cut), hidden)
