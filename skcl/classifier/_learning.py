"""Bringing a model into line with a source that it may have seen before."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from skcl._core import Label, Record, evenly, learned_labels, take
from skcl._holdout import among, holdout_of
from skcl._images import identify
from skcl.classifier._comparing import Differences, compare
from skcl.classifier._correcting import remove
from skcl.classifier._labels import classes_of, renames_of, warn_of_look_alikes
from skcl.classifier._names import (
    add_names,
    described_classes,
    drop_unused_names,
    prompts_with,
    warn_of_missing_templates,
)
from skcl.classifier._scoring import in_learned_groups
from skcl.classifier._sources import Examples
from skcl.pipeline import (
    IncrementalPipeline,
    capabilities_of,
    embedder_of,
    features_of,
    learn_batch,
    place_images,
    with_paths_seen,
)

_MOST_SCORED = 10_000  # the interval is then within a point either way


@dataclass(frozen=True, kw_only=True)
class LearnReport:
    """What `ImageClassifier.learn` did. An image is given by its path, or else by its digest.

    Attributes
    ----------
    n_new, n_known, n_held_out : int
        How many images it learned, had learned already, and left out as marked val or test.
    new_classes, new_names : list of labels
        Those that got their first images, and those that are new and have only a name.
    moved : list of (image, label, label)
        The images that the source now has under another label: from the first to the second.
    corrected : list of images
        Those that keep the label that they were given, whatever the source says.
    forgotten : list of images
        Those that it left out, because they had been forgotten.
    disputed : list of lists of (image, label)
        For each image that has two labels, where it has each. A new one is not learned, and a
        learned one keeps its label. To settle it, remove the wrong copy or row, and learn again.
    in_holdout : list of images
        Those that it left out, because the model is calibrated on them.
    renamed : dict of label to label
        The source's labels that stand for a class that has since been renamed.
    n_regrouped : int
        How many of the images that it had learned are now in another group.
    n_scored, n_right : int
        How many of the new images it predicted before learning them, and how many rightly. Those
        are the ones whose class it knew and whose group it did not, up to 10,000.
    """

    n_new: int
    n_known: int
    n_held_out: int
    new_classes: list[Label]
    new_names: list[Label]
    moved: list[tuple[str, Label, Label]]
    corrected: list[str]
    forgotten: list[str]
    disputed: list[list[tuple[str, Label]]]
    in_holdout: list[str]
    renamed: dict[Label, Label]
    n_regrouped: int
    n_scored: int
    n_right: int

    @property
    def accuracy_before(self) -> float | None:
        """The share of the scored images that were right, if there were any."""
        return self.n_right / self.n_scored if self.n_scored else None


def _describe(model: IncrementalPipeline, changes: dict[str, Record]) -> None:
    able = capabilities_of(model)
    able.describe_rows(able.rows.updated(changes))


def _follow_moves(
    model: IncrementalPipeline, source: Examples, labels: list[Label], found: Differences
) -> list[int]:
    """Give moved images their new labels. Returns those that must be learned again for that."""
    able, relabelled, removed, again = capabilities_of(model), {}, [], []
    ids = [row.id for rows in found.moved.values() for row in rows]
    dropped = {row.id for row in able.rows.dropped.having("id", ids)}
    for at, rows in found.moved.items():
        if at not in found.also_there and able.corrects_rows and rows[0].id not in dropped:
            relabelled[rows[0].id], rows = at, rows[1:]
        elif at not in found.also_there:
            again.append(at)
        removed += rows if able.corrects_rows else []
    remove(model, removed, {source.pictures[at].digest: source.pictures[at] for at in found.moved})
    if relabelled:
        model.relabel(list(relabelled), [labels[at] for at in relabelled.values()])
    changes: dict[str, Record] = {
        i: {"filed_under": [source.labels[at]], "confirmed": False} for i, at in relabelled.items()
    }
    for row_id, at in relabelled.items():
        if path := source.pictures[at].absolute_path:
            changes[row_id] |= {"path": path, "replaced": False}
    _describe(model, changes)
    return again


def _regroup(model: IncrementalPipeline, source: Examples) -> int:
    """Give learned images the groups that the source names, and count those that change."""
    if source.groups is None:
        return 0
    able, pairs = capabilities_of(model), zip(source.pictures, source.groups, strict=True)
    # As for a new image, the first place in the source counts.
    groups = {picture.digest: group for picture, group in reversed(list(pairs)) if group}
    rows = able.rows.having("digest", groups)
    if changes := {r.id: groups[str(r.digest)] for r in rows if r.group != groups[str(r.digest)]}:
        able.regroup(changes)
    return len({row.digest for row in rows if row.id in changes})


def _pass_over_held_out(
    model: IncrementalPipeline, source: Examples, found: Differences
) -> Examples:
    """Find the holdout's images that come in other bytes. Returns `source` with its features."""
    holdout = holdout_of(model[-1])
    if holdout is None or not found.new or capabilities_of(model).backbone is not None:
        return source
    wanted = [*found.new, *found.moved]
    made = np.asarray(features_of(model, [source.pictures[at] for at in wanted]))
    features = np.zeros((len(source.pictures), made.shape[1]), made.dtype)
    features[wanted] = made
    is_held_out = among(features[found.new], np.asarray(holdout.inputs.value), by_direction=False)
    found.in_holdout += compress(found.new, is_held_out)
    found.new = list(compress(found.new, ~is_held_out))
    return replace(source, features=features)


def _learn_new(
    model: IncrementalPipeline,
    source: Examples,
    labels: list[Label],
    new: list[int],
    batch: str | None,
    earlier: Any,
    to_score: np.ndarray,
) -> int:
    """Learn the `new` images. Returns how many of those `to_score` the `earlier` model had right.

    That classifier is given the features that the model has just learned, so that no image is
    embedded twice.
    """
    able, domains, n_right = capabilities_of(model), dict[str, list[int]](), 0
    for at in new:
        domains.setdefault(source.domains[at] if able.learns_by_domain else "", []).append(at)
    for some in domains.values():
        pictures, y = [source.pictures[at] for at in some], [labels[at] for at in some]
        groups = {} if source.groups is None else {"groups": [source.groups[at] for at in some]}
        ready = None if source.features is None else source.features[some]
        features = learn_batch(model, pictures, y, ready, **groups)
        if len(scored := np.flatnonzero(np.isin(some, to_score))):
            guesses = zip(earlier.predict(take(features, scored)).tolist(), scored, strict=True)
            n_right += sum(guess == y[i] for guess, i in guesses)
    places = {(source.pictures[at].digest, labels[at]): at for at in new}
    rows = capabilities_of(model).rows.having("digest", (digest for digest, _ in places))
    found = ((row.id, places.get((str(row.digest), row.label))) for row in rows)
    _describe(
        model,
        {
            i: {"batch": batch, "filed_under": [source.labels[at]]}
            for i, at in found
            if at is not None
        },
    )
    return n_right


def learn(
    model: IncrementalPipeline,
    source: Examples,
    batch: str | None,
    classes: Any,
    templates: Any,
    relearn: bool,
) -> tuple[LearnReport, bool]:
    """Learn the images that `model` lacks, and follow those that moved. Also says if it changed."""
    if embedder_of(model) is None:
        raise ValueError("The model takes features, not images. Use partial_fit.")
    known, learned = set(classes_of(model)), set(learned_labels(model[-1]).tolist())
    able, state = capabilities_of(model), model.state_
    if source.groups is not None and not able.takes_groups:
        raise ValueError("Groups are for leaving images out, which DUCT and prototypes cannot do.")
    rows, earlier = able.rows, able.copy()
    renames = renames_of(model)
    if relearn:
        renames = {old: now for old, now in renames.items() if old not in source.labels}
        model.state_ = replace(state, renames=renames)
    labels = [renames.get(label, label) for label in source.labels]

    asked, prompts = described_classes(model, classes), prompts_with(model, templates)
    prompts = prompts.updated(
        descriptions={label: texts for label, texts in asked.items() if texts}
    )
    if templates is not None:
        warn_of_missing_templates(prompts, source.domains)
    if prompts.by_domain:
        prompts = prompts.seen_in(zip(labels, source.domains, strict=True))

    identify(source.pictures, needed=lambda digest: not rows.has("digest", digest))
    n_placed = place_images(model, source.pictures)
    able = capabilities_of(model)
    found = compare(model, source, lambda label: renames.get(label, label), relearn)
    warn_of_look_alikes(known, [*asked, *(labels[at] for at in (*found.new, *found.moved))])
    able.require_room(len(found.new))
    if not relearn:
        source = _pass_over_held_out(model, source, found)
    arriving = [labels[at] for at in (*found.new, *found.moved)]
    able.describe_rows(with_paths_seen(able.rows.updated(found.seen), source.pictures))
    reworded = add_names(model, arriving, prompts, asked)
    again = _follow_moves(model, source, labels, found)
    n_regrouped = _regroup(model, source)
    answers = known if able.fused else learned
    flattering = in_learned_groups(model, source)
    unseen = [at for at in found.new if labels[at] in answers and not flattering[at]]
    to_score = evenly(np.array(unseen, int), _MOST_SCORED)
    n_right = _learn_new(model, source, labels, [*found.new, *again], batch, earlier, to_score)
    drop_unused_names(model, {row.label for some in found.moved.values() for row in some})

    if found.disputed and not classes_of(model):
        where = " and ".join(f"{name} ({label!r})" for name, label in found.disputed[0])
        raise ValueError(f"Every image has two labels, such as {where}. Remove the wrong ones.")

    now = learned_labels(model[-1]).tolist()
    report = LearnReport(
        n_new=len(found.new),
        n_known=found.n_known,
        n_held_out=source.n_held_out,
        new_classes=[label for label in now if label not in learned],
        new_names=[label for label in classes_of(model) if label not in known.union(now)],
        moved=[(source.name(at), some[0].label, labels[at]) for at, some in found.moved.items()],
        corrected=[source.name(at) for at in found.corrected],
        forgotten=[source.name(at) for at in found.banned],
        disputed=found.disputed,
        in_holdout=[source.name(at) for at in found.in_holdout],
        renamed={source.labels[at]: labels[at] for at in found.new if source.labels[at] in renames},
        n_regrouped=n_regrouped,
        n_scored=len(to_score),
        n_right=n_right,
    )
    return report, bool(reworded or n_placed) or capabilities_of(model).rows is not rows
