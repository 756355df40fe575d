"""An encoder's preprocessing, restated for Pillow and NumPy alone.

Each library describes its steps in terms of its own, so the description is found by trying.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image

from skcl.embedding import Encoder

_LEVELS_APART = 0.5  # mean, of 255. Libraries round differently; another resizing is off by tens


def _resized_like_torch(image: Image.Image, size: tuple[int, int], resample: int) -> np.ndarray:
    """Torch has Pillow's filters with weights of 16 bits, which moves a few pixels by a level."""
    pixels = np.asarray(image)
    for axis, new in ((1, size[0]), (0, size[1])):
        identity = Image.fromarray(np.eye(pixels.shape[axis], dtype=np.float32))
        weights = np.asarray(identity.resize((new, identity.height), resample), float)
        unit = 2 ** np.floor(np.log2(32767.5 / weights.max()))
        lines = [
            np.tensordot(pixels.take(w.nonzero()[0], axis), w[w != 0], (axis, 0))
            for w in np.rint(weights.T * unit) / unit
        ]
        pixels = np.floor(np.stack(lines, axis) + 0.5).clip(0, 255).astype(np.uint8)
    return pixels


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
    for extra, resample in product(range(max(width, height)), ("BICUBIC", "BILINEAR", "LANCZOS")):
        for rounding in ("down", "even"):
            yield Resizing(width, height, None, (width + extra, height + extra), resample, rounding)
            yield Resizing(width, height, max(width, height) + extra, None, resample, rounding)


def find_resizing(encoder: Encoder) -> Resizing:
    """Return the resizing that gives the encoder's own pixels for images of noise."""
    height, width = encoder.probe_pixels.shape[2:]
    (black, white), random, pairs = black_and_white(encoder), np.random.default_rng(0), []
    for wider in range(1, 9):  # so that the margins of a crop are odd in several ways
        shape = (height + 3, width + 3 + wider, 3)
        image = Image.fromarray(random.integers(0, 256, shape, np.uint8))
        theirs = encoder.preprocess(image).permute(1, 2, 0).numpy()
        pairs.append((image, 255 * (theirs - black) / (white - black)))

    def errors(resizing: Resizing) -> Iterator[float]:
        return (np.abs(resizing(image) - theirs).mean() for image, theirs in pairs)

    for found in _candidates(width, height):
        if all(error < _LEVELS_APART for error in errors(found)):
            return min(found, replace(found, arithmetic="torch"), key=lambda r: sum(errors(r)))
    raise ValueError(
        "The encoder's preprocessing is more than a resize and a crop. Export the model from "
        'features, with inputs="features" (--from features).'
    )
