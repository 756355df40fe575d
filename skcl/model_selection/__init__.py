"""Splitting data by domain, and evaluating a model as it learns one domain after another."""

from skcl.model_selection._baselines import baselines
from skcl.model_selection._evaluate import evaluate_orders, evaluate_sequential
from skcl.model_selection._protocols import evaluate_mtil, evaluate_xtail, xtail_order
from skcl.model_selection._results import OrdersResult, SequentialResult
from skcl.model_selection._split import SequentialDomainSplit

__all__ = [
    "OrdersResult",
    "SequentialDomainSplit",
    "SequentialResult",
    "evaluate_mtil",
    "evaluate_orders",
    "evaluate_sequential",
    "evaluate_xtail",
    "xtail_order",
]
