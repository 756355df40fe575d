"""Splitting data by domain or by class, and evaluating a model as it learns step by step."""

from skcl.model_selection._baselines import baselines
from skcl.model_selection._by_class import ClassIncrementalSplit
from skcl.model_selection._by_tag import evaluate_tags
from skcl.model_selection._evaluate import evaluate_orders, evaluate_sequential
from skcl.model_selection._protocols import evaluate_mtil, evaluate_xtail, xtail_order
from skcl.model_selection._results import OrdersResult, SequentialResult
from skcl.model_selection._split import SequentialDomainSplit

__all__ = [
    "ClassIncrementalSplit",
    "OrdersResult",
    "SequentialDomainSplit",
    "SequentialResult",
    "evaluate_mtil",
    "evaluate_orders",
    "evaluate_sequential",
    "evaluate_tags",
    "evaluate_xtail",
    "xtail_order",
]
