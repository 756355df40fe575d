"""The file: safetensors arrays, with a description, a summary and checksums in the header."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

FORMAT_VERSION = 2
_READ_WHOLE = 1 << 25  # bytes
_CHECKED_ENTRIES = ("version", "model", "summary", "arrays")


class ModelFileError(ValueError):
    """A file is not a model that this release can load: damaged, foreign, or too new."""


class Overwritten(ModelFileError):
    """The file has changed since it was opened."""


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _header_checksum(header: Mapping[str, str]) -> str:
    return _checksum("".join(f"{header.get(key)}\n" for key in _CHECKED_ENTRIES), {})


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_file(path: Path, model: str, summary: str, arrays: dict[str, np.ndarray]) -> None:
    """Write contiguous `arrays`, the record of the `model` that they make, and its `summary`."""
    checksums = as_json({name: _checksum("", {name: array}) for name, array in arrays.items()})
    header = {
        "version": str(FORMAT_VERSION),
        "model": model,
        "summary": summary,
        "arrays": checksums,
    }
    try:
        save_file(arrays, path, header | {"format": "skcl", "sha256": _header_checksum(header)})
    except SafetensorError as error:
        raise OSError(str(error)) from error


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class ModelFile:
    """An open file whose header is whole. Each array is checked when it is read."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise FileNotFoundError(f"There is no model file {path}.")
        if not path.is_file():
            raise ModelFileError(
                f"{path} is not a file. Give the model first, and then the images."
            )
        path.open("rb").close()  # safetensors would report a lack of permission as a missing file
        self.path, self._stamp = path.absolute(), _stamp(path)
        with self._reading():
            # Not mapped: reading a mapped file that has been cut short kills the process.
            self._file = safe_open(path, framework="np", backend="pread")
            self.header: dict[str, str] = self._file.metadata() or {}
        self.version = self._checked_version()
        self.arrays: dict[str, np.ndarray] = {}  # all of them, once the file is closed
        if self.version > 1:
            self._require_whole(self.header.get("sha256") == _header_checksum(self.header))
            with self._reading():
                self._checksums = dict(json.loads(self.header["arrays"]))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (SafetensorError, TypeError, ValueError, AttributeError, KeyError) as error:
            self._require_unchanged()
            raise ModelFileError(
                f"{self.path} is truncated, damaged or not a skcl model ({error}). Restore it from "
                "a copy."
            ) from error

    def _checked_version(self) -> int:
        if self.header.get("format") != "skcl":
            raise ModelFileError(f"{self.path} is not a skcl model.")
        version = self.header.get("version", "")
        if version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise ModelFileError(
                f"{self.path} has format version {version[:20]!r}, and this release reads up to "
                f"version {FORMAT_VERSION}. If a newer release wrote it, upgrade skcl."
            )
        return int(version)

    def _require_unchanged(self) -> None:
        if _stamp(self.path) != self._stamp:
            raise Overwritten(f"{self.path} was overwritten while in use. Load the model again.")

    def _require_whole(self, whole: bool) -> None:
        if not whole:
            self._require_unchanged()
            raise ModelFileError(
                f"{self.path} is damaged: a checksum is wrong. Restore it from a copy."
            )

    def _read(self, name: str) -> np.ndarray:
        with self._reading():
            return self._file.get_tensor(name)

    def __getitem__(self, name: str) -> np.ndarray:
        if not hasattr(self, "_file"):
            return self.arrays[name]
        array = self._read(name)
        self._require_whole(self._checksums.get(name) == _checksum("", {name: array}))
        return array

    def read_whole_if_due(self) -> None:
        """Read every array and close the file, unless there is time to be saved by waiting."""
        if self.version == 1:  # it has one checksum for everything
            self.arrays = {name: self._read(name) for name in self._file.keys()}  # noqa: SIM118
            text = f"1\n{self.header.get('model', '')}\n"
            self._require_whole(self.header.get("sha256") == _checksum(text, self.arrays))
        # Windows cannot replace a file that is open.
        elif os.name == "nt" or self.path.stat().st_size <= _READ_WHOLE:
            self.arrays = {name: self[name] for name in self._checksums}
        else:
            return
        del self._file
