"""The tokens that an encoder pools, and where in an image each of them lies."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image
from torch import Tensor, nn

from skcl.embedding._encoder import Encoder
from skcl.embedding._side_by_side import SideBySide

T = TypeVar("T")

_RAMP_SIDE = 128  # the shorter one

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of an image


class Tap(nn.Identity):
    """Marks tokens that are about to be pooled. A hook on it sees them."""


class Window(NamedTuple):
    """The part of the preprocessed pixels that one network takes. A pair of encoders has two."""

    channel: int
    height: int
    width: int


class Tokens(NamedTuple):
    values: Tensor  # (n, n_tokens, n_channels), or a map
    window: Window

    def as_map(self, values: Tensor | None = None) -> Tensor:
        """Return these, or other `values` of their shape, as (n, n_channels, height, width).

        A class token and registers come before the patches, and have no place.
        """
        values = self.values if values is None else values
        if values.ndim == 4:
            has_channels_last = values.shape[1] == values.shape[2] != values.shape[3]
            return values.permute(0, 3, 1, 2) if has_channels_last else values
        _, height, width = self.window
        n_rows = math.isqrt(values.shape[1] * height // width)
        n_columns = n_rows * width // height
        return values[:, -n_rows * n_columns :].transpose(1, 2).unflatten(2, (n_rows, n_columns))


TOKENS: ContextVar[list[Tokens]] = ContextVar("tokens")  # to which `collect` adds


@contextmanager
def collecting(variable: ContextVar[list[T]]) -> Iterator[list[T]]:
    """Give `variable` a list for hooks to fill in this thread. Others may run the same network."""
    collected: list[T] = []
    mark = variable.set(collected)
    try:
        yield collected
    finally:
        variable.reset(mark)


def collect(values: Tensor, window: Window) -> None:
    TOKENS.get().append(Tokens(values, window))


def windows_in(network: nn.Module, input_shape: tuple[int, ...]) -> dict[nn.Module, Window]:
    """Return each of the one or two networks in `network`, with its part of the input."""
    for module in network.modules():
        if isinstance(module, SideBySide):
            first, second = module.shapes
            return {
                module.first: Window(0, *first[1:]),
                module.second: Window(first[0], *second[1:]),
            }
    return {network: Window(0, *input_shape[1:])}


def seen_box(encoder: Encoder, window: Window, aspect: float) -> Box:
    """Return what a `window` shows of an image that is `aspect` times as wide as it is high.

    Libraries resize, crop and pad in ways of their own. So the preprocessing is given ramps from
    black to white, and each pixel's shade then says where it came from.
    """
    width, height = (round(_RAMP_SIDE * max(1, side)) for side in (aspect, 1 / aspect))

    def shades(share: np.ndarray | float) -> np.ndarray:
        grey = np.broadcast_to(np.rint(255 * share), (height, width)).astype(np.uint8)
        pixels = encoder.preprocess(Image.fromarray(grey).convert("RGB"))
        return pixels[window.channel, : window.height, : window.width].numpy()

    black, white = shades(0), shades(1)
    rows, columns = np.nonzero(np.abs(white - black) > np.abs(white - black).max() / 2)

    def ends(ramp: np.ndarray, places: np.ndarray) -> tuple[float, float]:
        came_from = (shades(ramp) - black)[rows, columns] / (white - black)[rows, columns]
        slope, start = np.polyfit(places, came_from, 1)
        return float(start), float(start + slope)

    left, right = ends((np.arange(width) + 0.5) / width, (columns + 0.5) / window.width)
    top, bottom = ends((np.arange(height)[:, None] + 0.5) / height, (rows + 0.5) / window.height)
    return left, top, right, bottom
