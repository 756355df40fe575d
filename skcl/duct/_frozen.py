"""An embedder's frozen blocks as an encoder of their own, which gets its engines and its cache."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from sklearn.base import BaseEstimator, clone
from torch import Tensor

from skcl._compute import to_tensor
from skcl._core import Data
from skcl._training import Cut, Front, find_cut
from skcl.embedding import Embedder, Encoder, encoder_of, outputs_of

_ROOM_FOR_AN_IMAGE = 4e6  # bytes; ViT-B/16 takes 0.6 MB, and ViT-L/14 at 336 pixels 2.4 MB

_CUTTING = threading.Lock()


def _cut_and_front(whole: Encoder, count: int) -> tuple[Cut, Encoder] | None:
    cut = find_cut(whole.network, count, whole.probe_pixels[:2].to(whole.device))
    if cut is None:
        return None
    settings = whole.settings | {"blocks left out": count}
    return cut, Encoder(Front(whole.network, count), whole.preprocess, settings, whole.library)


def frozen_outputs_of(
    embedder: Embedder, count: int, device: torch.device, X: Data
) -> tuple[Cut, Iterator[Tensor]] | None:
    """Return the cut before the last `count` blocks and the output there, if there is a cut."""
    whole = encoder_of(embedder, str(device))
    with _CUTTING, torch.inference_mode(False):
        cut_and_front = whole.once(("front", count), partial(_cut_and_front, whole, count))
    if cut_and_front is None:
        return None
    cut, front = cut_and_front
    return cut, (to_tensor(part, device, torch.float32) for part in outputs_of(front, embedder, X))


@contextmanager
def caching_frozen_outputs(classifier: BaseEstimator, n_images: int) -> Iterator[BaseEstimator]:
    """Yield a DUCT classifier with a temporary cache, if it lacks one and the disk has room.

    Any other classifier is yielded as it is.
    """
    backbone = getattr(classifier, "backbone", None)
    wanted = isinstance(backbone, Embedder) and backbone.cache_dir is None
    if not wanted or shutil.disk_usage(tempfile.gettempdir()).free < n_images * _ROOM_FOR_AN_IMAGE:
        yield classifier
        return
    with tempfile.TemporaryDirectory() as folder:
        yield clone(classifier).set_params(backbone__cache_dir=folder)
