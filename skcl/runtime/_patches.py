"""Telling a good part from one with a small defect, by patches of good parts alone.

A patch's strangeness is its distance to the nearest one that is kept of the good images. An image
has two signs: the mean of its three strangest patches, and its distance to the nearest good image.
Each is standardised on good images that were left out, and their sum is ranked among those.

Only an image's own few most varied patches count, of which a defect is nearly always one. So the
good images can be left out from what is kept of them, and are measured just as a new one is.
"""

from dataclasses import dataclass

import numpy as np

from skcl._core import Array, Label, Record, as_float64, largest, like, namespace, spans, unit_rows
from skcl.runtime._familiarity import share_below

# Of more images, those with the lowest digests count, which no order of learning changes. The
# others that are kept take the place of any that are forgotten.
IMAGES_USED = 256
IMAGES_KEPT = 512
_N_STRANGEST = 3
_WEIGHTS = np.array([1.0, 0.5])  # of the two signs
_HOT = 6.0  # spreads above the strangeness of a usual good image
_IMAGES_AT_ONCE = 32


def unit_distances(x: Array, known: Array) -> Array:
    """Return (..., len(known)) between vectors of length one."""
    return namespace(x).sqrt((2 - 2 * x @ like(known, x).T).clip(min=0))


def patch_signs(strangeness: Array, to_images: Array) -> Array:
    """Return (n, 2), from that of each patch, and the distance to each good image."""
    xp = namespace(strangeness)
    strangest = largest(strangeness, _N_STRANGEST).mean(1)
    return xp.stack([as_float64(strangest), xp.min(to_images, axis=1)], axis=1)


def combined_signs(signs: Array, usual: np.ndarray, spread: np.ndarray) -> Array:
    """Return what is higher the more familiar an image is."""
    return ((like(usual, signs) - signs) * like(_WEIGHTS / spread, signs)).sum(1)


@dataclass(frozen=True, eq=False)
class PatchJudge:
    label: Label  # of the good images
    patches: np.ndarray  # (n_patches, width), in float32
    images: np.ndarray  # (n_good, n_final_features); both have rows of length one
    usual: np.ndarray  # (2,): the median of each sign on the images that were left out
    spread: np.ndarray  # (2,)
    known: np.ndarray  # their combined signs, sorted

    def _strangeness(self, patches: Array) -> Array:
        """From (n, n_patches, width) to (n, n_patches)."""
        xp = namespace(patches)
        flat = xp.astype(patches, xp.float32).reshape(-1, self.patches.shape[1])
        return xp.min(unit_distances(flat, self.patches), axis=1).reshape(-1, patches.shape[1])

    def stage(self, features: Array, patches: Array) -> Array:
        """Return each image's familiarity. `patches` has those of an image side by side."""
        width = self.patches.shape[1]
        strangeness = self._strangeness(patches.reshape(-1, patches.shape[1] // width, width))
        final = unit_rows(as_float64(features[:, : self.images.shape[1]]))
        signs = patch_signs(strangeness, unit_distances(final, self.images))
        return share_below(combined_signs(signs, self.usual, self.spread), self.known)

    def familiarity(self, features: np.ndarray, patches: np.ndarray) -> np.ndarray:
        some = spans(len(features), _IMAGES_AT_ONCE)
        return np.concatenate([self.stage(features[span], patches[span]) for span in some])

    def heat(self, patches: np.ndarray) -> np.ndarray:
        """Return (n, n_rows, n_columns) for every patch of some images. From 1 up it is hot."""
        strangeness = np.stack(list(map(self._strangeness, patches)))
        return np.logaddexp(0, (strangeness - self.usual[0]) / self.spread[0]) / _HOT

    def to_record(self) -> Record:
        """Return what is slow to compute again from the patches."""
        return {name: getattr(self, name).tolist() for name in ("usual", "spread", "known")}
