"""Telling a good part from one with a small defect, by patches of good parts alone.

A patch's strangeness is its distance to the nearest one that is kept of the good images. An image
has two signs: the mean of its three strangest patches, and its distance to the nearest good image.
Each is standardised on good images that were left out, and their sum is ranked among those.

Only an image's own few most varied patches count, of which a defect is nearly always one. So the
good images can be left out from what is kept of them, and are measured just as a new one is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Frozen, collect, full_precision, to_tensor
from skcl._core import SAME_COSINE, Label, Part, Reader, Record, Writer, unit_rows
from skcl._similarity._familiarity import share_below
from skcl._similarity._rows import LearnedRows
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


@dataclass(frozen=True)
class _Pairs:
    """The distance from each patch of some images to the nearest patch of each image."""

    digests: list[str]
    distances: Tensor  # (n_images, n_patches, n_images)

    @classmethod
    def of(cls, digests: list[str], patches: Tensor, former: "_Pairs | None") -> Self:
        """Take what `former` has of the images, which must come first, and measure the rest."""
        n_images, n_patches, _ = patches.shape
        distances, n_known = patches.new_empty(n_images, n_patches, n_images), 0
        if former is not None:
            places = [former.digests.index(one) for one in digests if one in former.digests]
            n_known = len(places)
            distances[:n_known, :, :n_known] = former.distances[places][:, :, places]
        for at in range(n_known, n_images):
            to_earlier = _distances(patches[: at + 1], patches[at])
            distances[: at + 1, :, at] = to_earlier.amin(dim=2)
            distances[at, :, : at + 1] = to_earlier.amin(dim=1).T
        return cls(digests, distances)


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
    def of(cls, good: LearnedRows, patches: Tensor, pairs: _Pairs) -> Self | None:
        """Return None if too few of the good images differ from each other."""
        place_of = {digest: at for at, digest in enumerate(good.rows.column("digest"))}
        places, images = [place_of[one] for one in pairs.digests], good.unit_rows(slice(None))
        kin = _kin(good, images, places)
        strangeness = pairs.distances.masked_fill(kin[:, None, places], torch.inf).amin(dim=2)
        left_out = _signs(
            strangeness, _distances(images[places], images).masked_fill(kin, torch.inf)
        )
        if not left_out.isfinite().all():
            return None
        usual, spread = left_out.quantile(0.5, dim=0), left_out.std(dim=0).clamp_min(1e-6)
        known = cls._combined(left_out, usual, spread).sort().values
        return cls(patches.flatten(0, 1), images, final_columns(good.head), usual, spread, known)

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
    label: Label | None = None  # of the good class, from when that first had enough images

    @cached_property
    def _judges(self) -> WeakKeyDictionary[Store, dict[torch.device, PatchJudge | None]]:
        return WeakKeyDictionary()

    @cached_property
    def _latest_pairs(self) -> dict[torch.device, _Pairs]:
        return {}

    def changed(self, **changes: Any) -> Self:
        """Return a copy without any judge, whose next one measures only the images that are new."""
        new = replace(self, **changes)
        vars(new)["_latest_pairs"] = self._latest_pairs
        return new

    def _new_judge(self, learned: LearnedRows) -> PatchJudge | None:
        device, former = learned.device, self._latest_pairs.get(learned.device)
        measured = set(() if former is None else former.digests)
        digests = sorted(sorted(self.of_image)[:IMAGES_USED], key=lambda one: one not in measured)
        kept = np.stack([self.of_image[digest].value for digest in digests])
        patches = unit_rows(to_tensor(kept, device, torch.float32))
        self._latest_pairs[device] = pairs = _Pairs.of(digests, patches, former)
        good = LearnedRows(learned.head, learned.rows.only("label", [self.label]), device)
        return PatchJudge.of(good, patches, pairs)

    def judge(self, learned: LearnedRows) -> PatchJudge | None:
        """Return the judge for the good class, unless it has too few images."""
        if len(self.of_image) < FEWEST_IMAGES:
            return None
        judges = self._judges.setdefault(learned.rows, {})
        if learned.device not in judges:
            with full_precision(), torch.inference_mode(False):
                judges[learned.device] = self._new_judge(learned)
        return judges[learned.device]

    def to_record(self, out: Writer) -> Record:
        parts = {digest: out.part(part, out.array) for digest, part in self.of_image.items()}
        return {"of_image": parts, "label": self.label}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        def read(name: str) -> np.ndarray:
            return file.array(name, "float16", [None, None])

        of_image = {digest: file.part(name, read) for digest, name in record["of_image"].items()}
        if file.for_use:  # so that the model can go on answering whatever becomes of the file
            for part in of_image.values():
                part.value  # noqa: B018
        return cls(of_image, record["label"])
