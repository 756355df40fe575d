"""Text files and tables, as people and spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import chardet

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 30
_LARGEST_FILE = 1 << 30  # bytes
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode a text file, in the `encoding` that chardet finds unless one is given."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is past the limit of 1 GiB for a text file. Split it.")
    content = path.read_bytes()
    guessed = encoding is None
    if guessed:  # a short file would match the code pages of DOS and old Macs as well as any
        era, whole = chardet.EncodingEra.MODERN_WEB, len(content) + 1
        encoding = chardet.detect(content, encoding_era=era, max_bytes=whole, prefer_superset=True)[
            "encoding"
        ]
    try:
        text = content.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not a text file in {encoding or 'a known encoding'}. Save it in UTF-8, or "
            "name its encoding with --encoding (encoding= in Python)."
        ) from error
    if "\0" in text:
        raise ValueError(f"{path} is not a text file. Save it as CSV or text in UTF-8.")
    if guessed and not text.isascii() and not str(encoding).lower().startswith("utf"):
        warnings.warn(
            f"{path} was read as {encoding}. If that is wrong, give --encoding.", stacklevel=2
        )
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Return the lines of a text file, with their endings."""
    return io.StringIO(read_text(path, encoding), newline="").readlines()


def as_spreadsheet_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


def _cell(value: str) -> str:
    """Undo `as_spreadsheet_text`, so that a table that skcl wrote can be edited and read."""
    value = value.strip()
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def plain_header(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.lower())


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():  # spreadsheets pad every row to the widest
        cells.pop()
    return [_cell(cell) for cell in cells]


def _filled(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip(" \t\r\n,;"))


@dataclass(frozen=True)
class Table:
    """The lines of a file, of which those after the first `start` are rows."""

    path: Path
    lines: Sequence[str]
    start: int
    delimiter: str
    titles: list[str]  # empty if there is no header

    @classmethod
    def with_header(
        cls, path: Path, lines: Sequence[str], is_header: Callable[[list[str]], bool]
    ) -> "Table | None":
        """Find the header, which may follow a title. `is_header` is given `plain_header` names."""
        for (number, line), delimiter in product(islice(_filled(lines), _TITLE_ROWS), _DELIMITERS):
            titles = _split(line, delimiter)
            if is_header([plain_header(title) for title in titles]):
                return cls(path, lines, number, delimiter, titles)
        return None

    @classmethod
    def without_header(
        cls, path: Path, lines: Sequence[str], delimiters: str = _DELIMITERS
    ) -> "Table":
        """Take every line as a row, with the delimiter that splits most of the first ones."""
        first = [line for _, line in islice(_filled(lines), _TITLE_ROWS)]
        delimiter = max(delimiters, key=lambda d: sum(len(_split(line, d)) > 1 for line in first))
        return cls(path, lines, 0, delimiter, [])

    @property
    def names(self) -> list[str]:
        return [plain_header(title) for title in self.titles]

    def column(self, choices: Sequence[str]) -> int | None:
        """Return the column of the first of `choices` that the header has."""
        name = next((name for name in choices if name in self.names), None)
        if name is not None and self.names.count(name) > 1:
            raise ValueError(f"{self.path} has two {name} columns. Remove or rename one.")
        return None if name is None else self.names.index(name)

    def error(self, line: int, problem: object) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}.")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that has any, padded to the header."""
        width = len(self.titles)
        reader = csv.reader(
            self.lines[self.start :], delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                cells = [_cell(cell) for cell in cells]
                if width and any(cells[width:]):
                    raise csv.Error(
                        f"more cells than headers; quote text that contains {self.delimiter!r}"
                    )
                if any(cells):
                    yield self.start + reader.line_num, cells + [""] * (width - len(cells))
        except csv.Error as error:
            raise self.error(self.start + reader.line_num, error) from error
