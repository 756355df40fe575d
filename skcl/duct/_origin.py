"""Which pretrained network a model began with, so that no other can take its place."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from PIL import Image
from torch import Tensor, nn

from skcl._compute import SETTINGS_CHANGED, refuse_differences, tensor_digest
from skcl._core import Params
from skcl.duct._backbone import Backbone, ResidualMap
from skcl.embedding import OTHER_ENCODER, Embedder, Encoder, Fingerprint, encoder_of


def encoder_in(params: Params) -> Encoder:
    """Return the network of a backbone that is an embedder, on the classifier's device."""
    if params["backbone"].parts() is not None:
        raise ValueError("DUCT fine-tunes one encoder, not a pair, and only with layers=None.")
    return encoder_of(params["backbone"], params["device"])


def _module_digest(module: nn.Module) -> str:
    tensors = (*module.parameters(), *module.buffers())
    return hashlib.sha256("".join(map(tensor_digest, tensors)).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Origin:
    """phi_0 as a `DUCTClassifier`, whose `params` these methods take, had it at first."""

    kind: str
    encoder: Fingerprint | None = None
    module: nn.Module | None = None  # our copy of a module, on the CPU
    preprocess: Callable[[Image.Image], Tensor] | None = None

    @classmethod
    def of(cls, params: Params) -> Self:
        backbone = params["backbone"]
        kind = type(backbone).__name__
        if isinstance(backbone, Embedder):
            return cls(kind, Fingerprint.of(encoder_in(params), backbone))
        with torch.inference_mode(False):
            module = None if backbone is None else copy.deepcopy(backbone).cpu().eval()
        return cls(kind, None, module, params["preprocess"])

    def check(self, params: Params, updating: bool) -> None:
        """Refuse another backbone. Predictions use our copy of a module, and need not hash it."""
        backbone = params["backbone"]
        refuse_differences(
            {"backbone": self.kind, "preprocess": self.preprocess},
            {"backbone": type(backbone).__name__, "preprocess": params["preprocess"]},
            SETTINGS_CHANGED,
        )
        if self.encoder is not None:
            self.encoder.check(encoder_in(params), backbone, backbone)
        module = self.module
        if updating and module is not None and _module_digest(backbone) != _module_digest(module):
            raise ValueError(OTHER_ENCODER.format(self.kind))

    def backbone(
        self, params: Params, width: int, blocks: int | None, device: torch.device
    ) -> Backbone:
        """Return phi_0 on `device`. `width` is that of features, if the input is features."""
        if self.encoder is not None:
            encoder = encoder_in(params)
            return Backbone(encoder.network, encoder.preprocess, blocks, device, params["backbone"])
        if self.module is None:
            return Backbone(ResidualMap(width, device), None, blocks, device)
        return Backbone(copy.deepcopy(self.module).to(device), self.preprocess, blocks, device)
