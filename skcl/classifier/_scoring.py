"""Which labelled images can show how good a model is, without flattering it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skcl._core import take
from skcl._similarity import LearnedRows, has_rows, near_copies
from skcl.classifier._image_rows import digests_of
from skcl.classifier._labels import as_renamed, renames_in_force
from skcl.classifier._sources import Examples, examples_of, scored_images
from skcl.classifier._state import ModelState
from skcl.classifier._tagging import with_claims_joined


class NoFairFigure(ValueError):
    """There is nothing on which a model could be measured fairly."""


@dataclass(frozen=True)
class FairImages:
    """The images of a source that can be scored, and how many cannot."""

    examples: Examples  # with their features, and the labels that they have today
    n_learned: int  # or near copies of those, as a file that was saved again is
    n_of_learned_groups: int  # taken together with images that were learned
    disputed: list[str]  # the source has them under two labels

    @property
    def left_out(self) -> str:
        """The others in words, if there are any."""
        counts = {
            "learned": self.n_learned,
            "of learned groups": self.n_of_learned_groups,
            "with two labels": len(self.disputed),
        }
        return " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)


def with_todays_labels(state: ModelState, source: Examples) -> Examples:
    """Give each row of a source the label that it stands for in the model."""
    source = with_claims_joined(state, source, renames_in_force(state))
    return replace(source, labels=as_renamed(state, source.labels))


def first_places(source: Examples) -> tuple[list[int], list[int]]:
    """Return where each image first stands: those that have one label, and those that have more."""
    agreed, disputed = [], []
    for places in source.places_of_images().values():
        if len({source.labels[at] for at in places}) == 1:
            agreed.append(places[0])
        else:
            disputed.append(places[0])
    return agreed, disputed


def in_learned_groups(state: ModelState, source: Examples) -> np.ndarray:
    """Say for each image whether the model has learned others of its visit, video or patient."""
    groups = source.groups or [None] * len(source.pictures)
    learned = {row.group for row in state.rows.having("group", set(groups) - {None})}
    return np.array([group in learned for group in groups], bool)


def fair_images(states: Sequence[ModelState], source: Any, group_by: str | None) -> FairImages:
    """Choose the images on which to compare some models. The first of those makes the features."""
    first = states[0]
    images = examples_of(first, source, None, group_by=group_by, choose=scored_images)
    features = first.features(images.pictures)
    images = with_todays_labels(first, images)
    digests = [picture.digest for picture in images.pictures]
    is_learned, in_groups = np.zeros((2, len(digests)), bool)
    for state in states:
        learned = digests_of(state.rows.having("digest", digests))
        is_learned |= [digest in learned for digest in digests]
        in_groups |= in_learned_groups(state, images)
        if has_rows(state.head) and first.computes_like(state):
            is_learned |= near_copies(LearnedRows.of(state.head, "Scoring"), np.asarray(features))

    agreed, disputed = first_places(images)
    places = [at for at in agreed if not is_learned[at] and not in_groups[at]]
    n_learned = int(is_learned[agreed].sum())
    examples = Examples(
        pictures=[images.pictures[at] for at in places],
        labels=[images.labels[at] for at in places],
        domains=[images.domains[at] for at in places],
        features=take(features, np.array(places, int)),
        source=images.source,
    )
    n_of_groups = len(agreed) - len(places) - n_learned
    fair = FairImages(examples, n_learned, n_of_groups, list(map(images.name, disputed)))
    if not places:
        raise NoFairFigure(
            f"No image in {images.source} can be scored: it has {fair.left_out}. Give images that "
            "no model here has learned, or leave SOURCE out for leave-one-out."
        )
    return fair
