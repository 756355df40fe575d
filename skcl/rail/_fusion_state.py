"""The settings and the state of fusion, and the scores that they give together."""

import copy
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skcl._core import (
    PREDICT_ROWS,
    ByLabel,
    Calibration,
    Data,
    Labels,
    Params,
    Reader,
    Record,
    Writer,
    check_choice,
    check_number,
    learned_labels,
    require,
    spans,
    to_tensor,
)
from skcl._linalg import LeftOut
from skcl.rail._adapter import RAILAdapter
from skcl.rail._parts import first_width
from skcl.rail._state import AdapterState
from skcl.rail._vocabulary import NO_EMBEDDING, Vocabulary, check_vocabulary, vocabulary_labels
from skcl.rail._zero_shot import Fuser


@dataclass(frozen=True)
class FusionSettings:
    adapter_weight: float | str
    logit_scale: float
    targets: str
    gate: str

    @classmethod
    def of(cls, params: Params) -> Self:
        """Check the parameters of a `RAILFusion`."""
        if not isinstance(params["estimator"], RAILAdapter):
            raise ValueError(
                f"estimator must be a RAILDual or RAILPrimal; got {params['estimator']!r}."
            )
        weight = params["adapter_weight"]
        return cls(
            weight
            if weight == "auto"
            else check_number('adapter_weight, unless "auto",', weight, 0, 1),
            check_number("logit_scale", params["logit_scale"], strict=True),
            check_choice("targets", params["targets"], ("one-hot", "embeddings")),
            check_choice("gate", params["gate"], ("zero-shot", "both")),
        )

    def mixing(self) -> Record:
        """Return the settings of the fused score, on which models must agree to be merged."""
        return {name: value for name, value in vars(self).items() if name != "gate"}

    def fuser(self, vocabulary: Vocabulary, state: AdapterState | None) -> Fuser:
        """Return the rule that fuses a vocabulary with the adapter that has `state`."""
        device = vocabulary.embeddings.device
        learned = columns = np.empty(0, np.int64)
        rule, counts = (
            f"zero-shot {self.logit_scale}, vocabulary {vocabulary.checksum}",
            np.empty(0),
        )
        if state is not None:
            counts = state.counts[state.labels.order]
            columns = np.flatnonzero(counts)
            learned = vocabulary.labels.encode(state.classes[columns], NO_EMBEDDING)
            checksum = zlib.crc32(learned.data, vocabulary.checksum)
            rule = f"{state.rule}, fusion {list(self.mixing().values())}, vocabulary {checksum}"
            rule += ", gate both" if self.gate == "both" else ""
        return Fuser(
            vocabulary.embeddings,
            to_tensor(learned, device, torch.int64),
            to_tensor(columns, device, torch.int64),
            to_tensor(counts, device),
            **vars(self),
            rule=rule,
        )


class Prepared:
    """What one fusion has made of its parameters. It is no part of the model, nor of its pickle."""

    _vocabulary: Vocabulary | None = None
    _fuser: tuple[object, Fuser] | None = None  # after what it was made of

    def labels(self, class_embeddings: ByLabel[Data]) -> Labels:
        known = self._vocabulary
        if known is not None and known.has_labels_of(class_embeddings):
            return known.labels
        return vocabulary_labels(class_embeddings)

    def fuser(
        self,
        settings: FusionSettings,
        class_embeddings: ByLabel[Data],
        state: AdapterState | None,
        device: torch.device,
    ) -> Fuser:
        known = self._vocabulary
        if known is None or known.device != device or not known.is_of(class_embeddings):
            known = self._vocabulary = Vocabulary.of(class_embeddings, device)
        # Weakly, or the state before an update would stay in memory.
        key = known, settings, None if state is None else weakref.ref(state)
        made = self._fuser
        if made is None or made[0] != key:
            made = self._fuser = key, settings.fuser(known, state)
        return made[1]


def fused_chunks(
    fuser: Fuser, state: AdapterState | None, X: np.ndarray
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the fused scores of checked features, and which rows were left to zero-shot."""
    scores = iter(()) if state is None else state.score_chunks(X)
    for span in spans(len(X), PREDICT_ROWS):
        yield fuser(to_tensor(X[span], fuser.embeddings.device), next(scores, None))


def fused_left_out(
    fuser: Fuser, state: AdapterState, left_out: LeftOut
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the fused scores of left-out rows, which are gated, and each one's own column."""
    counts = left_out.counts[:, state.indices(state.labels.order)]
    fused, gated = fuser(left_out.rows.x, state.left_out_scores(left_out), counts)
    position = fuser.learned.new_zeros(len(state.labels)).scatter_(0, fuser.columns, fuser.learned)
    return fused, gated, position[state.columns_of(left_out.rows.targets)]


def fused_calibration(fuser: Fuser, state: AdapterState) -> Calibration:
    """Return the calibration of the rows that pass the gate."""

    def fit() -> Calibration:
        sample = state.left_out_sample
        fused, gated, own = fused_left_out(fuser, state, sample)
        found = state.calibrated_on(fused[~gated], own[~gated], sample[~gated], fused=True)
        # A gated row is given a label that is not learned, and so not its own.
        return replace(found, tally=(found.tally[0], found.tally[1] + int(gated.sum())))

    return state.calibration_of(fuser.rule, fit)


@dataclass(frozen=True)
class FusionState:
    """The trained adapter. The vocabulary is a parameter, as fusion predicts before any fit."""

    adapter: RAILAdapter

    def _adapter_in_use(self, params: Params) -> RAILAdapter:
        """Return the adapter, with the parameters of ``estimator`` that it can follow."""
        adapter, given = copy.copy(self.adapter), params["estimator"]
        now = given.get_params() if type(given) is type(adapter) else adapter.get_params()
        return adapter.set_params(**adapter.state_.params_in_use(now))

    def params_in_use(self, params: Params) -> Params:
        adapter = self._adapter_in_use(params)
        return {**params, "estimator": type(adapter)(**adapter.get_params())}

    def to_record(self, out: Writer, params: Params) -> Record:
        adapter = self._adapter_in_use(params)
        state = adapter._placed_state()
        if state.counts.any():
            vocabulary = Vocabulary.of(params["class_embeddings"], state.solver.device)
            fuser = FusionSettings.of(params).fuser(vocabulary, state)
            found = {fuser.rule: fused_calibration(fuser, state), state.rule: state.calibration()}
            adapter.state_ = replace(state, saved_calibrations=found)
        return {"estimator": out.estimator(adapter)}

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        FusionSettings.of(params)
        adapter = file.estimator(record["estimator"])
        require(isinstance(adapter, RAILAdapter), "the estimator is not an adapter")
        width = first_width(adapter.parts, adapter.n_features_in_)
        check_vocabulary(params["class_embeddings"], width, learned_labels(adapter))
        return cls(adapter)
