"""Naming an encoder in one string."""

import os
from typing import Any

from skcl.embedding._base import Embedder
from skcl.embedding._clip import SCHEMES, CLIPEmbedder
from skcl.embedding._vit import ViTEmbedder
from skcl.embedding._vlm import SIGLIP2, VisionLanguageEmbedder

_SHORT_NAMES = {"clip": "clip:ViT-B-16/openai", "siglip2": f"vlm:{SIGLIP2}"}


def single_embedder(name: str, **params: Any) -> Embedder:
    """As `make_embedder`, for the name of one encoder."""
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
        pretrained = file
        params = {"trained_as": tag} | params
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


def rounds_at_no_cost(embedder: Embedder) -> bool:
    """Say whether bfloat16 was measured to cost under 0.3 points on average, and one at worst."""
    if not isinstance(embedder, CLIPEmbedder):
        return False
    return (embedder.model, embedder.pretrained) == ("ViT-B-16", "openai")
