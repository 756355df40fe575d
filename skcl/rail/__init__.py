"""RAIL: closed-form adapters whose updates equal a joint fit, and their zero-shot fusion."""

from skcl.rail._access import (
    adapter_state,
    fitted_on,
    holds_every_row,
    require_room,
    rows_held_by,
    scoring_parts,
)
from skcl.rail._adapter import RAILAdapter
from skcl.rail._cv import RAILDualCV, RAILPrimalCV
from skcl.rail._dual import RAILDual
from skcl.rail._fusion import RAILFusion
from skcl.rail._fusion_state import FusionState, fused_calibration, fused_left_out
from skcl.rail._ids import check_ids
from skcl.rail._primal import RAILPrimal
from skcl.rail._state import AdapterState, DualState, PrimalState
from skcl.rail._tuning import TuningResult, tune_first_domain
from skcl.rail._vocabulary import read_vocabulary, vocabulary_labels
from skcl.rail._zero_shot import Fuser

__all__ = [
    "RAILDual",
    "RAILDualCV",
    "RAILFusion",
    "RAILPrimal",
    "RAILPrimalCV",
    "TuningResult",
    "tune_first_domain",
]
