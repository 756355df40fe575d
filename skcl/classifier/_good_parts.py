"""Keeping patches of the images of a model that has one class, and judging new images by them.

The model goes on keeping them for that *good* class once it has others, because they also show a
kind of defect that it has never learned.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from skcl._core import Label, Part, learned_labels
from skcl._images import Picture, digest_at
from skcl._similarity import (
    FEWEST_IMAGES,
    IMAGES_KEPT,
    IMAGES_USED,
    LearnedRows,
    PatchJudge,
    familiarity_in,
    has_rows,
)
from skcl.classifier._embedded import Embedded
from skcl.classifier._state import ModelState
from skcl.embedding import N_PATCHES
from skcl.rail import adapter_of


def good_class(state: ModelState) -> Label | None:
    """Return the class of which the model should keep patches, if there is one."""
    encoder = state.encoder
    if encoder is None or encoder.layers is None or state.transformers or state.has_tags:
        return None
    if not has_rows(state.head) or adapter_of(state.head).parts is None:
        return None
    labels = learned_labels(state.head).tolist()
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

    new = Embedded.of(state, list(wanted.values()), with_patches=True).patches if wanted else None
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


def patch_judge(state: ModelState) -> PatchJudge | None:
    if not state.patches.of_image:
        return None
    return state.patches.judge(LearnedRows.of(state.head, "Familiarity"))


def is_for_good_parts(state: ModelState) -> bool:
    """Say whether the model has one class, and tells by patches what is not of it."""
    return len(state.classes) == 1 and patch_judge(state) is not None


def familiarity_of(state: ModelState, images: Embedded) -> np.ndarray:
    """Judge an image that is taken for a good one by its patches, and any other by its features."""
    learned, features = LearnedRows.of(state.head, "Familiarity"), np.asarray(images.features)
    judge = None if images.patches is None else patch_judge(state)
    if judge is None or images.patches is None:
        return familiarity_in(learned, features)
    by_patches = judge.familiarity(features, images.patches)
    if len(state.classes) == 1:
        return by_patches
    likeliest = state.head.classes_[state.head.predict_proba(features).argmax(axis=1)]
    return np.where(likeliest == good_class(state), by_patches, familiarity_in(learned, features))
