"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import csv
import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import skcl

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PART_REMOVED = "This removes the encoder's adapted part. skcl adapt makes a new one."


def grades_line(grades: Collection[object]) -> str:
    return f"The grades, from the lowest: {some_of(grades, 20)}."


def say(message: object) -> None:
    """Tell the user something that is not a result."""
    print(f"skcl: {message}", file=sys.stderr)


def warn(message: str) -> None:
    """Tell the user something that ``--quiet`` does not hide."""
    warnings.showwarning(message, UserWarning, "", 0)


class BelowMinimum(Exception):
    """A gate has failed. That is no error, and has a status of its own."""


def print_outcome(args: Namespace, facts: Mapping[str, object], lines: Iterable[str]) -> None:
    """Say what a command has done."""
    if args.json:
        print(json.dumps(facts), flush=True)
    elif not args.quiet:
        print(*lines, sep="\n", flush=True)


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{'' if number == 1 else plural}"


def some_of(items: Collection[object], limit: int = 5) -> str:
    return skcl._core.some_of(items, limit)


def print_csv(columns: Collection[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Print a table in which text stays text in a spreadsheet. A float gets four decimals."""

    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.4f}"
        return "" if value is None else skcl.datasets.as_spreadsheet_text(str(value))

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row[column]) for column in columns] for row in rows)


def figure_for(path: str, size: tuple[float, float]) -> Figure:
    """Return an empty figure, having checked before any long work that it can be written."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, dpi=150, layout="constrained")
    if Path(path).suffix.lower()[1:] not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf; got {path}.")
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"There is no folder {Path(path).parent} for --plot.")
    return figure
