"""CSV manifests, as people, spreadsheets and labelling tools write them."""

import os
import re
from itertools import chain, repeat, zip_longest
from pathlib import Path

from skcl.datasets._columns import (
    ID_HEADERS,
    LABEL_WORDS,
    PATH_HEADERS,
    PATH_WORDS,
    columns_of_images,
    has_splits,
    has_word,
    label_headers,
    labels_in,
    path_headers,
    read_table,
)
from skcl.datasets._imageset import Item
from skcl.datasets._locating import files_of
from skcl.datasets._names import is_list
from skcl.datasets._rows import PATH_OPTION, Listing, NoLabels, Options, UnclearLabels
from skcl.datasets._tables import (
    Column,
    Table,
    has_image,
    joined_cells,
    naming,
    rows_of,
    table_under_header,
    table_without_header,
)
from skcl.datasets._tags import tags_from_lists
from skcl.datasets._text import first_filled_line
from skcl.datasets._walking import IMAGE_SUFFIX

_SPACE_AFTER_IMAGE = re.compile(rf"^([^,;|\t]*{IMAGE_SUFFIX}) +(?=[^\s,;|])")
_SPACE_AFTER_ID = re.compile(r"^([^\s,;|]+) +")
_NUMBER = re.compile(r"[-+.\d]+")
_NUMBERS = re.compile(r"-?\d+( +[-+.\deE]+)+")
_FEW_ROWS = 20  # too few to tell whether numbers come again, as labels do


def _is_above_images(cells: list[str], below: list[str]) -> bool:
    are_titles = all(cells[1:])  # the first may be empty, as over pandas' index
    return are_titles and len(cells) >= len(below) and has_image(below)


def _speaks_of_both(cells: list[str], below: list[str]) -> bool:
    header = " ".join(cells)
    return len(cells) > 1 and has_word(header, PATH_WORDS) and has_word(header, LABEL_WORDS)


def _is_an_image(name: str, path: Path, options: Options) -> bool:
    return os.path.isfile(files_of([name], path, options)[0])


def _list_as_table(path: Path, lines: list[str], options: Options) -> Table:
    """Read lines in which a space, too, may stand between the image and the rest."""
    if is_list(path):
        lines = [
            "\n" if line.startswith("#") and not re.search(IMAGE_SUFFIX, line) else line
            for line in lines
        ]
    first = first_filled_line(lines).strip()
    has_suffix = re.search(IMAGE_SUFFIX, first)
    # An image's own name may have spaces.
    starts_with_id = (
        not has_suffix and _SPACE_AFTER_ID.match(first) and not _is_an_image(first, path, options)
    )
    space = _SPACE_AFTER_ID if starts_with_id else _SPACE_AFTER_IMAGE
    return table_without_header(path, [space.sub("\\1\t", line) for line in lines])


def _labels_among(table: Table, columns: list[Column], is_delimited: bool) -> list[str]:
    """Return the first value of each row of `columns`, unless the others may be labels too."""
    rows = rows_of(columns)
    # As in "oak_1 3 1 2". After a comma or a tab, "737 800" is one label.
    are_spaced_numbers = not is_delimited and all(
        _NUMBERS.fullmatch("\t".join(row)) for row in rows
    )
    if are_spaced_numbers:
        rows = [tuple(cell.split()) for (cell,) in rows]
    labels, *others = zip_longest(*rows, fillvalue="")
    names, n_values = set(labels) - {""}, [sum(map(bool, row)) for row in rows]
    values = set(chain(*others))
    is_ragged = any(label and n <= len(others) for label, n in zip(labels, n_values, strict=True))
    if all(map(_NUMBER.fullmatch, names)):
        are_flags = names | values == {"0", "1"}  # a column for each class
        are_measures = 2 * len(names) > len(rows) > _FEW_ROWS
        is_box = len(columns) > 2
        are_unclear = are_flags or (are_measures if are_spaced_numbers else is_box)
    else:
        are_unclear = not names.isdisjoint(values)
    if others and (is_ragged or are_unclear):
        raise UnclearLabels(
            f"{table.place(n_values.index(max(n_values)))}: there may be several labels, or more "
            "than a path and a label. Add a header row such as path,label."
        )
    return labels_in(table, labels)


def _without_header(path: Path, lines: list[str], options: Options) -> Listing:
    if not options.guessing:
        raise NoLabels(f"{path} has no header row. If it has labels, give the file itself.")
    table = _list_as_table(path, lines, options)
    candidates = columns_of_images(table) or [
        first
        for first in table.columns[:1]
        if first.sample and _is_an_image(first.sample[0], path, options)
    ]
    if not candidates or options.path_column:
        raise NoLabels(
            f"{path} has no header row with {'path and label' if options.labelled else 'path'} "
            "columns. Save it as CSV that starts with the line path,label (domain and split are "
            f"optional), or name the images' column with {PATH_OPTION}."
        )
    images, kind = candidates[0], "a list without a header row"
    if not options.labelled:
        return Listing(list(map(Item, images.cells)), kind, table.place)
    # The labels are in the column after the images', or else in the one before.
    at = table.columns.index(images)
    others = [*table.columns[at + 1 :], *reversed(table.columns[:at])]
    if not others:
        raise NoLabels(f"{path} lists images, and has no header row and no labels.")
    splits = next(filter(has_splits, others), None) if len(others) > 1 else None
    free = [column for column in others if column is not splits]
    is_delimited = any(re.search(r"[,;|\t]", line) for line in lines if not line.startswith("#"))
    if options.multilabel:
        lists = Column("", joined_cells(free))
        labels = tags_from_lists(table, lists, images, options.known_tags).cells
    else:
        labels = _labels_among(table, free, is_delimited)
    items = map(Item, images.cells, labels, repeat(""), table.cells(splits))
    kind += f", with labels in column {table.columns.index(free[0]) + 1} of {len(table.columns)}"
    return Listing(list(items), kind, table.place)


def read_manifest(path: Path, lines: list[str], options: Options) -> Listing:
    """Read a manifest. Every cell stays text."""
    images = path_headers(options) if options.path_column else [*PATH_HEADERS, *ID_HEADERS]
    labels = label_headers(options)
    # A whole header first: a title such as "Image, and its class" can look like a path column.
    tests = naming(images, labels), naming([*images, *labels]), _is_above_images, _speaks_of_both
    table = table_under_header(path, lines, *tests, least=2 if options.labelled else 1)
    if table is None:
        return _without_header(path, lines, options)
    if options.found_in and "suggested" in table.names:
        raise NoLabels(f"{path} has corrections, which skcl relabel applies.")
    return read_table(table, options, "a manifest")
