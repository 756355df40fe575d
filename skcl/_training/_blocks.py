"""Cutting a transformer in two, so that its frozen part can run once an image."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skcl._compute import running_exactly, to_tensor, view_of

_ROUNDING = 2e-5  # relative distance between two ways to the same output in float32
UNSUITED = (RuntimeError, TypeError, IndexError, ValueError, AttributeError)


class _Reached(Exception):
    """Carries the input of the first trainable block out of a forward pass."""


def _stack_name(network: nn.Module) -> str:
    """Return the name of the largest run of modules of one class."""
    sizes = {
        name: sum(parameter.numel() for parameter in module.parameters())
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList | nn.Sequential) and len(set(map(type, module))) == 1
    }
    if not any(sizes.values()):
        raise ValueError(
            "trainable_blocks needs a transformer, and this backbone has no list of like blocks. "
            "Use trainable_blocks=None."
        )
    return max(sizes, key=sizes.__getitem__)


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """Return a transformer's blocks, in order."""
    return list(network.get_submodule(_stack_name(network)).children())


def last_blocks(network: nn.Module, count: int) -> Iterator[nn.Parameter]:
    """Yield the parameters of the last `count` blocks."""
    blocks = blocks_of(network)
    if count > len(blocks):
        raise ValueError(f"trainable_blocks={count}, but the backbone has {len(blocks)} blocks.")
    return (parameter for block in blocks[-count:] for parameter in block.parameters())


class Front(nn.Module):
    """Runs `network` as far as its last `count` blocks. A row's state there is one vector."""

    def __init__(self, network: nn.Module, count: int) -> None:
        super().__init__()
        self.network = view_of(network)
        self.training = False
        blocks_of(self.network)[-count].register_forward_pre_hook(self._stop)

    @staticmethod
    def _stop(block: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        raise _Reached(arguments[0])

    def hidden(self, inputs: Tensor) -> Tensor:
        """Return the input of the first trainable block, in the shape that it takes."""
        try:
            self.network(inputs)
        except _Reached as reached:
            return reached.args[0]
        raise ValueError("The network does not run its blocks.")

    def forward(self, inputs: Tensor) -> Tensor:
        return self.hidden(inputs).flatten(1)


def drop_patches(tokens: Tensor, share: float, random: np.random.RandomState) -> Tensor:
    """Keep each row's first token, and all but a random `share` of its others."""
    n_patches = tokens.shape[1] - 1
    n_kept = max(1, round((1 - share) * n_patches))
    kept = [[0, *(1 + random.permutation(n_patches)[:n_kept])] for _ in tokens]
    index = to_tensor(np.array(kept), tokens.device, torch.int64)
    return tokens.take_along_dim(index[:, :, None], 1)


def is_same_output(output: Tensor, expected: Tensor) -> bool:
    """Say whether two ways through a network agree, up to rounding."""
    same_shape = output.shape == expected.shape
    return same_shape and bool((output - expected).norm() <= _ROUNDING * expected.norm())


@dataclass(frozen=True, eq=False)
class Cut:
    """Where a network comes apart, and what the part after it need not compute."""

    count: int  # of blocks after the cut
    blank: Tensor  # one input of zeros
    shape: torch.Size  # of one row's hidden state, such as (n_tokens, width)
    first_token_only: tuple[str, ...] = ()  # the last block's layers whose other tokens go unused
    any_order: bool = False  # the tokens after the first are a set: each carries its own position

    def drop_patches(self, flat: Tensor, share: float, random: np.random.RandomState) -> Tensor:
        """As the function `drop_patches`, for the output of `Front`."""
        if not self.any_order:
            raise ValueError(
                "patch_dropout needs blocks that take their tokens in any order, as a plain "
                "ViT's do. Use patch_dropout=0 with this backbone."
            )
        return drop_patches(flat.unflatten(1, self.shape), share, random).flatten(1)


class Back(nn.Module):
    """Runs the rest of `network` on the output of `Front`, sharing its parameters.

    Models differ in what comes before and after the blocks, so the model's own forward pass is
    used: it runs on a blank input, without the earlier blocks, and the hidden state is swapped in.
    """

    def __init__(self, network: nn.Module, cut: Cut) -> None:
        super().__init__()
        self.network = view_of(network)
        self.cut = cut
        blocks: Any = self.network.get_submodule(_stack_name(network))
        del blocks[: -cut.count]
        self.blocks = list(blocks.children())

    def forward(self, flat: Tensor) -> Tensor:
        hidden = flat.unflatten(1, (-1, *self.cut.shape[1:]))

        def for_every_token(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
            return output.expand(-1, hidden.shape[1], -1)

        with ExitStack() as hooks:
            add = hooks.enter_context
            add(self.blocks[0].register_forward_pre_hook(lambda _, given: (hidden, *given[1:])))
            for layer in map(self.blocks[-1].get_submodule, self.cut.first_token_only):
                add(layer.register_forward_pre_hook(lambda _, given: (given[0][:, :1], *given[1:])))
                add(layer.register_forward_hook(for_every_token))
            return self.network(self.cut.blank)


def find_cut(network: nn.Module, count: int, example: Tensor) -> Cut | None:
    """Return the cut before the last `count` blocks, or None if it changes the network's output.

    Where the feature is the class token, most of the last block's work is never read. Each of its
    layers is tried on that token alone, which needs no knowledge of the architecture.
    """
    with running_exactly(example.device):
        try:
            hidden = Front(network, count).hidden(example)
            whole = network(example)
        except UNSUITED:
            return None

        def agrees(cut: Cut, hidden: Tensor = hidden) -> bool:
            try:
                output = Back(network, cut)(hidden.flatten(1))
            except UNSUITED:
                return False
            return is_same_output(output, whole)

        cut = Cut(count, torch.zeros_like(example[:1]), hidden.shape[1:])
        if not agrees(cut):
            return None
        for name, layer in blocks_of(network)[-1].named_modules():
            inside = any(name.startswith(f"{outer}.") for outer in cut.first_token_only)
            if name and not inside and any(p.ndim > 1 for p in layer.parameters()):
                trial = replace(cut, first_token_only=(*cut.first_token_only, name))
                cut = trial if agrees(trial) else cut
        reordered = torch.cat([hidden[:, :1], hidden[:, 1:].flip(1)], 1)
        return replace(cut, any_order=hidden.ndim == 3 and agrees(cut, reordered))
