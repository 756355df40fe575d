"""Tables of corrected labels, such as the audit's output once edited, and lists of images."""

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


def read_image_list(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Read ids or paths: one on each line, or a table's column ``id`` or ``path``.

    Each comes with the path that it is if it starts from the list's own folder.
    """
    lines = read_lines(path, encoding)
    table = Table.with_header(path, lines, lambda names: bool({*names} & {*_IMAGE}))
    if table is not None:
        columns = [i for i in (table.column(["id"]), table.column(_IMAGE[1:])) if i is not None]
        written = [next((row[i] for i in columns if row[i]), "") for _, row in table.rows()]
    elif path.suffix.lower() in (".csv", ".tsv"):
        written = [cells[0] for _, cells in Table.without_header(path, lines).rows()]
    else:  # a comma may be part of a name, and Windows copies a path in quotes
        written = [line.strip().strip('"') for line in lines]
    if not any(written):
        raise ValueError(f"There are no images in {path}. Give a path or an id on each line.")
    return {name: listed_path(path.parent, name) for name in written if name}
