"""An image's patches as its inner layers see them, and the few that stand for the rest.

The idea is that of PatchCore (Roth et al., 2022). Here the few are chosen within each image, so
they do not depend on any other, and forgetting an image stays exact.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from skcl._compute import view_of
from skcl._training import UNSUITED
from skcl.embedding._encoder import Encoder
from skcl.embedding._layers import WithLayers
from skcl.embedding._tokens import TOKENS, Window, collect, collecting, windows_in

# Saved models hold patches that were made by these, so they must never change.
N_PATCHES = 32
_N_LAYERS = 3  # the deepest of the inner ones


def _most_varied(patches: Tensor) -> Tensor:
    """From (n, n_patches, width), take the oddest, and then each time the farthest from those."""
    distances = (patches - patches.mean(dim=1, keepdim=True)).square().sum(dim=2)
    picks: list[Tensor] = []
    for _ in range(N_PATCHES):
        places = distances.argmax(dim=1)[:, None, None].expand(-1, 1, patches.shape[2])
        pick = patches.gather(1, places)
        to_pick = (patches - pick).square().sum(dim=2)
        distances = torch.minimum(distances, to_pick) if picks else to_pick
        picks.append(pick)
    return torch.cat(picks, dim=1)


def _see(window: Window, tap: nn.Module, inputs: object, tokens: Tensor) -> None:
    collect(tokens, window)


class WithPatches(nn.Module):
    """Gives an encoder's features, and after them its `N_PATCHES` most varied patches."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.network = view_of(encoder.network)
        taps = [
            (module.tap, window)
            for network, window in windows_in(self.network, encoder.input_shape).items()
            for module in network.modules()
            if isinstance(module, WithLayers)
        ]
        tap, self.window = taps[-1]
        tap.register_forward_hook(partial(_see, self.window))
        self.training = False

    def with_every_patch(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the usual output, and (n, n_rows, n_columns, width) of patches of length one."""
        with collecting(TOKENS) as layers:
            features = self.network(pixels)
        maps = [tokens.as_map().float() for tokens in layers[-_N_LAYERS:]]
        size = maps[-1].shape[2:]
        parts = []
        for one in maps:
            if one.shape[2:] != size:
                one = nn.functional.adaptive_avg_pool2d(one, (size[0], size[1]))
            parts.append(nn.functional.layer_norm(one.permute(0, 2, 3, 1), one.shape[1:2]))
        patches = torch.cat(parts, dim=3)
        patches = patches / patches.shape[3] ** 0.5
        varied = _most_varied(patches.flatten(1, 2)).flatten(1)
        return torch.cat([features.float(), varied], dim=1), patches

    def forward(self, pixels: Tensor) -> Tensor:
        return self.with_every_patch(pixels)[0]


@dataclass(frozen=True, eq=False)
class _PatchEncoder(Encoder):
    def digests(self) -> list[str]:
        return []  # the key of the encoder inside it is among the settings


def patch_encoder(encoder: Encoder) -> Encoder | None:
    """Return the encoder whose network is a `WithPatches`, unless no inner layer shows any."""

    def new() -> Encoder | None:
        try:
            with torch.inference_mode(False):
                extended = _PatchEncoder(
                    WithPatches(encoder),
                    encoder.preprocess,
                    {"encoder": encoder.cache_key, "patches": [N_PATCHES, _N_LAYERS]},
                    encoder.library,
                    parts=encoder.parts,
                    provenance=encoder.provenance,
                )
            extended.features(encoder.probe_pixels[:1])
        except UNSUITED:
            return None
        return extended

    return encoder.once("patches", new)
