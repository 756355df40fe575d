"""Two networks that take their pixels as the channels of one input."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor, nn

from skcl.embedding._encoder import Encoder
from skcl.runtime import stacked


@dataclass(frozen=True)
class ForEach:
    """The preprocessing of `SideBySide`."""

    encoders: Sequence[Encoder]

    def __call__(self, image: Image.Image) -> Tensor:
        each = [encoder.preprocess(image).numpy() for encoder in self.encoders]
        return torch.from_numpy(stacked(each))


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
