"""An encoder's preprocessing without its library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image


def _bilinear(x: np.ndarray) -> np.ndarray:
    return (1 - x).clip(min=0)


def _bicubic(x: np.ndarray) -> np.ndarray:
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.select([x < 1, x < 2], [near, far])


_FILTERS = {"BILINEAR": (_bilinear, 1), "BICUBIC": (_bicubic, 2)}  # each with its reach


def _rows_resampled(pixels: np.ndarray, n_new: int, resample: str) -> np.ndarray:
    """Torch has Pillow's filters with weights of 16 bits, which moves a few pixels by a level."""
    weight_at, reach = _FILTERS[resample]
    scale = len(pixels) / n_new
    spread = max(scale, 1)
    centres = (np.arange(n_new)[:, None] + 0.5) * scale
    firsts = np.floor(centres - reach * spread + 0.5).astype(int)
    sources = firsts + np.arange(int(2 * reach * spread) + 2)  # (n_new, n_taps)
    is_inside = (sources >= 0) & (sources < len(pixels))
    weights = weight_at(abs(sources + 0.5 - centres) / spread) * is_inside
    weights /= weights.sum(axis=1, keepdims=True)
    n_bits = min(int(np.log2(32767.5 / weights.max())), 22)
    whole = np.trunc(weights * 2**n_bits + np.copysign(0.5, weights)).astype(np.int32)
    sums = np.full((n_new, *pixels.shape[1:]), 2 ** (n_bits - 1), np.int32)
    for rows, factors in zip(sources.T, whole.T, strict=True):
        sums += pixels.take(rows, axis=0, mode="clip") * factors[:, None, None]
    return (sums >> n_bits).clip(0, 255).astype(np.uint8)


def _resized_like_torch(image: Image.Image, size: Sequence[int], resample: str) -> np.ndarray:
    columns = np.asarray(image.transpose(Image.Transpose.TRANSPOSE))
    narrowed = _rows_resampled(columns, size[0], resample).swapaxes(0, 1)
    return _rows_resampled(np.ascontiguousarray(narrowed), size[1], resample)


@dataclass(frozen=True)
class Resizing:
    """Resize, and then crop the middle to `width` by `height`. examples/exported.py explains it."""

    width: int
    height: int
    shorter_side: int | None
    stretch_to: tuple[int, int] | None
    resample: str
    margin_rounding: str = "down"
    arithmetic: str = "pillow"

    def __call__(self, image: Image.Image) -> np.ndarray:
        if self.shorter_side is not None:
            shorter = min(image.size)
            size: Any = [self.shorter_side * side // shorter for side in image.size]
        else:
            size = self.stretch_to
        if self.arithmetic == "torch":
            pixels = _resized_like_torch(image, size, self.resample)
        else:
            pixels = np.asarray(image.resize(size, Image.Resampling[self.resample]))
        rounded: Callable[[float], int] = round if self.margin_rounding == "even" else int
        left = rounded((size[0] - self.width) / 2)
        top = rounded((size[1] - self.height) / 2)
        return pixels[top : top + self.height, left : left + self.width]


@dataclass(frozen=True)
class Preparation:
    """Gives the pixels that a network takes, (n_channels, height, width)."""

    resizing: Resizing
    colours: Sequence[Sequence[float]]  # its values for black, and for full red, green and blue

    def __call__(self, image: Image.Image) -> np.ndarray:
        black, *primaries = np.asarray(self.colours, np.float32)
        per_level = (primaries - black) / 255  # (3, n_channels)
        return (self.resizing(image) @ per_level + black).transpose(2, 0, 1)


def stacked(each: Sequence[np.ndarray]) -> np.ndarray:
    """Return several networks' pixels as further channels, with the smaller ones padded."""
    _, height, width = np.max([pixels.shape for pixels in each], axis=0)
    margins = ([(0, 0), (0, height - one.shape[1]), (0, width - one.shape[2])] for one in each)
    return np.concatenate(list(map(np.pad, each, margins)))
