"""Tables that give an image any number of tags: in lists, in columns, or in a row for each."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from skcl._core import NO_TAGS, TagSet, check_tag
from skcl.datasets._labels import is_wrapped, joined_by_words, labels_listed, without_point
from skcl.datasets._names import means_no_label
from skcl.datasets._one_hot import flag
from skcl.datasets._tables import Column, Table

UNKNOWN = "?"
_WORDS = {"yes": True, "y": True, "x": True, "no": False, "n": False}
_NUMBERED = re.compile(r"(tag|label)s?\d+")
_VERDICTS = ("present", "value", "confidence")  # on the tag that a row names
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")


@dataclass(frozen=True, eq=False)
class TagColumn(Column):
    """The label of each row, and for a table that lists no tags those that the row speaks of."""

    looked_for: Sequence[str] = ()


def tag_label(names: Sequence[str], place: str) -> str:
    """Return the label for some names, or nothing if they say that nobody has looked."""
    if list(names) == [UNKNOWN]:
        return ""
    try:
        return str(TagSet.of(map(without_point, map(str.strip, names))))
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _is_unknown(cell: str) -> bool:
    return cell.lower() in (UNKNOWN, "na", "unknown") or means_no_label(cell)


def _says_yes(cell: str) -> bool | None:
    return _WORDS.get(cell.lower(), flag(cell))


def has_flags(column: Column) -> bool:
    """Say whether most of what is written in a column is yes, no or unknown."""
    written = [cell for cell in column.cells if cell]
    others = [c for c in written if _says_yes(c) is None and c != "-1" and not _is_unknown(c)]
    n_values = len(set(others))
    return 2 * len(others) <= len(written) and n_values < 2 and column.name not in _REMARKS


def has_lists(column: Column) -> bool:
    return any(is_wrapped(cell) or re.search("[;|]", cell) for cell in set(column.cells))


def side_by_side(columns: Sequence[Column]) -> Column | None:
    """Return columns such as ``tag1`` and ``tag2`` as one of lists, if there are any."""
    numbered = [one for one in columns if _NUMBERED.fullmatch(one.name) and not has_flags(one)]
    if len(numbered) < 2:
        return None
    rows = zip(*(column.cells for column in numbered), strict=True)
    return Column(f"{numbered[0].title} and the like", [";".join(row) for row in rows])


def tags_from_columns(table: Table, columns: Sequence[Column]) -> TagColumn:
    """Read a column for each tag. Where a table has no other way to say no, -1 does."""
    columns = [c for c in columns if c.title.lower() != NO_TAGS and not means_no_label(c.title)]
    try:
        names = [check_tag(column.title.rstrip("? ")) for column in columns]
    except ValueError as error:
        raise ValueError(f"{table.path}: {error}") from None
    if len(set(names)) < len(names):
        raise ValueError(f"{table.path} has two columns for one tag.")
    written = {cell for column in columns for cell in column.cells}
    ways_to_say_no = {cell for cell in written if _says_yes(cell) is False}
    if "" in ways_to_say_no and len(ways_to_say_no) > 1:
        message = f"In {table.path}, an empty cell is taken as no. If nobody has looked, write ?."
        warnings.warn(message, stacklevel=2)

    labels = []
    for row, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        present, unknown = set(), set()
        for name, cell in zip(names, cells, strict=True):
            if _is_unknown(cell):
                unknown.add(name)
            elif _says_yes(cell):
                present.add(name)
            elif cell not in ways_to_say_no and (cell != "-1" or ways_to_say_no):
                raise ValueError(f"{table.place(row)}: {cell!r} is not 1, 0, or ? for unknown.")
        is_unseen = len(unknown) == len(names)
        labels.append("" if is_unseen else str(TagSet(frozenset(present), frozenset(unknown))))
    return TagColumn("a column for each tag", labels, [";".join(names)] * len(labels))


def _separator(table: Table, column: Column, are_rows_apart: bool) -> str:
    """Return the pattern that parts the tags in a cell. Commas and spaces may belong to names."""
    cells = set(column.cells)
    if has_lists(column) or not are_rows_apart:
        return "[;|]"
    if any("," in cell for cell in cells):
        return ","
    if joined_by_words(cells, tags=False):
        return r"[\s+/&]+"
    unclear = joined_by_words(cells, tags=True)
    if unclear:
        raise ValueError(
            f"{table.place(column.cells.index(unclear))}: {unclear!r} may be one tag or several. "
            "Put ; between tags. If it is one, put ; after it."
        )
    return ";"


def tags_from_lists(table: Table, column: Column, images: Column) -> TagColumn:
    """Read cells that list tags. A table with nothing in any of them has no labels."""
    if not any(column.cells):
        return TagColumn(column.title, column.cells)
    are_rows_apart = 10 * len(set(images.cells)) > 9 * len(images.cells)
    separator, label_of, lists = _separator(table, column, are_rows_apart), {}, []
    for row, cell in enumerate(column.cells):
        if cell not in label_of:
            place = table.place(row)
            names = labels_listed(cell, place) if is_wrapped(cell) else re.split(separator, cell)
            label_of[cell] = cell if means_no_label(cell) else tag_label(names, place)
            lists.append(list(map(without_point, names)))
    if all(set(names) <= {"0", "1"} and len(names) > 2 for names in lists):
        raise ValueError(f"{table.path} has lists of 0 and 1. Give each tag a column, or a name.")
    labels = [label_of[cell] for cell in column.cells]

    verdicts = table.column(*_VERDICTS)
    if verdicts is None or set(map(_says_yes, verdicts.cells)) != {True, False}:
        return TagColumn(column.title, labels)
    pairs = zip(labels, map(_says_yes, verdicts.cells), strict=True)
    return TagColumn(column.title, [label if yes else NO_TAGS for label, yes in pairs], labels)
