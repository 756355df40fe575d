"""Choosing the rows whose labels would help most.

Each unlabelled row has a weight that grows with the model's doubt about it, and is *covered* by its
similarity to the nearest labelled or picked row. Each pick is the row that most raises the weighted
sum of the covers. The idea is that of UHerding (Bae et al., 2025).
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from torch import Tensor

from skcl._compute import check_features, first_features, full_precision, resolve_device, to_tensor
from skcl._core import Data, check_integer, learned_labels, spans, take, unit_rows
from skcl._holdout import has_tags, rules_of
from skcl._images import Picture, as_pictures, identify
from skcl._store import Features
from skcl.classifier import (
    Embedded,
    embedder_of,
    familiarity_to,
    features_of,
    has_good_parts_alone,
    head_of,
    images_in,
    known_digests,
    rows_of,
)
from skcl.rail import adapter_of, final_columns
from skcl.runtime import margins

_POOL_ROWS = 8192  # that are compared with each other; of more, a random sample
_PICKS_A_SAMPLE = 1024
_ROWS_AT_ONCE, _GAINS_AT_ONCE = 2048, 128
# Similarities. These rows are a 300th and a 10th as far apart as is usual.
_COPY, _NEAR_COPY = 1 - 2e-5, 0.98


class _Pool:
    """Rows to pick from, and an RBF kernel with gamma = 2 / their mean squared distance."""

    def __init__(self, rows: np.ndarray, by_direction: bool, device: torch.device) -> None:
        self.by_direction, self.device = by_direction, device
        x = self._as_compared(rows)
        self.centre = x.mean(dim=0)
        # The floor keeps rounding from setting apart rows that are all the same.
        floor = 1e-6 * float(self.centre.square().sum()) + 1e-30
        self.scale = max(float((x - self.centre).square().sum(dim=1).mean()), floor) ** -0.5
        self.x = self._scaled(rows)

    def _as_compared(self, rows: np.ndarray) -> Tensor:
        x = to_tensor(rows, self.device)
        return unit_rows(x) if self.by_direction else x

    def _scaled(self, rows: np.ndarray) -> Tensor:
        return ((self._as_compared(rows) - self.centre) * self.scale).float()

    def similarity(self, rows: np.ndarray) -> Tensor:
        """Return (len(rows), n_pool)."""
        other = self._scaled(rows)
        exponent = torch.addmm(-self.x.square().sum(dim=1), other, self.x.T, alpha=2)
        return exponent.sub_(other.square().sum(dim=1, keepdim=True)).clamp_(-80, 0).exp_()


def _greedy(similarity: Tensor, weights: Tensor, cover: Tensor, n: int) -> list[int]:
    """Return up to `n` picks, and raise `cover` by them.

    A row's gain can only fall as others are picked, so only the highest are computed again.
    """
    gains = torch.full_like(cover, torch.inf)
    current, picks = torch.zeros_like(cover, dtype=torch.bool), list[int]()
    while len(picks) < n:
        best = int(gains.masked_fill_(cover >= _COPY, -1).argmax())
        if gains[best] < 0:
            break
        if current[best]:
            picks.append(best)
            torch.maximum(cover, similarity[best], out=cover)
            cover[best] = 1
            current.fill_(False)
        else:
            rows = gains.masked_fill(current, -1).topk(min(_GAINS_AT_ONCE, len(gains))).indices
            gained = similarity[rows].sub_(cover).clamp_min_(0) @ weights
            # A near copy waits until nothing else is left.
            gains[rows] = torch.where(cover[rows] >= _NEAR_COPY, 1e-20 * gained, gained)
            current[rows] = True
    return picks


def _doubt(classifier: BaseEstimator, inputs: Any) -> np.ndarray:
    """Return (1 - r)^2, for the rank r in [0, 1) of each row's lead over its second class."""
    if not len(learned_labels(classifier)):
        return np.ones(len(inputs))
    scores = classifier.decision_function(inputs)
    if has_tags(classifier):  # the tag that is nearest to its threshold
        leads = np.abs(scores - rules_of(classifier).own.least_scores).min(axis=1)
    else:
        leads = margins(scores) if scores.ndim == 2 else np.abs(scores)
    return (1 - (rankdata(leads, "min") - 1) / len(leads)) ** 2


def _learned_rows(model: BaseEstimator, width: int) -> Iterator[np.ndarray]:
    rows, columns = Features(rows_of(model).kept.blocks, width), final_columns(head_of(model))
    return (rows[span][:, columns] for span in spans(len(rows), _ROWS_AT_ONCE))


def most_useful(model: BaseEstimator, inputs: Data, n: int) -> np.ndarray:
    """As `suggest`, from the classifier's own `inputs`."""
    classifier = head_of(model)
    if getattr(classifier, "backbone", None) is not None:
        features = classifier.transform(inputs)
    elif hasattr(classifier, "n_features_in_"):
        features = check_features(classifier, inputs)
    else:
        features = first_features(inputs)[0]
    width, features = features.shape[1], features[:, final_columns(classifier)]
    device = resolve_device(getattr(adapter_of(classifier), "device", "cpu"))
    by_direction = getattr(adapter_of(classifier), "normalize", True)
    random, picks, waiting = np.random.default_rng(0), list[int](), np.arange(len(features))
    while len(picks) < n and len(waiting):
        some, wanted = waiting, n - len(picks)
        if len(waiting) > _POOL_ROWS:
            some = np.sort(random.choice(waiting, _POOL_ROWS, replace=False))
            wanted = min(wanted, _PICKS_A_SAMPLE)
        weights = to_tensor(_doubt(classifier, take(inputs, some)), device, torch.float32)
        picked = (features[picks[span]] for span in spans(len(picks), _ROWS_AT_ONCE))
        with full_precision():
            pool, cover = _Pool(features[some], by_direction, device), torch.zeros_like(weights)
            for rows in chain(_learned_rows(model, width), picked):
                cover = cover.maximum(pool.similarity(rows).amax(dim=0))
            picks += some[_greedy(pool.similarity(features[some]), weights, cover, wanted)].tolist()
        waiting = np.setdiff1d(waiting, some[(cover >= _COPY).cpu().numpy()])
    return np.array(picks, np.intp)


def _strangest(model: BaseEstimator, pictures: list[Picture], n: int) -> np.ndarray:
    """Return the places of the `n` least familiar pictures, with one for all copies of a file."""
    places = np.unique([picture.digest for picture in pictures], return_index=True)[1]
    familiarity = familiarity_to(model, [pictures[at] for at in places])
    return places[np.argsort(familiarity, kind="stable")[:n]]


def suggest_with_inputs(model: BaseEstimator, X: Data, n: int) -> tuple[np.ndarray, Any]:
    """As `suggest`. Also returns the chosen rows, in a form that the model's ``answer`` takes."""
    n, new = check_integer("n", n), None
    if embedder_of(model) is not None:  # the others are not embedded, and so never cached
        pictures, known = as_pictures(images_in(X)), known_digests(model)
        identify(pictures, needed=lambda digest: digest not in known)
        new = np.flatnonzero([picture.digest not in known for picture in pictures])
        X = pictures = [pictures[i] for i in new]
        if not pictures:
            return new, []
        if has_good_parts_alone(model):
            picks = _strangest(model, pictures, n)
            return new[picks], take(pictures, picks)
    inputs = features_of(model, X)
    picks = most_useful(model, inputs, n)
    chosen = Embedded([None] * len(picks), take(inputs, picks))
    return picks if new is None else new[picks], chosen


def suggest(model: BaseEstimator, X: Data, n: int) -> np.ndarray:
    """Choose the unlabelled rows whose labels would help the model most.

    They are rows that it is in doubt about, that stand for many others, and that are unlike each
    other and those that it has learned. Of over 8,192 rows, a seeded sample is looked at.
    An `ImageClassifier` of one class chooses the strangest images instead, among which are defects.

    Parameters
    ----------
    model : classifier or pipeline
        It need not have learned anything yet.
    X : array-like of length n_samples
        The model's input, without labels.
    n : int
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_chosen,)
        Into `X`, the best first. There are fewer than `n` if `X` runs out: a copy of a chosen or
        learned row is never chosen, nor is an image that was forgotten or is in the holdout.

    Examples
    --------
    >>> from skcl import RAILDual
    >>> from skcl.inspection import suggest
    >>> model = RAILDual().fit([[9, 0], [0, 9]], ["a", "b"])
    >>> suggest(model, [[9, 1], [5, 5], [0, 9], [5, 5]], 3).tolist()
    [1, 0]
    """
    return suggest_with_inputs(model, X, n)[0]
