"""Images as callers give them, each read once for both its digest and its pixels."""

import copy
import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Self, cast

import numpy as np
from array_api_compat import is_torch_array
from PIL import Image

from skcl._core import Data, map_ahead, spans, to_numpy
from skcl._images._decoding import from_file, has_image_header
from skcl._images._reading import READING_AS_STORED, USUAL_READING, NeedsChoice, Reading
from skcl._images._rgb import from_array, from_image, is_deep

_DIGEST_LENGTH = 32  # hexadecimal digits
_LARGEST_READ = 1 << 26  # bytes; a larger file is streamed
_KEPT_BYTES = 1 << 29  # of files that were read for their digests, and are about to be decoded
# An open PIL image may be in X twice, and two threads cannot both read its file.
_CALLERS_IMAGES = threading.Lock()


class Rendered(bytes):
    """A PNG file of pixels that are ready for an encoder, to which no `Reading` applies again."""

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        image.save(file := io.BytesIO(), "PNG", icc_profile=None)
        return cls(file.getvalue())


def _identity_of(image: object) -> bytes:
    """Return the size and the RGB pixels, or for an image that has more than those, all of it."""
    if isinstance(image, Image.Image) and not is_deep(image):
        pixels = from_image(image, READING_AS_STORED)
    else:
        array = np.asarray(to_numpy(image))
        is_opaque = array.shape[2:] == (4,) and (array[..., 3] == 255).all()
        if array.dtype != np.uint8 or not (array.shape[2:] in ((), (1,), (3,)) or is_opaque):
            return f"{array.dtype} {array.shape}".encode() + array.tobytes()
        pixels = from_array(array, READING_AS_STORED)
    return f"{pixels.size}".encode() + pixels.tobytes()


class Picture:
    """A path, the bytes of a file, a PIL image or an array.

    Its digest is the start of the SHA-256 of the file, or else of the size and the pixels.
    """

    def __init__(self, source: object, name: str = "an image in X") -> None:
        self.source, self._name = source, name
        self.path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self.known_digest: str | None = None
        self.rounded_by: str | None = None  # as in `Row`, for the last time that it was embedded
        self._content: bytes | None = None  # of its file: read, and not yet used

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, MemoryError):
            raise
        except Exception as error:  # decoders raise many kinds for a damaged file
            name = self._name if self.path is None else f"the image {self.path}"
            raise ValueError(f"Cannot read {name}: {str(error).rstrip('.')}.") from error

    @property
    def _is_file(self) -> bool:
        return self.path is not None or isinstance(self.source, bytes)

    def _open(self) -> IO[bytes]:
        file = self.source if self._content is None else self._content
        return io.BytesIO(file) if isinstance(file, bytes) else open(str(self.path), "rb")

    def _hash_file(self) -> str:
        with self._open() as file:
            if file.seek(0, os.SEEK_END) <= _LARGEST_READ:
                file.seek(0)
                self._content = file.read()
                return hashlib.sha256(self._content).hexdigest()
            if not has_image_header(file):  # do not hash gigabytes of something else
                raise ValueError("it is not in a format that skcl reads")
            file.seek(0)
            return hashlib.file_digest(cast(io.BytesIO, file), "sha256").hexdigest()

    def read(self) -> int:
        """Find the digest, and keep what was read for `pixels`. Returns the bytes that it keeps."""
        with self._naming_errors():
            if self._is_file:
                digest = self._hash_file()
            else:
                with _CALLERS_IMAGES:
                    digest = hashlib.sha256(_identity_of(self.source)).hexdigest()
        self.known_digest = digest[:_DIGEST_LENGTH]
        return len(self._content or b"")

    def release(self) -> None:
        """Drop what `read` kept."""
        self._content = None

    @property
    def absolute_path(self) -> str | None:
        return None if self.path is None else os.path.abspath(self.path)

    def from_anywhere(self) -> "Picture":
        """Return a copy that a process in another working folder can read."""
        moved = copy.copy(self)
        moved.path = self.absolute_path
        return moved

    @property
    def digest(self) -> str:
        if self.known_digest is None:
            self.read()
            self.release()
        return str(self.known_digest)

    def pixels(self, reading: Reading = USUAL_READING, enough: int | None = None) -> Image.Image:
        """Decode the image. A JPEG may be read at a smaller scale, down to `enough` a side."""
        if isinstance(self.source, Rendered):
            reading = READING_AS_STORED
        with self._naming_errors():
            if self._is_file:
                with self._open() as file:
                    self.release()
                    return from_file(file, reading, enough)
            if not isinstance(self.source, Image.Image):
                return from_array(np.asarray(to_numpy(self.source)), reading)
            with _CALLERS_IMAGES:
                return from_image(self.source, reading)


def digest_at(path: str | None) -> str | None:
    """Return the digest of the file at `path`, or None if there is none to be read."""
    try:
        return Picture(path).digest if path is not None and os.path.isfile(path) else None
    except ValueError:
        return None


def read_rgb(image: object, reading: Reading = USUAL_READING) -> Image.Image:
    """Decode a path, the bytes of a file, a PIL image or an array."""
    return Picture(image).pixels(reading)


def why_unreadable(path: str, reading: Reading) -> str | None:
    """Return what is wrong with a file, unless it can be read or only needs a choice."""
    try:
        read_rgb(path, reading)
    except FileNotFoundError:
        return f"There is no file {path}."
    except ValueError as error:
        return None if isinstance(error.__cause__, NeedsChoice) else str(error)
    return None


def _as_it_is_now(image: object, may_change: bool) -> object:
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read") and hasattr(image, "seek"):
        if getattr(image, "seekable", lambda: True)():
            image.seek(0)
        content = image.read()
        if not isinstance(content, bytes):
            raise ValueError("A file in X is open as text. Open it with 'rb'.")
        return content
    if may_change and isinstance(image, Image.Image):
        return image.copy()
    is_array = isinstance(image, np.ndarray) or is_torch_array(image)
    return to_numpy(image).copy() if may_change and is_array else image


def as_images(X: Data) -> list[object]:
    """Return `X` as a list of paths, bytes, PIL images and arrays, without reading any path."""
    rows = X.to_numpy() if hasattr(X, "to_numpy") else to_numpy(X)
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (1,) and rows.dtype.kind in "OU":
        rows = rows[:, 0]
    one_array = isinstance(rows, np.ndarray) and rows.ndim == 3 and rows.shape[2] in (3, 4)
    # Three grey images in one tensor are far rarer than one from torchvision.
    one_array |= is_torch_array(X) and rows.ndim == 3 and len(rows) == 3
    one_file = isinstance(rows, str | bytes | bytearray | os.PathLike) or hasattr(rows, "read")
    if one_array or one_file or isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise ValueError("X must be a list of images or paths; for one image, pass [image].")
    # A generator may yield one buffer again and again, as a camera's does.
    may_change = not isinstance(rows, Sequence | np.ndarray)
    images = [_as_it_is_now(image, may_change) for image in rows]
    if not images:
        raise ValueError("X has no images; at least one is required.")
    return images


def as_pictures(X: Data) -> list[Picture]:
    """Return `X` as pictures. Those that are pictures already keep their digests."""
    return [image if isinstance(image, Picture) else Picture(image) for image in as_images(X)]


def identify(pictures: Sequence[Picture], needed: Callable[[str], bool]) -> None:
    """Find each digest. As far as room allows, images whose digest is `needed` stay read."""
    room, batches = _KEPT_BYTES, [pictures[span] for span in spans(len(pictures), 8)]
    for batch, sizes in zip(batches, map_ahead(Picture.read, batches), strict=True):
        for picture, size in zip(batch, sizes, strict=True):
            if needed(picture.digest) and size <= room:
                room -= size
            else:
                picture.release()


def thumbnail(
    path: str | None, side: int, reading: Reading, digest: str | None = None
) -> Image.Image | None:
    """Return an image at most `side` wide and high, unless it is unreadable or not `digest`."""
    if path is None or not os.path.isfile(path):
        return None
    try:
        picture = Picture(path)
        picture.read()
        if digest not in (None, picture.digest):
            return None
        image = picture.pixels(reading, side)
    except ValueError:
        return None
    image.thumbnail((side, side))
    return image
