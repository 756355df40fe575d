"""Telling a good part from one with a small defect, by patches of good parts alone.

A patch's strangeness is its distance to the nearest one that is kept of the good images. An image
has two signs: the mean of its three strangest patches, and its distance to the nearest good image.
Each is standardised on good images that were left out, and their sum is ranked among those.

Only an image's own few most varied patches count, of which a defect is nearly always one. So the
good images can be left out from what is kept of them, and are measured just as a new one is.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from skcl._core import (
    Frozen,
    Label,
    Part,
    Reader,
    Record,
    Writer,
    collect,
    full_precision,
    to_tensor,
)
from skcl._linalg import unit_rows
from skcl._similarity._familiarity import share_below
from skcl._similarity._rows import SAME_COSINE, LearnedRows
from skcl._store import Store
from skcl.rail import final_columns

# Of more images, those with the lowest digests count, which no order of learning changes. The
# others that are kept take the place of any that are forgotten.
IMAGES_USED, IMAGES_KEPT = 256, 512
FEWEST_IMAGES = 8
_N_STRANGEST = 3
_WEIGHTS = (1.0, 0.5)  # of the two signs
_HOT = 6.0  # spreads above the strangeness of a usual good image
_PATCHES_AT_ONCE = 1024


def _distances(patches: Tensor, known: Tensor) -> Tensor:
    """Return (..., len(known)) between vectors of length one, in a way that torch can trace."""
    return (2 - 2 * patches @ known.T).clamp_min(0).sqrt()


def _signs(strangeness: Tensor, to_images: Tensor) -> Tensor:
    """Return (n, 2), from that of each patch, and the distance to each good image."""
    strangest = strangeness.topk(_N_STRANGEST, dim=1).values.mean(dim=1)
    return torch.stack([strangest.double(), to_images.amin(dim=1)], dim=1)


def _kin(good: LearnedRows, images: Tensor, places: list[int]) -> Tensor:
    """Say which good rows to leave out with each of those at `places`: its copies and its group."""
    is_kin = images[places] @ images.T >= SAME_COSINE
    in_group = good.groups[places, None] == good.groups
    has_other_group = ~(is_kin | in_group)[:, places].all(dim=1, keepdim=True)
    return is_kin | (in_group & has_other_group)


@dataclass(frozen=True)
class PatchJudge:
    patches: Tensor  # (n_patches, width), of the good images
    images: Tensor  # (n_good, n_final_features), of length one
    columns: slice  # of the final features
    usual: Tensor  # (2,): the median of each sign on the images that were left out
    spread: Tensor  # (2,)
    known: Tensor  # their combined signs, sorted

    @classmethod
    def of(cls, good: LearnedRows, kept: Mapping[str, np.ndarray]) -> Self | None:
        """Return None if too few of the good images differ from each other."""
        place_of = {digest: at for at, digest in enumerate(good.rows.column("digest"))}
        places = [place_of[digest] for digest in kept]
        own = unit_rows(to_tensor(np.stack(list(kept.values())), good.device, torch.float32))
        patches, images = own.flatten(0, 1), good.unit_rows(slice(None))
        kin, signs = _kin(good, images, places), list[Tensor]()
        for at, place in enumerate(places):
            are_left_out = kin[at, places].repeat_interleave(own.shape[1])
            to_patches = _distances(own[at], patches).masked_fill(are_left_out, torch.inf)
            to_images = _distances(images[place], images).masked_fill(kin[at], torch.inf)
            signs.append(_signs(to_patches.amin(dim=1)[None], to_images[None]))
        left_out = torch.cat(signs)
        if not left_out.isfinite().all():
            return None
        usual, spread = left_out.quantile(0.5, dim=0), left_out.std(dim=0).clamp_min(1e-6)
        known = cls._combined(left_out, usual, spread).sort().values
        return cls(patches, images, final_columns(good.head), usual, spread, known)

    @staticmethod
    def _combined(signs: Tensor, usual: Tensor, spread: Tensor) -> Tensor:
        """Return what is higher the more familiar an image is."""
        return ((usual - signs) / spread * signs.new_tensor(_WEIGHTS)).sum(dim=1)

    def _strangeness(self, patches: Tensor) -> Tensor:
        return _distances(patches.float(), self.patches).amin(dim=-1)

    def stage(self, features: Tensor, patches: Tensor) -> Tensor:
        """Return each image's familiarity, in a way that torch can trace.

        `patches` has those of an image side by side.
        """
        strangeness = self._strangeness(patches.unflatten(1, (-1, self.patches.shape[1])))
        to_images = _distances(unit_rows(features[:, self.columns].double()), self.images)
        combined = self._combined(_signs(strangeness, to_images), self.usual, self.spread)
        return share_below(combined, self.known)

    @full_precision()
    def familiarity(self, features: np.ndarray, patches: np.ndarray) -> np.ndarray:
        n_at_once = _PATCHES_AT_ONCE * self.patches.shape[1] // patches.shape[1]
        both = (to_tensor(one, self.patches.device).split(n_at_once) for one in (features, patches))
        return collect(map(self.stage, *both))

    @full_precision()
    def heat(self, patches: Tensor) -> np.ndarray:
        """Return (n, n_rows, n_columns) for every patch of some images. From 1 up it is hot."""
        strangeness = torch.stack([self._strangeness(one) for one in patches.to(self.usual.device)])
        spreads = (strangeness - self.usual[0]) / self.spread[0]
        return (torch.nn.functional.softplus(spreads) / _HOT).cpu().numpy()


@dataclass(frozen=True, eq=False)
class Patches(Frozen):
    """What a model keeps of each good image, by its digest: (n_patches, width), in float16."""

    of_image: Mapping[str, Part[np.ndarray]] = field(default_factory=dict)

    @cached_property
    def _judges(self) -> WeakKeyDictionary[Store, dict[torch.device, PatchJudge | None]]:
        return WeakKeyDictionary()

    def judge(self, learned: LearnedRows) -> PatchJudge | None:
        """Return the judge for the class of these images, unless there are too few."""
        if len(self.of_image) < FEWEST_IMAGES:
            return None
        judges = self._judges.setdefault(learned.rows, {})
        if learned.device not in judges:
            used = {key: self.of_image[key].value for key in sorted(self.of_image)[:IMAGES_USED]}
            good_rows = learned.rows.only("label", [self.label_among(learned.rows)])
            with full_precision(), torch.inference_mode(False):
                good = LearnedRows(learned.head, good_rows, learned.device)
                judges[learned.device] = PatchJudge.of(good, used)
        return judges[learned.device]

    def label_among(self, rows: Store) -> Label | None:
        """Return the label that most of these images have, which follows any renaming."""
        labels = Counter(row.label for row in rows.having("digest", self.of_image))
        return max(labels, key=labels.__getitem__, default=None)

    def to_record(self, out: Writer) -> Record:
        return {digest: out.part(part, out.array) for digest, part in self.of_image.items()}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        def read(name: str) -> np.ndarray:
            return file.array(name, "float16", [None, None])

        of_image = {digest: file.part(name, read) for digest, name in record.items()}
        if file.for_use:  # so that the model can go on answering whatever becomes of the file
            for part in of_image.values():
                part.value  # noqa: B018
        return cls(of_image)
