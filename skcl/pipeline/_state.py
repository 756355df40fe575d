"""What a pipeline knows besides its steps: its encoders, its images and its prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from skcl._core import Label, Params, Reader, Record, Writer, learned_labels, require
from skcl._images import Catalogue, Entry, Picture, absolute_path
from skcl._linalg import NO_WEIGHT
from skcl.embedding import OTHER_ENCODER, Embedder, Fingerprint, Prompts, encoder_of
from skcl.pipeline._steps import embedders_in
from skcl.rail import adapter_state

_SAME_IMAGE = 0.05  # relative distance between an image's features under two releases of a library


@dataclass(frozen=True, eq=False)
class PipelineState:
    encoders: tuple[Fingerprint, ...] | None = None  # once the pipeline has learned
    catalogue: Catalogue = field(default_factory=Catalogue)
    prompts: Prompts = field(default_factory=Prompts)

    def check(self, embedders: Sequence[Embedder]) -> None:
        """Refuse other encoders than those that the pipeline learned with."""
        if self.encoders is None:
            return
        if len(embedders) != len(self.encoders):
            raise ValueError(OTHER_ENCODER.format(embedders[0] if embedders else None))
        for known, embedder in zip(self.encoders, embedders, strict=True):
            known.check(encoder_of(embedder), embedder)

    def with_encoders(self, embedders: Sequence[Embedder]) -> Self:
        """Take the fingerprints that are missing, or that are a hash alone."""
        loaded = [encoder_of(embedder) for embedder in embedders]
        if self.encoders is None:
            return replace(self, encoders=tuple(map(Fingerprint.of, loaded)))
        pairs = zip(self.encoders, loaded, strict=True)
        return replace(self, encoders=tuple(known.completed(now) for known, now in pairs))

    def following(self, classifier: object) -> Self:
        """Bring the catalogue into line with `classifier`, however that was corrected."""
        if not self.catalogue.entries:
            return self
        state, learned = adapter_state(classifier), set(learned_labels(classifier).tolist())
        rows, entries = None if state is None else state.rows_by_id(), {}
        for row_id, entry in self.catalogue.entries.items():
            if rows is not None and entry.tied and row_id in rows:
                entries[row_id] = entry._replace(label=rows[row_id][0], weight=rows[row_id][1])
            elif (rows is None or not entry.tied) and entry.label in learned:
                entries[row_id] = entry
        return replace(self, catalogue=replace(self.catalogue, entries=entries))

    def without_weight(self, ids: Sequence[str], weights: Sequence[float]) -> Self:
        """Take weight from entries that `following` cannot see, because they are not tied."""
        entries = dict(self.catalogue.entries)
        for row_id, weight in zip(ids, weights, strict=True):
            if row_id in entries and not entries[row_id].tied:
                entry = entries.pop(row_id)
                if entry.weight - weight > NO_WEIGHT * weight:
                    entries[row_id] = entry._replace(weight=entry.weight - weight)
        return replace(self, catalogue=replace(self.catalogue, entries=entries))

    def renamed(self, names: dict[Label, Label]) -> Self:
        entries = self.catalogue.entries.items()
        moved = {
            i: entry._replace(label=names.get(entry.label, entry.label)) for i, entry in entries
        }
        catalogue = replace(self.catalogue, entries=moved)
        return replace(self, catalogue=catalogue, prompts=self.prompts.renamed(names))

    def merged(self, other: "PipelineState") -> "PipelineState":
        """Return what both pipelines know. Where they differ, ours stands."""
        known = {
            name: vars(other.prompts)[name] for name in ("by_domain", "descriptions", "domains")
        }
        prompts = self.prompts.updated(**known).updated(**{k: vars(self.prompts)[k] for k in known})
        encoders = other.encoders if self.encoders is None else self.encoders
        return PipelineState(encoders, self.catalogue.merged(other.catalogue), prompts)

    def params_in_use(self, params: Params) -> Params:
        return params

    def to_record(self, out: Writer, params: Params) -> Record:
        state = self.following(params["steps"][-1][1])
        if state.encoders is None:
            state = state.with_encoders(embedders_in(params["steps"]))
        return {
            "encoders": [encoder.to_record(out) for encoder in state.encoders or ()],
            **state.catalogue.to_record(out),
            "prompts": state.prompts.to_record(out),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        require(params["steps"], "the pipeline is empty")
        encoders = tuple(Fingerprint.from_record(encoder, file) for encoder in record["encoders"])
        known = record["prompts"]
        prompts = Prompts() if known is None else Prompts.from_record(known, file)
        return cls(encoders, Catalogue.from_record(record, file), prompts)


def find_ties(
    catalogue: Catalogue, classifier: object, pictures: Sequence[Picture], features: np.ndarray
) -> tuple[Catalogue, dict[str, str]]:
    """Find the rows of images that a file of format version 1 knew by their digests alone.

    Returns the new catalogue, and the new id of each row that was found.
    """
    state, renamed = adapter_state(classifier), {}
    if state is None:
        return catalogue, {}
    ids, labels, weights = state.ids.held, state.held_labels.tolist(), state.solver.weights.tolist()
    free = [row for row, row_id in enumerate(ids) if row_id not in catalogue.entries]
    held = state.solver.held.x[state.indices(np.array(free, int))]
    tied: dict[str, Entry] = {}
    for picture, x in zip(pictures, state.row_format(np.asarray(features)), strict=True):
        distances = torch.linalg.vector_norm(held - x, dim=1) / torch.linalg.vector_norm(x)
        near = [(float(distances[i]), free[i]) for i in (distances < _SAME_IMAGE).nonzero()[:, 0]]
        copies = [row for distance, row in sorted(near) if distance <= min(near)[0] + 1e-4]
        for row_id in catalogue.ids_of(picture.digest):
            entry = catalogue.entries[row_id]
            left = 0.0 if entry.tied or row_id in tied else entry.weight
            for row in sorted(copies, key=lambda row: labels[row] != entry.label):
                if left > NO_WEIGHT * entry.weight and ids[row] not in renamed:
                    again = row_id in tied  # the image was learned more than once
                    name = (
                        next(catalogue.with_entries(tied).new_ids([picture])) if again else row_id
                    )
                    tied[name] = entry._replace(tied=True, path=absolute_path(picture))
                    renamed[ids[row]], left = name, left - weights[row]
    return catalogue.with_entries(tied), renamed
