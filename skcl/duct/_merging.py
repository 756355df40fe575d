"""Task vectors, their similarity weights, and merging (steps 1 to 3)."""

from torch import Tensor
from torch.nn.functional import cosine_similarity

from skcl.duct._backbone import Weights


def task_vector(tuned: Weights, pretrained: Weights) -> dict[str, Tensor]:
    """Return ``phi_i - phi_0``."""
    return {key: tuned[key].detach() - pretrained[key].detach() for key in pretrained}


def similarity(pretrained_centres: Tensor, tuned_centres: Tensor) -> float:
    """Return the mean over classes of the cosine between a class's two centres."""
    return float(cosine_similarity(pretrained_centres, tuned_centres, dim=1).mean())


def merged(offset: Weights, delta: Weights, weight: float) -> dict[str, Tensor]:
    """Add ``weight * delta`` to the running sum ``phi - phi_0``, which is empty at first."""
    return {key: weight * change + offset.get(key, 0) for key, change in delta.items()}
