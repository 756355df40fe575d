"""Embeddings on disk, one small checksummed file for each image and encoder."""

import hashlib
import os
import re
import warnings
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

from skcl._core import FilePath, write_whole
from skcl._images import Picture, Reading
from skcl.runtime._conversions import identity_of
from skcl.runtime._provenance import Provenance

_CHECKSUM_BYTES = 32
_OF_ONE_ENCODER = re.compile(r"[0-9a-f]{32}(-fast-.+)?")  # the name of its folder in a cache


def _entry(cache: Path, digest: str) -> Path:
    return cache / digest[:2] / digest[2:]


class EmbeddingCache:
    """Safe to share between processes: entries appear whole, and damaged ones count as absent."""

    def __init__(
        self,
        folder: FilePath,
        encoder_key: str,
        reading: Reading,
        rounded_by: str | None,
        provenance: Provenance | None,
    ) -> None:
        cache_key = identity_of([encoder_key], asdict(reading))
        self._provenance = provenance
        self._cache_key = cache_key.encode()
        kind = "" if rounded_by is None else f"-fast-{rounded_by}"
        self._folder = Path(folder).expanduser() / f"{cache_key[:32]}{kind}"

    def _checksum(self, digest: str, payload: bytes) -> bytes:
        return hashlib.sha256(self._cache_key + digest.encode() + payload).digest()

    def get(self, digest: str) -> np.ndarray | None:
        try:
            entry = _entry(self._folder, digest).read_bytes()
        except OSError:
            return None
        checksum = entry[:_CHECKSUM_BYTES]
        payload = entry[_CHECKSUM_BYTES:]
        return (
            np.frombuffer(payload, "<f4") if checksum == self._checksum(digest, payload) else None
        )

    def put(self, digest: str, vector: np.ndarray) -> None:
        payload = vector.astype("<f4").tobytes()
        try:
            if self._provenance is not None:
                self._provenance.note_in(self._folder)
            write_whole(_entry(self._folder, digest), self._checksum(digest, payload) + payload)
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
    if not caches:
        return
    for digest in filter(str.isalnum, digests):  # a model must not name other paths
        for cache in caches:
            entry = _entry(cache, digest)
            if os.path.isfile(entry):
                yield digest, entry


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


@contextmanager
def keeping_out(
    folder: FilePath | None, forgotten: Container[str], pictures: Iterable[Picture]
) -> Iterator[None]:
    """Clear what the block leaves in a cache of the `forgotten` among `pictures`, come what may."""
    try:
        yield
    finally:
        if folder is not None:
            digests = filter(None, (picture.known_digest for picture in pictures))
            clear_from_cache(folder, [digest for digest in digests if digest in forgotten])
