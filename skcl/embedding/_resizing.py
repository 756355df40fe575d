"""An encoder's preprocessing, restated so that it can be done without its library.

Each library describes its steps in terms of its own, so the description is found by trying.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

from skcl.embedding._encoder import Encoder

_LEVELS_APART = 0.5  # mean, of 255. Libraries round differently; another resizing is off by tens
_FILTERS = ("BICUBIC", "BILINEAR", "LANCZOS")
_Pair = tuple[Image.Image, np.ndarray]


def _resized_like_torch(image: Image.Image, size: tuple[int, int], resample: int) -> np.ndarray:
    """Torch has Pillow's filters with weights of 16 bits, which moves a few pixels by a level."""
    mode, pixels = Image.Resampling(resample).name.lower(), torch.from_numpy(np.array(image))
    resized = interpolate(pixels[None].permute(0, 3, 1, 2), size[::-1], mode=mode, antialias=True)
    return resized[0].permute(1, 2, 0).numpy()


@dataclass(frozen=True)
class Resizing:
    """Resize, and then crop the middle to `width` by `height`. docs/export.md has the rule."""

    width: int
    height: int
    shorter_side: int | None
    stretch_to: tuple[int, int] | None
    resample: str
    margin_rounding: str
    arithmetic: str = "pillow"

    def __call__(self, image: Image.Image) -> np.ndarray:
        size = self.stretch_to
        if size is None:
            side, shorter = int(self.shorter_side or 0), min(image.size)
            size = side * image.width // shorter, side * image.height // shorter
        rounded: Callable[[float], int] = round if self.margin_rounding == "even" else int
        left, top = rounded((size[0] - self.width) / 2), rounded((size[1] - self.height) / 2)
        resize = _resized_like_torch if self.arithmetic == "torch" else Image.Image.resize
        pixels = np.asarray(resize(image, size, Image.Resampling[self.resample]))
        return pixels[top : top + self.height, left : left + self.width]


def black_and_white(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Return the value that the network takes for 0 and for 255, in each channel."""
    black, white = (
        encoder.preprocess(Image.new("RGB", (64, 64), colour)).numpy()[:, 0, 0]
        for colour in ("black", "white")
    )
    return black, white


def _candidates(width: int, height: int) -> Iterator[Resizing]:
    for extra, resample in product(range(max(width, height)), _FILTERS):
        for rounding in ("down", "even"):
            yield Resizing(width, height, None, (width + extra, height + extra), resample, rounding)
            yield Resizing(width, height, max(width, height) + extra, None, resample, rounding)


def _noise(encoder: Encoder, sizes: Iterable[tuple[int, int]]) -> list[_Pair]:
    """Return images of noise, each with the encoder's own pixels for it, from 0 to 255."""
    (black, white), random, pairs = black_and_white(encoder), np.random.default_rng(0), []
    for width, height in sizes:
        image = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        theirs = encoder.preprocess(image).permute(1, 2, 0).numpy()
        pairs.append((image, 255 * (theirs - black) / (white - black)))
    return pairs


def stretches(encoder: Encoder) -> bool:
    """Say whether the encoder's own preprocessing stretches the whole image to its input."""
    channels, height, width = encoder.probe_pixels.shape[1:]
    if channels != 3:
        return False
    [(image, theirs)] = _noise(encoder, [(2 * width, height + 3)])
    stretched = (image.resize((width, height), Image.Resampling[name]) for name in _FILTERS)
    return any(np.abs(np.asarray(ours) - theirs).mean() < _LEVELS_APART for ours in stretched)


def find_resizing(encoder: Encoder) -> Resizing | None:
    """Return the resizing that gives the encoder's own pixels, up to rounding, if there is one."""
    channels, height, width = encoder.probe_pixels.shape[1:]
    if channels != 3:
        return None
    # So many that the margins of a crop are odd in several ways.
    pairs = _noise(encoder, ((width + 3 + wider, height + 3) for wider in range(1, 9)))

    def errors(resizing: Resizing) -> Iterator[float]:
        return (np.abs(resizing(image) - theirs).mean() for image, theirs in pairs)

    for found in _candidates(width, height):
        if all(error < _LEVELS_APART for error in errors(found)):
            if found.resample == "LANCZOS":  # which only Pillow has
                return found
            return min(found, replace(found, arithmetic="torch"), key=lambda r: sum(errors(r)))
    return None


def is_exact(resizing: Resizing, encoder: Encoder) -> bool:
    """Say whether every pixel is the encoder's own, for small, large, wide and tall images."""
    w, h = resizing.width, resizing.height
    sizes = (w, h), (w // 3 + 1, h // 2), (3 * w + 1, 2 * h), (w + 5, 3 * h + 2), (w, 2 * h + 1)
    pairs = _noise(encoder, sizes)
    return all(np.abs(resizing(image) - theirs).max() < 0.01 for image, theirs in pairs)
