"""An Excel workbook, as the text that saving its table as CSV would give."""

import csv
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from skcl._core import some_of
from skcl.datasets._walking import IMAGE_SUFFIX

_MOST_BYTES = 1 << 30  # once it is unpacked
_MOST_CELLS = 50_000_000


def _as_shown(cell: Any) -> object:
    """A number keeps the zeros that its format puts before it, as in the id 007."""
    is_padded = type(cell.value) is int and re.fullmatch("0+", cell.number_format)
    return str(cell.value).zfill(len(cell.number_format)) if is_padded else cell.value


def _as_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # programs write wrong ones, which would hide rows
    text, n_cells = io.StringIO(), 0
    writer = csv.writer(text)
    for row in sheet.iter_rows():
        n_cells += 1 + len(row)
        if n_cells > _MOST_CELLS:
            raise ValueError(f"it is past the limit of {_MOST_CELLS:,} cells")
        writer.writerow(map(_as_shown, row))
    return text.getvalue()


def _sheets_as_csv(path: Path) -> dict[str, str]:
    import openpyxl

    with zipfile.ZipFile(path) as parts:
        if sum(part.file_size for part in parts.infolist()) > _MOST_BYTES:
            raise ValueError("it is past the limit of 1 GiB once unpacked")
    # It warns of styles and extensions that it does not keep.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        return {sheet.title: _as_csv(sheet) for sheet in sheets if sheet.sheet_state == "visible"}


def read_workbook(path: Path) -> str:
    """Return the one sheet that has anything, or else the one that names images."""
    try:
        sheets = {name: text for name, text in _sheets_as_csv(path).items() if text.strip(',"\r\n')}
    except Exception as error:  # openpyxl raises many kinds for a damaged file
        raise ValueError(
            f"{path} cannot be read as a workbook: {error}. Save it as CSV."
        ) from error
    naming_images = [name for name in sheets if re.search(IMAGE_SUFFIX, sheets[name])]
    candidates = naming_images or list(sheets)
    if len(candidates) > 1:
        raise ValueError(
            f"{path} has tables in the sheets {some_of(candidates)}. Save the right one as CSV."
        )
    return sheets[candidates[0]] if candidates else ""
