"""Sources of training batches: arrays, image files, and activations spilled to disk."""

import contextlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from skcl._compute import running_exactly, to_tensor
from skcl._core import map_ahead, spans
from skcl._images import Picture, Reading


class Source(Protocol):
    """Rows that can be read in any order, a batch at a time."""

    def __len__(self) -> int: ...

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]: ...


@dataclass
class ArraySource:
    """The rows of an array."""

    X: np.ndarray
    device: torch.device
    dtype: torch.dtype

    def __len__(self) -> int:
        return len(self.X)

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        return (to_tensor(self.X[index], self.device, self.dtype) for index in batches)


@dataclass
class ImageSource:
    """Images, decoded when their batch is due."""

    pictures: Sequence[Picture]
    preprocess: Callable[[Image.Image], Tensor]
    reading: Reading
    device: torch.device
    dtype: torch.dtype

    def __len__(self) -> int:
        return len(self.pictures)

    def _pixels(self, index: int) -> Tensor:
        picture = self.pictures[index]
        if picture.known_digest is None:
            picture.read()  # its row will need the digest
        return self.preprocess(picture.pixels(self.reading))

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        lists = (index.tolist() for index in batches)
        for pixels in map_ahead(self._pixels, lists):
            yield torch.stack(pixels).to(self.device, self.dtype)


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # on a full disk, closing tries to write again
        file.close()


class SpilledSource:
    """Activations in an unnamed temporary file: 0.6 MB an image is too much to hold for ViT-B."""

    def __init__(self, parts: Iterable[Tensor]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._rows = 0
        weakref.finalize(self, _discard, self._file)
        for part in parts:
            self._like = part.new_empty((0, *part.shape[1:]))
            try:
                self._file.write(part.float().cpu().contiguous().numpy().data)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"Cannot keep the frozen blocks' output in {tempfile.gettempdir()}: "
                    f"{error.strerror}. Set TMPDIR to a disk with more room."
                ) from error
            self._rows += len(part)

    def __len__(self) -> int:
        return self._rows

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        for index in batches:
            values = np.empty((len(index), *self._like.shape[1:]), np.float32)
            for row, i in zip(values, index.tolist(), strict=True):
                self._file.seek(i * row.nbytes)
                self._file.readinto(row.data)
            yield torch.from_numpy(values).to(self._like)


def rows_a_pass(device: torch.device) -> int:
    """Return the most images to run at once, which bounds the memory of activations."""
    return 8 if device.type == "cpu" else 64


def in_passes(source: Source, pass_rows: int, rows: np.ndarray | None = None) -> Iterator[Tensor]:
    """Read `source`, or some `rows` of it, `pass_rows` at a time."""
    rows = np.arange(len(source)) if rows is None else rows
    return source.read(rows[span] for span in spans(len(rows), pass_rows))


def outputs_for(network: Callable[[Tensor], Tensor], passes: Iterable[Tensor]) -> Iterator[Tensor]:
    """Run `network` on each of `passes`, without gradients."""
    for inputs in passes:
        with running_exactly(inputs.device):
            outputs = network(inputs)
        yield outputs


def ticking(parts: Iterator[Tensor], tick: Callable[[int], object]) -> Iterator[Tensor]:
    """Report the number of rows in each part as it passes."""
    for part in parts:
        tick(len(part))
        yield part


def crop_and_flip(pixels: Tensor, random: np.random.RandomState) -> Tensor:
    """Resize a random crop of each image to the full size, and mirror half of them."""
    if pixels.ndim != 4:
        raise ValueError(
            "augment=True needs images of shape (n, channels, height, width); "
            f"got {tuple(pixels.shape)}."
        )
    n = len(pixels)
    area = random.uniform(0.35, 1, n)
    ratio = np.exp(random.uniform(-1, 1, n) * np.log(4 / 3))
    size = np.minimum(np.sqrt(np.column_stack([area * ratio, area / ratio])), 1)
    affine = np.zeros((n, 2, 3))
    affine[:, 0, 0] = size[:, 0] * random.choice([-1, 1], n)
    affine[:, 1, 1] = size[:, 1]
    affine[:, :, 2] = random.uniform(-1, 1, (n, 2)) * (1 - size)
    theta = to_tensor(affine, pixels.device, pixels.dtype)
    grid = functional.affine_grid(theta, list(pixels.shape), align_corners=False)
    return functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
