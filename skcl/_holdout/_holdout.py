"""Labelled rows that a classifier keeps and never learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from PIL import ImageOps

from skcl._compute import Frozen
from skcl._core import (
    ByLabel,
    Label,
    Part,
    Reader,
    Record,
    Writer,
    check_number,
    check_renames,
    map_in_threads,
    require,
    take,
)
from skcl._holdout._misses import check_max_miss
from skcl._images import Picture, Reading, Rendered
from skcl._store import Store

# A classifier's checked input. Only one whose features change as it learns is given images.
Inputs: TypeAlias = np.ndarray | list[Any]

_SHORTER_SIDE = 384  # of a kept image, in pixels: as much as the usual encoders take


def _as_png(reading: Reading, picture: Picture) -> Rendered:
    image = picture.pixels(reading, _SHORTER_SIDE)
    if min(image.size) > _SHORTER_SIDE:
        image = ImageOps.cover(image, (_SHORTER_SIDE, _SHORTER_SIDE))
    return Rendered.of(image)


def check_max_error(max_error: object) -> float | None:
    if max_error is None:
        return None
    rate = check_number("max_error, a share such as 0.05,", max_error, 0, 1, strict=True)
    require(rate < 1, "max_error must be a share under 1, such as 0.05.")
    return rate


@dataclass(frozen=True, eq=False)
class Holdout(Frozen):
    inputs: Part[Inputs]  # an array, or each image as a PNG file
    rows: Store  # without features
    max_error: float | None
    max_miss: Mapping[Label, float]  # the lowest rate first
    n_left_out: int = 0  # because they were learned

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        labels: list[Label],
        max_error: float | None,
        max_miss: Mapping[Label, float],
        pictures: Sequence[Picture] | None,
        reading: Reading,
    ) -> Self:
        """Copy `inputs`. If they are or come from `pictures`, an image counts once for a label."""
        columns: Record = {"id": [f"row {i}" for i in range(len(labels))], "label": labels}
        if pictures is not None:
            columns["digest"] = [picture.digest for picture in pictures]
            columns["path"] = [picture.absolute_path for picture in pictures]
        if isinstance(inputs, list):
            kept: Inputs = map_in_threads(partial(_as_png, reading), pictures or [])
        else:
            kept = inputs.copy()
        rows = Store.of(None, **columns)
        first_ids: dict[object, str] = {}
        repeats = [
            row.id
            for row in rows
            if first_ids.setdefault((row.digest or row.id, row.label), row.id) != row.id
        ]
        return cls(Part(kept), rows, max_error, max_miss).without(repeats)

    @property
    def labels(self) -> list[Label]:
        return self.rows.column("label")

    @cached_property
    def _fits(self) -> WeakKeyDictionary[object, dict[str, Any]]:
        return WeakKeyDictionary()

    def fits_of(self, state: object) -> dict[str, Any]:
        """Return its `Fit` to a model's state, by the rule of the scores, while that is in use.

        A model that answers from names alone has the state None.
        """
        return self._fits.setdefault(state or self, {})

    def without(self, ids: Sequence[str]) -> Self:
        if not ids:
            return self
        staying = np.flatnonzero(~np.isin(self.rows.column("id"), ids))
        inputs = Part(take(self.inputs.value, staying))
        return replace(self, inputs=inputs, rows=self.rows.without("id", ids))

    def to_record(self, out: Writer) -> Record:
        def write(inputs: Inputs) -> object:
            if isinstance(inputs, list):
                return [out.array(np.frombuffer(file, np.uint8)) for file in inputs]
            return out.array(inputs)

        return {
            "inputs": out.part(self.inputs, write),
            "rows": self.rows.to_record(out),
            "max_error": self.max_error,
            "max_miss": list(self.max_miss.items()),
            "n_left_out": self.n_left_out,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> Self:
        rows = Store.from_record(record["rows"], file)

        def read(names: str | list[str]) -> Inputs:
            inputs: Inputs
            if isinstance(names, list):
                inputs = [Rendered(file.array(name, "uint8", [None])) for name in names]
            else:
                inputs = file.matrix(names, None)
            require(len(inputs) == len(rows), "the holdout and its labels differ in length")
            return inputs

        max_error, n_left_out = check_max_error(record["max_error"]), int(record["n_left_out"])
        max_miss = check_max_miss(dict(record["max_miss"]))
        return cls(file.part(record["inputs"], read), rows, max_error, max_miss, n_left_out)


def with_labels_renamed(
    holdout: Holdout | None, mapping: ByLabel[Label], are_tags: bool = False
) -> Holdout | None:
    if holdout is None:
        return None
    renames, max_miss = check_renames(mapping), dict[Label, float]()
    for label, rate in holdout.max_miss.items():  # classes that join keep the lower rate
        max_miss.setdefault(renames.get(label, label), rate)
    if are_tags:
        rows = holdout.rows.with_tags_changed(lambda tags: tags.renamed(renames))
    else:
        rows = holdout.rows.with_labels_renamed(renames)
    return replace(holdout, rows=rows, max_miss=max_miss)
