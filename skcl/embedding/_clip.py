"""Image and text features from open_clip."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from skcl._compute import tensor_digest
from skcl.embedding._clip_weights import LOCAL_DIR, SCHEMES, Weights
from skcl.embedding._encoder import Encoder
from skcl.embedding._hub import pinned_revision
from skcl.embedding._layers import Tower
from skcl.embedding._text import TextEmbedder, TextTower

_PREPROCESSING_SETTINGS = ("size", "mean", "std", "interpolation", "resize_mode", "fill_color")


class _ImageTower(Tower):
    def __init__(self, visual: Any) -> None:
        super().__init__()
        self.visual = visual

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.visual(pixels)
        return output[0] if isinstance(output, tuple) else output  # CoCa also returns its tokens

    def with_blocks(self, pixels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        output = self.visual.forward_intermediates(pixels)
        return output["image_features"], output["image_intermediates"]


def _load(weights: Weights) -> Encoder:
    import open_clip

    model, preprocess = weights.load()
    steps = open_clip.get_model_preprocess_cfg(model)
    modules = list(model.modules())
    settings = {key: steps.get(key) for key in _PREPROCESSING_SETTINGS} | {
        "quick_gelu": any(type(module).__name__ == "QuickGELU" for module in modules),
        "heads": sorted({getattr(module, "num_heads", 0) for module in modules}),
    }
    tensors = model.float().state_dict().items()
    text = [tensor_digest(tensor) for key, tensor in tensors if not key.startswith("visual.")]
    network = _ImageTower(model.visual)
    return Encoder(
        network, preprocess, settings, "open_clip_torch", two_towers=True, text_digests=text
    )


@dataclass(eq=False, repr=False)
class CLIPEmbedder(TextEmbedder):
    """Image and class-name features from a CLIP model of open_clip.

    The image tower is loaded on first use, once in a process, and is neither copied by ``clone``
    nor pickled. Missing weights are an error, never a random model.

    Parameters
    ----------
    model : str, default="ViT-B-16"
        An open_clip architecture, ``"hf-hub:NAME"`` or ``"local-dir:PATH"``.
    pretrained : str, default="openai"
        A tag of the architecture, or a checkpoint file. Unused with the other two forms.
    trained_as : str, default=None
        For a checkpoint file: the tag whose activation and preprocessing it was trained with, or
        ``"defaults"`` for open_clip's. It is needed if the architecture's tags differ in those,
        unless ``open_clip_config.json`` lies beside the file.
    revision : str, default=None
        A branch, tag or commit of a hub repository. A saved model keeps the commit that was used.
    layers : "auto" or sequence of int, default=None
        Inner blocks or stages, counted from 1, whose pooled tokens are appended to the feature in
        at most 1,024 columns. ``"auto"`` takes those at a quarter, half and three quarters of the
        depth, if the model shows any.
    resize : {"whole", "published"}, default=None
        ``"whole"`` stretches all of each image to the encoder's input. ``"published"`` is the
        encoder's own preprocessing, which often crops the middle. By default it is that, unless
        the embedder is given to an `ImageClassifier` with ``method="auto"``.
    bands, value_range
        As in `ViTEmbedder`.
    backend : {"auto", "torch", "openvino", "onnxruntime"}, default="auto"
        What runs the image tower. ``"auto"`` takes the fastest that is installed and fits the
        device, and stays on torch for a few images or a model that does not export.
    precision : {"exact", "fast", "auto"}, default="exact"
        ``"fast"`` allows 16 or 8 bits, and decoding a large JPEG at a smaller scale. ``"auto"``
        takes only the 16 bits, where OpenVINO runs on a CPU with bfloat16, and is otherwise exact.
    batch_size : int or "auto", default="auto"
        Images in one forward pass; ``"auto"`` is 128 on CUDA, and from 8 on a CPU. It is halved
        whenever the GPU runs out of memory.
    cache_dir : path, default=None
        A folder in which to keep embeddings, keyed by the image's content and by `identity`.
    n_jobs : int, default=None
        Number of joblib workers that share the images. Decoding uses threads in any case.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for CUDA where there is one.
    progress : bool or "auto", default="auto"
        Show a progress bar; with ``"auto"``, once the work has taken three seconds.

    Examples
    --------
    >>> from skcl.embedding import CLIPEmbedder
    >>> CLIPEmbedder("ViT-B-32", "laion2b_s34b_b79k")
    CLIPEmbedder(model='ViT-B-32', pretrained='laion2b_s34b_b79k')
    """

    model: str = "ViT-B-16"
    pretrained: str | None = "openai"
    _: KW_ONLY
    trained_as: str | None = None

    def _weights(self) -> Weights:
        """Return the weights by their absolute path, if they have one."""
        name = self.model
        pretrained = self.pretrained
        if name.startswith(LOCAL_DIR):
            name = LOCAL_DIR + os.path.abspath(os.path.expanduser(name.removeprefix(LOCAL_DIR)))
        if name.startswith(SCHEMES):
            return Weights(name, None, None, self.revision)
        if pretrained is not None and os.path.isfile(pretrained):
            pretrained = os.path.abspath(pretrained)
        return Weights(name, pretrained, self.trained_as, self.revision)

    def _local_files(self) -> list[Path]:
        return self._weights().local_files()

    def _source(self) -> dict[str, str | None]:
        weights = self._weights()
        is_local = weights.local_files()
        return {
            "model": weights.name,
            "pretrained": weights.pretrained or self.pretrained,
            "trained_as": self.trained_as,
            "revision": None if is_local else pinned_revision(weights.repository(), self.revision),
        }

    def _frozen_encoder(self) -> Encoder:
        return self._shared(_load, self._weights())

    def _text_tower(self, device: torch.device) -> TextTower:
        weights = self._weights()
        model, _ = weights.load()
        model.visual = None
        model.eval().to(device=device, dtype=torch.float32)
        return TextTower(weights.tokenizer(), model.encode_text)
