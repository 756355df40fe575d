"""Finding the images of rows that have none, such as those that a pipeline has learned."""

from collections.abc import Iterable, Sequence

import numpy as np
import sklearn  # it imports a subpackage on first use

from skcl._core import SAME_ROW
from skcl._images import Picture, digest_at
from skcl.classifier._state import ModelState

# The distance between an image's features, of unit length, from two engines or two releases.
_SAME_IMAGE = 0.02


def has_rows_without_image(state: ModelState) -> bool:
    return state.encoder is not None and state.rows.kept.has("digest", None)


def recognised(state: ModelState, pictures: Sequence[Picture], features: np.ndarray) -> ModelState:
    """Give each row that has no image the one of `pictures` that has its features, if any."""
    rows = state.rows.kept.only("digest", [None])
    normalize = sklearn.preprocessing.normalize
    nearest, distances = sklearn.metrics.pairwise_distances_argmin_min(
        normalize(rows.features(features.shape[1]).astype(float)), normalize(features.astype(float))
    )
    # An image that was learned twice has two rows. One that is only very like it is not its own.
    least = np.full(len(pictures), _SAME_IMAGE)
    np.minimum.at(least, nearest, distances)
    # An image may be listed as one of those in the sums, for want of knowing which row is its own.
    listed = {row.digest: row.id for row in state.rows.dropped}
    changes = {}
    for row, at, distance in zip(rows, nearest, distances, strict=True):
        if distance <= least[at] + SAME_ROW:
            digest, path = pictures[at].digest, pictures[at].absolute_path
            cells = {"digest": digest, "path": path, "named": True, "filed_under": [row.label]}
            changes[row.id] = cells | {"id": listed.pop(digest, row.id)}
    taken_over = [cells["id"] for row_id, cells in changes.items() if cells["id"] != row_id]
    described = state.rows.without("id", taken_over).updated(changes)
    return state.with_head(state.head_copy().describe_rows(described)) if changes else state


def with_files_recognised(state: ModelState, names: Iterable[str]) -> ModelState:
    """As `recognised`, for those of some ids and paths that are files of unknown images."""
    if not has_rows_without_image(state):
        return state
    digests = {name: digest_at(name) for name in names}
    unknown = [name for name, d in digests.items() if d and not state.rows.kept.has("digest", d)]
    if not unknown:
        return state
    pictures = [Picture(name) for name in unknown]
    return recognised(state, pictures, np.asarray(state.features(pictures)))
