"""Tables of corrected labels, such as the audit's output once edited, and lists of images."""

from collections.abc import Collection, Container, Sequence
from pathlib import Path
from typing import NamedTuple

from skcl._core import some_of
from skcl.datasets._columns import LABEL_HEADERS, PATH_HEADERS, is_one_tag
from skcl.datasets._imageset import listed_path, plain_name
from skcl.datasets._labels import one_label
from skcl.datasets._names import is_table, suffix_of
from skcl.datasets._rows import LABEL_OPTION
from skcl.datasets._tables import (
    Column,
    Table,
    naming,
    table_under_header,
    table_without_header,
    titles_of,
    where_filled,
)
from skcl.datasets._tag_lists import labels_in_lists
from skcl.datasets._tags import LIST_HEADERS
from skcl.datasets._text import has_line_break, read_lines

_PATH = ("path", "filepath", "file", "filename", "image", *PATH_HEADERS)
_NEW_LABEL = (
    *("newlabel", "newclass", "corrected", "correctedlabel", "correction", "correctlabel"),
    *("rightlabel", "truelabel", "fixedlabel"),
)
_TICKS = {"", "yes", "no", "y", "n", "x", "true", "false", "0", "1"}
# The other columns of skcl's own tables, and those that are clearly no labels.
_REMARKS = {
    *("finding", "margin", "other", "date", "exists", "batch", "suggested", "domain", "split"),
    *("note", "notes", "comment", "comments", "reason", "reviewer", "confidence"),
}


class Correction(NamedTuple):
    image: str  # an id or a path
    label: str  # empty to leave the image as it is
    shown: str  # the label that the table says the model has
    line: int


class Corrections(NamedTuple):
    rows: list[Correction]
    column: str  # the header of the new labels
    unused: list[str]  # those of other columns in which somebody has written


def _lines(path: Path, encoding: str | None) -> list[str]:
    if suffix_of(path) == ".parquet":
        raise ValueError(f"{path} is not CSV or text. Save it as CSV, with a column path or id.")
    return read_lines(path, encoding)


def _table_of_images(path: Path, lines: list[str], least: int) -> Table | None:
    # A title may have one of these words, but hardly two.
    images, labels = ["id", *_PATH], [*_NEW_LABEL, *LABEL_HEADERS, *LIST_HEADERS, "suggested"]
    return table_under_header(path, lines, naming(images, labels), naming(images), least=least)


def _are_ticks(cells: Sequence[str]) -> bool:
    return all(cell.lower() in _TICKS or cell.isdecimal() for cell in cells)


def _new_labels(table: Table) -> Column | None:
    filled = [column.name for column in table.columns if column.sample]
    typed = [name for name in filled if name in (*_NEW_LABEL, "suggested")]
    # The column "corrected" may say yes or no, beside labels that do not.
    corrected = set(map(str.lower, table.cells(table.column("corrected"))))
    if (
        "corrected" in typed
        and corrected <= _TICKS
        and not _are_ticks(table.cells(table.column("label")))
    ):
        typed.remove("corrected")
    # Where both stand, the first of these has always counted.
    if len(typed) > 1 and "newlabel" not in typed:
        advice = f"Say which has the right ones with {LABEL_OPTION}"
        raise ValueError(f"{table.path} has new labels in {some_of(typed)}. {advice}.")
    empty = [name for name in _NEW_LABEL if name not in filled]
    return table.column("newlabel", *typed, "suggested", *empty, *LABEL_HEADERS, *LIST_HEADERS)


def _label_in(cell: str, place: str, classes: Container[str]) -> str:
    """Take a cell such as ``[1]`` as it is written, unless it only wraps one of the `classes`."""
    if cell in classes:
        return cell
    inner = plain_name(one_label(cell, place))
    return inner if not inner or inner in classes else cell


def _with_tags_read(table: Table, column: Column | None, known: Collection[str]) -> Column:
    """Return the new tags. An empty cell is no tag, except in a column that is for corrections."""
    if column is None or (column.name not in ("suggested", *_NEW_LABEL) and is_one_tag(column)):
        raise ValueError(
            f"{table.path} has no column that lists each image's tags, such as tags or suggested. "
            "For a table with a column for each tag, use skcl learn --relearn."
        )
    labels = labels_in_lists(column.cells, table.place, known)
    if column.name not in (*LABEL_HEADERS, *LIST_HEADERS):
        labels = where_filled(column, labels)
    return Column(column.title, labels)


def read_corrections(
    path: Path,
    encoding: str | None = None,
    label_column: str | None = None,
    classes: Collection[object] = (),
    are_tags: bool = False,
) -> Corrections:
    """Read the new labels from a column such as ``suggested``, or else from ``label``.

    `classes` are those that the model has.
    """
    table = _table_of_images(path, _lines(path, encoding), 2)
    if table is None:
        raise ValueError(f"{path} has no header row. It needs id or path, and suggested or label.")
    new = table.column(label_column) if label_column else _new_labels(table)
    known = set(map(plain_name, map(str, classes)))
    if are_tags:
        new = _with_tags_read(table, new, known)
    if new is None:
        raise ValueError(
            f"{path} has no header {label_column or 'suggested'!r}. Say which of "
            f"{titles_of(table.columns)} has the right labels with {LABEL_OPTION}."
        )
    old = None if new.name == "label" else table.column("label")
    used = table.column("id"), table.column(*_PATH), new, old
    corrections = []
    for row, (row_id, file, label, shown) in enumerate(zip(*map(table.cells, used), strict=True)):
        label, shown, place = plain_name(label), plain_name(shown), table.place(row)
        if label != shown and not are_tags:
            label = _label_in(label, place, known)
            if has_line_break(label):
                raise ValueError(f"{place}: the label runs over several lines.")
        if label and not (row_id or file):
            raise ValueError(f"{place}: there is a label, and no id or path.")
        if (row_id or file) and (label or shown):
            image = row_id or listed_path(path.parent, file)
            corrections.append(Correction(image, label, shown, table.numbers[row]))
    explained = {*_REMARKS, *(column.name for column in used if column)}
    unused = [c.title for c in table.columns if c.sample and c.name not in explained]
    return Corrections(corrections, new.title, [] if label_column else unused)


def read_image_list(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Read ids or paths: one on each line, or a table's column ``id`` or ``path``.

    Each comes with the path that it is if it starts from the list's own folder.
    """
    lines = _lines(path, encoding)
    table = _table_of_images(path, lines, 1)
    if table:
        ids, paths = table.cells(table.column("id")), table.cells(table.column(*_PATH))
        written = [row_id or file for row_id, file in zip(ids, paths, strict=True)]
    elif is_table(path):
        columns = table_without_header(path, lines).columns
        written = [cell for first in columns[:1] for cell in first.cells]
    else:  # a comma may be part of a name, and Windows copies a path in quotes
        written = [line.strip().strip('"') for line in lines]
    if not any(written):
        raise ValueError(f"There are no images in {path}. Give a path or an id on each line.")
    return {name: listed_path(path.parent, name) for name in written if name}
