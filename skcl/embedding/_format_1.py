"""Recognising the encoder of a model of format 1, which holds a hash of it and nothing else.

The hash covers the tensors and the settings as a library gave them, and releases differ in both.
"""

from collections.abc import Iterator
from typing import Any

from safetensors.torch import load_file

from skcl._compute import tensor_digest
from skcl.embedding._encoder import Encoder
from skcl.runtime import identity_of


def _under_open_clip(encoder: Any) -> Iterator[str]:
    """Releases give a square's size as one number or as two."""
    size = encoder.settings["size"]
    digests = encoder.digests()
    side = size[0] if isinstance(size, list | tuple) else size
    for written in (side, [side, side]):
        yield identity_of(digests, encoder.settings | {"size": written})


def _under_transformers(encoder: Any) -> Iterator[str]:
    """Releases split or fuse tensors, and differ on whether tables of indices are state."""
    stored_weights = {}
    stored_tables = []
    for path in encoder.folder.glob("model*.safetensors"):
        for key, tensor in load_file(path).items():
            if not tensor.is_floating_point():
                stored_tables.append(tensor_digest(tensor))
            elif "pooler.dense" not in key:
                stored_weights[key] = tensor_digest(tensor.float())

    network = encoder.network
    prefix = "vision_model" if encoder.two_towers else network.model.base_model_prefix
    of_tower = [digest for key, digest in stored_weights.items() if key.startswith(f"{prefix}.")]
    state = network.state_dict().values()
    loaded_weights = [tensor_digest(tensor) for tensor in state if tensor.is_floating_point()]
    loaded_tables = [tensor_digest(b) for b in network.buffers() if not b.is_floating_point()]
    for weights in (of_tower or stored_weights.values(), loaded_weights):
        for tables in ([], stored_tables, loaded_tables):
            yield identity_of([*weights, *tables], encoder.settings)


def former_identities(encoder: Encoder) -> set[str]:
    """Return what other releases of its library are known to make of the same checkpoint."""
    if encoder.parts is not None:  # format 1 had neither inner layers nor pairs
        return set()
    find = _under_transformers if encoder.library == "transformers" else _under_open_clip
    return encoder.once("former identities", lambda: set(find(encoder)))
