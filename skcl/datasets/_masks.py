"""Folders of masks, which data sets keep beside their images and which are no classes."""

import os
import warnings
from collections import defaultdict
from collections.abc import Sequence

from skcl._core import some_of
from skcl.datasets._names import is_for_masks, split_in
from skcl.datasets._walking import Parts

_IMAGES = {"images", "image", "imgs", "img", "jpegimages"}


def mask_folders(files: Sequence[Parts]) -> set[Parts]:
    """Return the folders, at any depth, that are below one of masks.

    A name alone may be a class or a domain. So each file must also be named after an image nearby,
    in a folder such as ``images`` or ``test``.
    """
    below, others = defaultdict(list), []
    for folder in dict.fromkeys(parts[:-1] for parts in files):
        at = next((i for i, name in enumerate(folder) if is_for_masks(name)), None)
        if at is None:
            others.append(folder)
        else:
            below[folder[: at + 1]].append(folder)
    if not below:
        return set()
    stems, images = defaultdict(set), defaultdict(list)
    for parts in files:
        stems[parts[:-1]].add(os.path.splitext(parts[-1])[0])
    for folder in others:
        for depth in range(len(folder)):
            if any(name.lower() in _IMAGES or split_in(name) for name in folder[depth:]):
                images[folder[:depth]].append(folder)
    masks = {}
    for top, folders in below.items():
        nearby = {stem for folder in images[top[:-1]] for stem in stems[folder]}
        twins = all(stem.removesuffix("_mask") in nearby for f in folders for stem in stems[f])
        if twins and _IMAGES.isdisjoint(name.lower() for f in folders for name in f[len(top) :]):
            masks[top] = folders
    if masks:
        names = some_of(["/".join(top) for top in masks])
        way = "To learn those too, give --layout (layout= in Python)"
        warnings.warn(f"The images in {names} are taken for masks. {way}.", stacklevel=2)
    return {folder for folders in masks.values() for folder in folders}
