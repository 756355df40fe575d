"""The rows that a model has learned, and what a classifier can do with them."""

from skcl._store._blocks import Row
from skcl._store._capabilities import (
    UNDO_STEPS,
    UNDO_STEPS_WITH_NEW_LANDMARKS,
    UNDO_STEPS_WITHOUT_ROWS,
    Capabilities,
    Stage,
    capabilities,
)
from skcl._store._features import Features
from skcl._store._store import NO_ROWS, Store
