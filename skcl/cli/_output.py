"""Results go to standard output, and everything else to standard error."""

import csv
import sys
from collections.abc import Collection, Iterable, Sequence

import skcl


def say(message: object) -> None:
    """Tell the user something that is not a result."""
    print(f"skcl: {message}", file=sys.stderr)


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{'' if number == 1 else plural}"


def some_of(items: Collection[object], limit: int = 5) -> str:
    return skcl._core.some_of(items, limit)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table in which text stays text in a spreadsheet. A float gets four decimals."""

    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.4f}"
        return "" if value is None else skcl.datasets.as_spreadsheet_text(str(value))

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(cell, row) for row in rows)
