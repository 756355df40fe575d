"""A cosine head: one vector for each class, and a row's score is its cosine to that."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def as_features(output: object) -> Tensor:
    """Return a network's output as one vector for each row."""
    if not isinstance(output, Tensor) or output.ndim < 2:
        raise ValueError(
            "The backbone must return a tensor of shape (n_samples, n_features); got "
            f"{type(output).__name__}. For a Hugging Face model, use ViTEmbedder."
        )
    return output.flatten(1).to(torch.float64, copy=True)  # a view would keep every token alive


def class_centres(features: Tensor, targets: Tensor) -> Tensor:
    """Return the mean of the rows of each target, from 0 to the largest."""
    classes = torch.arange(int(targets.max()) + 1, device=targets.device)
    members = (targets == classes[:, None]).to(features.dtype)
    return members @ features / members.sum(dim=1, keepdim=True)


def cosines(features: Tensor, weights: Tensor) -> Tensor:
    """Return the cosine between each row and each class."""
    return normalize(features, dim=1) @ normalize(weights, dim=1).T
