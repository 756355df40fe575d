"""Corrections that need the catalogue of images as well as the classifier."""

import os
from collections.abc import Sequence
from dataclasses import replace

from sklearn.base import BaseEstimator, clone

from skcl._core import some_of
from skcl._images import Entry, Picture, identify
from skcl.embedding import Embedder, embeds_classes
from skcl.pipeline._parts import catalogue_of
from skcl.pipeline._pipeline import IncrementalPipeline, make_pipeline
from skcl.pipeline._state import PipelineState
from skcl.pipeline._syncing import use_prompts
from skcl.rail import FusionState, RAILFusion, adapter_state, fitted_on, rows_held_by


def rows_of(model: IncrementalPipeline) -> dict[str, Entry]:
    """Return every row that has an id, with what the catalogue knows of it."""
    state, entries = adapter_state(model[-1]), catalogue_of(model).entries
    if state is None:
        return dict(entries)
    rows = state.rows_by_id().items()
    return {i: entries.get(i, Entry(label, weight, label)) for i, (label, weight) in rows}


def rows_named(model: IncrementalPipeline, names: Sequence[str]) -> list[list[str]]:
    """Return the ids of the rows that each path or id stands for, and refuse any without."""
    if adapter_state(model[-1]) is None:
        rows_held_by(model[-1], "Correcting an image")
    with model._updating():
        found = model._resolved(names)
    known = rows_of(model)
    lost = [name for name, ids in zip(names, found, strict=True) if ids[0] not in known]
    if lost:
        raise ValueError(f"The model has no image {some_of(lost)}. skcl list shows those it has.")
    return found


def forget_images(model: IncrementalPipeline, ids: Sequence[str], for_good: bool) -> None:
    """Remove rows. If `for_good`, `learn_images` will pass over their images from now on."""
    state, entries = adapter_state(model[-1]), model.state_.catalogue.entries
    # A folded row can be taken out only by embedding its image again.
    folded = {i: entries[i] for i in ids if state and i in state.ids.summed and i in entries}
    files = {i: e for i, e in folded.items() if e.path and os.path.isfile(e.path)}
    files = {i: e for i, e in files.items() if i.startswith(Picture(e.path).digest)}
    with model._updating():
        if files:
            columns = ((e.path, e.label, e.weight) for e in files.values())
            model.forget(*map(list, zip(*columns, strict=True)))
        model.forget_ids([i for i in ids if i not in files])
        if for_good:
            model._note(model.state_.catalogue.banning(i for i in ids if i in entries))


def with_classifier(model: IncrementalPipeline, classifier: BaseEstimator) -> IncrementalPipeline:
    """Return a pipeline in which an unfitted adapter or fusion has learned the rows of `model`."""
    if adapter_state(model[-1]) is not None or not isinstance(model[-1], RAILFusion):
        state = rows_held_by(model[-1], "Changing the method")[1]
        if isinstance(classifier, RAILFusion):
            adapter = fitted_on(classifier.estimator, state)
            classifier.estimator = clone(adapter)
            classifier.state_ = FusionState(adapter)
        else:
            fitted_on(classifier, state)
    new = make_pipeline(*(step for _, step in model.steps[:-1]), classifier)
    new.state_ = model.state_
    return new


def with_encoder(
    model: IncrementalPipeline, embedder: Embedder, classifier: BaseEstimator
) -> IncrementalPipeline:
    """Return a pipeline of `embedder` and `classifier` that has learned the images of `model`."""
    catalogue, state = catalogue_of(model), adapter_state(model[-1])
    entries = catalogue.entries
    nameless = sum(i not in entries for i in state.ids.held) if state is not None else 0
    if unknown := max(nameless, sum(entry.path is None for entry in entries.values())):
        raise ValueError(
            f"The model has no path for {unknown} of its images. Run skcl learn on their folders "
            "once more, which notes the paths."
        )
    pictures = {i: Picture(entry.path) for i, entry in entries.items()}
    present = {i: p for i, p in pictures.items() if os.path.isfile(str(p.path))}
    identify(list(present.values()), needed=lambda digest: True)
    if gone := [
        p.path for i, p in pictures.items() if i not in present or not i.startswith(p.digest)
    ]:
        raise ValueError(
            f"{len(gone)} of the model's images are gone or have changed: {some_of(gone, 20)}. Run "
            "skcl learn where they are now, or drop them with skcl forget --missing or --image."
        )
    new = make_pipeline(embedder, classifier)
    new.state_ = PipelineState(prompts=model.state_.prompts)
    if embeds_classes(embedder):
        use_prompts(new, new.state_.prompts, model.classes_.tolist())
    if entries:
        labels, weights = zip(*((e.label, e.weight) for e in entries.values()), strict=True)
        new.partial_fit(list(pictures.values()), labels, sample_weight=weights)
        kept = dict(zip(new.state_.catalogue.entries, entries.values(), strict=True))
        catalogue = replace(catalogue, entries={i: e._replace(tied=True) for i, e in kept.items()})
    new._note(catalogue)
    return new
