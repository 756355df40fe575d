"""Tables, as people and spreadsheets save them."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, product, zip_longest
from pathlib import Path

from skcl._core import Record, some_of
from skcl.datasets._walking import IMAGE_NAME

HeaderTest = Callable[[list[str], list[str]], bool]  # of the cells of a line, and of the next

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 30
_SAMPLE = 100  # cells that show what a column holds
_MOST_KEYS, _MOST_PADDING = 10_000, 10_000_000  # so that a small file cannot fill the memory
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def as_spreadsheet_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


def _cell(value: str) -> str:
    """Undo `as_spreadsheet_text`, so that a table that skcl wrote can be edited and read."""
    value = value.strip()
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def plain_header(title: str) -> str:
    """Return a header without case, spacing, and a type after it such as "(int)"."""
    return re.sub(r"[\s_-]|\((str|int)\)$", "", title.lower())


def _cells(written: list[str]) -> list[str]:
    cells = list(map(_cell, written))
    while cells and not cells[-1]:  # spreadsheets pad every row to the widest
        cells.pop()
    return cells


def _split(line: str, delimiter: str) -> list[str]:
    return _cells(
        next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    )


def _first_filled(lines: Sequence[str]) -> dict[int, str]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(" \t\r\n,;"))
    return dict(islice(filled, _TITLE_ROWS))


def has_image(cells: list[str]) -> bool:
    return any(map(IMAGE_NAME.fullmatch, cells))


def naming(*fields: Iterable[str]) -> HeaderTest:
    """Return the test of a header that has one of the names of each of these `fields`."""
    return lambda cells, below: all(set(map(plain_header, cells)) & set(names) for names in fields)


def _as_cell(value: object) -> str:
    if value is None or value != value:  # NaN is how pandas writes an empty cell
        return ""
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value).strip()


@dataclass(frozen=True, eq=False)
class Column:
    title: str  # empty if there is no header
    cells: Sequence[str]

    @cached_property
    def name(self) -> str:
        return plain_header(self.title)

    @cached_property
    def sample(self) -> list[str]:
        """The first cells that are not empty."""
        return list(islice(filter(None, self.cells), _SAMPLE))


def titles_of(columns: Sequence[Column]) -> str:
    return some_of([column.title for column in columns], 10)


def rows_of(columns: Iterable[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def joined_cells(columns: Iterable[Column]) -> list[str]:
    """Return the cells of each row as one list, such as ``rust;miner``."""
    return [";".join(row) for row in rows_of(columns)]


def where_filled(column: Column, labels: Sequence[str]) -> list[str]:
    """Return a label for each row, but none where `column` has an empty cell."""
    return [label if cell else "" for cell, label in zip(column.cells, labels, strict=True)]


@dataclass(frozen=True)
class Table:
    """Columns of text that all have one length."""

    path: Path
    numbers: Sequence[int]  # of the rows, in the file
    columns: list[Column]
    unit: str = "line"  # what the numbers count

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, *titles: str) -> Column | None:
        """Return the column under the first of `titles` that the header has."""
        for name in map(plain_header, titles):
            if self.names.count(name) > 1:
                raise ValueError(f"{self.path} has two {name} columns. Remove or rename one.")
            if name in self.names:
                return self.columns[self.names.index(name)]
        return None

    def cells(self, column: Column | None) -> Sequence[str]:
        """Return the cells of a column, which are empty if there is none."""
        return column.cells if column else [""] * len(self.numbers)

    def place(self, row: int) -> str:
        """Say where a row is in the file, given its index."""
        return f"{self.path}, {self.unit} {self.numbers[row]}"


def table_of_rows(path: Path, rows: dict[int, list[str]], titles: Sequence[str] = ()) -> Table:
    """Pad the rows, which are given by the numbers of their lines, to one length."""
    lengths = list(map(len, [titles, *rows.values()]))
    if max(lengths) * len(rows) > _MOST_PADDING + 10 * sum(lengths):
        raise ValueError(
            f"{path} has a row of {max(lengths):,} cells, and most of its rows have few."
        )
    columns = zip_longest(titles, *rows.values(), fillvalue="")
    return Table(path, list(rows), [Column(title, cells) for title, *cells in columns])


def table_of_objects(path: Path, objects: Iterable[tuple[int, Record]], unit: str) -> Table:
    """Take the keys of numbered objects as the header. A list or an object becomes JSON."""
    rows = [(number, entry) for number, entry in objects if entry]
    keys = dict.fromkeys(key for _, entry in rows for key in entry)
    if len(keys) > _MOST_KEYS:
        raise ValueError(f"The objects in {path} have over {_MOST_KEYS:,} different keys.")
    columns = [Column(str(key), [_as_cell(entry.get(key)) for _, entry in rows]) for key in keys]
    return Table(path, [number for number, _ in rows], columns, unit)


def _parsed(
    path: Path, lines: Sequence[str], start: int, delimiter: str, titles: list[str]
) -> Table:
    """Read the rows after line `start` that have any cells."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for cells in filter(None, map(_cells, reader)):
            if titles and len(cells) > len(titles):
                raise csv.Error(f"more cells than headers; quote text that contains {delimiter!r}")
            rows[start + reader.line_num] = cells
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + reader.line_num}: {error}.") from error
    return table_of_rows(path, rows, titles)


def table_under_header(
    path: Path, lines: Sequence[str], *tests: HeaderTest, least: int = 1
) -> Table | None:
    """Read the table under a line of at `least` so many cells, which may follow a title.

    The header is the first line that passes the first test, or else the next test, and so on.
    """
    first = _first_filled(lines)
    candidates = []
    for (number, line), (_, below) in pairwise([*first.items(), (0, "")]):
        splittings = {delimiter: _split(line, delimiter) for delimiter in _DELIMITERS}
        # A class may be called "image" or "file", so the search ends at the first image.
        if any(map(has_image, splittings.values())):
            break
        # The delimiter that gives most cells comes first, as any leaves a line in one piece.
        for delimiter, cells in sorted(splittings.items(), key=lambda way: -len(way[1])):
            candidates.append((number, delimiter, cells, below))
    for is_header, (number, delimiter, cells, below) in product(tests, candidates):
        if len(cells) >= least and is_header(cells, _split(below, delimiter)):
            return _parsed(path, lines, number, delimiter, cells)
    return None


def table_without_header(path: Path, lines: Sequence[str]) -> Table:
    """Take every line as a row, with the delimiter that splits most of the first ones."""
    first = _first_filled(lines).values()
    delimiter = max(_DELIMITERS, key=lambda d: sum(len(_split(line, d)) > 1 for line in first))
    return _parsed(path, lines, 0, delimiter, [])
