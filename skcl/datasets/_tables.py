"""Tables, as people and spreadsheets save them."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path

from skcl._core import Record

Row = tuple[int, list[str]]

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


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    while cells and not cells[-1].strip():  # spreadsheets pad every row to the widest
        cells.pop()
    return [_cell(cell) for cell in cells]


def _filled(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip(" \t\r\n,;"))


def find_header(
    lines: Sequence[str],
    is_header: Callable[[list[str], list[str]], bool],
    until: Callable[[list[str]], bool] = lambda cells: False,
) -> tuple[int, str] | None:
    """Return the number and the delimiter of the header's line, which may follow a title.

    `is_header` is given the cells of a line and of the next. `until` knows a row that is none.
    """
    first = list(islice(_filled(lines), _TITLE_ROWS + 1))
    for (number, line), (_, below) in islice(pairwise([*first, (0, "")]), _TITLE_ROWS):
        # The delimiter that gives most cells comes first, as any leaves a line in one piece.
        ways = sorted(((_split(line, d), d) for d in _DELIMITERS), key=lambda way: -len(way[0]))
        if any(until(cells) for cells, _ in ways):
            break
        for cells, delimiter in ways:
            if is_header(cells, _split(below, delimiter)):
                return number, delimiter
    return None


def _rows(path: Path, lines: Sequence[str], start: int, delimiter: str, width: int) -> list[Row]:
    """Return the rows after line `start` that have any cells. A `width` of 0 sets no limit."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for written in reader:
            cells = [_cell(cell) for cell in written]
            if width and any(cells[width:]):
                raise csv.Error(f"more cells than headers; quote text that contains {delimiter!r}")
            if any(cells):
                rows.append((start + reader.line_num, cells))
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + reader.line_num}: {error}.") from error
    width = width or max((i for _, row in rows for i, c in enumerate(row, 1) if c), default=0)
    if width * len(rows) > _MOST_PADDING + 10 * sum(len(cells) for _, cells in rows):
        raise ValueError(f"{path} has a row of {width:,} cells, and most of its rows have few.")
    return [(number, cells[:width] + [""] * (width - len(cells))) for number, cells in rows]


def _as_cell(value: object) -> str:
    if value is None or value != value:  # NaN is how pandas writes an empty cell
        return ""
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value).strip()


@dataclass(frozen=True)
class Table:
    """Rows of text that all have one length, each with its number in the file."""

    path: Path
    titles: list[str]  # empty if there is no header
    rows: list[Row]
    unit: str = "line"  # what the numbers count

    @classmethod
    def under(cls, path: Path, lines: Sequence[str], header: int, delimiter: str) -> "Table":
        """Read the lines under a header that `find_header` has found."""
        titles = _split(lines[header - 1], delimiter)
        return cls(path, titles, _rows(path, lines, header, delimiter, len(titles)))

    @classmethod
    def without_header(cls, path: Path, lines: Sequence[str]) -> "Table":
        """Take every line as a row, with the delimiter that splits most of the first ones."""
        first = [line for _, line in islice(_filled(lines), _TITLE_ROWS)]
        delimiter = max(_DELIMITERS, key=lambda d: sum(len(_split(line, d)) > 1 for line in first))
        return cls(path, [], _rows(path, lines, 0, delimiter, 0))

    @classmethod
    def of_objects(cls, path: Path, objects: Sequence[tuple[int, Record]], unit: str) -> "Table":
        """Take the keys of numbered objects as the header. A list or an object becomes JSON."""
        keys = list(dict.fromkeys(key for _, entry in objects for key in entry))
        if len(keys) > _MOST_KEYS:
            raise ValueError(f"The objects in {path} have over {_MOST_KEYS:,} different keys.")
        rows = [(number, [_as_cell(entry.get(key)) for key in keys]) for number, entry in objects]
        return cls(path, list(map(str, keys)), rows, unit)

    @property
    def width(self) -> int:
        return len(self.titles or (self.rows[0][1] if self.rows else ()))

    def sample(self, column: int) -> list[str]:
        """Return the first cells of a column that are not empty."""
        return list(islice(filter(None, (cells[column] for _, cells in self.rows)), _SAMPLE))

    @cached_property
    def names(self) -> list[str]:
        return [plain_header(title) for title in self.titles]

    def column(self, choices: Sequence[str]) -> int | None:
        """Return the column of the first of `choices` that the header has."""
        name = next((name for name in choices if name in self.names), None)
        if name is not None and self.names.count(name) > 1:
            raise ValueError(f"{self.path} has two {name} columns. Remove or rename one.")
        return None if name is None else self.names.index(name)

    def place(self, number: int) -> str:
        return f"{self.unit} {number}"

    def error(self, number: int, problem: object) -> ValueError:
        return ValueError(f"{self.path}, {self.place(number)}: {problem}.")
