"""Image and text features from a two-tower model of Hugging Face's transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from skcl._core import FilePath
from skcl.embedding._encoder import Encoder
from skcl.embedding._layers import Tower
from skcl.embedding._text import TextEmbedder, TextTower
from skcl.embedding._transformers import Checkpoint

SIGLIP2 = "google/siglip2-base-patch16-224"


class _ImageFeatures(Tower):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixels).pooler_output

    def with_blocks(self, pixels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        output = self.model.get_image_features(pixel_values=pixels, output_hidden_states=True)
        return output.pooler_output, output.hidden_states[1:]


def _two_towers(checkpoint: Checkpoint) -> Any:
    model = checkpoint.model()
    parts = ("text_model", "vision_model", "get_text_features")
    if not all(hasattr(model, name) for name in parts):
        raise ValueError(
            f"{checkpoint.name!r} has no text tower. Use ViTEmbedder, or its name without vlm:."
        )
    return model


def _load(checkpoint: Checkpoint) -> Encoder:
    model = _two_towers(checkpoint)
    model.text_model = None
    return checkpoint.encoder(model, _ImageFeatures(model))


@dataclass(eq=False, repr=False)
class VisionLanguageEmbedder(TextEmbedder):
    """Image and class-name features from a two-tower Hugging Face model: SigLIP, SigLIP 2 or CLIP.

    The image tower is loaded on first use, once in a process, and is neither copied by ``clone``
    nor pickled. The text tower is in memory only while `embed_classes` runs. SigLIP's prompts are
    put in lower case and padded to its full length, as it was trained.

    Parameters
    ----------
    model : str or path, default="google/siglip2-base-patch16-224"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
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
    >>> from skcl.embedding import VisionLanguageEmbedder
    >>> VisionLanguageEmbedder("openai/clip-vit-base-patch16")
    VisionLanguageEmbedder(model='openai/clip-vit-base-patch16')
    """

    model: FilePath = SIGLIP2

    def _frozen_encoder(self) -> Encoder:
        return self._shared(_load, Checkpoint.find(self.model, self.revision))

    def _text_tower(self, device: torch.device) -> TextTower:
        checkpoint = Checkpoint.find(self.model, self.revision)
        model = _two_towers(checkpoint)
        tokenizer = checkpoint.load("AutoTokenizer")
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # what a missing vocabulary loads as
            raise OSError(f"The encoder {checkpoint.name!r} lacks its tokenizer's files.")
        model.vision_model = None
        model.eval().to(device)
        config = model.config.text_config
        # SigLIP reads the last position, whether or not it is padding, and was trained unmasked.
        siglip = model.config.model_type.startswith("siglip")

        def tokenize(prompts: list[str]) -> Tensor:
            tokens = tokenizer(
                [prompt.lower() for prompt in prompts] if siglip else prompts,
                padding="max_length",
                max_length=config.max_position_embeddings,
                truncation=True,
                return_attention_mask=True,
                return_tensors="pt",
            )
            return torch.stack([tokens.input_ids, tokens.attention_mask], dim=1)

        def encode(tokens: Tensor) -> Tensor:
            mask = None if siglip else tokens[:, 1]
            return model.get_text_features(tokens[:, 0], attention_mask=mask).pooler_output

        return TextTower(tokenize, encode)
