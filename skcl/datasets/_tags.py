"""Tables that give an image any number of tags: in lists, in columns, or in a row for each."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from skcl._core import NO_TAGS, TagSet, check_tag, tags_in
from skcl.datasets._labels import is_wrapped, without_point
from skcl.datasets._names import means_no_label, suffix_of
from skcl.datasets._one_hot import flag
from skcl.datasets._tables import Column, Table, joined_cells, rows_of, where_filled
from skcl.datasets._tag_lists import is_a_list, is_unknown, labels_in_lists

LIST_HEADERS = ("tags", "tag")
_YES = ("yes", "y", "x", "✓", "✔", "☑", "wahr", "vrai", "verdadero")
_NO = ("no", "n", "☐", "falsch", "faux", "falso")
_WORDS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_NUMBERED = re.compile(r"(tag|label)s?\d+")
_VERDICTS = ("present", "value", "confidence")  # on the tag that a row names
_NO_TAG = re.compile(r"(note|comment|remark)s?|reviewed|checked|verified|done|unnamed:\d+")
_WITH_NULLS = (".json", ".jsonl", ".ndjson", ".parquet")


@dataclass(frozen=True, eq=False)
class TagColumn(Column):
    """The label of each row, and for a table that lists no tags those that the row speaks of."""

    looked_for: Sequence[str] = ()


def _says_yes(cell: str) -> bool | None:
    return _WORDS.get(cell.lower(), flag(cell))


def _odd_cells(column: Column) -> list[str]:
    """Return the cells that say neither yes, no nor unknown."""
    odd = {c for c in set(column.cells) if _says_yes(c) is None and not is_unknown(c)}
    return [cell for cell in column.cells if cell in odd and without_point(cell) != "-1"]


def has_flags(column: Column) -> bool:
    """Say whether a column is mostly yes, no or unknown, and not a count or a grade."""
    n_written, odd = sum(map(bool, column.cells)), _odd_cells(column)
    is_mostly_flags = n_written > 0 and 2 * len(odd) <= n_written
    is_a_count = len(set(filter(_NUMBER.fullmatch, odd))) > 1
    return is_mostly_flags and not is_a_count and not _NO_TAG.fullmatch(column.name)


def has_only_flags(column: Column) -> bool:
    return any(column.cells) and not _odd_cells(column)


def has_lists(column: Column) -> bool:
    return any(map(is_a_list, set(column.cells)))


def side_by_side(columns: Sequence[Column]) -> Column | None:
    """Return columns such as ``tag1`` and ``tag2`` as one of lists, if there are any."""
    numbered = [one for one in columns if _NUMBERED.fullmatch(one.name) and not has_flags(one)]
    if len(numbered) < 2:
        return None
    return Column(f"{numbered[0].title} and the like", joined_cells(numbered))


def _verdicts(table: Table, columns: Sequence[Column]) -> list[list[bool | None]]:
    """Return each row's yes, no, or None for unknown. Where no cell has a 0, -1 says no."""
    written = {cell for column in columns for cell in column.cells}
    meanings = {cell: _says_yes(cell) for cell in written}
    noes = {cell for cell in written if cell and meanings[cell] is False}
    if not noes:
        noes = {cell for cell in written if without_point(cell) == "-1"}
        meanings |= dict.fromkeys(noes, False)
    if noes and "" in written:
        message = f"In {table.path}, an empty cell is taken as no. If nobody has looked, write ?."
        warnings.warn(message, stacklevel=2)

    rows = rows_of(columns)
    odd = {cell for cell in written if meanings[cell] is None and not is_unknown(cell)}
    for row, cells in enumerate(rows):
        for cell in odd.intersection(cells):
            raise ValueError(f"{table.place(row)}: {cell!r} is not 1, 0, or ? for unknown.")
    return [list(map(meanings.get, cells)) for cells in rows]


def tags_from_columns(table: Table, columns: Sequence[Column]) -> TagColumn:
    """Read a column for each tag."""
    columns = [c for c in columns if c.title.lower() != NO_TAGS and not means_no_label(c.title)]
    try:
        names = [check_tag(column.title.rstrip("? ")) for column in columns]
    except ValueError as error:
        raise ValueError(f"{table.path}: {error}") from None
    if len(set(names)) < len(names):
        raise ValueError(f"{table.path} has two columns for one tag.")

    labels = []
    for verdicts in _verdicts(table, columns):
        pairs = list(zip(names, verdicts, strict=True))
        present = frozenset(name for name, yes in pairs if yes)
        unknown = frozenset(name for name, yes in pairs if yes is None)
        labels.append("" if len(unknown) == len(names) else str(TagSet(present, unknown)))
    return TagColumn("a column for each tag", labels, [";".join(names)] * len(labels))


def _with_verdicts(table: Table, column: TagColumn, verdicts: Column) -> TagColumn:
    """Read a table whose rows each say yes or no to the tag that they name."""
    labels, looked_for = [], []
    for label, [yes] in zip(column.cells, _verdicts(table, [verdicts]), strict=True):
        answer = label if yes else NO_TAGS
        labels.append(answer if label and yes is not None else "")
        looked_for.append(";".join(sorted(TagSet.of(label).names)))
    return TagColumn(column.title, labels, looked_for)


def _by_annotation(column: TagColumn, images: Column, annotations: Column) -> TagColumn:
    """Read Label Studio's table. Each row of an image is one person's whole answer, if any."""
    every_tag, n_rows = ";".join(tags_in(column.cells)), Counter(images.cells)
    looked_for = [every_tag if n_rows[image] > 1 else "" for image in images.cells]
    return TagColumn(column.title, where_filled(annotations, column.cells), looked_for)


def tags_from_lists(
    table: Table, column: Column, images: Column, known: Collection[str]
) -> TagColumn:
    """Read cells that list tags. A table with nothing in any of them has no labels."""
    if not any(column.cells):
        return TagColumn(column.title, column.cells)
    is_one_a_row = 10 * len(set(images.cells)) <= 9 * len(images.cells)
    labels = labels_in_lists(column.cells, table.place, known, is_one_a_row)
    if suffix_of(table.path) in _WITH_NULLS and all(map(is_wrapped, column.sample)):
        # Beside lists, which may be empty, a null is no answer.
        labels = where_filled(column, labels)
    listed = TagColumn(column.title, labels)

    annotations, verdicts = table.column("annotationid"), table.column(*_VERDICTS)
    if annotations:
        return _by_annotation(listed, images, annotations)
    if verdicts and (verdicts.name == "present" or has_only_flags(verdicts)):
        return _with_verdicts(table, listed, verdicts)
    return listed
