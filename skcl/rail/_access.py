"""What other packages may ask of a RAIL model, with fusion or without."""

import numpy as np
import torch

from skcl._core import resolve_device, resolve_dtype
from skcl._linalg import DualSolver, Rows
from skcl.rail._adapter import RAILAdapter
from skcl.rail._batch import RowFormat
from skcl.rail._fusion import RAILFusion
from skcl.rail._settings import DualSettings
from skcl.rail._state import AdapterState
from skcl.rail._zero_shot import Fuser


def adapter_state(classifier: object) -> AdapterState | None:
    """Return the state of an adapter, or of the one inside a fusion, wherever it lies."""
    adapter = getattr(classifier, "estimator_", classifier)
    return getattr(adapter, "state_", None) if isinstance(adapter, RAILAdapter) else None


def scoring_parts(classifier: RAILAdapter | RAILFusion) -> tuple[Fuser | None, AdapterState | None]:
    """Return the fusion rule and the adapter's state, as predicting would use them."""
    if isinstance(classifier, RAILFusion):
        return classifier._parts()
    return None, classifier._state_with_rows()


def require_room(classifier: object, n_rows: int, n_features: int) -> None:
    """Raise MemoryError if a dual could not learn `n_rows` more rows."""
    adapter = classifier.estimator if isinstance(classifier, RAILFusion) else classifier
    if not isinstance(adapter, RAILAdapter):
        return
    settings, state = adapter._settings(), adapter_state(classifier)
    if isinstance(settings, DualSettings) and settings.prototypes is None:
        form = RowFormat(False, resolve_device(adapter.device), resolve_dtype(settings.dtype))
        x = form(np.empty((0, n_features)))
        none = Rows(x, x.new_empty(0, dtype=torch.int64), x.new_empty(0, dtype=torch.float64))
        solver: DualSolver = settings.start(none)
        solver.require_room(n_rows, 0 if state is None else len(state.ids.held))
