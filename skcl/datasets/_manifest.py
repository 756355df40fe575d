"""CSV manifests, as people and spreadsheets write them."""

from collections.abc import Iterator
from pathlib import Path

from skcl.datasets._imageset import SPLITS, ImageSet, Item, image_set, listed_path
from skcl.datasets._tables import Table, read_lines

# For each field, its headers from the most to the least preferred.
_HEADERS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "label": ("label", "class", "classname", "category"),
    "domain": ("domain",),
    "split": ("split",),
}


class NoHeader(ValueError):
    """The file may be text of another kind."""


def _items(path: Path, labelled: bool) -> Iterator[Item]:
    lines = read_lines(path)
    table = Table.with_header(
        path, lines, lambda names: all({*names} & {*_HEADERS[f]} for f in ("path", "label"))
    )
    if table is None and not labelled:
        table = Table.with_header(path, lines, lambda names: bool({*names} & {*_HEADERS["path"]}))
    if table is None:
        raise NoHeader(
            f"{path} has no header row with {'path and label' if labelled else 'path'} columns. "
            "Start it with the line: path,label (domain and split are optional)."
        )
    columns = {
        field: table.column(_HEADERS[field]) for field in (_HEADERS if labelled else ["path"])
    }
    for line, cells in table.rows():
        row = {field: cells[i] for field, i in columns.items() if i is not None}
        for field, value in row.items():
            if (not value and field != "split") or "\n" in value or "\r" in value:
                raise table.error(line, f"the {field} is empty or runs over several lines")
        split = SPLITS.get(row["split"].lower()) if row.get("split") else ""
        if split is None:
            raise table.error(line, f"the split {row['split']!r} is not train, val or test")
        yield Item(**row | {"path": listed_path(path.parent, row["path"]), "split": split})


def read_manifest(path: Path, labelled: bool) -> ImageSet:
    """Read a manifest, whose relative paths start from its own folder. Every cell stays text."""
    return image_set(_items(path, labelled), path)
