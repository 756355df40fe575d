"""What fine-tuning changed in an encoder's last blocks, as a model keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from skcl._compute import Frozen, Memo, from_host, tensor_digest
from skcl._core import Part, Reader, Record, Writer, require
from skcl._training import rearranged
from skcl.embedding._branch import Branch, WithBranch, new_branch
from skcl.embedding._encoder import Encoder
from skcl.embedding._identity import Fingerprint
from skcl.runtime import Provenance, identity_of

_STATISTICS = ("mean", "spread")  # of `Branch`


@dataclass(frozen=True, eq=False)
class Adaptation(Frozen):
    """The adapted part of an encoder. It never changes, so copies of an embedder share it."""

    provenance: Provenance
    n_blocks: int
    # The statistics of a `Branch`, and in float16 what is added to each pretrained tensor. Those
    # are named by their pretrained values, because libraries rename them.
    arrays: Part[dict[str, np.ndarray]]
    frozen_encoder: Fingerprint

    @classmethod
    def of(
        cls,
        trained: Branch,
        pretrained: Branch,
        digests: frozenset[str],
        frozen_encoder: Fingerprint,
    ) -> Self:
        """Describe a branch that was `trained` on the images with `digests`."""
        pairs = zip(pretrained.weights().items(), trained.blocks.parameters(), strict=True)
        tensors = {key: (after - before).detach().half() for (key, before), after in pairs}
        tensors |= {name: trained.get_buffer(name) for name in _STATISTICS}
        name = identity_of(sorted(digests), {k: tensor_digest(v) for k, v in tensors.items()})
        arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
        return cls(Provenance(name, digests), len(trained.blocks), Part(arrays), frozen_encoder)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def branch_on(self, frozen: Encoder) -> Branch:
        """Return the adapted blocks, on the device of the encoder that they were copied from."""
        branch = new_branch(frozen, self.n_blocks)
        with torch.inference_mode(False), torch.no_grad():
            tensors = {key: from_host(array) for key, array in self.arrays.value.items()}
            for name in _STATISTICS:
                branch.get_buffer(name).copy_(tensors.pop(name))
            weights = branch.weights()
            offsets = rearranged(tensors, weights)
            for key, weight in weights.items():
                weight.add_(offsets[key].to(weight))
        return branch

    def _new_encoder(self, frozen: Encoder) -> Encoder:
        branch = self.branch_on(frozen)
        with torch.inference_mode(False):
            network = WithBranch(frozen.network, branch)
        parts = (*(frozen.parts or [frozen.probes.shape[1]]), len(branch.mean))
        settings = frozen.settings | {"adapted": self.provenance.name}
        return replace(
            frozen, network=network, settings=settings, parts=parts, provenance=self.provenance
        )

    @cached_property
    def _in_use(self) -> Memo[Encoder]:
        return Memo()

    def encoder_on(self, frozen: Encoder) -> Encoder:
        """Return the encoder that gives the features of `frozen`, and then the adapted ones.

        It lasts, with its engines, for as long as any model has these weights.
        """

        def shared_or_new() -> Encoder:
            shared: WeakValueDictionary[str, Encoder] = frozen.once("adapted", WeakValueDictionary)
            encoder = shared.get(self.provenance.name) or self._new_encoder(frozen)
            return shared.setdefault(self.provenance.name, encoder)

        return self._in_use.get(frozen, shared_or_new)

    def to_record(self, out: Writer) -> Record:
        def write(arrays: Mapping[str, np.ndarray]) -> Record:
            return {key: out.array(array) for key, array in arrays.items()}

        return {
            "name": self.provenance.name,
            "trained_on": out.table(sorted(self.provenance.trained_on)),
            "n_blocks": self.n_blocks,
            "arrays": out.part(self.arrays, write),
            "frozen_encoder": self.frozen_encoder.to_record(out),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        def read(names: Record) -> dict[str, np.ndarray]:
            require(set(_STATISTICS) <= names.keys(), "the adapted part lacks its statistics")
            types = {key: "float32" if key in _STATISTICS else "float16" for key in names}
            return {key: file.tensor(names[key], types[key]).numpy() for key in names}

        arrays = file.part(record["arrays"], read)
        if file.for_use:  # so that the model can go on answering whatever becomes of the file
            arrays.value  # noqa: B018
        provenance = Provenance(str(record["name"]), frozenset(file.table(record["trained_on"])))
        frozen_encoder = Fingerprint.from_record(record["frozen_encoder"], file)
        return cls(provenance, int(record["n_blocks"]), arrays, frozen_encoder)
