"""Moving old heads towards the new one by optimal transport (step 5)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skcl._compute import to_tensor
from skcl._core import to_numpy
from skcl.duct._heads import Head


def transport_plan(new_centres: Tensor, old_centres: Tensor) -> Tensor:
    """Return the cheapest plan of shape (new, old) and mass 1 between uniform distributions.

    The solver is the exact one: Sinkhorn's returns zeros for costs as large as a ViT's.
    """
    import ot

    cost = to_numpy(torch.cdist(new_centres, old_centres).square())
    new, old = (np.full(size, 1 / size) for size in cost.shape)
    plan, log = ot.emd(new, old, cost, numItermax=100_000 + 100 * cost.size, log=True)
    if log["warning"] or not (np.allclose(plan.sum(1), new) and np.allclose(plan.sum(0), old)):
        raise RuntimeError(
            f"Optimal transport did not converge ({log['warning']}). Try use_transport=False."
        )
    return to_tensor(plan, new_centres.device, new_centres.dtype)


def transported(old: Head, new: Head, alpha_w: float) -> Head:
    """Return `old` with ``(1 - alpha_w) W_o + alpha_w W_n T`` for the classes that both have."""
    in_old, in_new = (old.classes[:, None] == new.classes).nonzero(as_tuple=True)
    if len(in_old) == 0:
        return old
    plan = transport_plan(new.centres[in_new], old.centres[in_old])
    before = old.weights[in_old]
    blend = (1 - alpha_w) * before + alpha_w * plan.T @ new.weights[in_new]
    # A cosine ignores length, but a head left to shrink would soon be overwritten by later blends.
    blend = torch.nn.functional.normalize(blend, dim=1) * before.norm(dim=1, keepdim=True)
    return replace(old, weights=old.weights.index_copy(0, in_old, blend))
