"""RAIL: closed-form adapters whose updates equal a joint fit, and their zero-shot fusion."""

from skcl.rail._access import (
    adapter_of,
    answers_from_rows,
    corrects_rows,
    dual_on_rows_of,
    final_columns,
    has_learned,
    learn_rows_of,
    learned_tags,
    left_out_fit,
    left_out_tally,
    order_of,
    regroup,
    require_room,
    scaling_of,
    settings_in_use,
    tags_on_rows_of,
    take_parts,
    tuning_facts,
    with_other_features,
)
from skcl.rail._adapter import RAILAdapter
from skcl.rail._cv import RAILDualCV, RAILPrimalCV
from skcl.rail._dual import RAILDual
from skcl.rail._fusion import RAILFusion
from skcl.rail._fusion_state import FusionState
from skcl.rail._groups import check_groups
from skcl.rail._ids import check_ids
from skcl.rail._multilabel import RAILMultiLabel
from skcl.rail._primal import RAILPrimal
from skcl.rail._snapshots import snapshot, undo_steps, woken
from skcl.rail._state import DualState, PrimalState
from skcl.rail._tag_state import TagState
from skcl.rail._tuning import TuningResult, tune_first_domain
from skcl.rail._vocabulary import read_vocabulary, vocabulary_labels

__all__ = [
    "RAILDual",
    "RAILDualCV",
    "RAILFusion",
    "RAILMultiLabel",
    "RAILPrimal",
    "RAILPrimalCV",
    "TuningResult",
    "tune_first_domain",
]
