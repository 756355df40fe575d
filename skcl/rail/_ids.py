"""The ids of a model's rows."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral

from skcl._core import Data, some_of
from skcl._store import Store

KEEP_ROWS = "keep_rows=True, or a larger buffer_size, keeps rows."


def check_ids(ids: Data, n_rows: int | None = None) -> list[str]:
    """Return `ids` as text, with one for each row if `n_rows` is given. 7 and "7" are one id."""
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise ValueError(f"ids must be a list; for one id, pass [{ids!r}].")
    values = list(ids)
    odd = [v for v in values if not isinstance(v, str | Integral) or isinstance(v, bool) or v == ""]
    if odd:
        raise ValueError(
            f"Each id must be an integer, or a string that is not empty; got {some_of(odd)}."
        )
    if n_rows not in (None, len(values)):
        raise ValueError(f"There are {n_rows} rows and {len(values)} ids.")
    return [str(value) for value in values]


def made_up_ids(n_rows: int) -> list[str]:
    """Return ids that no other call, in any copy of any model, will give."""
    call = secrets.token_hex(8)
    return [f"row-{call}-{i}" for i in range(n_rows)]


def _refuse_any(ids: Collection[str], message: str) -> None:
    """Raise `message`, with some of `ids` in place of ``{}``, unless there are none."""
    if ids:
        raise ValueError(message.format(some_of(ids)))


def _repeated(ids: Iterable[str]) -> list[str]:
    return [row_id for row_id, count in Counter(ids).items() if count > 1]


def _listed(rows: Store, ids: Iterable[str]) -> list[str]:
    return [row.id for row in rows.having("id", ids)]


def check_new(rows: Store, ids: Sequence[str]) -> None:
    """Refuse ids that repeat, or that the model has."""
    _refuse_any(_repeated(ids), "Each row needs an id of its own; {} is repeated.")
    _refuse_any(
        _listed(rows, ids),
        "The model already has a row with the id {}. Use relabel to change its label, or "
        "forget_ids before you learn it again.",
    )


def _require_listed(rows: Store, ids: Collection[str]) -> None:
    listed = set(_listed(rows, ids))
    missing = [row_id for row_id in ids if row_id not in listed]
    _refuse_any(missing, "The model holds no row with the id {}.")


def require_kept(rows: Store, ids: Sequence[str]) -> None:
    """Refuse ids of which the model has no row, or not its features."""
    _refuse_any(
        _listed(rows.dropped, ids),
        "The row {} was folded into the model's sums, and is no longer held. Pass the row itself "
        "to forget. " + KEEP_ROWS,
    )
    _require_listed(rows, ids)


def with_ids_renamed(rows: Store, mapping: Mapping[str, str]) -> Store:
    """Change ids, all at once."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"Expected a mapping of old id to new id; got {mapping!r}.")
    old_ids, new_ids = check_ids(list(mapping)), check_ids(mapping.values())
    _require_listed(rows, old_ids)
    staying = _listed(rows, set(new_ids) - set(old_ids))
    _refuse_any(_repeated(staying + new_ids), "Two rows would have the id {}.")
    renames = zip(old_ids, new_ids, strict=True)
    return rows.updated({old: {"id": new, "named": True} for old, new in renames})
