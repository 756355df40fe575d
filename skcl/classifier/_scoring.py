"""Which labelled images can show how good a model is, without flattering it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skcl._core import Label
from skcl._holdout import among_learned
from skcl.classifier._labels import as_renamed
from skcl.classifier._sources import Examples
from skcl.pipeline import IncrementalPipeline, capabilities_of, computes_alike


@dataclass(frozen=True)
class ScoredImages:
    """Numbers are places in the source, one for each image."""

    fair: list[int]
    learned: list[int]
    of_learned_groups: list[int]  # taken together with images that were learned
    disputed: list[int]  # the source has them under two labels


def first_places(model: IncrementalPipeline, source: Examples) -> tuple[list[int], list[int]]:
    """Return where each image first stands: those that have one label, and those that have more."""
    firsts, labels = dict[str, int](), defaultdict[str, set[Label]](set)
    for at, label in enumerate(as_renamed(model, source.labels)):
        digest = source.pictures[at].digest
        firsts.setdefault(digest, at)
        labels[digest].add(label)
    agreed = [at for digest, at in firsts.items() if len(labels[digest]) == 1]
    return agreed, [at for digest, at in firsts.items() if len(labels[digest]) > 1]


def in_learned_groups(model: IncrementalPipeline, source: Examples) -> np.ndarray:
    """Say for each image whether the model has learned others of its visit, video or patient."""
    groups = source.groups or [None] * len(source.pictures)
    rows = capabilities_of(model).rows.having("group", set(groups) - {None})
    learned = {row.group for row in rows}
    return np.array([group in learned for group in groups], bool)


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
        if computes_alike(models[0], model):  # a copy in another format has another digest
            learned |= among_learned(model[-1], features)
    agreed, disputed = first_places(models[0], source)
    return ScoredImages(
        fair=[at for at in agreed if not learned[at] and not in_groups[at]],
        learned=[at for at in agreed if learned[at]],
        of_learned_groups=[at for at in agreed if in_groups[at] and not learned[at]],
        disputed=disputed,
    )
