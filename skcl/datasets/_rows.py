"""What a reader of label files is given, and what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skcl.datasets._imageset import Item

LABEL_OPTION = "--label-column (label_column= in Python)"
PATH_OPTION = "--path-column (path_column= in Python)"
_BESIDE_IMAGES = ("annotations", "labels", "meta", "metadata", "splits")  # folders of label files


@dataclass(frozen=True)
class Options:
    """How to read a source."""

    labelled: bool = True
    encoding: str | None = None
    label_column: str | None = None
    path_column: str | None = None
    root: Path | None = None  # where relative paths start, if not beside the file
    group_by: str | None = None
    no_label: tuple[str, ...] | None = None
    multilabel: bool = False
    known_tags: tuple[str, ...] = ()
    found_in: Path | None = None  # the folder that was given, if the file itself was not
    guessing: bool = True  # whether a lone column may be the labels, with any header or none

    def folders_near(self, path: Path) -> list[Path]:
        """Return the folder of a label file, and then any above it that belongs to the source."""
        above = self.found_in
        if above is None and path.absolute().parent.name.lower() in _BESIDE_IMAGES:
            above = path.absolute().parent.parent
        return list(dict.fromkeys([path.parent, above or path.parent]))


class NoLabels(ValueError):
    """No labels can be found in the file, which may be of another kind."""


class UnclearLabels(NoLabels):
    """The file has columns beside its images, of which one may be the labels."""


@dataclass(frozen=True)
class Listing:
    """The rows of a label file, with each image as the file names it."""

    items: Sequence[Item]
    kind: str  # what the file was taken to be, in words
    place: Callable[[int], str] | None = None  # of an item in the file, by its index
    folders: Sequence[Path] = ()  # where the format puts its images, if not beside the file
    may_join_labels: bool = True  # whether a cell such as "oak;elm" may be several labels
    has_tags: bool = False  # the file calls its labels so, as those do that give an image several
    guessed: bool = False  # the labels are a model's own
