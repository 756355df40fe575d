"""Plots as objects that hold their data, in scikit-learn's manner.

Each ``plot`` draws on the given axes, or on new ones, and keeps ``ax_`` and ``figure_``.
"""

from skcl.plotting._figures import HistoryDisplay, ReliabilityDisplay
from skcl.plotting._inspection import (
    ClassAccuracyDisplay,
    ConfusionsDisplay,
    FamiliarityDisplay,
    HeatMapDisplay,
    LabelIssuesDisplay,
    NearestExamplesDisplay,
)
from skcl.plotting._steps import (
    AccuracyByStepDisplay,
    AccuracyMatrixDisplay,
    DomainCorrelationDisplay,
    FeatureDisplay,
)

__all__ = [
    "AccuracyByStepDisplay",
    "AccuracyMatrixDisplay",
    "ClassAccuracyDisplay",
    "ConfusionsDisplay",
    "DomainCorrelationDisplay",
    "FamiliarityDisplay",
    "FeatureDisplay",
    "HeatMapDisplay",
    "HistoryDisplay",
    "LabelIssuesDisplay",
    "NearestExamplesDisplay",
    "ReliabilityDisplay",
]
