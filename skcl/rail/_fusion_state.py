"""The settings and the state of fusion, and the scores that they give together."""

import copy
import weakref
import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from skcl._compute import to_tensor
from skcl._core import Params, Reader, Record, Writer, check_choice, check_number, require
from skcl._linalg import LeftOut, products
from skcl.rail._adapter import RAILAdapter
from skcl.rail._state import AdapterState
from skcl.rail._vocabulary import NO_EMBEDDING, Vocabulary
from skcl.runtime import Calibration, Fuser, Scored, columns_for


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
        if params["estimator"].ordered is not False:
            raise ValueError("Zero-shot knows nothing of an order, so grades cannot be fused.")
        weight = params["adapter_weight"]
        if weight != "auto":
            weight = check_number('adapter_weight, unless "auto",', weight, 0, 1)
        return cls(
            weight,
            check_number("logit_scale", params["logit_scale"], strict=True),
            check_choice("targets", params["targets"], ("one-hot", "embeddings")),
            check_choice("gate", params["gate"], ("zero-shot", "both")),
        )

    def mixing(self) -> Record:
        """Return the settings of the fused score, on which models must agree to be merged."""
        return {name: value for name, value in vars(self).items() if name != "gate"}

    def fuser(
        self, vocabulary: Vocabulary, state: AdapterState | None, device: torch.device
    ) -> Fuser:
        """Return the rule that fuses a vocabulary with the adapter that has `state`."""
        # Weakly, or the state before an update would stay in memory.
        key = self, device, state and weakref.ref(state)
        return vocabulary.last_fuser.get(key, lambda: self._new_fuser(vocabulary, state, device))

    def _new_fuser(
        self, vocabulary: Vocabulary, state: AdapterState | None, device: torch.device
    ) -> Fuser:
        if state is None:
            classes = counts = np.empty(0)
            rule = f"zero-shot {self.logit_scale}, vocabulary {vocabulary.checksum}"
        else:
            classes, counts = state.classes, state.counts[state.labels.order]
            learned = vocabulary.labels.encode(classes[counts > 0], NO_EMBEDDING)
            checksum = zlib.crc32(learned.data, vocabulary.checksum)
            rule = f"{state.rule}, fusion {list(self.mixing().values())}, vocabulary {checksum}"
            if self.gate == "both":
                rule += ", gate both"
        columns = columns_for(vocabulary.labels.values.tolist(), classes.tolist())
        return Fuser(
            vocabulary.embeddings.to(device),
            to_tensor(columns, device, torch.int64),
            to_tensor(counts, device),
            **vars(self),
            rule=rule,
            products=products,
        )


def fused_left_out(fuser: Fuser, state: AdapterState, left_out: LeftOut) -> Scored:
    """Return the fused scores of rows that the adapter has left out."""
    counts = state.in_class_order(left_out.counts)
    return fuser(left_out.rows.x, state.left_out_scores(left_out), counts)


def fused_calibration(fuser: Fuser, state: AdapterState) -> Calibration:
    """Return the calibration of the rows that pass the gate."""

    def fit() -> Calibration:
        sample = state.left_out_sample
        answers = fused_left_out(fuser, state, sample)
        passed = ~answers.are_gated()
        place_in_vocabulary = fuser.columns.new_zeros(len(state.labels) + 1)
        place_in_vocabulary[fuser.columns] = state.indices(range(len(fuser.columns)))
        own = place_in_vocabulary[state.columns_of(sample.rows.targets[passed])]
        calibration = state.calibrated_on(answers.scores[passed], own, sample[passed], fused=True)
        # A gated row is given a label that is not learned, and so not its own.
        n_right, n_passed = calibration.tally
        return replace(calibration, tally=(n_right, n_passed + int((~passed).sum())))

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
        if state.has_rows:
            vocabulary = Vocabulary(params["class_embeddings"])
            fuser = FusionSettings.of(params).fuser(vocabulary, state, state.device)
            both = {fuser.rule: fused_calibration(fuser, state), state.rule: state.calibration}
            adapter.state_ = replace(state, saved_calibrations=both)
        return {"estimator": out.estimator(adapter)}

    @classmethod
    def from_record(cls, record: Record, file: Reader, params: Params) -> Self:
        FusionSettings.of(params)
        adapter = file.estimator(record["estimator"])
        require(isinstance(adapter, RAILAdapter), "the estimator is not an adapter")
        Vocabulary(params["class_embeddings"]).require_fit(adapter)
        return cls(adapter)
