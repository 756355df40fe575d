"""Tables with one column of 0 and 1 for each class, as Roboflow exports."""

from collections.abc import Sequence

from skcl.datasets._labels import TAGS_OPTION
from skcl.datasets._names import means_no_label
from skcl.datasets._tables import Column, Table

ROBOFLOW = "_classes.csv"
_WORDS = {"": 0, "false": 0, "true": 1}


def flag(cell: str) -> bool | None:
    """Return whether a cell says yes, or None if it says neither yes nor no."""
    try:
        number = float(_WORDS.get(cell.lower(), cell.replace(",", ".")))
    except ValueError:
        return None
    return bool(number) if number in (0, 1) else None


def are_one_hot(columns: Sequence[Column]) -> bool:
    """Say whether there are several columns, and each is mostly 0 and 1."""
    flags = (list(map(flag, column.cells)) for column in columns)
    return len(columns) > 1 and all(2 * some.count(None) <= len(some) for some in flags)


def one_hot_labels(table: Table, columns: Sequence[Column]) -> Column:
    labels = [""] * len(table.numbers)
    for column in columns:
        for row, cell in enumerate(column.cells):
            is_marked = flag(cell)
            if is_marked is None:
                raise ValueError(f"{table.place(row)}: {cell!r} is neither 0 nor 1.")
            if is_marked and not means_no_label(column.title):
                if labels[row]:
                    both = f"{labels[row]!r} and {column.title!r}"
                    problem = f"the image has several labels, {both}"
                    raise ValueError(f"{table.place(row)}: {problem}. {TAGS_OPTION}.")
                labels[row] = column.title
    return Column("a column for each class", labels)
