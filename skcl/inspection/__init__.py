"""Seeing into a model: how good it is, which labels look wrong, and why it answers as it does."""

from skcl.inspection._accuracy import (
    Comparison,
    LeaveOneOutResult,
    compare,
    compare_left_out,
    leave_one_out,
)
from skcl.inspection._audit import Audit, LabelIssues, audit, label_issues
from skcl.inspection._familiarity import familiarity, familiarity_in
from skcl.inspection._holdings import Holdings
from skcl.inspection._neighbours import NearestExamples, nearest_examples, nearest_in

__all__ = [
    "Audit",
    "Comparison",
    "LabelIssues",
    "LeaveOneOutResult",
    "NearestExamples",
    "audit",
    "compare",
    "familiarity",
    "label_issues",
    "leave_one_out",
    "nearest_examples",
]
