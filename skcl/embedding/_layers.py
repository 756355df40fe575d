"""Features of an encoder's inner blocks, which the same pass gives beside its final one.

The last layer keeps what pretraining needed. Scratches on steel or stained cells show earlier.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from skcl._compute import running_network
from skcl._core import check_integer
from skcl.embedding._encoder import Encoder, first_line
from skcl.embedding._tokens import Tap

Layers: TypeAlias = Sequence[int] | str | None

# Saved models hold features that were made by these, so they must never change.
_AUTO_DEPTHS = (0.25, 0.5, 0.75)
_MOST_COLUMNS = 1024


class Tower(nn.Module):
    """A network from pixels to features that can also show what each of its blocks gave."""

    # The output that counts as layer 1 in an identity, and under ``layer_offset=1``.
    assumed_first_block = 0

    def with_blocks(self, pixels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """Return the features, and inner outputs: each is tokens (n, n_tokens, width) or a map."""
        raise NotImplementedError

    def first_block(self, pixels: Tensor) -> int:
        """Return which inner output is that of the first block. An embedding may come before it."""
        return 0


def _pooled(output: Tensor) -> Tensor:
    """Return the mean and the spread of layer-normalised tokens: (n, 2 width), of length one."""
    tokens = output.flatten(2).transpose(1, 2) if output.ndim == 4 else output
    tokens = nn.functional.layer_norm(tokens.float(), tokens.shape[-1:])
    mean = tokens.mean(dim=1, keepdim=True)
    spread = (tokens - mean).square().mean(dim=1).sqrt()
    return torch.cat([mean[:, 0], spread], dim=1) / tokens.shape[-1] ** 0.5


class WithLayers(nn.Module):
    """Appends the pooled blocks. Past 1,024 columns, they are cut into pieces that are added up.

    With a fixed random sign for each column, that is a projection which keeps distances on average.
    """

    signs: Tensor

    def __init__(self, tower: Tower, chosen: Sequence[int], n_columns: int) -> None:
        super().__init__()
        self.tower = tower
        self.chosen = chosen
        self.tap = Tap()
        self.width = min(n_columns, _MOST_COLUMNS)
        signs = np.random.RandomState(0).choice([-1.0, 1.0], n_columns)
        self.register_buffer("signs", torch.tensor(signs).float(), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        final, outputs = self.tower.with_blocks(pixels)
        inner = torch.cat([_pooled(self.tap(outputs[index])) for index in self.chosen], dim=1)
        if len(self.signs) > self.width:
            padded = nn.functional.pad(inner * self.signs, (0, -len(self.signs) % self.width))
            inner = padded.unflatten(1, (-1, self.width)).sum(dim=1)
        return torch.cat([final.float(), inner], dim=1)


def check_layers(layers: Layers) -> Layers:
    """Return "auto", or else the numbers of the blocks as a sorted tuple, which may be empty."""
    if layers is None:
        return ()
    if isinstance(layers, str) and layers == "auto":
        return layers
    what = 'Each of layers, unless that is "auto" or None,'
    return tuple(sorted({check_integer(what, block) for block in np.ravel(layers).tolist()}))


def with_layers(encoder: Encoder, blocks: Any, offset: int) -> Encoder:
    """Return an encoder of the same weights that appends `blocks`, as `check_layers` gives them."""
    tower: Any = encoder.network
    pixels = encoder.probe_pixels[:1].to(encoder.device)
    with running_network(), torch.no_grad():
        try:
            final, outputs = tower.with_blocks(pixels)
            widths = [_pooled(output).shape[1] for output in outputs]
        except (AttributeError, TypeError, ValueError) as error:
            if blocks == "auto":
                return encoder
            raise ValueError(f"This encoder shows no inner layers: {first_line(error)}.") from error
        first = tower.assumed_first_block if offset else tower.first_block(pixels)

    n_blocks = len(outputs) - first
    if blocks == "auto":
        blocks = sorted({round(depth * n_blocks) for depth in _AUTO_DEPTHS} - {0})
    if not blocks:
        return encoder
    if max(blocks) > n_blocks:
        raise ValueError(f"The encoder has {n_blocks} blocks, so no layer {max(blocks)}.")

    chosen = [first + block - 1 for block in blocks]
    with torch.inference_mode(False):
        network = WithLayers(tower, chosen, sum(widths[index] for index in chosen))
        network.eval().to(encoder.device)
    # Named so, the same features have the same identity under either offset.
    numbers = [index - tower.assumed_first_block + 1 for index in chosen]
    settings = encoder.settings | {"layers": numbers}
    return replace(
        encoder, network=network, settings=settings, parts=(final.shape[1], network.width)
    )
