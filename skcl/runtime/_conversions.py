"""Where converted encoders are kept, and telling whether what is there is still the same."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from skcl._core import FilePath

GRAPH = "encoder.onnx"  # in the folder of a conversion

version_of = cache(version)  # of an installed package; each look-up reads the disk


def is_installed(*packages: str) -> bool:
    return all(find_spec(package) is not None for package in packages)


def conversions_folder() -> Path:
    return Path(os.environ.get("SKCL_CONVERSIONS") or platformdirs.user_cache_path("skcl", False))


def identity_of(digests: Iterable[str], settings: Mapping[str, object]) -> str:
    """Hash tensors' digests and settings. Names are left out, as the libraries change them."""
    described = json.dumps([sorted(digests), settings], sort_keys=True, default=str)
    return hashlib.sha256(described.encode()).hexdigest()


def files_in(folder: FilePath) -> list[Path]:
    """Return what is in `folder`, or nothing if it is not one."""
    return list(Path(folder).iterdir()) if os.path.isdir(folder) else []


def stamp_of(paths: Iterable[Path]) -> str:
    """Return what changes when any of some files does."""
    stats = ((path, path.stat()) for path in sorted(paths) if path.is_file())
    # Archives and images may give different files one size and one time of writing.
    return repr([(p.name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for p, s in stats])
