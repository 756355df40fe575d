"""Keeping patches of the images of a model that has one class.

The model goes on keeping them for that *good* class once it has others, because they also show a
kind of defect that it has never learned.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from skcl._core import Label, Part
from skcl._images import Picture, digest_at
from skcl._similarity import FEWEST_IMAGES, has_rows
from skcl.classifier._in_memory import InMemory
from skcl.classifier._state import ModelState
from skcl.embedding import N_PATCHES
from skcl.rail import adapter_of
from skcl.runtime import IMAGES_KEPT, IMAGES_USED


def good_class(state: ModelState) -> Label | None:
    """Return the class of which the model should keep patches, if there is one."""
    encoder = state.encoder
    if encoder is None or encoder.layers is None or state.transformers or state.has_tags:
        return None
    if not has_rows(state.head) or adapter_of(state.head).parts is None:
        return None
    labels = state.learned_classes
    return labels[0] if len(labels) == 1 else state.patches.label


def _having(state: ModelState, of_image: Mapping[str, Part[np.ndarray]]) -> ModelState:
    """A few first images of one class do not yet make that the good one."""
    label = good_class(state)
    if label != state.patches.label and len(of_image) < FEWEST_IMAGES:
        label = None
    if (of_image.keys(), label) == (state.patches.of_image.keys(), state.patches.label):
        return state
    return replace(state, patches=state.patches.changed(of_image=of_image, label=label))


def without_stale_patches(state: ModelState) -> ModelState:
    """Drop the patches of images that are gone, or no longer good. That needs no encoder."""
    kept = state.patches.of_image
    if not kept:
        return state
    label = good_class(state)
    staying = {row.digest for row in state.rows.having("digest", kept) if row.label == label}
    return _having(state, {digest: part for digest, part in kept.items() if digest in staying})


def with_patches(state: ModelState, given: Sequence[Picture] = ()) -> ModelState:
    """Add those that the good class lacks, from pictures that are `given` or from files."""
    label = good_class(state)
    if label is None:
        return state
    kept, pictures = state.patches.of_image, {picture.digest: picture for picture in given}
    paths = {row.digest: row.path for row in state.rows.having("label", [label]) if row.digest}
    staying, wanted = dict[str, Part[np.ndarray]](), dict[str, Picture]()
    for digest in sorted(paths):
        if len(staying) + len(wanted) == IMAGES_KEPT:
            break
        if digest in kept:
            staying[digest] = kept[digest]
        elif digest in pictures or digest_at(paths[digest]) == digest:
            wanted[digest] = pictures.get(digest) or Picture(paths[digest])

    new = InMemory(state).embedded(list(wanted.values()), True).patches if wanted else None
    if new is not None:
        for digest, patches in zip(wanted, new, strict=True):
            staying[digest] = Part(patches.reshape(N_PATCHES, -1).astype(np.float16))
    return _having(state, dict(sorted(staying.items())))


def with_patches_after_forgetting(state: ModelState) -> ModelState:
    """Read more images only if the spare patches have run out. Forgetting must never fail on it."""
    if len(state.patches.of_image) < IMAGES_USED:
        with suppress(OSError, ValueError, ImportError):
            return with_patches(state)
    return state
