"""Cosine heads, and prediction over all of them (step 6)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from skcl._core import Frozen


@dataclass(frozen=True, eq=False)
class Head(Frozen):
    """One domain's classifier, with one row for each class that the domain has."""

    classes: Tensor  # indices of labels
    weights: Tensor
    centres: Tensor  # under phi_0, the only space that all domains share


def class_centres(features: Tensor, targets: Tensor, n_classes: int) -> Tensor:
    """Return the mean of the rows of each target."""
    classes = torch.arange(n_classes, device=targets.device)
    members = (targets == classes[:, None]).to(features.dtype)
    return members @ features / members.sum(dim=1, keepdim=True)


def cosines(features: Tensor, weights: Tensor) -> Tensor:
    """Return the cosine between each row and each class."""
    return normalize(features, dim=1) @ normalize(weights, dim=1).T


def best_over_heads(features: Tensor, heads: Sequence[Head], n_classes: int) -> Tensor:
    """Score each class by its best cosine in any head; -1 if no head has it."""
    scores = features.new_full((len(features), n_classes), -1)
    for head in heads:
        scores[:, head.classes] = scores[:, head.classes].maximum(cosines(features, head.weights))
    return scores
