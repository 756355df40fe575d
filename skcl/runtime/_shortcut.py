"""Running a converted encoder without torch, its library, its weights or a hash of those.

Importing and loading them takes many times as long as embedding a few images. So a note beside the
conversions says, under some name for an encoder, which graph it gave and how to prepare an image.
`skcl.embedding` has checked both.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil
from PIL import Image

from skcl._core import write_whole
from skcl._images import DECODING_VERSION, Picture, Reading
from skcl.runtime._cache import EmbeddingCache
from skcl.runtime._conversions import (
    GRAPH,
    conversions_folder,
    files_in,
    identity_of,
    stamp_of,
    version_of,
)
from skcl.runtime._embedding import Run, embedded_batches
from skcl.runtime._onnxruntime import ONNXRuntime, onnx_session
from skcl.runtime._openvino import BFLOAT16, OpenVINO, rounds_unasked, started_before_fork
from skcl.runtime._probes import EXACT_COSINE, FAST_COSINE, least_cosine, probe_images
from skcl.runtime._resizing import Preparation, Resizing, stacked

FEW_IMAGES = 32  # for which the start matters more than the engine's rate
_LIBRARIES = (
    "onnxruntime",
    "onnxscript",
    "open_clip_torch",
    "pillow",
    "torch",
    "torchvision",
    "transformers",
)


def _n_threads() -> int:
    """Return torch's setting, or else what that would be."""
    if "torch" in sys.modules:
        return sys.modules["torch"].get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked):
        return int(asked)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else sys.maxsize
    return min(psutil.cpu_count(logical=False) or os.cpu_count() or 1, allowed)


@lru_cache(maxsize=2)
def _session(graph: Path, stamp: str, process: int) -> Any:
    return onnx_session(graph, _n_threads(), quick_start=True)


def conversion_stamp(folder: Path) -> str:
    """Return what changes when a conversion does, or any library that has a part in it."""
    return stamp_of(files_in(folder)) + repr([*map(version_of, _LIBRARIES), DECODING_VERSION])


def name_in_a_model(identity: str, source: Mapping[str, Any], with_patches: bool) -> str:
    """Return the name of an encoder that a saved model can give without loading anything.

    A model also accepts weights that are nearly its own, so the name says where they are from.
    """
    where = {name: source.get(name) for name in ("model", "pretrained", "revision")}
    return identity_of([identity], where | {"patches": with_patches})


def _path(name: str) -> Path:
    return conversions_folder() / f"{name[:32]}.json"


@dataclass(frozen=True)
class Shortcut:
    """Gives the features of the encoder with this identity, unless it has no `preparations`."""

    identity: str
    cache_key: str
    parts: tuple[int, ...] | None
    folder: str  # among the conversions
    stamp: str  # of that, when it was checked
    preparations: tuple[Preparation, ...]  # two for a pair

    @classmethod
    def noted_as(cls, name: str) -> Self | None:
        """Return None if the note is missing, damaged or outdated, or its graph has changed."""
        with suppress(OSError, ValueError, TypeError, KeyError, ImportError):
            checksum, note = json.loads(_path(name).read_bytes())
            if checksum == identity_of([name], note):
                note["parts"] = note["parts"] and tuple(note["parts"])
                note["preparations"] = tuple(
                    Preparation(Resizing(**one["resizing"]), one["colours"])
                    for one in note["preparations"]
                )
                shortcut = cls(**note)
                if shortcut.stamp == conversion_stamp(shortcut.graph.parent):
                    return shortcut
        return None

    @classmethod
    def find(cls, name: str) -> Self | None:
        """Return one that is ready to run."""
        shortcut = cls.noted_as(name)
        if shortcut is not None and shortcut.preparations:
            with suppress(Exception):  # ONNX Runtime has kinds of its own
                _session(shortcut.graph, shortcut.stamp, os.getpid())
                return shortcut
        return None

    def note_as(self, name: str) -> None:
        note = asdict(self)
        content = json.dumps([identity_of([name], note), note]).encode()
        with suppress(OSError):
            if not _path(name).exists() or _path(name).read_bytes() != content:
                write_whole(_path(name), content)

    @property
    def graph(self) -> Path:
        return conversions_folder() / self.folder / GRAPH

    def preprocess(self, image: Image.Image) -> np.ndarray:
        return stacked([prepare(image) for prepare in self.preparations])

    def features(self, pixels: np.ndarray, session: Any = None) -> np.ndarray:
        run = (session or _session(self.graph, self.stamp, os.getpid())).run
        return np.concatenate([run(None, {"pixels": image[None]})[0] for image in pixels])

    def probe_pixels(self) -> np.ndarray:
        return np.stack(list(map(self.preprocess, probe_images())))

    def _openvino(self, in_16_bits: bool) -> Run | None:
        """Return None unless it runs here, and gives nearly the features that it should."""
        with suppress(Exception):  # OpenVINO may be missing, and has kinds of its own
            if started_before_fork():
                return None
            run, pixels = OpenVINO(self.graph, in_16_bits, _n_threads()), self.probe_pixels()
            cosine = least_cosine(self.features(pixels), run(pixels), self.parts)
            if cosine >= (FAST_COSINE if in_16_bits else EXACT_COSINE):
                return run
        return None

    def _exact_engine(self, n_images: int) -> Run:
        if n_images <= FEW_IMAGES:
            return self.features
        return self._openvino(in_16_bits=False) or ONNXRuntime(self.graph, False, _n_threads())

    def batches(
        self,
        pictures: Sequence[Picture],
        reading: Reading,
        cache_for: Callable[[str | None], EmbeddingCache | None],
        may_round: bool = False,
    ) -> Iterator[np.ndarray]:
        """Yield the features of `pictures`. `cache_for` takes what rounds them, if anything."""
        rounding = self._openvino(in_16_bits=True) if may_round and rounds_unasked() else None
        rounded_by = None if rounding is None else BFLOAT16

        def pixels_of(picture: Picture) -> np.ndarray:
            return self.preprocess(picture.pixels(reading))

        def start(n_expected: int) -> Run:
            return rounding or self._exact_engine(n_expected)

        for picture in pictures:
            picture.rounded_by = rounded_by
        batch_size = max(8, 2 * _n_threads())
        return embedded_batches(pictures, batch_size, pixels_of, start, cache_for(rounded_by))
