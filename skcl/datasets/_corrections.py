"""Tables of corrected labels, such as the audit's output once edited, and lists of images."""

from collections.abc import Collection, Container
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skcl._core import some_of
from skcl.datasets._columns import LABEL_HEADERS, PATH_HEADERS, label_at
from skcl.datasets._imageset import listed_path, plain_name
from skcl.datasets._rows import LABEL_OPTION
from skcl.datasets._tables import Table, find_header, plain_header
from skcl.datasets._text import TABLES, read_lines

_PATH = ("path", "filepath", "file", "filename", "image", *PATH_HEADERS)
_NEW_LABEL = (
    *("newlabel", "newclass", "corrected", "correctedlabel", "correction", "correctlabel"),
    *("rightlabel", "truelabel", "fixedlabel"),
)
# The other columns of skcl's own tables, and those that are clearly no labels.
_REMARKS = {
    *("finding", "margin", "other", "date", "exists", "batch", "suggested", "domain", "split"),
    *("note", "notes", "comment", "comments", "reason", "reviewer", "confidence"),
}


class Correction(NamedTuple):
    image: str  # an id or a path
    label: str  # empty to leave the image as it is
    shown: str = ""  # the label that the table says the model has
    line: int = 0


class Corrections(NamedTuple):
    rows: list[Correction]
    column: str  # the header of the new labels
    unused: list[str]  # those of other columns in which somebody has written


def _lines(path: Path, encoding: str | None) -> list[str]:
    if path.suffix.lower() == ".parquet":
        raise ValueError(f"{path} is not CSV or text. Save it as CSV, with a column path or id.")
    return read_lines(path, encoding)


def _table_of_images(path: Path, lines: list[str], least: int) -> Table | None:
    def is_header(cells: list[str], below: list[str], wanted: set[str]) -> bool:
        names = set(map(plain_header, cells))
        return len(cells) >= least and bool(names & {"id", *_PATH} and names & wanted)

    # A title may have one of these words, but hardly two.
    labels = {*_NEW_LABEL, *LABEL_HEADERS, "suggested"}
    found = find_header(lines, partial(is_header, wanted=labels))
    found = found or find_header(lines, partial(is_header, wanted={"id", *_PATH}))
    return found and Table.under(path, lines, *found)


def _only_ticks_off(table: Table) -> bool:
    """Say whether the column "corrected" says yes or no, beside labels that do not."""
    columns = table.column(["corrected"]), table.column(["label"])
    said, labels = ({c.lower() for c in ([] if i is None else table.sample(i))} for i in columns)
    ticks = {"yes", "no", "y", "n", "x", "true", "false", "0", "1"}
    return said <= ticks and any(v not in ticks and not v.isdecimal() for v in labels)


def _new_labels(table: Table, label_column: str | None) -> int:
    if label_column is not None:
        wanted = [plain_header(label_column)]
    else:
        filled = [name for i, name in enumerate(table.names) if table.sample(i)]
        if "corrected" in filled and _only_ticks_off(table):
            filled.remove("corrected")
        typed = [name for name in filled if name in (*_NEW_LABEL, "suggested")]
        # Where both stand, the first of these has always counted.
        if len(typed) > 1 and "newlabel" not in typed:
            advice = f"Say which has the right ones with {LABEL_OPTION}"
            raise ValueError(f"{table.path} has new labels in {some_of(typed)}. {advice}.")
        empty = [n for i, n in enumerate(table.names) if n in _NEW_LABEL and not table.sample(i)]
        wanted = ["newlabel", *typed, "suggested", *empty, *LABEL_HEADERS]
    if (column := table.column(wanted)) is None:
        raise ValueError(
            f"{table.path} has no header {label_column or 'suggested'!r}. Say which of "
            f"{some_of(table.titles, 10)} has the right labels with {LABEL_OPTION}."
        )
    return column


def _label_in(table: Table, line: int, cell: str, classes: Container[str]) -> str:
    """Take a cell such as ``[1]`` as it is written, unless it only wraps one of the `classes`."""
    if plain_name(cell) in classes:
        return cell
    inner = label_at(table, line, cell)
    return inner if not inner or plain_name(inner) in classes else cell


def read_corrections(
    path: Path,
    encoding: str | None = None,
    label_column: str | None = None,
    classes: Collection[object] = (),
) -> Corrections:
    """Read the new labels from a column such as ``suggested``, or else from ``label``.

    `classes` are those that the model has.
    """
    if (table := _table_of_images(path, _lines(path, encoding), 2)) is None:
        raise ValueError(f"{path} has no header row. It needs id or path, and suggested or label.")
    new, old = _new_labels(table, label_column), table.column(["label"])
    columns = [table.column(["id"]), table.column(_PATH), new, None if old == new else old]
    corrections, known = [], {plain_name(str(label)) for label in classes}
    for line, cells in table.rows:
        row_id, file, label, shown = ("" if i is None else cells[i] for i in columns)
        label = label if label == shown else _label_in(table, line, label, known)
        if label and not (row_id or file):
            raise table.error(line, "there is a label, and no id or path")
        if label != shown and ("\n" in label or "\r" in label):
            raise table.error(line, "the label runs over several lines")
        if (row_id or file) and (label or shown):
            image = row_id or listed_path(path.parent, file)
            corrections.append(Correction(image, plain_name(label), plain_name(shown), line))
    others = (i for i, name in enumerate(table.names) if name not in _REMARKS)
    unused = [table.titles[i] for i in others if i not in columns and table.sample(i)]
    return Corrections(corrections, table.titles[new], unused if label_column is None else [])


def read_image_list(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Read ids or paths: one on each line, or a table's column ``id`` or ``path``.

    Each comes with the path that it is if it starts from the list's own folder.
    """
    lines = _lines(path, encoding)
    if (table := _table_of_images(path, lines, 1)) is not None:
        columns = [i for i in (table.column(["id"]), table.column(_PATH)) if i is not None]
        written = [next((row[i] for i in columns if row[i]), "") for _, row in table.rows]
    elif path.suffix.lower() in TABLES:
        written = [cells[0] for _, cells in Table.without_header(path, lines).rows]
    else:  # a comma may be part of a name, and Windows copies a path in quotes
        written = [line.strip().strip('"') for line in lines]
    if not any(written):
        raise ValueError(f"There are no images in {path}. Give a path or an id on each line.")
    return {name: listed_path(path.parent, name) for name in written if name}
