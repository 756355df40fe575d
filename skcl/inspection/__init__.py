"""Seeing into a model: how good it is, which labels look wrong, and why it answers as it does."""

from skcl._holdout import CalibrationReport, MissLimit
from skcl._similarity import NearestExamples
from skcl.inspection._accuracy import compare, leave_one_out
from skcl.inspection._audit import AUDIT_COLUMNS, Audit, LabelIssues, audit, label_issues
from skcl.inspection._comparison import Comparison, LeaveOneOutResult
from skcl.inspection._encoders import try_encoders
from skcl.inspection._heat_maps import heat_maps
from skcl.inspection._neighbours import drift, familiarity, nearest_examples
from skcl.inspection._score_report import ScoreReport, score_report
from skcl.inspection._suggest import most_useful, suggest, suggest_with_inputs
from skcl.inspection._tag_comparison import TagComparison
from skcl.runtime import Drift

__all__ = [
    "Audit",
    "CalibrationReport",
    "Comparison",
    "Drift",
    "LabelIssues",
    "LeaveOneOutResult",
    "MissLimit",
    "NearestExamples",
    "ScoreReport",
    "TagComparison",
    "audit",
    "compare",
    "drift",
    "familiarity",
    "heat_maps",
    "label_issues",
    "leave_one_out",
    "nearest_examples",
    "score_report",
    "suggest",
    "try_encoders",
]
