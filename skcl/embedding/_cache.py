"""Embeddings on disk, one small checksummed file for each image and encoder."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from skcl._core import FilePath, write_whole

_CHECKSUM_BYTES = 32
_OF_ONE_ENCODER = re.compile(r"[0-9a-f]{32}(-fast-.+)?")  # the name of its folder in a cache


class EmbeddingCache:
    """Safe to share between processes: entries appear whole, and damaged ones count as absent."""

    def __init__(
        self, folder: str | os.PathLike[str], identity: str, rounded_by: str | None = None
    ) -> None:
        self._identity = identity.encode()
        kind = "" if rounded_by is None else f"-fast-{rounded_by}"
        self._folder = Path(folder).expanduser() / f"{identity[:32]}{kind}"

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / key[2:]

    def _checksum(self, key: str, payload: bytes) -> bytes:
        return hashlib.sha256(self._identity + key.encode() + payload).digest()

    def get(self, key: str) -> np.ndarray | None:
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return np.frombuffer(payload, "<f4") if checksum == self._checksum(key, payload) else None

    def put(self, key: str, vector: np.ndarray) -> None:
        path, payload = self._path(key), vector.astype("<f4").tobytes()
        try:
            write_whole(path, self._checksum(key, payload) + payload)
        except OSError as error:
            message = f"Cannot write to the embedding cache {self._folder}: {error.strerror}."
            warnings.warn(message, stacklevel=1)


def absolute_folder(folder: FilePath | None) -> FilePath | None:
    """Return a `cache_dir` that names the same folder from any working folder."""
    if not isinstance(folder, str | os.PathLike) or os.path.isabs(folder):
        return folder
    return os.path.abspath(os.path.expanduser(folder))


def _encoder_folders(folder: FilePath) -> list[Path]:
    try:
        return [path for path in Path(folder).iterdir() if _OF_ONE_ENCODER.fullmatch(path.name)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_cache(folder: FilePath) -> bool:
    """Say whether an encoder has kept embeddings in `folder`."""
    return os.access(folder, os.R_OK) and bool(_encoder_folders(folder))


def _entries(folder: FilePath, digests: Iterable[str]) -> Iterator[tuple[str, Path]]:
    caches = _encoder_folders(folder)
    for key in filter(str.isalnum, digests if caches else ()):  # a model must not name other paths
        for cache in caches:
            if os.path.isfile(entry := cache / key[:2] / key[2:]):
                yield key, entry


def in_cache(folder: FilePath, digests: Iterable[str]) -> set[str]:
    """Return those `digests` of which any encoder has left an embedding in a cache."""
    return {digest for digest, _ in _entries(folder, digests)} if is_cache(folder) else set()


def clear_from_cache(folder: FilePath, digests: Iterable[str]) -> None:
    """Delete what any encoder has left in a cache of these images."""
    try:
        for _, entry in _entries(folder, digests):
            entry.unlink(missing_ok=True)
    except OSError as error:
        warnings.warn(
            f"Cannot clear the images from the embedding cache {folder}: {error.strerror}. Have "
            "its owner delete that folder, which is safe.",
            stacklevel=1,
        )
