"""What a pipeline knows besides its steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from skcl._core import ByLabel, Label, Params, Reader, Record, Writer, check_renames, require
from skcl.embedding import OTHER_ENCODER, Fingerprint
from skcl.pipeline._encoders import completed_fingerprint, require_same_encoder
from skcl.pipeline._steps import Steps, embedders_in


def renames_after(renames: Mapping[Label, Label], mapping: ByLabel[Label]) -> dict[Label, Label]:
    """Return what each former label stands for, once `mapping` has followed the `renames`."""
    latest = check_renames(mapping)
    new_labels = set(latest.values())
    combined = {old: latest.get(now, now) for old, now in renames.items()} | latest
    return {old: now for old, now in combined.items() if old not in new_labels}


@dataclass(frozen=True, eq=False)
class PipelineState:
    encoders: tuple[Fingerprint, ...] | None = None  # one for each embedder, once it has learned
    renames: Mapping[Label, Label] = field(default_factory=dict)  # what a former label is now

    def check(self, steps: Steps) -> None:
        """Refuse other encoders than those that the pipeline learned with."""
        if self.encoders is None:
            return
        embedders = embedders_in(steps)
        if len(embedders) != len(self.encoders):
            raise ValueError(OTHER_ENCODER.format(embedders[0] if embedders else None))
        for known, embedder in zip(self.encoders, embedders, strict=True):
            require_same_encoder(known, embedder)

    def fingerprints(self, steps: Steps) -> tuple[Fingerprint, ...]:
        """Return that of each embedder, taking those that are missing."""
        embedders = embedders_in(steps)
        known = self.encoders or [None] * len(embedders)
        return tuple(map(completed_fingerprint, known, embedders))

    def params_in_use(self, params: Params) -> Params:
        return params

    def to_record(self, out: Writer, params: Params) -> Record:
        encoders = self.encoders
        if encoders is None:
            encoders = self.fingerprints(params["steps"])
        return {
            "encoders": [encoder.to_record(out) for encoder in encoders],
            "renames": out.table(list(self.renames.items())),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        require(params["steps"], "the pipeline is empty")
        encoders = tuple(Fingerprint.from_record(encoder, file) for encoder in record["encoders"])
        return cls(encoders, dict(file.table(record["renames"])))
