"""Which labelled images can show how good a model is, without flattering it."""

from collections import defaultdict

import numpy as np

from skcl._core import Label
from skcl.classifier._labels import as_renamed
from skcl.classifier._sources import Examples
from skcl.pipeline import IncrementalPipeline, capabilities_of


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
