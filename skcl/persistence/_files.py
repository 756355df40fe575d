"""What the files of every format version have in common: checksums, and saying what is wrong."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from skcl._core import PartGone

FORMAT_VERSION = 4
READ_WHOLE = 1 << 23  # bytes; a file up to this size is read at once, and closed


class Stamp(NamedTuple):
    """What changes when a file is replaced or written."""

    inode: tuple[int, int]  # with its device first
    size: int
    written_at: int


# The files that this process has loaded or saved. Only what one of those holds is taken on trust.
KNOWN: dict[Path, Stamp | None] = {}


class ModelFileError(ValueError):
    """A file is not a model that this release can load: damaged, foreign, or too new."""


class Damaged(ModelFileError):
    """The file is not as it was written."""


class Overwritten(ModelFileError, PartGone):
    """The file has changed since it was opened.

    A state may make the part that it wanted again. If it cannot, the user hears of a file's error.
    """


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def as_array(value: object) -> np.ndarray:
    """Return the bytes of a JSON value."""
    return np.frombuffer(as_json(value).encode(), np.uint8)


def checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def stamp_of(path: Path) -> Stamp | None:
    """Return None if there is no file at `path`."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)


class ModelFile:
    """An open file whose header is whole. Each array is checked when it is read."""

    errors: ClassVar[tuple[type[Exception], ...]] = (
        TypeError,
        ValueError,
        AttributeError,
        KeyError,
    )
    version: int
    header: dict[str, str]  # with the JSON texts "model" and, from version 2, "summary"
    size: int  # in bytes

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.stamp = stamp_of(path)
        self._arrays: dict[str, np.ndarray] | None = None  # all of them, once the file is closed

    def _read(self, name: str) -> np.ndarray:
        raise NotImplementedError

    def _names(self) -> Iterable[str]:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __getitem__(self, name: str) -> np.ndarray:
        return self._read(name) if self._arrays is None else self._arrays[name]

    def read_whole_if_due(self) -> None:
        """Read every array and close the file, unless there is time to be saved by waiting."""
        is_due = os.name == "nt" or self.size <= READ_WHOLE  # Windows cannot replace an open file
        if is_due and self._arrays is None:
            self._arrays = {name: self[name] for name in self._names()}
            self.close()

    def _refusal(self, problem: str) -> ModelFileError:
        if stamp_of(self.path) != self.stamp:
            return Overwritten(f"{self.path} was overwritten while in use. Load the model again.")
        KNOWN.pop(self.path.resolve(), None)
        return Damaged(f"{self.path} is {problem}. Restore it from a copy.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ModelFileError:
            raise
        except self.errors as error:
            raise self._refusal(f"truncated, damaged or not a skcl model ({error})") from error

    def _require_whole(self, whole: bool) -> None:
        if not whole:
            raise self._refusal("damaged: a checksum is wrong")

    def _checked_version(self, is_ours: bool, version: object, known: Iterable[int]) -> int:
        if not is_ours:
            raise ModelFileError(f"{self.path} is not a skcl model.")
        if str(version) not in map(str, known):
            raise ModelFileError(
                f"{self.path} has format version {str(version)[:20]!r}, and this release reads up "
                f"to version {FORMAT_VERSION}. If a newer release wrote it, upgrade skcl."
            )
        return int(str(version))
