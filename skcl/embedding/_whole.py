"""Showing an encoder all of an image, stretched to the size of its input.

Most published preprocessing crops the middle. That suits a photo of one object, and hides half of a
wide leaf or a defect at the edge of a part.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skcl._core import check_choice
from skcl.embedding._encoder import Encoder
from skcl.embedding._resizing import stretches

RESIZES = ("whole", "published")


@dataclass(frozen=True, eq=False)
class _Stretch:
    """Resizes to `size`, and gives each colour the values that the encoder's own steps give it."""

    size: tuple[int, int]  # width and height
    black: np.ndarray  # (n_channels,)
    per_level: np.ndarray  # (3, n_channels): what one more level of red, green or blue adds

    def __call__(self, image: Image.Image) -> Tensor:
        # Saved models hold features that were made with this filter, so it must never change.
        pixels = np.asarray(image.resize(self.size, Image.Resampling.BICUBIC), np.float32)
        return torch.from_numpy(pixels @ self.per_level + self.black).permute(2, 0, 1)


@lru_cache(maxsize=4)
def _seeing_whole(encoder: Encoder) -> Encoder:
    if stretches(encoder):
        return encoder
    height, width = encoder.probe_pixels.shape[2:]
    black, *primaries = (
        encoder.preprocess(Image.new("RGB", (64, 64), colour)).numpy()[:, 0, 0]
        for colour in ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255))
    )
    stretch = _Stretch((width, height), black, (np.array(primaries) - black) / 255)
    return replace(encoder, preprocess=stretch, settings=encoder.settings | {"resize": "whole"})


def with_resize(encoder: Encoder, resize: str | None) -> Encoder:
    """Return an encoder of the same weights that prepares images as `resize` says."""
    whole = check_choice("resize", resize, (*RESIZES, None)) == "whole"
    return _seeing_whole(encoder) if whole else encoder
