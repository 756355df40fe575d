"""Restating an encoder's preprocessing, so that it can be done without its library.

Each library describes its steps in terms of its own, so the description is found by trying.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skcl.embedding._encoder import Encoder
from skcl.runtime import Preparation, Resizing

RESIZES = ("whole", "published")

_LEVELS_APART = 0.5  # mean, of 255. Libraries round differently; another resizing is off by tens
_FILTERS = ("BICUBIC", "BILINEAR", "LANCZOS")

_Example = tuple[Image.Image, np.ndarray]  # an image, and the encoder's own pixels for it


def _values_for(encoder: Encoder, colour: str) -> np.ndarray:
    return encoder.preprocess(Image.new("RGB", (64, 64), colour)).numpy()[:, 0, 0]


def black_and_white(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Return the value that the network takes for 0 and for 255, in each channel."""
    return _values_for(encoder, "black"), _values_for(encoder, "white")


def _colours_of(encoder: Encoder) -> list[list[float]]:
    return [_values_for(encoder, name).tolist() for name in ("#000", "#f00", "#0f0", "#00f")]


def _examples(encoder: Encoder, sizes: Iterable[tuple[int, int]]) -> list[_Example]:
    """Return images of noise, each with the encoder's own pixels for it, from 0 to 255."""
    black, white = black_and_white(encoder)
    random = np.random.default_rng(0)
    examples = []
    for width, height in sizes:
        image = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        values = encoder.preprocess(image).permute(1, 2, 0).numpy()
        examples.append((image, 255 * (values - black) / (white - black)))
    return examples


def _errors(resizing: Resizing, examples: list[_Example]) -> Iterator[np.ndarray]:
    return (np.abs(resizing(image) - expected) for image, expected in examples)


def _matches(resizing: Resizing, examples: list[_Example]) -> bool:
    return all(error.mean() < _LEVELS_APART for error in _errors(resizing, examples))


def _candidates(width: int, height: int) -> Iterator[Resizing]:
    longer = max(width, height)
    for extra, resample, rounding in product(range(longer), _FILTERS, ("down", "even")):
        yield Resizing(width, height, None, (width + extra, height + extra), resample, rounding)
        yield Resizing(width, height, longer + extra, None, resample, rounding)


def find_resizing(encoder: Encoder) -> Resizing | None:
    """Return the resizing that gives the encoder's own pixels, up to rounding, if there is one."""
    channels, height, width = encoder.input_shape
    if channels != 3:
        return None
    # So many that the margins of a crop are odd in several ways.
    examples = _examples(encoder, [(width + wider, height + 3) for wider in range(4, 12)])

    def total_error(resizing: Resizing) -> float:
        return sum(error.mean() for error in _errors(resizing, examples))

    for resizing in _candidates(width, height):
        if _matches(resizing, examples):
            if resizing.resample == "LANCZOS":  # which only Pillow has
                return resizing
            return min(resizing, replace(resizing, arithmetic="torch"), key=total_error)
    return None


def exact_preparation(encoder: Encoder) -> Preparation | None:
    """Return one whose every pixel is the encoder's own, for small, large, wide and tall images."""
    resizing = find_resizing(encoder)
    if resizing is None:
        return None
    w = resizing.width
    h = resizing.height
    sizes = (w, h), (w // 3 + 1, h // 2), (3 * w + 1, 2 * h), (w + 5, 3 * h + 2), (w, 2 * h + 1)
    is_exact = all(error.max() < 0.01 for error in _errors(resizing, _examples(encoder, sizes)))
    return Preparation(resizing, _colours_of(encoder)) if is_exact else None


def _as_tensor(preparation: Preparation, image: Image.Image) -> Tensor:
    return torch.from_numpy(preparation(image))


def seeing_whole(encoder: Encoder) -> Encoder:
    """Return an encoder of the same weights that stretches all of each image to its input.

    Most published preprocessing crops the middle. That suits a photo of one object, and hides half
    of a wide leaf or a defect at the edge of a part.
    """
    channels, height, width = encoder.input_shape
    stretching = partial(Resizing, width, height, None, (width, height))
    if channels == 3:
        wide = _examples(encoder, [(2 * width, height + 3)])
        if any(_matches(stretching(resample), wide) for resample in _FILTERS):
            return encoder  # it never cropped
    # Saved models hold features that were made with this filter, so it must never change.
    preprocess = partial(_as_tensor, Preparation(stretching("BICUBIC"), _colours_of(encoder)))
    return replace(encoder, preprocess=preprocess, settings=encoder.settings | {"resize": "whole"})
