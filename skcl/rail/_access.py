"""What other packages may ask of a RAIL model, with fusion or without."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.exceptions import NotFittedError

from skcl._core import resolve_device, resolve_dtype
from skcl._linalg import NO_WEIGHT, DualSolver, Rows
from skcl.rail._adapter import RAILAdapter
from skcl.rail._batch import RowFormat
from skcl.rail._fusion import RAILFusion
from skcl.rail._settings import DualSettings, summarises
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


def holds_every_row(state: AdapterState) -> bool:
    """Say whether no row has been folded into sums, or replaced by prototypes."""
    held = float(state.solver.weights.sum())
    return not summarises(state.settings) and state.counts.sum() <= held * (1 + NO_WEIGHT)


def rows_held_by(classifier: object, purpose: str) -> tuple[Fuser | None, AdapterState]:
    """As `scoring_parts`, unless `classifier` lacks rows. Then say what would keep them."""
    lack = f"{purpose} needs the rows that the model learned, and "
    if not isinstance(classifier, RAILAdapter | RAILFusion):
        name = type(classifier).__name__
        raise ValueError(f"{lack}a {name} keeps none. RAILDual (--method dual or auto) does.")
    fuser, state = scoring_parts(classifier)
    if state is None:
        raise NotFittedError(f"{lack}it has only names so far. Learn some images.")
    if summarises(state.settings):
        raise ValueError(f"{lack}it keeps prototypes instead. prototypes=None keeps the rows.")
    if not holds_every_row(state):
        raise ValueError(
            f"{lack}it has folded some into sums. A larger buffer_size keeps them, and so does "
            "RAILDual (--method dual or auto)."
        )
    return fuser, state


def fitted_on(adapter: RAILAdapter, state: AdapterState) -> RAILAdapter:
    """Fit `adapter` on the rows of another adapter's `state`, and return it."""
    held, declared = state.solver.held, sorted(state.declared)
    adapter.set_params(normalize=state.settings.normalize, dtype=state.settings.dtype)
    adapter.partial_fit(held.x, state.held_labels, declared, held.weights, ids=state.ids.held)
    ids = replace(adapter.state_.ids, origins=state.ids.origins)
    adapter.state_ = replace(adapter.state_, columns=state.columns, ids=ids)
    return adapter


def require_room(classifier: object, n_rows: int, afresh: bool = False) -> None:
    """Raise MemoryError if a dual could not learn `n_rows` more rows, or those alone."""
    adapter = classifier.estimator if isinstance(classifier, RAILFusion) else classifier
    if not isinstance(adapter, RAILAdapter):
        return
    settings, state = adapter._settings(), adapter_state(classifier)
    if isinstance(settings, DualSettings) and settings.prototypes is None:
        form = RowFormat(False, resolve_device(adapter.device), resolve_dtype(settings.dtype))
        x = form(np.empty((0, 1)))
        none = Rows(x, x.new_empty(0, dtype=torch.int64), x.new_empty(0, dtype=torch.float64))
        solver: DualSolver = settings.start(none)
        solver.require_room(n_rows, 0 if state is None or afresh else len(state.ids.held))
