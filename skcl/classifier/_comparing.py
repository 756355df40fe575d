"""What a source has that a model has not."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from skcl._core import Label, Record
from skcl._holdout import holdout_of
from skcl._images import digest_at
from skcl._store import NO_ROWS, Row
from skcl.classifier._sources import Examples
from skcl.pipeline import (
    IncrementalPipeline,
    as_pipeline,
    by_digest,
    capabilities_of,
    classifier_of,
)


@dataclass
class Differences:
    """Numbers are places in the source, one for each image."""

    new: list[int] = field(default_factory=list)
    moved: dict[int, list[Row]] = field(default_factory=dict)  # with the rows that it leaves
    also_there: set[int] = field(default_factory=set)  # moved to a label that has it already
    corrected: list[int] = field(default_factory=list)  # these keep the label that they were given
    banned: list[int] = field(default_factory=list)
    in_holdout: list[int] = field(default_factory=list)
    disputed: list[list[tuple[str, Label]]] = field(default_factory=list)  # paths and labels
    n_known: int = 0
    seen: dict[str, Record] = field(default_factory=dict)  # new paths and folders, by row id


def known_digests(model: IncrementalPipeline) -> set[str | None]:
    """Return the images that are learned, forgotten or in the holdout."""
    state, holdout = as_pipeline(model).state_, holdout_of(classifier_of(model))
    known = set[str | None](state.banned)
    for rows in (capabilities_of(model).rows, state.unplaced, holdout.rows if holdout else NO_ROWS):
        known.update(rows.column("digest"))
    return known


def _as_seen(
    row: Row, source: Examples, places: list[int], digests: dict[str | None, str]
) -> Record:
    """Return the cells of `row` that change, now that its image is at `places` of the source."""
    cells: Record = {}
    folders = list(dict.fromkeys(source.labels[at] for at in places))
    if set(folders) != set(row.filed_under):
        cells["filed_under"] = folders
    path = next(filter(None, (source.pictures[at].absolute_path for at in places)), None)
    if path and (digests.get(row.path) or digest_at(row.path)) != row.digest:
        cells |= {"path": path, "replaced": False}
    return cells


def _has_left(row: Row, source: Examples, places: list[int]) -> bool:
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
    model: IncrementalPipeline, source: Examples, meant: Callable[[Label], Label], relearn: bool
) -> Differences:
    """Compare by digest. `meant` gives the label that a source's label stands for today."""
    result, images = Differences(), defaultdict[str, dict[Label, list[int]]](dict)
    for at, (picture, label) in enumerate(zip(source.pictures, source.labels, strict=True)):
        images[picture.digest].setdefault(meant(label), []).append(at)
    able = capabilities_of(model)
    known = by_digest(able.rows, images)
    holdout = holdout_of(classifier_of(model))
    held_out = set(holdout.rows.column("digest")) if holdout else set()
    digests = {picture.absolute_path: picture.digest for picture in source.pictures if picture.path}

    def stands_for(row: Row, label: Label, places: list[int]) -> bool:
        """A corrected row still stands for the folders that its image was in."""
        folders = {source.labels[at] for at in places}
        was_there = any(v in folders or meant(v) == label for v in row.filed_under)
        return row.label == label or (was_there and not relearn)

    for digest, labels in images.items():
        rows = known[digest]
        label, places = next(iter(labels.items()))
        at = places[0]
        same = {v: [row for row in rows if stands_for(row, v, labels[v])] for v in labels}
        others = [row for row in rows if row not in same[label]]
        has_left = all(_has_left(row, source, places) for row in others)

        if digest in model.state_.banned and not relearn:
            result.banned.append(at)
        elif digest in held_out and not relearn:
            result.in_holdout.append(at)
        elif len(labels) == 1 and not rows:
            result.new.append(at)
        elif len(labels) == 1 and others and (relearn or (has_left and able.corrects_rows)):
            result.moved[at] = others
            result.also_there.update([at] if same[label] else [])
        elif not all(same.values()):
            result.disputed.append(_claims(source, labels, rows))
        else:
            result.n_known += 1
            overruled = (
                labels[v][0]
                for v, own in same.items()
                if all(row.label != source.labels[labels[v][0]] for row in own)
            )
            result.corrected += islice(overruled, 1)

        for row in rows:
            own_places = [i for v in labels if row in same[v] for i in labels[v]]
            if own_places and (cells := _as_seen(row, source, own_places, digests)):
                result.seen[row.id] = cells
    return result
