"""Which bands of an image make its colours, and which counts are black and white."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

AS_STORED = "as-stored"
BANDS_OPTION = "--bands (bands= in Python)"
RANGE_OPTION = "--value-range LOW HIGH (value_range= in Python)"

Bands = Sequence[int] | int | None
ValueRange = Sequence[float] | str | None


class NeedsChoice(ValueError):
    """The file is sound, and can be read with other `bands` or another `value_range`."""


def _checked_bands(bands: Any) -> tuple[int, ...] | None:
    if bands is None:
        return None
    numbers = np.ravel(bands).tolist()
    if not 1 <= len(numbers) <= 3 or not all(isinstance(n, int) and n > 0 for n in numbers):
        raise ValueError(f"bands must be one to three numbers, counted from 1; got {bands!r}.")
    return tuple(numbers)


def _checked_range(value_range: Any) -> tuple[float, float] | str:
    ends = np.ravel("auto" if value_range is None else value_range).tolist()
    if ends in (["auto"], [AS_STORED]):
        return ends[0]
    are_numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not are_numbers or not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError(
            f'value_range must be a low and a higher number, "auto" or "{AS_STORED}"; got '
            f"{value_range!r}."
        )
    return float(ends[0]), float(ends[1])


@dataclass(frozen=True)
class Reading:
    """An embedder's `bands` and `value_range`, checked."""

    bands: tuple[int, ...] | None = None
    value_range: tuple[float, float] | str = "auto"

    @classmethod
    def checked(cls, bands: Bands, value_range: ValueRange) -> Self:
        return cls(_checked_bands(bands), _checked_range(value_range))

    @classmethod
    def of(cls, embedder: object) -> Self:
        """Return the reading of an embedder, or the usual one for anything else."""
        return cls.checked(getattr(embedder, "bands", None), getattr(embedder, "value_range", None))

    @property
    def takes_what_pillow_shows(self) -> bool:
        """Whether that is the first page, the top 8 bits of colours, and no colour profile."""
        return self == READING_AS_STORED

    def chosen(self, n_bands: int, kind: str = "bands", most_unasked: int = 3) -> list[int]:
        """Return the places of the bands to read. `kind` is what a refusal calls them."""
        if self.bands is None:
            if n_bands > most_unasked:
                raise NeedsChoice(
                    f"it has {n_bands} {kind}; choose one to three with {BANDS_OPTION}"
                )
            return list(range(n_bands))
        if max(self.bands) > n_bands:
            raise ValueError(
                f"{BANDS_OPTION} asks for band {max(self.bands)}, and it has {n_bands}"
            )
        return [number - 1 for number in self.bands]


USUAL_READING = Reading()
READING_AS_STORED = Reading(None, AS_STORED)
