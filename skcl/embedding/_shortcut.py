"""Checking a `Shortcut` to an encoder that has been converted."""

import sys
from dataclasses import replace
from importlib.metadata import PackageNotFoundError
from typing import cast

import torch

from skcl.embedding._conversion import graph_of, is_converted
from skcl.embedding._encoder import Encoder
from skcl.embedding._resizing import exact_preparation
from skcl.embedding._side_by_side import ForEach
from skcl.runtime import (
    EXACT_COSINE,
    Shortcut,
    conversion_stamp,
    least_cosine,
    onnx_session,
)


def saves_time() -> bool:
    return "transformers" not in sys.modules and "open_clip" not in sys.modules


def _works(shortcut: Shortcut, encoder: Encoder) -> bool:
    try:
        session = onnx_session(shortcut.graph, torch.get_num_threads(), quick_start=True)
        features = shortcut.features(shortcut.probe_pixels(), session)
        return least_cosine(encoder.probes, features, encoder.parts) >= EXACT_COSINE
    except Exception:  # ONNX Runtime has kinds of its own
        return False


def _checked(encoder: Encoder, folder: str, stamp: str) -> Shortcut:
    """One that fails has no preparations, and its note keeps others from trying again."""
    failed = Shortcut(encoder.identity, encoder.cache_key, encoder.parts, folder, stamp, ())
    is_pair = isinstance(encoder.preprocess, ForEach)
    members = cast(ForEach, encoder.preprocess).encoders if is_pair else [encoder]
    preparations = tuple(filter(None, map(exact_preparation, members)))
    shortcut = replace(failed, preparations=preparations)
    return shortcut if len(preparations) == len(members) and _works(shortcut, encoder) else failed


def shortcut_to(encoder: Encoder, name: str) -> Shortcut | None:
    """Return the one to `encoder` if that has been converted. It may be noted under `name`."""
    if not is_converted(encoder):
        return None
    noted, folder = Shortcut.noted_as(name), graph_of(encoder.cache_key).parent
    if noted is not None and noted.cache_key == encoder.cache_key:
        return noted
    try:
        stamp = conversion_stamp(folder)
    except PackageNotFoundError:  # ONNX Runtime is missing, or under another name such as for GPUs
        return None
    return encoder.once(("shortcut", stamp), lambda: _checked(encoder, folder.name, stamp))
