"""Running a converted encoder without its library, its torch weights or a hash of those.

Importing and loading them takes many times as long as embedding a few images. So a note beside the
conversions says, for the name of some weights, which graph they gave and how to prepare an image.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skcl._core import Record
from skcl.embedding._conversion import conversions_folder, graph_of, is_converted, is_installed
from skcl.embedding._encoder import (
    EXACT_COSINE,
    Encoder,
    cache_key_of,
    files_in,
    identity_of,
    probe_images,
    stamp_of,
    version_of,
)
from skcl.embedding._onnxruntime import onnx_session
from skcl.embedding._resizing import Resizing, colours_of, find_resizing, is_exact, prepare


@lru_cache(maxsize=2)
def _session(graph: Path, stamp: str, process: int) -> Any:
    return onnx_session(graph, torch.get_num_threads(), quick_start=True)


def _stamp(cache_key: str) -> str:
    """Return what changes when the graph does, or the library that runs it."""
    return stamp_of(files_in(graph_of(cache_key).parent)) + version_of("onnxruntime")


@dataclass(frozen=True)
class Shortcut:
    """Gives the features of the `Encoder` with this identity."""

    identity: str
    library: str
    stamp: str  # of the graph, when it was checked
    colours: list[list[float]]
    resizing: Resizing
    parts: tuple[int, ...] | None

    @cached_property
    def cache_key(self) -> str:
        return cache_key_of(self.identity, self.library)

    def preprocess(self, image: Image.Image) -> Tensor:
        return prepare(self.resizing, self.colours, image)

    def session(self) -> Any:
        return _session(graph_of(self.cache_key), self.stamp, os.getpid())

    def features(self, pixels: Tensor) -> np.ndarray:
        run = self.session().run
        return np.concatenate([run(None, {"pixels": image[None]})[0] for image in pixels.numpy()])


def _path(key: str) -> Path:
    return conversions_folder() / f"{key[:32]}.json"


def _read(key: str) -> Record:
    """Return the fields of a shortcut, or none if their note is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        checksum, note = json.loads(_path(key).read_bytes())
        if checksum == identity_of([key], note):
            return note
    return {}


def find_shortcut(key: str) -> Shortcut | None:
    """Return the shortcut to the weights that `key` names, if there is time to be saved."""
    if "transformers" in sys.modules or "open_clip" in sys.modules:
        return None
    note = _read(key)
    if "resizing" not in note:
        return None
    with suppress(Exception):  # ONNX Runtime may be gone, and has kinds of error of its own
        note["resizing"] = Resizing(**note["resizing"])
        note["parts"] = note["parts"] and tuple(note["parts"])
        shortcut = Shortcut(**note)
        if shortcut.stamp == _stamp(shortcut.cache_key):
            shortcut.session()
            return shortcut
    return None


def _works(shortcut: Shortcut, encoder: Encoder) -> bool:
    try:
        features = shortcut.features(torch.stack([*map(shortcut.preprocess, probe_images())]))
    except Exception:  # ONNX Runtime has kinds of its own
        return False
    finally:
        _session.cache_clear()
    return encoder.least_cosine(features) >= EXACT_COSINE


def _write(key: str, encoder: Encoder, stamp: str) -> None:
    """Check the shortcut. If it fails, a note without a resizing keeps others from trying again."""
    note = {"identity": encoder.identity, "stamp": stamp}
    resizing = find_resizing(encoder)
    if resizing is not None and is_exact(resizing, encoder):
        colours = colours_of(encoder).tolist()
        shortcut = Shortcut(
            encoder.identity, encoder.library, stamp, colours, resizing, encoder.parts
        )
        if _works(shortcut, encoder):
            note = asdict(shortcut)
    with suppress(OSError):
        _path(key).write_text(json.dumps([identity_of([key], note), note]), encoding="utf-8")


def note_shortcut(key: str, encoder: Encoder) -> None:
    """If `encoder` has been converted, check the shortcut to it and note it for later processes."""
    if not is_installed("onnxruntime", "onnxscript") or not is_converted(encoder):
        return
    try:
        stamp = _stamp(encoder.cache_key)
    except PackageNotFoundError:  # it is installed under another name, such as onnxruntime-gpu
        return
    note = _read(key)
    if note.get("identity") != encoder.identity or note["stamp"] != stamp:
        # Only once, because the folder may not take the note.
        encoder.once((_path(key), stamp), lambda: _write(key, encoder, stamp))
