"""Sorting out the images of a source on which a model would look better than it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skcl.classifier import Examples, first_places, in_learned_groups
from skcl.inspection._duplicates import near_copies
from skcl.inspection._holdings import Holdings
from skcl.pipeline import IncrementalPipeline, capabilities_of, computes_alike


@dataclass(frozen=True)
class ScoredImages:
    """Numbers are places in the source, one for each image."""

    fair: list[int]
    learned: list[int]  # or near copies of those, as a file that was saved again is
    of_learned_groups: list[int]  # taken together with images that were learned
    disputed: list[int]  # the source has them under two labels


def _has_learned(model: IncrementalPipeline, source: Examples) -> np.ndarray:
    digests = [picture.digest for picture in source.pictures]
    stores = capabilities_of(model).rows, model.state_.unplaced
    learned = {row.digest for rows in stores for row in rows.having("digest", digests)}
    return np.array([digest in learned for digest in digests], bool)


def images_to_score(
    models: Sequence[IncrementalPipeline], source: Examples, features: np.ndarray
) -> ScoredImages:
    """Sort a source's images for comparing `models`, of which the first made the `features`."""
    learned, in_groups = np.zeros((2, len(source.pictures)), bool)
    for model in models:
        learned |= _has_learned(model, source)
        in_groups |= in_learned_groups(model, source)
        able = capabilities_of(model)
        if able.keeps_every_row and len(able.rows) and computes_alike(models[0], model):
            learned |= near_copies(Holdings.of(model, "Scoring"), np.asarray(features))
    agreed, disputed = first_places(models[0], source)
    return ScoredImages(
        fair=[at for at in agreed if not learned[at] and not in_groups[at]],
        learned=[at for at in agreed if learned[at]],
        of_learned_groups=[at for at in agreed if in_groups[at] and not learned[at]],
        disputed=disputed,
    )
