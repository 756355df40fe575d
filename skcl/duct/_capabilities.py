"""What a `DUCTClassifier` can do."""

import copy
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from torch import Tensor

from skcl._core import CPU, Answers, to_tensor
from skcl._store import NO_ROWS, Capabilities, Stage, Store
from skcl.duct._heads import best_over_heads
from skcl.duct._state import DUCTState
from skcl.embedding import Embedder, Fingerprint


class DUCTCapabilities(Capabilities):
    method = "duct"
    learns_by_domain = True

    @property
    def state(self) -> DUCTState | None:
        return getattr(self.model, "state_", None)

    @property
    def backbone(self) -> Any:
        return self.model.backbone

    @property
    def fingerprint(self) -> Fingerprint | None:
        return None if self.state is None else self.state.origin.encoder

    def trust_backbone(self) -> None:
        if self.state is not None:
            self.model.state_ = self.state.with_encoder_completed(self.model.get_params(deep=False))

    @property
    def rows(self) -> Store:
        return NO_ROWS if self.state is None else self.state.rows

    def describe_rows(self, rows: Store) -> None:
        if self.state is not None and rows is not self.state.rows:
            self.model.state_ = replace(self.state, rows=rows)

    def copy(self) -> BaseEstimator:
        model = copy.copy(self.model)
        if isinstance(model.backbone, Embedder):
            model.backbone = copy.copy(model.backbone)
        return model

    def stages(self) -> list[Stage]:
        state, params = self.model._placed_state(), self.model.get_params(deep=False)
        order = to_tensor(state.labels.order, CPU).long()
        calibration = state.calibration(params)

        def answers(output: Tensor) -> Answers:
            features = output.flatten(1).double()
            scores = best_over_heads(features, state.learned.heads, len(order))[:, order]
            return Answers(scores, calibration, features=features)

        return [state.networks(params)[1], answers]
