"""How much each place in an image adds to a score that is made from its features.

A token's influence is the score's gradient there, times how the token differs from the image's mean
token. Inner layers and an adapted part pool their tokens at once, so their gradient costs nothing.
So does the final feature of a convolutional network. A transformer's is a class token, whose
gradient is followed back through the last quarter of the blocks.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skcl._compute import full_precision, running_exactly, running_network, view_of
from skcl._core import to_numpy
from skcl._training import UNSUITED, blocks_of
from skcl.embedding._branch import WithBranch
from skcl.embedding._encoder import Encoder, first_line
from skcl.embedding._layers import WithLayers
from skcl.embedding._tokens import TOKENS, Tokens, Window, collect, collecting, windows_in

_DEPTH = 0.75  # of a transformer, at which its final feature is traced


def _watched(tokens: Tensor, window: Window) -> Tensor:
    """Start the gradient's way at `tokens`. The copy is for what the network does in place."""
    start = tokens.detach().requires_grad_()
    collect(start, window)
    return start.clone()


def _watch_output(window: Window, module: nn.Module, inputs: object, output: Tensor) -> Tensor:
    return _watched(output, window)


def _watch_input(window: Window, module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return _watched(inputs[0], window), *inputs[1:]


def _last_map_in(tower: nn.Module, network: nn.Module, pixels: Tensor) -> nn.Module | None:
    """Return the module that gives a convolutional tower's last map, or None for a transformer."""
    with_places: list[tuple[nn.Module, int]] = []

    def note(module: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim > 2 and min(output.shape[1:]) > 1:
            with_places.append((module, output.ndim))

    with ExitStack() as hooks, running_exactly(pixels.device):
        for module in tower.modules():
            hooks.enter_context(module.register_forward_hook(note))
        network(pixels)
    module, n_dimensions = with_places[-1]
    return module if n_dimensions == 4 else None


def _watching(network: nn.Module, pixels: Tensor) -> nn.Module:
    """Return a view of `network` that collects all the tokens on which its output rests."""
    network = view_of(network)
    frozen = network.network if isinstance(network, WithBranch) else network
    windows = windows_in(frozen, pixels.shape[1:])
    towers = {one: one.tower if isinstance(one, WithLayers) else one for one in windows}
    last_maps = {one: _last_map_in(tower, network, pixels) for one, tower in towers.items()}
    for one, window in windows.items():
        ends = [last_maps[one], one.tap if isinstance(one, WithLayers) else None]
        if isinstance(network, WithBranch) and blocks_of(frozen)[0] in one.modules():
            ends.append(network.branch.tap)
        for module in ends:
            if module is not None:
                module.register_forward_hook(partial(_watch_output, window))
        if last_maps[one] is None:
            blocks = blocks_of(one)
            first = blocks[int(_DEPTH * len(blocks))]
            first.register_forward_pre_hook(partial(_watch_input, window))
    return network


@dataclass(frozen=True)
class Trace:
    """A batch's features, which can be followed back to its tokens."""

    features: Tensor  # (n, n_features)
    tokens: Sequence[Tokens]

    def influences(self, scores: Tensor) -> list[tuple[np.ndarray, Window]]:
        """Return (n, height, width) for each set of tokens, given a score for each image."""
        starts = [tokens.values for tokens in self.tokens]
        gradients = torch.autograd.grad(scores.sum(), starts, materialize_grads=True)
        influences = []
        for tokens, gradient in zip(self.tokens, gradients, strict=True):
            values = tokens.as_map().detach()
            differences = values - values.mean(dim=(2, 3), keepdim=True)
            influence = (tokens.as_map(gradient) * differences).sum(dim=1)
            influences.append((to_numpy(influence), tokens.window))
        return influences


class Tracer:
    """Runs a `network` that takes the pixels of an encoder."""

    def __init__(self, encoder: Encoder, network: nn.Module) -> None:
        self._device = encoder.device
        try:
            with torch.inference_mode(False):
                self._network = _watching(network, encoder.probe_pixels[:1].to(self._device))
            with self.tracing(encoder.probe_pixels[:2]) as trace:
                shapes = [one.shape for one, _ in trace.influences(trace.features.square().sum(1))]
            if any(shape[0] != 2 or 0 in shape for shape in shapes):
                raise ValueError("its tokens lie on no grid")
        except UNSUITED as error:
            raise ValueError(f"This encoder gives no heat maps: {first_line(error)}.") from error

    @contextmanager
    def tracing(self, pixels: Tensor) -> Iterator[Trace]:
        """Yield the trace of a batch. Its scores must be computed within the block."""
        exactly = full_precision(cudnn=self._device.type == "cuda")
        with running_network(), torch.inference_mode(False), torch.enable_grad(), exactly:
            with collecting(TOKENS) as tokens:
                features = self._network(pixels.to(self._device, torch.float32))
            yield Trace(features.flatten(1), tokens)
