"""Two networks that take their pixels as the channels of one input."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from skcl.embedding._encoder import Encoder


def stacked(steps: Sequence[Callable[[Image.Image], Tensor]], image: Image.Image) -> Tensor:
    """Return each encoder's own pixels as further channels, with the smaller ones padded."""
    each = [preprocess(image) for preprocess in steps]
    _, height, width = np.max([pixels.shape for pixels in each], axis=0)
    margins = ((0, width - pixels.shape[2], 0, height - pixels.shape[1]) for pixels in each)
    return torch.cat(list(map(nn.functional.pad, each, margins)))


class SideBySide(nn.Module):
    def __init__(self, encoders: Sequence[Encoder]) -> None:
        super().__init__()
        # Not a list of modules, which would be taken for the blocks of a transformer.
        self.first, self.second = (encoder.network for encoder in encoders)
        self.shapes = [tuple(encoder.input_shape) for encoder in encoders]
        self.training = False

    def forward(self, pixels: Tensor) -> Tensor:
        stacks = pixels.split([shape[0] for shape in self.shapes], dim=1)
        features = []
        for network, stack, shape in zip(
            (self.first, self.second), stacks, self.shapes, strict=True
        ):
            _, height, width = shape
            features.append(network(stack[..., :height, :width]).float())
        return torch.cat(features, dim=1)
