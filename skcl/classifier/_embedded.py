"""Images as a model's encoder has described them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skcl._core import spans
from skcl._images import Picture
from skcl.classifier._state import ModelState
from skcl.embedding import giving_patches

_IMAGES_AT_ONCE, _WITH_PATCHES_AT_ONCE = 8192, 512


@dataclass(frozen=True)
class Embedded:
    """Images of which the model has made the features already."""

    paths: Sequence[str | None]
    features: Any  # (n_images, n_features)
    patches: np.ndarray | None = None  # (n_images, n_patches * width)

    def __getitem__(self, span: slice) -> "Embedded":
        patches = None if self.patches is None else self.patches[span]
        return Embedded(self.paths[span], self.features[span], patches)

    @classmethod
    def of(cls, state: ModelState, pictures: Sequence[Picture], with_patches: bool) -> "Embedded":
        if not with_patches or state.encoder is None:
            return cls([picture.path for picture in pictures], state.features(pictures))
        state.require_same_encoder()
        unchecked = replace(state, encoder=giving_patches(state.encoder), fingerprint=None)
        return cls.split(state, pictures, unchecked.features(pictures))

    @classmethod
    def split(cls, state: ModelState, pictures: Sequence[Picture], output: Any) -> "Embedded":
        """Take the output of an encoder that may give patches after its features."""
        features, patches = np.split(output, [state.head.n_features_in_], axis=1)
        return cls([one.path for one in pictures], features, patches if patches.size else None)


def embedded_in_batches(
    state: ModelState, pictures: Sequence[Picture], with_patches: bool
) -> Iterator[Embedded]:
    for span in spans(len(pictures), _WITH_PATCHES_AT_ONCE if with_patches else _IMAGES_AT_ONCE):
        yield Embedded.of(state, pictures[span], with_patches)
