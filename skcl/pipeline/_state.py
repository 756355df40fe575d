"""What a pipeline knows besides its steps. Its images stand in its classifier's store."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from skcl._core import Label, Params, Reader, Record, Writer, require
from skcl._store import NO_ROWS, Store
from skcl.embedding import OTHER_ENCODER, Embedder, Fingerprint, Prompts, encoder_of, shortcut_of
from skcl.pipeline._steps import embedders_in


@dataclass(frozen=True, eq=False)
class PipelineState:
    encoders: tuple[Fingerprint, ...] | None = None  # once the pipeline has learned
    prompts: Prompts = field(default_factory=Prompts)
    banned: frozenset[str] = frozenset()  # digests of forgotten images, which `learn` passes over
    renames: Mapping[Label, Label] = field(default_factory=dict)  # what a former label is now
    unasked: frozenset[Label] = frozenset()  # in the vocabulary only because images had them
    unplaced: Store = NO_ROWS  # images that were learned, and whose rows are not known
    caches: frozenset[str] = frozenset()  # each folder that may have embeddings of its images

    def check(self, embedders: Sequence[Embedder]) -> None:
        """Refuse other encoders than those that the pipeline learned with."""
        if self.encoders is None:
            return
        if len(embedders) != len(self.encoders):
            raise ValueError(OTHER_ENCODER.format(embedders[0] if embedders else None))
        for known, embedder in zip(self.encoders, embedders, strict=True):
            if (shortcut := shortcut_of(embedder)) is None or shortcut.identity != known.identity:
                known.check(encoder_of(embedder), embedder)

    def with_encoders(self, embedders: Sequence[Embedder]) -> Self:
        """Take the fingerprints that are missing, or that are a hash alone."""
        if self.encoders is not None and all(known.probes is not None for known in self.encoders):
            return self
        loaded = [encoder_of(embedder) for embedder in embedders]
        if self.encoders is None:
            return replace(self, encoders=tuple(map(Fingerprint.of, loaded)))
        pairs = zip(self.encoders, loaded, strict=True)
        return replace(self, encoders=tuple(known.completed(now) for known, now in pairs))

    def banning(self, digests: Iterable[str]) -> Self:
        return replace(self, banned=self.banned.union(digests))

    def unbanning(self, digests: Iterable[str | None]) -> Self:
        back = self.banned.intersection(digests)
        return replace(self, banned=self.banned - back) if back else self

    def with_caches(self, folders: Iterable[str]) -> Self:
        caches = self.caches.union(folders)
        return self if caches == self.caches else replace(self, caches=caches)

    def renamed(self, names: dict[Label, Label]) -> Self:
        renames = {old: names.get(now, now) for old, now in self.renames.items()} | names
        return replace(
            self,
            prompts=self.prompts.renamed(names),
            renames={old: now for old, now in renames.items() if old not in names.values()},
            unasked=self.unasked.difference(names, names.values()),
            unplaced=self.unplaced.with_labels_renamed(names),
        )

    def merged(self, other: "PipelineState") -> "PipelineState":
        """Return what both pipelines know. Where they differ, ours stands."""
        known = {
            name: vars(other.prompts)[name] for name in ("by_domain", "descriptions", "domains")
        }
        prompts = self.prompts.updated(**known).updated(**{k: vars(self.prompts)[k] for k in known})
        encoders = other.encoders if self.encoders is None else self.encoders
        return PipelineState(
            encoders,
            prompts,
            self.banned | other.banned,
            {**other.renames, **self.renames},
            self.unasked & other.unasked,
            self.unplaced + other.unplaced.without("id", self.unplaced.column("id")),
            self.caches | other.caches,
        )

    def params_in_use(self, params: Params) -> Params:
        return params

    def to_record(self, out: Writer, params: Params) -> Record:
        state = self.with_encoders(embedders_in(params["steps"])) if self.encoders is None else self
        return {
            "encoders": [encoder.to_record(out) for encoder in state.encoders or ()],
            "prompts": self.prompts.to_record(out),
            "banned": out.table(sorted(self.banned)),
            "renames": out.table(list(self.renames.items())),
            "unasked": out.table(sorted(self.unasked, key=repr)),
            "unplaced": self.unplaced.to_record(out),
            "caches": sorted(self.caches),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        require(params["steps"], "the pipeline is empty")
        known, caches = record["prompts"], record.get("caches", [])
        require(all(isinstance(folder, str) for folder in caches), "a cache is not a folder")
        return cls(
            tuple(Fingerprint.from_record(encoder, file) for encoder in record["encoders"]),
            Prompts() if known is None else Prompts.from_record(known, file),
            frozenset(file.table(record["banned"])),
            dict(file.table(record["renames"])),
            frozenset(file.table(record["unasked"])),
            Store.from_record(record["unplaced"], file),
            frozenset(caches),
        )
