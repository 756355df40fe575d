"""What a model keeps of good parts, and fitting a `PatchJudge` to that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from skcl._compute import Frozen, full_precision, to_tensor
from skcl._core import SAME_COSINE, Label, Part, Reader, Record, Writer, to_numpy, unit_rows
from skcl._similarity._rows import LearnedRows
from skcl._store import Store
from skcl.runtime import IMAGES_USED, PatchJudge, combined_signs, patch_signs, unit_distances

FEWEST_IMAGES = 8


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
            to_earlier = unit_distances(patches[: at + 1], patches[at])
            distances[: at + 1, :, at] = to_earlier.amin(dim=2)
            distances[at, :, : at + 1] = to_earlier.amin(dim=1).T
        return cls(digests, distances)


def _kin(good: LearnedRows, images: Tensor, places: list[int]) -> Tensor:
    """Say which good rows to leave out with each of those at `places`: its copies and its group."""
    is_kin = images[places] @ images.T >= SAME_COSINE
    in_group = good.groups[places, None] == good.groups
    has_other_group = ~(is_kin | in_group)[:, places].all(dim=1, keepdim=True)
    return is_kin | (in_group & has_other_group)


def _fitted(good: LearnedRows, label: Label, patches: Tensor, pairs: _Pairs) -> PatchJudge | None:
    """Return None if too few of the good images differ from each other."""
    place_of = {digest: at for at, digest in enumerate(good.rows.column("digest"))}
    places, images = [place_of[one] for one in pairs.digests], good.unit_rows(slice(None))
    kin = _kin(good, images, places)
    strangeness = pairs.distances.masked_fill(kin[:, None, places], torch.inf).amin(dim=2)
    to_images = unit_distances(images[places], images).masked_fill(kin, torch.inf)
    left_out = to_numpy(patch_signs(strangeness, to_images))
    if not np.isfinite(left_out).all():
        return None
    usual, spread = np.median(left_out, axis=0), left_out.std(axis=0, ddof=1).clip(min=1e-6)
    known = np.sort(combined_signs(left_out, usual, spread))
    return PatchJudge(
        label, to_numpy(patches.flatten(0, 1)), to_numpy(images), usual, spread, known
    )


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
        return _fitted(good, cast(Label, self.label), patches, pairs)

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
