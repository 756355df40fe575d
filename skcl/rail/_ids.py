"""The ids of a model's rows."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skcl._core import Data, Label, Reader, Record, Writer, require, some_of

_MADE_UP = "row-"


def check_ids(ids: Data, n_rows: int | None = None) -> list[str]:
    """Return `ids` as a list of strings, with one for each row if `n_rows` is given."""
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise ValueError(f"ids must be a list of strings; for one id, pass [{ids!r}].")
    values = list(ids)
    if odd := [value for value in values if not isinstance(value, str) or not value]:
        raise ValueError(f"Each id must be a string that is not empty; got {some_of(odd)}.")
    if n_rows not in (None, len(values)):
        raise ValueError(f"There are {n_rows} rows and {len(values)} ids.")
    return [str(value) for value in values]


def made_up_ids(n_rows: int) -> list[str]:
    """Return ids that no other call, in any copy of any model, will give."""
    call = secrets.token_hex(8)
    return [f"{_MADE_UP}{call}-{i}" for i in range(n_rows)]


def _repeated(ids: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(ids).items() if count > 1]


@dataclass(frozen=True, eq=False)
class RowIds:
    """Which rows a model has.

    Made-up ids are dropped with their rows, so that a folded primal's memory stays bounded. Then
    only `origins` shows that two models have rows in common.
    """

    held: tuple[str, ...] = ()  # in the solver's order
    summed: Mapping[str, tuple[Label, float]] = field(default_factory=dict)  # label and weight
    origins: frozenset[str] = frozenset()  # a token for each fit that the model descends from

    def __contains__(self, value: object) -> bool:
        return value in self.position or value in self.summed

    def __getstate__(self) -> Record:
        return {"held": self.held, "summed": self.summed, "origins": self.origins}

    @cached_property
    def position(self) -> dict[str, int]:
        """The solver's index of each held row."""
        return {value: i for i, value in enumerate(self.held)}

    def check_new(self, ids: Sequence[str]) -> None:
        """Refuse ids that repeat, or that the model has."""
        if repeated := _repeated(ids):
            raise ValueError(f"Each row needs an id of its own; {some_of(repeated)} is repeated.")
        if taken := [value for value in ids if value in self]:
            raise ValueError(
                f"The model already has a row with the id {some_of(taken)}. Use relabel to change "
                "its label, or forget_ids before you learn it again."
            )

    def positions(self, ids: Sequence[str]) -> np.ndarray:
        """Return the solver's index of each of `ids`, or say why there is none."""
        if missing := [value for value in ids if value not in self]:
            raise ValueError(f"The model holds no row with the id {some_of(missing)}.")
        if summed := [value for value in ids if value in self.summed]:
            raise ValueError(
                f"The row {some_of(summed)} was folded into the model's sums, and is no longer "
                "held. Pass the row itself to forget. A larger buffer_size would keep rows."
            )
        return np.array([self.position[value] for value in ids], np.int64)

    def with_held(self, ids: Iterable[str]) -> "RowIds":
        """Add rows after the held ones."""
        origins = self.origins or frozenset([secrets.token_hex(8)])
        return RowIds((*self.held, *ids), self.summed, origins)

    def with_summed(self, ids: Sequence[str], labels: np.ndarray, weights: np.ndarray) -> "RowIds":
        """Note rows that count in the model and are not held."""
        rows = zip(ids, labels.tolist(), weights.tolist(), strict=False)  # `ids` may be empty
        new = {i: (label, weight) for i, label, weight in rows if not i.startswith(_MADE_UP)}
        return replace(self, summed={**self.summed, **new}) if new else self

    def keeping(self, kept: Iterable[bool]) -> "RowIds":
        """Keep some of the held rows."""
        return replace(self, held=tuple(i for i, k in zip(self.held, kept, strict=True) if k))

    def of_labels(self, labels: Collection[Label]) -> "RowIds":
        """Keep the summed rows of `labels` only."""
        return replace(self, summed={i: v for i, v in self.summed.items() if v[0] in labels})

    def renamed(self, mapping: Mapping[str, str]) -> "RowIds":
        """Change ids, all at once."""
        if not isinstance(mapping, Mapping):
            raise TypeError(f"Expected a mapping of old id to new id; got {mapping!r}.")
        names = dict(zip(check_ids(list(mapping)), check_ids(mapping.values()), strict=True))
        if missing := [value for value in names if value not in self]:
            raise ValueError(f"The model holds no row with the id {some_of(missing)}.")
        if repeated := _repeated(names.get(i, i) for i in (*self.held, *self.summed)):
            raise ValueError(f"Two rows would have the id {some_of(repeated)}.")
        summed = {names.get(i, i): row for i, row in self.summed.items()}
        return RowIds(tuple(names.get(i, i) for i in self.held), summed, self.origins)

    def to_record(self, out: Writer) -> Record:
        return {
            "held": out.table(self.held),
            "summed": out.table([[i, *row] for i, row in self.summed.items()]),
            "origins": sorted(self.origins),
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader, n_held: int) -> "RowIds":
        held = check_ids(file.table(record["held"]), n_held)
        summed = {i: (label, float(weight)) for i, label, weight in file.table(record["summed"])}
        require(not _repeated([*held, *check_ids(list(summed))]), "the ids are not distinct")
        return cls(tuple(held), summed, frozenset(check_ids(record["origins"])))
