"""Tags, as the text of one label and as a matrix.

A row's *label* lists the tags that it has, with ``;`` between, and with ``?`` after one that nobody
looked for: ``"miner;rust;phoma?"``. It lacks every other tag. So whatever stores, compares or
prints a label serves for tags too. Its *cells* say the same with 1, 0 and NaN for each tag.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, cast

import numpy as np

from skcl._core._arrays import to_numpy
from skcl._core._checks import some_of
from skcl._core._labels import check_labels, require_given
from skcl._core._types import ByLabel, Data, Label

NO_TAGS = "none"
_FORMS = (
    "a matrix of 0, 1 and NaN (unknown) with a column for each tag, or a list of tags' names for "
    "each row"
)


def check_tag(name: str) -> str:
    """Refuse a name that could not be told from the rest of a label."""
    is_odd = ";" in name or name.endswith("?") or name.lower() == NO_TAGS
    if is_odd or [name] != name.strip().splitlines():
        raise ValueError(
            f"{name!r} cannot name a tag. A name is one line of text without outer spaces, ';' or "
            f"a last '?', and is not {NO_TAGS!r}."
        )
    return name


@dataclass(frozen=True)
class TagSet:
    """What a label says. Any tag that is in neither set is absent."""

    present: frozenset[str] = frozenset()
    unknown: frozenset[str] = frozenset()

    @classmethod
    def of(cls, label: Label | Iterable[str]) -> Self:
        """Read a label, or its parts."""
        parts = str(label).split(";") if isinstance(label, Label) else label
        names = [name for name in map(str.strip, parts) if name.lower() not in ("", NO_TAGS)]
        if "?" in names:
            raise ValueError("A ? must follow the name of the tag that is unknown, as in phoma?.")
        present = frozenset(check_tag(name) for name in names if not name.endswith("?"))
        unknown = (check_tag(name[:-1].rstrip()) for name in names if name.endswith("?"))
        return cls(present, frozenset(unknown) - present)

    def __str__(self) -> str:
        unknown = (f"{name}?" for name in sorted(self.unknown))
        return ";".join([*sorted(self.present), *unknown]) or NO_TAGS

    def __or__(self, other: "TagSet") -> "TagSet":
        return TagSet(self.present | other.present).with_unknown(self.unknown | other.unknown)

    @property
    def names(self) -> frozenset[str]:
        return self.present | self.unknown

    def with_unknown(self, names: Iterable[str]) -> "TagSet":
        return TagSet(self.present, self.unknown.union(names) - self.present)

    def without(self, names: Iterable[str]) -> "TagSet":
        return TagSet(self.present.difference(names), self.unknown.difference(names))

    def renamed(self, mapping: ByLabel[Label]) -> "TagSet":
        """Of tags that join, one that is present decides, and then one that is unknown."""
        new_name = {str(old): check_tag(str(new)) for old, new in mapping.items()}
        present = frozenset(new_name.get(name, name) for name in self.present)
        return TagSet(present).with_unknown(new_name.get(name, name) for name in self.unknown)


def tags_in(labels: Iterable[Label]) -> list[str]:
    """Return the tags that some labels name, sorted."""
    return sorted({name for label in set(labels) for name in TagSet.of(label).names})


def with_columns(label: Label, new_label: Label, columns: Iterable[Label]) -> str:
    """Return `label` with what `new_label` says of some tags."""
    return str(TagSet.of(new_label) | TagSet.of(label).without(list(map(str, columns))))


def cells_of(labels: Sequence[Label], tags: Sequence[Label]) -> np.ndarray:
    """Return (n_labels, n_tags). A tag that is not among `tags` is passed over."""
    number_of = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    column_of = {str(tag): column for column, tag in enumerate(tags)}
    cells = np.zeros((len(number_of), len(tags)), np.float32)
    for label, number in number_of.items():
        tag_set = TagSet.of(label)
        for name in tag_set.names.intersection(column_of):
            cells[number, column_of[name]] = 1 if name in tag_set.present else np.nan
    return cells[[number_of[label] for label in labels]]


def labels_of(cells: np.ndarray, tags: Sequence[Label]) -> list[str]:
    """Return the label of each row of cells."""
    names = np.array(list(map(str, tags)), object)

    @cache
    def label_of(row: bytes) -> str:
        values = np.frombuffer(row, np.float32)
        return str(TagSet(frozenset(names[values == 1]), frozenset(names[np.isnan(values)])))

    return [label_of(row.tobytes()) for row in np.asarray(cells, np.float32)]


def all_known_are_right(cells: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Say for each row whether the answers agree with every one of its cells that is known."""
    return ((cells == answers) | np.isnan(cells)).all(axis=1)


@dataclass(frozen=True)
class Tagging:
    """What a caller says of some rows."""

    labels: list[str]
    columns: list[Label] | None = None  # of a matrix, which says nothing of any other tag

    @property
    def tags(self) -> list[Label]:
        return [*tags_in(self.labels)] if self.columns is None else self.columns

    def labels_among(self, tags: Collection[Label]) -> list[str]:
        """Return the labels for a model that has `tags`."""
        if self.columns is None:
            return self.labels
        unseen = set(map(str, tags)).difference(map(str, self.columns))
        marked = {label: str(TagSet.of(label).with_unknown(unseen)) for label in set(self.labels)}
        return [marked[label] for label in self.labels]


def _are_names(row: object) -> bool:
    is_a_list = isinstance(row, Iterable) and not isinstance(row, Mapping)
    return is_a_list and all(isinstance(name, str) for name in cast(Iterable[object], row))


def _as_cells(y: Any, name: str) -> np.ndarray:
    try:
        if hasattr(y, "columns") and hasattr(y, "iloc"):  # whose own NA is no float
            y = y.astype("Float64").to_numpy(float, na_value=np.nan)
        cells = np.asarray(y.toarray() if hasattr(y, "toarray") else y, float)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must be {_FORMS}.") from error
    if cells.ndim != 2 or not cells.shape[1]:
        raise ValueError(f"{name} must be {_FORMS}; got shape {cells.shape}.")
    odd = np.unique(cells[~np.isin(cells, (0, 1)) & ~np.isnan(cells)])
    if len(odd):
        raise ValueError(f"{name} must be {_FORMS}; it contains {some_of(odd.tolist())}.")
    return cells


def _columns_for(y: Any, width: int, known: Sequence[Label], name: str) -> list[Label]:
    """An array's columns are the `known` tags. If those are numbered, it may have more."""
    columns = check_labels(list(getattr(y, "columns", range(width))), "the columns").tolist()
    are_numbered = list(known) == list(range(len(known)))
    # Beside tags that are text, a frame's columns 0, 1, 2 are those that pandas made up.
    are_made_up = columns == list(range(width)) and any(isinstance(tag, str) for tag in known)
    if hasattr(y, "columns") and not are_made_up:
        if len({check_tag(str(column)) for column in columns}) < width:
            raise ValueError(f"{name} has two columns of one name.")
        return columns
    if width != len(known) and not (are_numbered and width > len(known)):
        raise ValueError(
            f"{name} has {width} columns, and the model has {len(known)} tags. Fill the columns of "
            "unknown tags with NaN, or name the columns in a data frame."
        )
    return columns if are_numbered else list(known)


def check_tags(y: Data | None, n_rows: int, known: Sequence[Label], name: str = "y") -> Tagging:
    """Read a matrix, a data frame, or each row's label or names, for a model with `known` tags."""
    require_given(y, name)
    given: Any = to_numpy(y)
    if isinstance(given, str | Mapping):
        raise ValueError(f"{name} must be {_FORMS}.")
    is_matrix = len(getattr(given, "shape", ())) == 2
    if not is_matrix and isinstance(given, Iterable):
        given = list(given)
    if isinstance(given, list) and all(map(_are_names, given)):
        tagging = Tagging([str(TagSet.of(row)) for row in given])
    else:
        cells = _as_cells(given, name)
        columns = _columns_for(given, cells.shape[1], known, name)
        tagging = Tagging(labels_of(cells, columns), columns)
    if len(tagging.labels) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows and {len(tagging.labels)} in "
            f"{name}."
        )
    return tagging


def tags_by_known_rows(cells: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each set of rows for which some tags are known, and the columns of those tags."""
    is_known, tags_of_rows = ~np.isnan(cells.T), dict[bytes, list[int]]()
    for tag in np.flatnonzero(is_known.any(axis=1)).tolist():
        tags_of_rows.setdefault(is_known[tag].tobytes(), []).append(tag)
    return [(np.flatnonzero(is_known[tags[0]]), np.array(tags)) for tags in tags_of_rows.values()]
