"""Tables of corrected labels, such as the audit's output once it has been edited."""

from pathlib import Path
from typing import NamedTuple

from skcl.datasets._imageset import listed_path, plain_name
from skcl.datasets._tables import Table, read_lines

_IMAGE = ("id", "path", "filepath", "file", "filename", "image")
_NEW_LABEL = ("newlabel", "suggested")


class Correction(NamedTuple):
    image: str  # an id or a path
    label: str  # empty to leave the image as it is
    shown: str = ""  # the label that the table says the model has
    line: int = 0


def read_corrections(path: Path, encoding: str | None = None) -> list[Correction]:
    """Read the new labels from the column ``suggested``, or from ``label`` if there is no other."""
    table = Table.with_header(
        path,
        read_lines(path, encoding),
        lambda names: bool({*names} & {*_IMAGE}) and bool({*names} & {*_NEW_LABEL, "label"}),
    )
    if table is None:
        raise ValueError(f"{path} has no header row. It needs id or path, and suggested or label.")
    new, old = table.column(_NEW_LABEL), table.column(["label"])
    columns = [
        table.column(["id"]),
        table.column(_IMAGE[1:]),
        *((old, None) if new is None else (new, old)),
    ]
    corrections = []
    for line, cells in table.rows():
        row_id, file, label, shown = ("" if i is None else cells[i] for i in columns)
        if label and not (row_id or file):
            raise table.error(line, "there is a label, and no id or path")
        if (row_id or file) and (label or shown):
            image = row_id or listed_path(path.parent, file)
            corrections.append(Correction(image, plain_name(label), plain_name(shown), line))
    return corrections
