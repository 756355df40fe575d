"""CSV manifests, as people, spreadsheets and labelling tools write them."""

import os
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from skcl.datasets._columns import (
    ID_HEADERS,
    LABEL_HEADERS,
    LABEL_WORDS,
    PATH_HEADERS,
    PATH_WORDS,
    column_reader,
    columns_of_images,
    has_splits,
    has_word,
    read_table,
)
from skcl.datasets._imageset import Item
from skcl.datasets._labels import SEVERAL
from skcl.datasets._locating import files_of
from skcl.datasets._rows import PATH_OPTION, Listing, NoLabels, Options, UnclearLabels
from skcl.datasets._tables import Table, find_header, plain_header
from skcl.datasets._walking import IMAGE_NAME, IMAGE_SUFFIX

_ADD_HEADER = "add a header row such as path,label"
_SPACE_AFTER_IMAGE = re.compile(rf"^([^,;|\t]*{IMAGE_SUFFIX}) +(?=[^\s,;|])", re.IGNORECASE)
_SPACE_AFTER_ID = re.compile(r"^([^\s,;|]+) +")
_NUMBERS = re.compile(r"-?\d+( +[-+.\deE]+)+")
_FEW_ROWS = 20  # too few to tell whether numbers come again, as labels do


def _has_image(cells: list[str]) -> bool:
    return any(IMAGE_NAME.fullmatch(cell) for cell in cells)


def _with_header(path: Path, lines: list[str], options: Options) -> Table | None:
    images = {plain_header(options.path_column or "")} - {""} or {*PATH_HEADERS, *ID_HEADERS}
    labels = {plain_header(options.label_column or "")} - {""} or {*LABEL_HEADERS}
    least = 2 if options.labelled else 1

    def is_whole(cells: list[str], below: list[str]) -> bool:
        names = set(map(plain_header, cells))
        return bool(images & names and labels & names)

    def is_above_images(cells: list[str], below: list[str]) -> bool:
        titled = all(cells[1:])  # the first may be empty, as over pandas' index
        return titled and len(cells) >= max(least, len(below)) and _has_image(below)

    def has_one_field(cells: list[str], below: list[str]) -> bool:
        return len(cells) >= least and not (images | labels).isdisjoint(map(plain_header, cells))

    def has_their_words(cells: list[str], below: list[str]) -> bool:
        found = (
            any(has_word(cell, words) for cell in cells) for words in (PATH_WORDS, LABEL_WORDS)
        )
        return len(cells) > 1 and all(found)

    # A whole header first: a title such as "Image, and its class" can look like a path column.
    # A class may be called "image" or "file", so the search ends at the first image.
    for is_header in (is_whole, has_one_field, is_above_images, has_their_words):
        if (found := find_header(lines, is_header, until=_has_image)) is not None:
            return Table.under(path, lines, *found)
    return None


def _label_column(table: Table, image: int, split: int | None) -> int:
    """Return the column after the images', or else the one before, if the rest are no labels."""
    free = [i for i in (*range(image + 1, table.width), *range(image)[::-1]) if i != split]
    if not free:
        raise NoLabels(f"{table.path} lists images, and has no header row and no labels.")
    label, extra = free[0], free[1:]
    names = {cells[label] for _, cells in table.rows} - {""}
    numbers = all(re.fullmatch(r"[-+.\d]+", name) for name in names)
    flags = all(sorted(c[i] for i in free)[-2:] == ["0", "1"] for _, c in table.rows)
    for number, cells in table.rows if extra else ():
        if not numbers and any(cells[i] in names for i in extra):
            raise table.error(number, SEVERAL)
        # Rows of several lengths, the corners of a box, or a column for each class.
        if (cells[label] and not all(cells[i] for i in extra)) or flags or (numbers and extra[1:]):
            longest = max(table.rows, key=lambda row: sum(map(bool, row[1])))[0]
            problem = f"more than a path and a label; {_ADD_HEADER}"
            raise UnclearLabels(f"{table.path}, line {longest}: {problem}.")
    return label


def _is_an_image(name: str, path: Path, options: Options) -> bool:
    return os.path.isfile(files_of([name], path, options)[0])


def _list_as_table(path: Path, lines: list[str], options: Options) -> Table:
    """Read lines in which a space, too, may stand between the image and the rest."""
    if path.suffix.lower() == ".txt":
        lines = [
            "\n" if line.startswith("#") and not re.search(IMAGE_SUFFIX, line) else line
            for line in lines
        ]
    first = next((line.strip() for line in lines if line.strip()), "")
    starts_with_id = not re.search(IMAGE_SUFFIX, first, re.IGNORECASE) and _SPACE_AFTER_ID.match(
        first
    )
    space = _SPACE_AFTER_IMAGE
    if starts_with_id and not _is_an_image(first, path, options):  # whose name may have spaces
        space = _SPACE_AFTER_ID
    return Table.without_header(path, [space.sub("\\1\t", line) for line in lines])


def _without_further_numbers(table: Table) -> Table:
    """Keep the class number of rows such as ``oak_1 3 1 2``, if the others cannot be labels."""
    written = [cells[-1] for _, cells in table.rows]
    if table.width != 2 or not written or not all(map(_NUMBERS.fullmatch, written)):
        return table
    numbers = [cell.split() for cell in written]
    are_ragged = len(set(map(len, numbers))) > 1
    are_flags = set(chain(*numbers)) == {"0", "1"}
    are_measures = len(numbers) > _FEW_ROWS and 2 * len({some[0] for some in numbers}) > len(
        numbers
    )
    if are_ragged or are_flags or are_measures:
        raise UnclearLabels(f"{table.path} has several numbers for each image; {_ADD_HEADER}.")
    pairs = zip(table.rows, numbers, strict=True)
    return replace(table, rows=[(line, [cells[0], some[0]]) for (line, cells), some in pairs])


def _without_header(path: Path, lines: list[str], options: Options) -> Listing:
    if not options.guessing:
        raise NoLabels(f"{path} has no header row. If it has labels, give the file itself.")
    table = _list_as_table(path, lines, options)
    images, first = columns_of_images(table), table.sample(0)
    if not images and first and _is_an_image(first[0], path, options):
        images = [0]
    if not images or options.path_column is not None:
        raise NoLabels(
            f"{path} has no header row with {'path and label' if options.labelled else 'path'} "
            "columns. Save it as CSV that starts with the line path,label (domain and split are "
            f"optional), or name the images' column with {PATH_OPTION}."
        )
    image, kind = images[0], "a list without a header row"
    if not options.labelled:
        rows = [(table.place(number), Item(cells[image])) for number, cells in table.rows]
        return Listing(rows, kind)
    table = _without_further_numbers(table)
    splits = (i for i in range(table.width) if table.width > 2 and has_splits(table, i))
    split = next(splits, None)
    label = _label_column(table, image, split)
    rows, label_of = [], column_reader(table, label)
    for number, cells in table.rows:
        item = Item(cells[image], label_of(number, cells))
        rows.append(
            (table.place(number), item if split is None else item._replace(split=cells[split]))
        )
    kind += f", with labels in column {label + 1} of {table.width}"
    return Listing(rows, kind)


def read_manifest(path: Path, lines: list[str], options: Options) -> Listing:
    """Read a manifest. Every cell stays text."""
    if (table := _with_header(path, lines, options)) is None:
        return _without_header(path, lines, options)
    if options.found_in is not None and "suggested" in table.names:
        raise NoLabels(f"{path} has corrections, which skcl relabel applies.")
    return read_table(table, options, "a manifest")
