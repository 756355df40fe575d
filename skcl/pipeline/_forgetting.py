"""Embedding images again as they were embedded when a pipeline learned them."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skcl._images import Picture
from skcl.rail import adapter_state

if TYPE_CHECKING:
    from skcl.pipeline._pipeline import IncrementalPipeline


def features_as_learned(model: "IncrementalPipeline", pictures: Sequence[Picture]) -> np.ndarray:
    """Return the features to forget.

    A row that is held goes by its id. One that was folded into sums is subtracted from them, so it
    must be rounded as it was then, whatever the embedder's precision is now.
    """
    (name, embedder), state = model.steps[0], adapter_state(model[-1])
    catalogue, groups = model.state_.catalogue, defaultdict(list)
    for row, picture in enumerate(pictures):
        ids = catalogue.ids_of(picture.digest)
        folded = [i for i in ids if state is not None and i not in state.ids.position]
        groups[catalogue.entries[folded[0]].rounded_by if folded else None].append(row)
    parts = []
    for backend, rows in groups.items():
        way = (
            {"precision": "exact"} if backend is None else {"precision": "fast", "backend": backend}
        )
        as_then = copy.copy(model)
        as_then.steps = [(name, copy.copy(embedder).set_params(**way)), *model.steps[1:]]
        parts.append(np.asarray(as_then._features([pictures[row] for row in rows])))
    return np.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]
