"""Cosine heads, and prediction over all of them (step 6)."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from skcl._compute import Frozen
from skcl._training import cosines


@dataclass(frozen=True, eq=False)
class Head(Frozen):
    """One domain's classifier, with one row for each class that the domain has."""

    classes: Tensor  # indices of labels
    weights: Tensor
    centres: Tensor  # under phi_0, the only space that all domains share


def best_over_heads(features: Tensor, heads: Sequence[Head], n_classes: int) -> Tensor:
    """Score each class by its best cosine in any head; -1 if no head has it."""
    scores = features.new_full((features.shape[0], n_classes), -1)  # len would fix it in a trace
    for head in heads:
        scores[:, head.classes] = scores[:, head.classes].maximum(cosines(features, head.weights))
    return scores
