"""Two encoders side by side."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from skcl.embedding._base import Embedder
from skcl.embedding._encoder import Encoder
from skcl.embedding._side_by_side import ForEach, SideBySide
from skcl.embedding._spec import name_of, single_embedder
from skcl.embedding._text import TextEmbedder
from skcl.embedding._vit import ViTEmbedder
from skcl.runtime import identity_of

_FOR_BOTH = ("layers", "resize", "backend", "device", "progress")


@dataclass(frozen=True, eq=False, kw_only=True)
class _PairEncoder(Encoder):
    cache_keys: list[str]

    def digests(self) -> list[str]:
        return []  # the two identities are among the settings

    @cached_property
    def cache_key(self) -> str:
        return identity_of([self.identity], {"keys": self.cache_keys})


@lru_cache(maxsize=2)
def _joined(*encoders: Encoder) -> Encoder:
    return _PairEncoder(
        SideBySide(encoders),
        ForEach(encoders),
        {"pair": [encoder.identity for encoder in encoders]},
        encoders[0].library,
        parts=tuple(width for e in encoders for width in e.parts or [e.probes.shape[1]]),
        cache_keys=[encoder.cache_key for encoder in encoders],
    )


@dataclass(eq=False, repr=False)
class PairEmbedder(Embedder):
    """The features of two encoders side by side, such as CLIP for names and DINOv2 for detail.

    Class names are embedded by the first, if it can. A self-tuning dual weighs the two.

    Parameters
    ----------
    model : str
        Two names as `make_embedder` takes them, with ``+`` between.
    revision : str, default=None
        A revision for each, with ``+`` between. A saved model keeps the commits that were used.
    layers, resize, bands, value_range
        As in `ViTEmbedder`, for both.
    backend, precision, batch_size, cache_dir, n_jobs, device, progress
        Likewise.
    layer_offset : {0, 1}, default=0
        As in `ViTEmbedder`, for whichever of the two is one.

    Examples
    --------
    >>> from skcl.embedding import make_embedder
    >>> make_embedder("clip+facebook/dinov2-small")
    PairEmbedder(model='clip+facebook/dinov2-small')
    """

    model: str
    _: KW_ONLY
    layer_offset: int = 0

    def _both(self) -> list[Embedder]:
        names = self.model.split("+")
        revisions = (self.revision or "+").split("+")
        if len(names) != 2 or len(revisions) != 2 or not all(map(str.strip, names)):
            raise ValueError(
                "A pair of encoders is two names with + between, such as "
                f"clip+facebook/dinov2-small, and so is its revision; got {self.model!r}."
            )
        shared = {name: getattr(self, name) for name in _FOR_BOTH}
        both = []
        for name, revision in zip(names, revisions, strict=True):
            embedder = single_embedder(name.strip(), revision=revision or None, **shared)
            if isinstance(embedder, ViTEmbedder):
                embedder.layer_offset = self.layer_offset
            both.append(embedder)
        return both

    def _local_files(self) -> list[Path]:
        return [file for embedder in self._both() for file in embedder._local_files()]

    def _source(self) -> dict[str, str | None]:
        revisions = [embedder._source()["revision"] or "" for embedder in self._both()]
        return {
            "model": "+".join(map(name_of, self._both())),
            "revision": "+".join(revisions) if any(revisions) else None,
        }

    def _frozen_encoder(self) -> Encoder:
        return _joined(*(embedder._encoder() for embedder in self._both()))

    def _may_have_parts(self) -> bool:
        return True

    @available_if(lambda self: isinstance(self._both()[0], TextEmbedder))
    def embed_classes(self, *args: Any, **options: Any) -> dict[Any, np.ndarray]:
        """Embed class names with the first encoder, as `CLIPEmbedder.embed_classes` does."""
        first: Any = self._both()[0]
        return first.embed_classes(*args, **options)


def inner_parts(embedder: Embedder, n_parts: int) -> list[int]:
    """Return which parts come from inner layers. Weights are loaded only if the count is unclear.

    Each encoder gives its final features, and then its inner ones if it shows any.
    """
    if embedder.layers is None:
        return []
    if not isinstance(embedder, PairEmbedder):
        return [1]
    if n_parts == 3:
        return [1] if embedder._both()[0].parts() else [2]
    return [1, 3] if n_parts == 4 else []


def _is_a_path(name: str) -> bool:
    try:
        return bool(single_embedder(name)._local_files())
    except ValueError:
        return False


def make_embedder(name: str, **params: Any) -> Any:
    """Return the embedder for a name as ``--encoder`` takes it.

    Parameters
    ----------
    name : str
        ``clip``, which is the RAIL paper's ViT-B/16; ``siglip2``; a Hugging Face name or folder;
        ``vlm:`` before one, to use its text tower too; or for open_clip, ``clip:ARCH/TAG``,
        ``clip:ARCH/FILE@TAG``, ``clip:local-dir:PATH`` or ``clip:hf-hub:NAME``. Or two of those
        with ``+`` between.
    **params : dict
        Other parameters of the embedder.

    Returns
    -------
    embedder : ViTEmbedder, VisionLanguageEmbedder, CLIPEmbedder or PairEmbedder
        Its weights are not loaded yet.

    Examples
    --------
    >>> from skcl.embedding import make_embedder
    >>> make_embedder("clip:ViT-B-32/openai", batch_size=4)
    CLIPEmbedder(batch_size=4, model='ViT-B-32')
    """
    if "+" not in name or _is_a_path(name):
        return single_embedder(name, **params)
    return PairEmbedder(name, **params)
