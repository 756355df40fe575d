"""A copy of a transformer's last blocks, which runs beside them on the same input.

The blocks before them run once. So a third of the blocks cost a third more, and the frozen
features, on which zero-shot and every earlier figure rest, stay exactly as they were.
"""

import copy
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from skcl._compute import running_exactly, view_of
from skcl._training import UNSUITED, blocks_of, is_same_output, keys_of
from skcl.embedding._encoder import Encoder
from skcl.embedding._tokens import Tap, collecting

_NOT_A_VIT = (
    "Only a plain vision transformer can be adapted, such as clip, siglip2 or "
    "facebook/dinov2-small, and this encoder is not one. To take another, use skcl refit --encoder."
)
_MOST_BLOCKS = 4

# Where the thread that is running a `WithBranch` collects the input of the last blocks.
_BRANCH_INPUTS: ContextVar[list[Tensor]] = ContextVar("branch inputs")


class _Call(NamedTuple):
    """What a network gives one of its blocks besides the tokens, such as their positions."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


def _tokens_in(output: Tensor | Sequence[Tensor]) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


class Branch(nn.Module):
    """From tokens (n, n_tokens, width) to the standardised mean and maximum of their output."""

    mean: Tensor
    spread: Tensor

    def __init__(self, blocks: Sequence[nn.Module], calls: Sequence[_Call], like: Tensor) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(map(copy.deepcopy, blocks))
        self.calls = calls
        self.tap = Tap()
        self.width = like.shape[-1]
        self.register_buffer("mean", like.new_zeros(2 * self.width))
        self.register_buffer("spread", like.new_ones(2 * self.width))
        self.training = False

    def weights(self) -> dict[str, Tensor]:
        """Return the blocks' parameters, under names that rest on their present values."""
        parameters = list(self.blocks.parameters())
        return dict(zip(keys_of(parameters), parameters, strict=True))

    def through_blocks(self, tokens: Tensor) -> Tensor:
        for block, call in zip(self.blocks, self.calls, strict=True):
            tokens = _tokens_in(block(tokens, *call.args, **call.kwargs))
        return tokens

    def takes_any_tokens(self, tokens: Tensor) -> bool:
        """Say whether each token carries its own position, so that some may be left out."""
        order = [0, *range(tokens.shape[1] - 1, 0, -1)]
        with running_exactly(tokens.device):
            expected = self.through_blocks(tokens)[:, order]
            try:
                self.through_blocks(tokens[:, :2])
            except UNSUITED:
                return False
            return is_same_output(self.through_blocks(tokens[:, order]), expected)

    def forward(self, tokens: Tensor) -> Tensor:
        # Saved models hold features that were pooled so, which must therefore never change.
        tokens = self.tap(self.through_blocks(tokens))
        tokens = nn.functional.layer_norm(tokens.float(), (self.width,))
        pooled = torch.cat([tokens.mean(dim=1), tokens.amax(dim=1)], dim=1)
        return (pooled - self.mean) / self.spread


def _watched(network: nn.Module, pixels: Tensor) -> list[tuple[Tensor, _Call, Tensor]]:
    """Run `network`, and return the input, the call and the output of each of its blocks."""
    view = view_of(network)  # whose hooks go when it does
    seen = []

    def note(block: nn.Module, args: tuple[Any, ...], kwargs: Any, output: Any) -> None:
        seen.append((args[0], _Call(args[1:], kwargs), _tokens_in(output)))

    for block in blocks_of(view):
        block.register_forward_hook(note, with_kwargs=True)
    with running_exactly(pixels.device):
        view(pixels)
    return seen


def new_branch(encoder: Encoder, n_blocks: int | None = None) -> Branch:
    """Copy the last blocks of `encoder`: by default a third of them, and at most four.

    Families call their blocks in different ways. So the calls are taken from a run on one image,
    and the copy must then give what the blocks themselves do for several.
    """
    with torch.inference_mode(False):
        pixels = encoder.probe_pixels.to(encoder.device)
        try:
            blocks = blocks_of(encoder.network)
            n_blocks = n_blocks or min(max(1, len(blocks) // 3), _MOST_BLOCKS)
            calls = [call for _, call, _ in _watched(encoder.network, pixels[:1])]
            inputs, _, outputs = zip(*_watched(encoder.network, pixels), strict=True)
            branch = Branch(blocks[-n_blocks:], calls[-n_blocks:], like=outputs[-1])
            with running_exactly(encoder.device):
                agrees = is_same_output(branch.through_blocks(inputs[-n_blocks]), outputs[-1])
        except UNSUITED as error:
            raise ValueError(_NOT_A_VIT) from error
    shape = outputs[-1].shape
    are_tokens = len(shape) == 3 and shape[0] == len(pixels)
    if not (agrees and are_tokens and all(tokens.shape == shape for tokens in inputs)):
        raise ValueError(_NOT_A_VIT)
    return branch


def _pass_to_branch(block: nn.Module, args: tuple[Tensor, ...]) -> None:
    _BRANCH_INPUTS.get().append(args[0])


class WithBranch(nn.Module):
    """Gives the features of `network`, and after them those of `branch`."""

    def __init__(self, network: nn.Module, branch: Branch) -> None:
        super().__init__()
        self.network = view_of(network)
        blocks_of(self.network)[-len(branch.blocks)].register_forward_pre_hook(_pass_to_branch)
        self.branch = branch
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        with collecting(_BRANCH_INPUTS) as inputs:
            frozen = self.network(pixels)
        return torch.cat([frozen.float(), self.branch(inputs[0])], dim=1)
