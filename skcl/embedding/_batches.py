"""Running a network on batches that fit the memory of a GPU."""

import numpy as np
import torch
from torch import Tensor

from skcl.runtime import Run


class FittingBatches:
    """Halves the batch whenever the GPU runs out of memory, and stays at the size that fitted."""

    def __init__(self) -> None:
        self._most: int | None = None

    def run(self, run: Run, pixels: Tensor) -> np.ndarray:
        """Return what ``run(pixels)`` would."""
        features = []
        while len(pixels):
            batch = pixels[: self._most]
            try:
                features.append(run(batch))
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise torch.OutOfMemoryError(
                        "The GPU is out of memory, even for one image at a time. Free some of it, "
                        'or use device="cpu" (--device cpu).'
                    ) from error
                # The next try is outside this block, in which the error still holds the tensors.
                self._most = len(batch) // 2
            else:
                pixels = pixels[len(batch) :]
        return np.concatenate(features)
