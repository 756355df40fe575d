"""The ids of a model's rows."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from skcl._core import Data, some_of
from skcl._store import Row, Store

KEEP_ROWS = "keep_rows=True, or a larger buffer_size, keeps rows."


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
    return [f"row-{call}-{i}" for i in range(n_rows)]


def _repeated(ids: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(ids).items() if count > 1]


def check_new(rows: Store, ids: Sequence[str]) -> None:
    """Refuse ids that repeat, or that the model has."""
    if repeated := _repeated(ids):
        raise ValueError(f"Each row needs an id of its own; {some_of(repeated)} is repeated.")
    if taken := [row.id for row in rows.having("id", ids)]:
        raise ValueError(
            f"The model already has a row with the id {some_of(taken)}. Use relabel to change "
            "its label, or forget_ids before you learn it again."
        )


def _known(rows: Store, ids: Sequence[str]) -> dict[str, Row]:
    found = {row.id: row for row in rows.having("id", ids)}
    if missing := [value for value in ids if value not in found]:
        raise ValueError(f"The model holds no row with the id {some_of(missing)}.")
    return found


def kept_rows(rows: Store, ids: Sequence[str]) -> dict[str, Row]:
    """Return the row of each of `ids`, or say why the model has not its features."""
    if dropped := [row.id for row in rows.dropped.having("id", ids)]:
        raise ValueError(
            f"The row {some_of(dropped)} was folded into the model's sums, and is no longer held. "
            f"Pass the row itself to forget. {KEEP_ROWS}"
        )
    return _known(rows, ids)


def with_ids_renamed(rows: Store, mapping: Mapping[str, str]) -> Store:
    """Change ids, all at once."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"Expected a mapping of old id to new id; got {mapping!r}.")
    names = dict(zip(check_ids(list(mapping)), check_ids(mapping.values()), strict=True))
    _known(rows, list(names))
    staying = [row.id for row in rows.having("id", names.values()) if row.id not in names]
    if repeated := _repeated([*staying, *names.values()]):
        raise ValueError(f"Two rows would have the id {some_of(repeated)}.")
    return rows.updated({old: {"id": new, "named": True} for old, new in names.items()})
