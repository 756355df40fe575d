"""A holdout of images: taking one from a source, and passing it on to a refitted model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from skcl._core import Data, Label, Part, some_of
from skcl._holdout import give_holdout, holdout_of, set_max_error
from skcl._images import Picture, digest_at, identify
from skcl._store import NO_ROWS, Store
from skcl.classifier._labels import as_renamed, classes_of
from skcl.classifier._scoring import first_places, in_learned_groups
from skcl.classifier._sources import examples_of, holdout_images
from skcl.pipeline import IncrementalPipeline, embedder_of, features_of


def calibrate(
    model: IncrementalPipeline, source: Any, labels: Data | Label | None, max_error: float | None
) -> None:
    """Calibrate on a source, or without one on the holdout that the model has."""
    if not classes_of(model):
        raise ValueError("The model has no classes yet. Learn some images or names first.")
    if source is None and labels is None:
        set_max_error(model[-1], max_error)
        return
    if embedder_of(model) is None:
        model.calibrate(source, labels, max_error)
        return
    examples = examples_of(model, source, labels, choose=holdout_images)
    identify(examples.pictures, needed=lambda digest: True)
    kept, disputed = first_places(model, examples)
    in_groups = in_learned_groups(model, examples)
    left_out = {
        "were forgotten": [
            at for at in kept if examples.pictures[at].digest in model.state_.banned
        ],
        "are of groups that the model has learned": [at for at in kept if in_groups[at]],
        "have two labels": disputed,
    }
    for reason, places in left_out.items():
        if places:
            names = some_of([examples.name(at) for at in places])
            kept = sorted(set(kept).difference(places))
            if not kept:
                raise ValueError(f"A holdout needs other images. These {reason}: {names}.")
            warnings.warn(f"Left out {len(places)} images that {reason}: {names}.", stacklevel=3)
    y = as_renamed(model, (examples.labels[at] for at in kept))
    model.calibrate([examples.pictures[at] for at in kept], y, max_error)


def holdout_rows(model: IncrementalPipeline) -> Store:
    return NO_ROWS if (holdout := holdout_of(model[-1])) is None else holdout.rows


def pass_holdout_on(old: IncrementalPipeline, new: IncrementalPipeline, embed: bool) -> None:
    """Give `new` the holdout of `old`. For another encoder it must `embed` the images again."""
    holdout = holdout_of(old[-1])
    if holdout is not None and embed and len(holdout.rows):
        rows = list(holdout.rows)
        if gone := [r.path or r.id for r in rows if not r.digest or digest_at(r.path) != r.digest]:
            raise ValueError(
                f"Another encoder must read the holdout again, and {len(gone)} of its images are "
                f"gone or have changed: {some_of(gone)}. Run skcl calibrate where they are now, or "
                "drop it with skcl forget --holdout."
            )
        features = np.asarray(features_of(new, [Picture(row.path) for row in rows]))
        holdout = replace(holdout, inputs=Part(features))
    give_holdout(new[-1], holdout)
