"""Learning images: all that are given, or those of a source that a model has not seen before."""

import copy
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from skcl._compute import check_weights
from skcl._core import (
    Data,
    Label,
    Record,
    all_known_are_right,
    cells_of,
    check_classes,
    check_row_labels,
    check_tags,
    evenly,
    grade_numbers,
    tags_in,
    take,
)
from skcl._holdout import among
from skcl._images import Picture, as_pictures, identify
from skcl._store import NO_GROUPS, Row
from skcl.classifier._adapted import has_stale_adaptation, on_frozen_features
from skcl.classifier._changes import Change
from skcl.classifier._comparing import Differences, compare
from skcl.classifier._history import HistoryEntry
from skcl.classifier._image_rows import count_images, new_rows, replaced_marks
from skcl.classifier._labels import renames_in_force, warn_of_look_alikes
from skcl.classifier._names import (
    described_classes,
    prompts_with,
    warn_of_missing_templates,
    with_names,
    without_unused_names,
)
from skcl.classifier._recognising import has_rows_without_image, recognised
from skcl.classifier._removing import without_rows
from skcl.classifier._reports import BatchRefused, LearnReport
from skcl.classifier._scoring import in_learned_groups
from skcl.classifier._sources import Examples
from skcl.classifier._state import ModelState
from skcl.classifier._tagging import compare_tags, new_tags
from skcl.duct import DUCTClassifier
from skcl.pipeline import needs_fit, transformed
from skcl.rail import (
    check_groups,
    corrects_rows,
    has_learned,
    learned_tags,
    order_of,
    require_room,
)

_MOST_SCORED = 10_000  # the interval is then within a point either way


@dataclass(frozen=True)
class _Embedded:
    """The features of the images at some places of a source."""

    places: list[int]
    features: Any

    def at(self, places: Sequence[int]) -> Any:
        if places == self.places:
            return self.features
        numbers = {place: number for number, place in enumerate(self.places)}
        return take(self.features, np.array([numbers[place] for place in places]))


def _ready_for(state: ModelState, pictures: list[Picture], labels: list[Label]) -> ModelState:
    """Check that there is room for `pictures`, and fit any transformer that has yet to be."""
    if state.encoder is None:
        raise ValueError("The model takes features, not images. Use partial_fit.")
    require_room(state.head, len(pictures))
    order = order_of(state.head)
    if order:  # so that an unknown grade is refused before any image is embedded
        grade_numbers(list({*state.classes, *labels}), order)
    state = state.tied_to_encoder()
    if not any(map(needs_fit, state.transformers)):
        return state
    transformers = copy.deepcopy(state.transformers)
    embeddings = replace(state, transformers=()).features(pictures)
    transformed(transformers, embeddings, labels, may_fit=True)
    return replace(state, transformers=transformers)


def with_rows(
    state: ModelState, features: Any, rows: Sequence[Row], classes: Data | None = None
) -> ModelState:
    """Give the head new rows, with all that is known of their images."""
    trained_on = state.trained_on
    rows = [row._replace(trained_encoder=row.digest in trained_on) for row in rows]
    head = state.head_copy().learn_rows(features, rows, classes)
    learned = (row.digest for row in rows if row.weight > 0)
    return replace(state, head=head, forgotten=state.forgotten.difference(learned))


def learn_all(
    state: ModelState,
    X: Data,
    y: Data,
    classes: Data | None,
    sample_weight: Data | None,
    groups: Data | None,
) -> Change:
    """Learn every one of `X`, whether or not the model has it."""
    pictures = as_pictures(X)
    labels: list[Label]
    if state.has_tags:
        tagging = check_tags(y, len(pictures), state.classes)
        labels, classes = [*tagging.labels_among(state.classes)], tagging.tags
    else:
        labels = check_row_labels(y, len(pictures)).tolist()
    weights = check_weights(sample_weight, len(pictures)).tolist()
    # Cross-validation passes groups to any method, also to one that cannot leave them out.
    group_names = check_groups(groups, len(pictures)) if corrects_rows(state.head) else None
    has_only_names = state.has_vocabulary and not state.rows
    are_numbered = set(labels) == set(range(len(state.classes)))  # as cross_val_predict does
    if has_only_names and are_numbered and isinstance(state.classes[0], str):
        if list(state.head.class_embeddings) != state.classes:
            raise ValueError(
                "The labels are numbers, which could count the classes as they were given or as "
                "they sort. Give the classes' names as labels, or the classes in sorted order."
            )
        labels = [state.classes[int(number)] for number in labels]

    state = _ready_for(state, pictures, labels)
    asked = check_classes(classes).tolist()
    state = with_names(state, labels, asked)
    features = state.features(pictures)
    rows = new_rows(state.rows, pictures, labels)
    rows = [
        row._replace(weight=weights[at], group=None if group_names is None else group_names[at])
        for at, row in enumerate(rows)
    ]
    state = state.with_cells(replaced_marks(state.rows, pictures))
    n_images = count_images(row for row in rows if row.weight > 0)
    state = with_rows(state, features, rows, classes)
    return Change(state, HistoryEntry.now("learn", n_images), pictures=pictures)


def _to_learn_again(state: ModelState, differences: Differences) -> list[int]:
    """Return the moved images that have no row whose label could be changed."""
    can_relabel, dropped = corrects_rows(state.head), state.rows.dropped
    return [
        at
        for at, rows in differences.moved.items()
        if at not in differences.also_there and (not can_relabel or dropped.has("id", rows[0].id))
    ]


def _without_held_out(
    state: ModelState, differences: Differences, embedded: _Embedded
) -> Differences:
    """Pass over the holdout's images that come in other bytes."""
    if state.holdout is None or state.fine_tunes or not differences.new:
        return differences
    features = np.asarray(embedded.at(differences.new))
    is_held_out = among(features, np.asarray(state.holdout.inputs.value), by_direction=False)
    return replace(
        differences,
        new=list(compress(differences.new, ~is_held_out)),
        in_holdout=[*differences.in_holdout, *compress(differences.new, is_held_out)],
    )


def _with_moves(
    state: ModelState, source: Examples, labels: list[Label], differences: Differences
) -> ModelState:
    """Give moved images their new labels, or else take their old rows out."""
    if not corrects_rows(state.head):
        return state
    keeping_no_row = differences.also_there.union(_to_learn_again(state, differences))
    removed, new_labels, cells = [], {}, dict[str, Record]()
    for at, rows in differences.moved.items():
        if at in keeping_no_row:
            removed += rows
            continue
        row, *copies = rows
        removed += copies
        new_labels[row.id] = labels[at]
        cells[row.id] = {"confirmed": False}
        if state.has_tags:  # what else is new of its image has been noted
            continue
        cells[row.id]["filed_under"] = [source.labels[at]]
        if source.pictures[at].path:
            cells[row.id] |= {"path": source.pictures[at].absolute_path, "replaced": False}

    files = {source.pictures[at].digest: source.pictures[at] for at in differences.moved}
    state = without_rows(state, removed, files)
    if new_labels:
        state = state.with_head(state.head_copy().relabel(new_labels.keys(), new_labels.values()))
    return state.with_cells(cells)


def _with_groups(state: ModelState, source: Examples) -> tuple[ModelState, int]:
    """Give learned images the groups that the source names. Also counts those that change."""
    group_of_image: dict[str | None, str] = {}
    for picture, group in zip(source.pictures, source.groups or (), strict=False):
        if group:  # as for a new image, the first place in the source counts
            group_of_image.setdefault(picture.digest, group)
    rows = state.rows.having("digest", group_of_image)
    changed = [row for row in rows if row.group != group_of_image[row.digest]]
    new_groups = {row.id: group_of_image[row.digest] for row in changed}
    return state.with_groups(new_groups), count_images(changed)


def _with_new_images(
    state: ModelState,
    source: Examples,
    labels: list[Label],
    differences: Differences,
    places: list[int],
    embedded: _Embedded,
    batch: str | None,
    tags: list[Label],
) -> ModelState:
    """Learn the images at `places`, with new `tags`. DUCT takes each domain as an update."""
    updates = defaultdict(list)
    for at in places:
        updates[source.domains[at] if isinstance(state.head, DUCTClassifier) else ""].append(at)
    groups = source.groups or [None] * len(labels)
    for update in updates.values():
        pictures = [source.pictures[at] for at in update]
        rows = new_rows(state.rows, pictures, [labels[at] for at in update])
        rows = [
            row._replace(
                batch=batch,
                group=groups[at],
                filed_under=differences.filed_under.get(at, [source.labels[at]]),
            )
            for row, at in zip(rows, update, strict=True)
        ]
        state = with_rows(state, embedded.at(update), rows, tags or None)
    return state


def _score(
    state: ModelState, source: Examples, labels: list[Label], new: list[int], embedded: _Embedded
) -> tuple[int, int]:
    """Return on how many of the `new` images a model can fairly be tried, and its right answers."""
    if state.has_tags:
        tags = learned_tags(state.head)
        can_be_tried = ~np.isnan(cells_of(labels, tags)).all(axis=1)
    else:
        answers = set(state.classes if state.has_vocabulary else state.learned_classes)
        can_be_tried = np.array([label in answers for label in labels], bool)
    flattering = in_learned_groups(state, source)
    fair = [at for at in new if can_be_tried[at] and not flattering[at]]
    if not fair:
        return 0, 0
    scored = evenly(np.array(fair), _MOST_SCORED).tolist()
    guesses, truth = state.head.predict(embedded.at(scored)), [labels[at] for at in scored]
    if state.has_tags:
        guesses = guesses[:, np.isin(state.classes, tags)]
        n_right = int(all_known_are_right(cells_of(truth, tags), guesses).sum())
    else:
        n_right = sum(map(operator.eq, guesses.tolist(), truth))
    return len(scored), n_right


def learn(
    before: ModelState,
    source: Examples,
    batch: str | None,
    classes: Any = None,
    templates: Any = None,
    relearn: bool = False,
    min_accuracy: float | None = None,
) -> Change:
    """Learn the images that a model lacks, and follow those that have moved."""
    if source.groups is not None and not corrects_rows(before.head):
        raise ValueError(NO_GROUPS)

    # 1. Find what the source's labels stand for today, and how they are worded.
    state, renames = before, renames_in_force(before)
    named = set(tags_in(source.labels) if state.has_tags else source.labels)
    if relearn:
        renames = {old: now for old, now in renames.items() if old not in named}
        state = replace(state, renames=renames)
    labels = [renames.get(label, label) for label in source.labels]
    asked = described_classes(state, classes)
    prompts = prompts_with(state, templates, asked)
    if templates is not None:
        warn_of_missing_templates(prompts, source.domains)
    if prompts.by_domain:
        prompts = prompts.seen_in(zip(labels, source.domains, strict=True))

    # 2. Find the new images by their digests, and embed them.
    rows_before = before.rows
    identify(source.pictures, needed=lambda digest: not rows_before.has("digest", digest))
    tags = new_tags(state, source, renames) if state.has_tags else []
    if tags and has_learned(state.head):
        state = state.with_head(state.head_copy().add_tags(tags))

    def compared() -> tuple[list[Label], Differences]:
        if not state.has_tags:
            return labels, compare(state, source, renames, relearn)
        return compare_tags(state, source, renames, relearn, set(map(str, state.classes + tags)))

    labels, differences = compared()
    places = differences.new + _to_learn_again(state, differences)
    pictures = [source.pictures[at] for at in places]
    if pictures or state.encoder is None:
        state = _ready_for(state, pictures, [labels[at] for at in places])
    if source.features is not None:
        features = source.features[places]
    else:
        features = state.features(pictures) if pictures else []
    embedded = _Embedded(places, features)

    # 3. By their features, some of them are learned already, or in the holdout.
    if pictures and has_rows_without_image(state):
        state = recognised(state, pictures, np.asarray(features))
        labels, differences = compared()
    if not relearn:
        differences = _without_held_out(state, differences, embedded)
    n_scored, n_right = _score(
        before if state.has_tags else state, source, labels, differences.new, embedded
    )
    if min_accuracy is not None and n_scored and n_right / n_scored < min_accuracy:
        raise BatchRefused(n_right, n_scored, min_accuracy)

    # 4. Update the vocabulary, the images that the model has, and then the head.
    arriving = [labels[at] for at in (*differences.new, *differences.moved)]
    warn_of_look_alikes(before.classes, tags if state.has_tags else [*asked, *arriving])
    state = with_names(state, arriving, asked, prompts)
    state = state.with_cells(differences.seen)
    state = state.with_cells(replaced_marks(state.rows, source.pictures))
    places = differences.new + _to_learn_again(state, differences)
    state = _with_moves(state, source, labels, differences)
    state, n_regrouped = _with_groups(state, source)
    # The images that checked an adapted part may turn out to be of the groups that trained it.
    is_part_unchecked = n_regrouped > 0 and has_stale_adaptation(state)
    state = _with_new_images(state, source, labels, differences, places, embedded, batch, tags)
    if is_part_unchecked:
        state = on_frozen_features(state)
    left_labels = (row.label for rows in differences.moved.values() for row in rows)
    state = without_unused_names(state, left_labels)
    if differences.disputed and not state.classes:
        where = " and ".join(f"{name} ({label!r})" for name, label in differences.disputed[0])
        raise ValueError(f"Every image has two labels, such as {where}. Remove the wrong ones.")

    learned_before = set(before.learned_classes)
    learned = state.learned_classes
    of_new_images = {one for at in differences.new for one in state.classes_in(source.labels[at])}
    not_new_names = {*before.classes, *learned}
    report = LearnReport(
        n_new=len(differences.new),
        n_known=differences.n_known,
        n_held_out=source.n_held_out,
        new_classes=[label for label in learned if label not in learned_before],
        new_names=[label for label in state.classes if label not in not_new_names and not tags],
        moved=[
            (source.name(at), rows[0].label, labels[at]) for at, rows in differences.moved.items()
        ],
        corrected=[source.name(at) for at in differences.corrected],
        forgotten=[source.name(at) for at in differences.forgotten],
        disputed=differences.disputed,
        in_holdout=[source.name(at) for at in differences.in_holdout],
        renamed={old: now for old, now in renames.items() if old in of_new_images},
        n_regrouped=n_regrouped,
        removed_adapted_part=is_part_unchecked,
        n_scored=n_scored,
        n_right=n_right,
        **_open_tags(state, source),
    )
    return Change(state, _entry(before, state, report, batch), report, pictures=source.pictures)


def _open_tags(state: ModelState, source: Examples) -> Record:
    """Return the tags that are not learned yet, and those that the source's images leave open."""
    if not state.has_tags or not state.classes:
        return {"unlearned_tags": [], "unknown_tags": {}}
    rows = state.rows.having("digest", (picture.digest for picture in source.pictures))
    n_unknown = np.isnan(cells_of([row.label for row in rows], state.classes)).sum(axis=0).tolist()
    learned = learned_tags(state.head)
    return {
        "unlearned_tags": [tag for tag in state.classes if tag not in learned],
        "unknown_tags": {tag: n for tag, n in zip(state.classes, n_unknown, strict=True) if n},
    }


def _entry(
    before: ModelState, after: ModelState, report: LearnReport, batch: str | None
) -> HistoryEntry | None:
    has_same_classes = after.classes == before.classes and after.prompts == before.prompts
    if after.rows is before.rows and has_same_classes:
        return None
    entry = HistoryEntry.now("learn", report.n_new + len(report.moved) + report.n_regrouped, batch)
    if not report.n_scored:
        return entry
    return replace(
        entry,
        accuracy_before=report.accuracy_before,
        n_scored=report.n_scored,
        n_learned_before=before.n_images(),
    )


def learn_answer(state: ModelState, image: Examples, batch: str, at_random: bool) -> Change:
    """Learn the one image that a person has just labelled.

    Only one that was drawn `at_random` is scored, since the others were chosen for being hard. A
    class that is new counts as a mistake, which is what the model would have made.
    """
    # With relearn, a name that a class once had is a class of its own, as the person asked.
    change = learn(state, image, batch, relearn=True)
    if change.entry is None:
        return change
    entry = HistoryEntry.now("label", change.entry.n_images, batch)
    if at_random and state.can_answer:
        accuracy = float(change.entry.n_right)
        entry = replace(
            entry, accuracy_before=accuracy, n_scored=1, n_learned_before=state.n_images()
        )
    return replace(change, entry=entry)
