"""Tables with one column of 0 and 1 for each class, as Roboflow exports."""

from collections.abc import Callable, Sequence

from skcl._core import some_of
from skcl.datasets._tables import Table

_YES, _NO = {"1", "1.0", "1,0", "true"}, {"0", "0.0", "0,0", "false", ""}


def one_hot_labels(table: Table, columns: Sequence[int]) -> Callable[[int, list[str]], str] | None:
    """Return the function that reads a row's label, if `columns` are of this kind."""
    values = {cells[i].lower() for _, cells in table.rows() for i in columns}
    if len(columns) < 2 or not values <= _YES | _NO:
        return None

    def label_of(line: int, cells: list[str]) -> str:
        labels = [table.titles[i] for i in columns if cells[i].lower() in _YES]
        if len(labels) > 1:
            raise table.error(line, f"the image has several labels, {some_of(labels)}")
        return labels[0] if labels else ""

    return label_of
