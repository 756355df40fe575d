"""Seeing into a model: how good it is, which labels look wrong, and why it answers as it does."""

from skcl._holdout import CalibrationReport
from skcl.inspection._accuracy import (
    Comparison,
    LeaveOneOutResult,
    compare,
    compare_features,
    compare_left_out,
    leave_one_out,
    on_holdout,
)
from skcl.inspection._answers import Question
from skcl.inspection._audit import Audit, LabelIssues, audit, label_issues
from skcl.inspection._drift import Drift, drift, drift_if_cheap
from skcl.inspection._encoders import EncoderTrial
from skcl.inspection._fair_images import images_to_score
from skcl.inspection._familiarity import TooFewRows, familiarity, familiarity_in, judge_of
from skcl.inspection._gate import why_below
from skcl.inspection._holdings import Holdings
from skcl.inspection._neighbours import NearestExamples, nearest_examples
from skcl.inspection._suggest import most_useful, suggest, suggest_with_inputs

__all__ = [
    "Audit",
    "CalibrationReport",
    "Comparison",
    "Drift",
    "LabelIssues",
    "LeaveOneOutResult",
    "NearestExamples",
    "audit",
    "compare",
    "drift",
    "familiarity",
    "label_issues",
    "leave_one_out",
    "nearest_examples",
    "suggest",
]
