"""Naming an encoder in one string."""

import os
from typing import Any

from skcl.embedding._base import Embedder
from skcl.embedding._clip import SCHEMES, CLIPEmbedder
from skcl.embedding._vit import ViTEmbedder
from skcl.embedding._vlm import SIGLIP2, VisionLanguageEmbedder

_SHORT_NAMES = {"clip": "clip:ViT-B-16/openai", "siglip2": f"vlm:{SIGLIP2}"}


def make_embedder(name: str, **params: Any) -> CLIPEmbedder | ViTEmbedder | VisionLanguageEmbedder:
    """Return the embedder for a name as ``--encoder`` takes it.

    Parameters
    ----------
    name : str
        ``clip``, which is the RAIL paper's ViT-B/16; ``siglip2``; a Hugging Face name or folder;
        ``vlm:`` before one, to use its text tower too; or for open_clip, ``clip:ARCH/TAG``,
        ``clip:ARCH/FILE@TAG``, ``clip:local-dir:PATH`` or ``clip:hf-hub:NAME``.
    **params : dict
        Other parameters of the embedder.

    Returns
    -------
    embedder : ViTEmbedder, VisionLanguageEmbedder or CLIPEmbedder
        Its weights are not loaded yet.

    Examples
    --------
    >>> from skcl.embedding import make_embedder
    >>> make_embedder("clip:ViT-B-32/openai", batch_size=4)
    CLIPEmbedder(batch_size=4, model='ViT-B-32')
    """
    if not os.path.isfile(os.path.join(name, "config.json")):  # a folder of that name comes first
        name = _SHORT_NAMES.get(name, name)
    if name.startswith("vlm:"):
        return VisionLanguageEmbedder(name.removeprefix("vlm:"), **params)
    if not name.startswith("clip:"):
        return ViTEmbedder(name, **params)
    clip = name.removeprefix("clip:")
    if clip.startswith(SCHEMES):
        return CLIPEmbedder(clip, **params)
    architecture, _, pretrained = clip.partition("/")
    if not architecture or not pretrained:
        raise ValueError(
            f"A CLIP encoder is clip:ARCH/PRETRAINED, such as clip:ViT-B-16/openai, or "
            f"clip:local-dir:PATH; got {name!r}."
        )
    file, _, tag = pretrained.rpartition("@")
    if os.path.isfile(file):
        pretrained, params = file, {"trained_as": tag} | params
    return CLIPEmbedder(architecture, pretrained, **params)


def name_of(embedder: Embedder) -> str:
    """Return the name from which `make_embedder` makes `embedder`."""
    source = embedder._source()
    model = str(source["model"])
    if not isinstance(embedder, CLIPEmbedder):
        return f"vlm:{model}" if isinstance(embedder, VisionLanguageEmbedder) else model
    if model.startswith(SCHEMES):
        return f"clip:{model}"
    tag = "" if embedder.trained_as is None else f"@{embedder.trained_as}"
    return f"clip:{model}/{source['pretrained']}{tag}"
