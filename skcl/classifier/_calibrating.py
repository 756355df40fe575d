"""A holdout of images: taking one from a source, and passing it on to a refitted model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from skcl import _holdout
from skcl._core import ByLabel, Data, Label, Part, some_of
from skcl._images import Picture, digest_at, identify
from skcl.classifier._changes import Change
from skcl.classifier._history import HistoryEntry
from skcl.classifier._scoring import first_places, in_learned_groups, with_todays_labels
from skcl.classifier._sources import Examples, examples_of, holdout_images
from skcl.classifier._state import ModelState


def _usable_places(state: ModelState, source: Examples) -> list[int]:
    """Return the images that can be in a holdout, and warn of the others."""
    usable, disputed = first_places(source)
    in_groups = in_learned_groups(state, source)
    left_out = {
        "were forgotten": [at for at in usable if source.pictures[at].digest in state.forgotten],
        "are of groups that the model has learned": [at for at in usable if in_groups[at]],
        "have two labels": disputed,
    }
    for reason, places in left_out.items():
        if places:
            names = some_of([source.name(at) for at in places])
            usable = sorted(set(usable).difference(places))
            if not usable:
                raise ValueError(f"A holdout needs other images. These {reason}: {names}.")
            warnings.warn(f"Left out {len(places)} images that {reason}: {names}.", stacklevel=4)
    return usable


def calibrate(
    state: ModelState,
    source: Any,
    labels: Data | Label | None,
    max_error: float | None,
    max_miss: ByLabel[float] | None,
    group_by: str | None,
) -> Change:
    """Calibrate on a source, or without one on the holdout that the model has."""
    state.require_classes()
    head = state.head_copy()
    if source is None and labels is None:
        _holdout.set_rates(head, max_error, max_miss)
    else:
        images = examples_of(state, source, labels, None, group_by, holdout_images)
        identify(images.pictures, needed=lambda digest: True)
        images = with_todays_labels(state, images)
        places = _usable_places(state, images)
        pictures = [images.pictures[at] for at in places]
        y = [images.labels[at] for at in places]
        _holdout.calibrate(head, state.features(pictures), y, max_error, max_miss, pictures)
    report = head.calibration_
    return Change(state.with_head(head), HistoryEntry.now("calibrate", report.n_images), report)


def with_holdout_of(old: ModelState, new: ModelState) -> ModelState:
    """Give `new` the holdout of `old`. For another encoder its images are embedded again."""
    holdout, rows = old.holdout, list(old.holdout_rows)
    if holdout is not None and rows and new.encoder is not old.encoder:
        gone = [row.path or row.id for row in rows if digest_at(row.path) != (row.digest or "")]
        if gone:
            raise ValueError(
                f"Another encoder must read the holdout again, and {len(gone)} of its images are "
                f"gone or have changed: {some_of(gone)}. Run skcl calibrate where they are now, or "
                "drop it with skcl forget --holdout."
            )
        features = np.asarray(new.features([Picture(row.path) for row in rows]))
        holdout = replace(holdout, inputs=Part(features))
    return new.with_holdout(holdout)
