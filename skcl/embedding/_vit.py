"""Image features from Hugging Face transformers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from skcl._compute import view_of
from skcl._core import FilePath, check_choice
from skcl.embedding._base import Embedder
from skcl.embedding._encoder import Encoder
from skcl.embedding._layers import Tower
from skcl.embedding._transformers import Checkpoint


def _starts_with_embedding(model: nn.Module, pixels: Tensor) -> bool:
    """Say whether the first hidden state comes before all blocks, as in most families.

    Blocks and stages are kept in lists of modules. With NaN for their weights, a hidden state has
    NaN just when it has passed through one of them.
    """
    spoilt = {
        name: weight.new_tensor(torch.nan).expand_as(weight)
        for prefix, module in model.named_modules()
        if isinstance(module, nn.ModuleList)
        for name, weight in module.named_parameters(prefix)
    }
    inputs = {"pixel_values": pixels, "output_hidden_states": True}
    # The call swaps the weights in place, and other threads may be running the model.
    output = torch.func.functional_call(view_of(model), spoilt, kwargs=inputs)
    return not output.hidden_states[0].isnan().any()


class _Features(Tower):
    """The model's own pooled output if it has one, or else its first token or their mean."""

    def __init__(self, model: nn.Module, mean: bool) -> None:
        super().__init__()
        self.model = model
        self.mean = mean
        self.assumed_first_block = 0 if hasattr(model, "timm_model") else 1

    def forward(self, pixels: Tensor) -> Tensor:
        return self._final(self.model(pixel_values=pixels))

    def with_blocks(self, pixels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        output = self.model(pixel_values=pixels, output_hidden_states=True)
        return self._final(output), output.hidden_states

    def first_block(self, pixels: Tensor) -> int:
        return 1 if self.assumed_first_block and _starts_with_embedding(self.model, pixels) else 0

    def _final(self, output: Any) -> Tensor:
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # a map of features, with the channels first
            return hidden.mean(dim=(2, 3))
        return hidden.mean(dim=1) if self.mean else hidden[:, 0]


def _load(checkpoint: Checkpoint, pooling: str) -> Encoder:
    model = checkpoint.model()
    tower = model.vision_model if hasattr(model, "text_model") else model
    if hasattr(tower.config, "mask_ratio"):  # a masked autoencoder would drop patches at random
        tower.config.mask_ratio = 0.0
    names = {name.rpartition(".")[2] for name, _ in tower.named_parameters()}
    has_token = names & {"cls_token", "class_embedding"}
    network = _Features(tower, pooling == "mean" or (pooling == "auto" and not has_token))
    encoder = checkpoint.encoder(model, network)
    if network.mean:
        output = tower.eval()(pixel_values=encoder.probe_pixels[:1])
        if getattr(output, "pooler_output", None) is None:
            encoder.settings["pooling"] = "mean"
    return encoder


@dataclass(eq=False, repr=False)
class ViTEmbedder(Embedder):
    """Image features from a Hugging Face model: ViT, DINOv2, a timm model or a local folder.

    For ViT and DINOv2 the feature is the class token after the last layer norm; for other models it
    is their pooled output, or else the mean of their tokens. The weights are loaded on first use,
    once in a process, and are neither copied by ``clone`` nor pickled.

    Parameters
    ----------
    model : str or path, default="google/vit-base-patch16-224"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    revision : str, default=None
        A branch, tag or commit of a hub repository. A saved model keeps the commit that was used.
    pooling : {"auto", "first", "mean"}, default="auto"
        For a model with no pooled output: its first token, or the mean of its tokens. ``"auto"``
        takes the first if that is a class token.
    layers : "auto" or sequence of int, default=None
        Inner blocks or stages, counted from 1, whose pooled tokens are appended to the feature in
        at most 1,024 columns. ``"auto"`` takes those at a quarter, half and three quarters of the
        depth, if the model shows any.
    layer_offset : {0, 1}, default=0
        With 1, `layers` are counted from the second stage of Segformer, PoolFormer, MobileViT,
        MobileNet and other families that show no embedding before their stages. Models that were
        saved in formats 1 to 3 counted so. It changes nothing in the other families.
    resize : {"whole", "published"}, default=None
        ``"whole"`` stretches all of each image to the encoder's input. ``"published"`` is the
        encoder's own preprocessing, which often crops the middle. By default it is that, unless
        the embedder is given to an `ImageClassifier` with ``method="auto"``.
    bands : sequence of int, default=None
        One to three bands, channels or pages, counted from 1, that make the colours. By default an
        image may have up to three.
    value_range : (low, high), "auto" or "as-stored", default="auto"
        The counts that are black and white. ``"auto"`` stretches measurements of over 8 bits to
        their own contrast. ``"as-stored"`` takes their top 8 bits, a TIFF's first page, and no
        colour profile.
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
    >>> from skcl import RAILDual
    >>> from skcl.embedding import ViTEmbedder
    >>> from skcl.pipeline import make_pipeline
    >>> model = make_pipeline(ViTEmbedder("facebook/dinov2-small"), RAILDual())
    >>> list(model.named_steps)
    ['vitembedder', 'raildual']
    """

    model: FilePath = "google/vit-base-patch16-224"
    _: KW_ONLY
    pooling: str = "auto"
    layer_offset: int = 0

    def _frozen_encoder(self) -> Encoder:
        pooling = check_choice("pooling", self.pooling, ("auto", "first", "mean"))
        if self.layer_offset not in (0, 1):
            raise ValueError(f"layer_offset must be 0 or 1; got {self.layer_offset!r}.")
        checkpoint = Checkpoint.find(self.model, self.revision)
        return self._shared(_load, checkpoint, pooling, offset=self.layer_offset)
