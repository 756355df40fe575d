"""All that a `DUCTClassifier` has learned, and its record."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import nn

from skcl._compute import Columns, Frozen, Memo, resolve_device
from skcl._core import Labels, Params, Reader, Record, Writer, require
from skcl._store import NO_ROWS, Store
from skcl.duct._backbone import Backbone
from skcl.duct._consolidation import Learned
from skcl.duct._heads import Head
from skcl.duct._origin import Origin, encoder_in
from skcl.duct._recipe import lasting_settings
from skcl.embedding import Fingerprint


@dataclass(frozen=True, eq=False)
class DUCTState(Frozen):
    """`params`, in these methods, are the classifier's."""

    settings: Record  # the parameters that may not change between domains
    origin: Origin
    seed: int
    columns: Columns | None  # None unless the input is features
    labels: Labels
    counts: np.ndarray  # of rows, for each of `labels`
    learned: Learned
    rows: Store = NO_ROWS  # the images that a pipeline has given it, without their features

    @cached_property
    def _networks(self) -> Memo[tuple[Backbone, nn.Module]]:
        return Memo()

    def networks(self, params: Params, updating: bool = False) -> tuple[Backbone, nn.Module]:
        """Return phi_0 and phi, which are built once. The state must be on the device."""
        self.origin.check(params, updating)
        device = resolve_device(params["device"])
        blocks = self.settings["trainable_blocks"]

        def build() -> tuple[Backbone, nn.Module]:
            width = 0 if self.columns is None else self.columns.count
            with torch.inference_mode(False):  # a later update trains with what is made here
                backbone = self.origin.backbone(params, width, blocks, device)
                return backbone, backbone.shifted(self.learned.offset)

        return self._networks.get((device, id(params["backbone"])), build)

    def with_encoder_completed(self, params: Params) -> Self:
        """Take the backbone's fingerprint, if the state knows its encoder by a hash alone."""
        if self.origin.encoder is None or self.origin.encoder.probes is not None:
            return self
        fingerprint = Fingerprint.of(encoder_in(params), params["backbone"])
        return replace(self, origin=replace(self.origin, encoder=fingerprint))

    def params_in_use(self, params: Params) -> Params:
        now = lasting_settings(params)
        changed = {name: value for name, value in self.settings.items() if now[name] != value}
        require("backbone" not in changed, "The backbone was replaced. Set it back to save.")
        return {**params, **changed}

    def to_record(self, out: Writer, params: Params) -> Record:
        learned = self.learned
        encoder = self.origin.encoder
        return {
            "columns": None if self.columns is None else self.columns.to_record(),
            "labels": self.labels.to_record(),
            "counts": out.array(self.counts),
            "encoder": None if encoder is None else encoder.to_record(out),
            "seed": self.seed,
            "rows": self.rows.to_record(out),
            "offset": {key: out.array(value) for key, value in learned.offset.items()},
            "heads": [{k: out.array(v) for k, v in vars(head).items()} for head in learned.heads],
            "similarities": list(learned.similarities),
            "outcomes": out.array(learned.outcomes),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        settings = lasting_settings(params)
        labels = Labels.from_record(record["labels"])
        on_features = params["backbone"] is None
        heads = []
        columns = Columns.from_record(record["columns"]) if on_features else None
        encoder = None if on_features else Fingerprint.from_record(record["encoder"], file)
        width = None if columns is None else columns.count
        for head in record["heads"]:
            classes = file.indices(head["classes"], len(labels))
            weights = file.tensor(head["weights"], "float64", [len(classes), width])
            centres = file.tensor(head["centres"], "float64", weights.shape)
            heads.append(Head(classes, weights, centres))
            width = weights.shape[1]
        require(heads, "there is no head")
        dtype, shape = ("float64", [width, width]) if on_features else ("float32", None)
        learned = Learned(
            file.tensor(record["outcomes"], "float64", [None, 3]),
            {key: file.tensor(name, dtype, shape) for key, name in record["offset"].items()},
            tuple(heads),
            tuple(map(float, record["similarities"])),
        )
        counts = file.tensor(record["counts"], "float64", [len(labels)]).numpy()
        origin = Origin(settings["backbone"], encoder)
        rows = Store.from_record(record["rows"], file)
        return cls(settings, origin, int(record["seed"]), columns, labels, counts, learned, rows)
