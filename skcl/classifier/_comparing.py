"""What a source has that a model has not."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from skcl._core import Label, Record
from skcl._images import digest_at
from skcl._store import Row
from skcl.classifier._image_rows import by_digest, digests_by_path
from skcl.classifier._sources import Examples
from skcl.classifier._state import ModelState
from skcl.rail import corrects_rows


@dataclass
class Differences:
    """Numbers are places in the source, one for each image."""

    new: list[int] = field(default_factory=list)
    moved: dict[int, list[Row]] = field(default_factory=dict)  # with the rows that it leaves
    also_there: set[int] = field(default_factory=set)  # moved to a label that has it already
    corrected: list[int] = field(default_factory=list)  # these keep the label that they were given
    forgotten: list[int] = field(default_factory=list)
    in_holdout: list[int] = field(default_factory=list)
    disputed: list[list[tuple[str, Label]]] = field(default_factory=list)  # paths and labels
    n_known: int = 0
    filed_under: dict[int, list[Label]] = field(default_factory=dict)  # of new images with tags
    seen: dict[str, Record] = field(default_factory=dict)  # new paths and folders, by row id


def new_path(
    row: Row, source: Examples, places: list[int], digests: dict[str | None, str]
) -> Record:
    """Return the cells that change if the image of `row` is now only at `places` of the source."""
    path = next(filter(None, (source.pictures[at].absolute_path for at in places)), None)
    if path and (digests.get(row.path) or digest_at(row.path)) != row.digest:
        return {"path": path, "replaced": False}
    return {}


def _as_seen(
    row: Row, source: Examples, places: list[int], digests: dict[str | None, str]
) -> Record:
    """As `new_path`, with the folders that the image is in."""
    cells = new_path(row, source, places, digests)
    folders = list(dict.fromkeys(source.labels[at] for at in places))
    if folders and set(folders) != set(row.filed_under):
        cells["filed_under"] = folders
    return cells


def has_left(row: Row, source: Examples, places: list[int]) -> bool:
    """Say whether an image under another label has moved, or is a copy of one that has not."""
    is_same_file = row.path in (source.pictures[at].absolute_path for at in places)
    return row.path is None or is_same_file or digest_at(row.path) != row.digest


def _claims(
    source: Examples, labels: dict[Label, list[int]], rows: list[Row]
) -> list[tuple[str, Label]]:
    """Return each label that the model or the source gives one image, and where it does."""
    claims = {row.label: row.path or row.id for row in rows}
    claims |= {label: source.name(places[0]) for label, places in labels.items()}
    return [(name, label) for label, name in claims.items()]


def compare(
    state: ModelState, source: Examples, renames: Mapping[Label, Label], relearn: bool
) -> Differences:
    """Compare by digest. `renames` gives the label that a source's label stands for today."""
    places_of_image = defaultdict[str, dict[Label, list[int]]](dict)  # under each of its labels
    for at, (picture, label) in enumerate(zip(source.pictures, source.labels, strict=True)):
        places_of_image[picture.digest].setdefault(renames.get(label, label), []).append(at)
    rows_of_image = by_digest(state.rows, places_of_image)
    held_out = set(state.holdout_rows.column("digest"))
    digests = digests_by_path(source.pictures)
    can_relabel = corrects_rows(state.head)

    def stands_for(row: Row, label: Label, places: list[int]) -> bool:
        """A corrected row still stands for the folders that its image was in."""
        folders = {source.labels[at] for at in places}
        was_there = any(v in folders or renames.get(v, v) == label for v in row.filed_under)
        return row.label == label or (was_there and not relearn)

    result = Differences()
    for digest, places_by_label in places_of_image.items():
        rows = rows_of_image[digest]
        agreeing = {
            label: [row for row in rows if stands_for(row, label, places)]
            for label, places in places_by_label.items()
        }
        first_label, first_places = next(iter(places_by_label.items()))
        at, has_one_label = first_places[0], len(places_by_label) == 1
        others = [row for row in rows if row not in agreeing[first_label]]
        have_left = all(has_left(row, source, first_places) for row in others)

        if digest in state.forgotten and not relearn:
            result.forgotten.append(at)
        elif digest in held_out and not relearn:
            result.in_holdout.append(at)
        elif has_one_label and not rows:
            result.new.append(at)
        elif has_one_label and others and (relearn or (have_left and can_relabel)):
            result.moved[at] = others
            if agreeing[first_label]:
                result.also_there.add(at)
        elif not all(agreeing.values()):
            result.disputed.append(_claims(source, places_by_label, rows))
        else:
            result.n_known += 1
            for label, (place, *_) in places_by_label.items():
                if all(row.label != source.labels[place] for row in agreeing[label]):
                    result.corrected.append(place)
                    break

        for row in rows:
            own = [i for v, places in places_by_label.items() if row in agreeing[v] for i in places]
            cells = _as_seen(row, source, own, digests)
            if cells:
                result.seen[row.id] = cells
    return result
