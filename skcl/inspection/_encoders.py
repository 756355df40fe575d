"""Comparing encoders on a sample of a model's own images."""

import random
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from sklearn.base import clone

from skcl._core import Label, Record, check_integer
from skcl._images import Picture, Rendered, digest_at
from skcl._store import Row
from skcl.classifier import (
    Examples,
    ImageClassifier,
    as_embedder,
    features_of,
    holdout_rows,
    how_left_out,
    reading_to_keep,
    rows_of,
    untrained_on,
)
from skcl.embedding import Embedder, name_of, start_engine
from skcl.inspection._accuracy import compare, leave_one_out
from skcl.runtime import probe_images

_USUAL_ENCODERS = ("clip", "siglip2", "facebook/dinov2-small")
_OF_A_CLASS = 8  # images; whole classes are left out before any has fewer
_LEAST_HOLDOUT = 20


def _sample(rows: Iterable[Row], size: int) -> list[Row]:
    """Draw up to `size` rows whose files are still their images, evenly from the classes."""
    draw, by_label = random.Random(0), defaultdict[Label, list[Row]](list)
    for row in rows:
        by_label[row.label].append(row)
    each, sample = max(min(_OF_A_CLASS, size // 2), size // max(len(by_label), 1)), list[Row]()
    for some in draw.sample(list(by_label.values()), len(by_label)):
        draw.shuffle(some)
        there = (row for row in some if row.digest and digest_at(row.path) == row.digest)
        sample += islice(there, min(each, size - len(sample)))
    return sample


@dataclass(frozen=True)
class _Trial:
    """Some of a model's images to learn, and some of its holdout to score, if it has enough."""

    model: ImageClassifier
    learned: list[Row]
    held_out: list[Row]

    @classmethod
    def of(cls, model: ImageClassifier, size: int) -> Self:
        learned = _sample(rows_of(model), check_integer("--sample", size, 4))
        labels = {row.label for row in learned}
        if len(labels) < 2 or len(learned) == len(labels):
            raise ValueError(
                "Trying encoders needs two classes, and one with two images, whose files are where "
                "the model learned them. If they have moved, run skcl learn where they are now."
            )
        held_out = _sample(holdout_rows(model).having("label", labels), size)
        return cls(model, learned, held_out if len(held_out) >= _LEAST_HOLDOUT else [])

    def run(self, embedder: Embedder) -> Record:
        """Return the accuracy of ``method="auto"`` on `embedder`, and its images a second."""
        new = untrained_on(self.model, clone(embedder).set_params(cache_dir=None))
        pictures = [Picture(row.path) for row in self.learned]
        start_engine(embedder, may_convert=True)
        features_of(new, list(map(Rendered.of, probe_images())))
        start = time.perf_counter()
        features = features_of(new, pictures)
        rate = len(pictures) / (time.perf_counter() - start)

        labels, groups = [row.label for row in self.learned], [row.group for row in self.learned]
        new.learn(Examples(pictures, labels, [""] * len(labels), groups=groups, features=features))
        if self.held_out:
            paths, labels = [r.path for r in self.held_out], [r.label for r in self.held_out]
            result, measured_on = compare(new, paths, labels), "the holdout"
        else:
            result, measured_on = leave_one_out(new), how_left_out(new)
        figures = result.to_dict()
        facts = {key: figures[key] for key in ("accuracy", "interval", "count")}
        return facts | {"images_a_second": rate, "measured_on": measured_on}


def try_encoders(
    model: ImageClassifier, encoders: Sequence[str] = (), *, sample: int = 400, **settings: object
) -> list[Record]:
    """Compare encoders with a model's own, on some of its images, as ``skcl refit --try`` does.

    Parameters
    ----------
    model : ImageClassifier
        It is not changed. The files of its images must be where it learned them.
    encoders : list of str, default=()
        Their names. By default CLIP, SigLIP 2 and DINOv2-small, a download of 2.2 GB.
    sample : int, default=400
        How many images each learns, with ``method="auto"``. It is scored on the model's holdout, or
        else by leave-one-out.
    **settings : dict
        Parameters for every embedder, such as ``backend``.

    Returns
    -------
    results : list of dicts
        The best first. Each has the ``encoder``, whether that is the ``current`` one, and its
        ``accuracy`` and ``images_a_second``, or else the ``error`` that kept it from being tried.
    """
    own = model.encoder_
    if own is None:
        raise ValueError("The model takes features, so it has no images to try encoders on.")
    trial = _Trial.of(model, sample)
    reads_as_auto = str(own.layers) == "auto" and own.resize == "whole"
    candidates = {(name_of(own), reads_as_auto): (name_of(own), own)}
    for name in encoders or _USUAL_ENCODERS:
        embedder = as_embedder(name, "auto", model.device, cache_dir=None)
        embedder.set_params(**reading_to_keep(own))
        candidates.setdefault((name_of(embedder), True), (name, embedder))

    results: list[Record] = []
    for name, embedder in candidates.values():
        facts = {"encoder": name, "current": embedder is own}
        try:
            results.append(facts | trial.run(clone(embedder).set_params(**settings)))
        except (OSError, ValueError) as error:
            warnings.warn(str(error), stacklevel=2)
            results.append(facts | {"error": str(error)})
    if all("error" in result for result in results):
        raise ValueError("None of the encoders could be tried.")
    return sorted(results, key=lambda result: -result.get("accuracy", -1))
