"""Bringing a model of images into line with a source that it may have seen before."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skcl._core import Label, Labels, check_labels
from skcl._images import Catalogue, Entry, Picture, absolute_path, as_pictures, identify
from skcl.duct import DUCTClassifier
from skcl.embedding import Prompts, embeds_classes
from skcl.pipeline._parts import embedder_of
from skcl.pipeline._pipeline import IncrementalPipeline
from skcl.rail import RAILFusion, adapter_state, holds_every_row, require_room


@dataclass
class Changes:
    """What a source has that a model has not. Numbers are rows of the source."""

    new: list[int] = field(default_factory=list)
    moved: dict[int, list[str]] = field(default_factory=dict)  # with the ids that it replaces
    corrected: list[int] = field(default_factory=list)  # these keep the label that they were given
    banned: list[int] = field(default_factory=list)
    seen: dict[str, Entry] = field(default_factory=dict)  # entries with a new path or folder
    former: dict[int, Label] = field(default_factory=dict)  # the label that a moved image had
    still_learned: list[int] = field(default_factory=list)  # moved, and kept under both labels
    tied: int = 0

    def __bool__(self) -> bool:
        return bool(self.new or self.moved or self.seen or self.tied)


def _compare(
    catalogue: Catalogue, pictures: Sequence[Picture], labels: Sequence[Label], relearn: bool
) -> Changes:
    changes, by_digest = Changes(), defaultdict[str, dict[Label, int]](dict)
    for row, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        by_digest[picture.digest].setdefault(label, row)
    for digest, rows in by_digest.items():
        known = {row_id: catalogue.entries[row_id] for row_id in catalogue.ids_of(digest)}
        for label, row in rows.items():
            same = [
                i
                for i, e in known.items()
                if label == e.label or (label == e.filed_under and not relearn)
            ]
            others = [i for i, entry in known.items() if i not in same]
            if digest in catalogue.banned and not relearn:
                changes.banned.append(row)
            elif others and len(rows) == 1:
                changes.moved[row], changes.former[row] = others, known[others[0]].label
            elif not same:
                changes.new.append(row)
            if same and all(known[i].label != label for i in same):
                changes.corrected.append(row)
            for i in same:
                lost = known[i].path is None or not os.path.exists(str(known[i].path))
                path = absolute_path(pictures[row]) if lost else known[i].path
                if (entry := known[i]._replace(filed_under=label, path=path)) != known[i]:
                    changes.seen[i] = entry
    changes.new.sort()
    return changes


def _tie(model: IncrementalPipeline, pictures: Sequence[Picture]) -> int:
    """Embed the images whose rows the model cannot name yet, and return how many it found."""
    state, catalogue = adapter_state(model[-1]), model.state_.catalogue
    if state is None or all(row_id in catalogue.entries for row_id in state.ids.held):
        return 0
    untied = {i.partition("~")[0] for i, entry in catalogue.entries.items() if not entry.tied}
    some = list({p.digest: p for p in pictures if p.digest in untied}.values())
    return model._tie(some, model._features(some)) if some else 0


def _note_forgotten(model: IncrementalPipeline, pictures: Sequence[Picture]) -> None:
    """If every row is held, an image that `_tie` found no row for was forgotten by its row's id."""
    state, catalogue = adapter_state(model[-1]), model.state_.catalogue
    if state and holds_every_row(state) and len(state.ids.held) < len(catalogue.entries):
        ids = {i for picture in pictures for i in catalogue.ids_of(picture.digest)}
        gone = {i for i in ids if not catalogue.entries[i].tied}
        kept = {i: entry for i, entry in catalogue.entries.items() if i not in gone}
        model._note(replace(catalogue, entries=kept).banning(gone))


def _move(model: IncrementalPipeline, picture: Picture, label: Label, ids: list[str]) -> str:
    """Take an image from the rows `ids`. Returns "done", or else "relearn" or "kept"."""
    catalogue, state = model.state_.catalogue, adapter_state(model[-1])
    there = any(i not in ids for i in catalogue.ids_of(picture.digest))
    entries = [catalogue.entries[i] for i in ids]
    if state is None or getattr(state.settings, "prototypes", None) is not None:
        return "done" if there else "kept"
    if not all(i in state.ids.position for i in ids):  # folded, so they go by their features
        weights = [entry.weight for entry in entries]
        model.forget([picture] * len(ids), [entry.label for entry in entries], weights)
        return "done" if there else "relearn"
    if not there:
        model.relabel(ids[:1], [label])
        entry = entries[0]._replace(label=label, filed_under=label, path=absolute_path(picture))
        model._note(model.state_.catalogue.with_entries({ids[0]: entry}))
    if extra := ids if there else ids[1:]:
        model.forget_ids(extra)
    return "done"


def use_prompts(model: IncrementalPipeline, prompts: Prompts, labels: Iterable[Label]) -> int:
    """Remember `prompts`, and embed `labels` if they are new and any label that it words anew.

    Returns the number of labels that were embedded.
    """
    fusion, embedder, before = model[-1], embedder_of(model), model.state_.prompts
    if not isinstance(fusion, RAILFusion) or not embeds_classes(embedder):
        return 0
    known = fusion.class_embeddings
    wanted = [label for label in dict.fromkeys(labels) if label not in known]
    if prompts != before:
        wanted += [label for label in known if prompts.of(label) != before.of(label)]
    with model._updating():
        if wanted:
            model._remember_encoders()
            fusion.add_classes(prompts.embed(embedder, wanted))
        model.state_ = replace(model.state_, prompts=prompts)
    return len(wanted)


def learn_images(
    model: IncrementalPipeline,
    paths: np.ndarray,
    y: np.ndarray,
    domains: np.ndarray,
    prompts: Prompts,
    named: Sequence[Label] = (),
    relearn: bool = False,
) -> Changes:
    """Learn the images that `model` lacks, and follow those that have moved to another label.

    `named` are labels for its vocabulary that need not have images. With `relearn` the source
    overrules the corrections that were made to single images.
    """
    pictures, labels = as_pictures(paths), check_labels(y).tolist()
    with model._updating() as last:
        known = model.state_.catalogue
        identify(pictures, needed=lambda digest: not known.ids_of(digest))
        n_tied = _tie(model, pictures)
        _note_forgotten(model, pictures)
        changes = _compare(model.state_.catalogue, pictures, labels, relearn)
        changes.tied, rows = n_tied, list(changes.new)
        model._note(model.state_.catalogue.with_entries(changes.seen))
        require_room(last, len(rows))
        use_prompts(model, prompts, [*named, *(labels[row] for row in [*rows, *changes.moved])])
        for row, ids in changes.moved.items():
            outcome = _move(model, pictures[row], labels[row], ids)
            rows += [row] if outcome != "done" else []
            changes.still_learned += [row] if outcome == "kept" else []
        groups = domains[rows] if isinstance(last, DUCTClassifier) else np.zeros(len(rows))
        for group in Labels.of(groups).values:
            some = np.array(rows)[groups == group]
            model.partial_fit([pictures[row] for row in some], y[some])
    return changes
