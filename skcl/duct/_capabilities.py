"""What a `DUCTClassifier` can do."""

import copy
from typing import Any

from sklearn.base import BaseEstimator

from skcl._store import NO_ROWS, Capabilities, Stage, Store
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

    @property
    def rows(self) -> Store:
        return NO_ROWS if self.state is None else self.state.rows

    def describe_rows(self, rows: Store) -> None:
        self.model.describe_rows(rows)

    def copy(self) -> BaseEstimator:
        model = copy.copy(self.model)
        if isinstance(model.backbone, Embedder):
            model.backbone = copy.copy(model.backbone)
        return model

    def stages(self) -> list[Stage]:
        return self.model.export_stages()
