"""Finding rows that are nearly the same, without comparing every pair of a large model."""

from collections.abc import Iterator

import numpy as np
import sklearn  # it imports a subpackage on first use
import torch

from skcl._compute import full_precision, to_tensor
from skcl._core import SAME_COSINE, evenly, indices_by_value, progress_bar, spans, to_numpy
from skcl._similarity._rows import PAIRS_AT_ONCE, LearnedRows

_DUPLICATE_COSINE, _DUPLICATE_DISTANCE = 0.95, 0.4  # the latter beside a class's usual distance
ALL_PAIRS_ROWS = 32768  # up to which every pair is compared
_CELLS_OF_A_ROW, _SAMPLE_PER_CELL = 3, 32
_ROWS_FOR_USUAL = 512


def _cells(learned: LearnedRows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some rows, and the rows to compare them with, until each row has had its turn.

    Many rows are split among about ``sqrt(n)`` k-means cells. A row is compared with those that
    have its cell among their nearest few, as a near copy all but always has.
    """
    size = len(learned.ids)
    if size <= ALL_PAIRS_ROWS:
        yield np.arange(size), np.arange(size)
        return
    n_cells = max(round(size**0.5), _CELLS_OF_A_ROW)
    sample = np.random.default_rng(0).permutation(size)[: _SAMPLE_PER_CELL * n_cells]
    rows = np.unique(to_numpy(learned.unit_rows(sample).float()), axis=0)
    means = sklearn.cluster.KMeans(
        min(n_cells, len(rows)), init="random", n_init=1, max_iter=5, random_state=0
    )
    centres = to_tensor(means.fit(rows).cluster_centers_, learned.device, torch.float32)
    few = min(_CELLS_OF_A_ROW, len(centres))
    cells = np.empty((size, few), int)
    for span in spans(size, 1024):
        distances = torch.cdist(learned.unit_rows(span).float(), centres)
        cells[span] = to_numpy(distances.topk(few, largest=False).indices)
    listed = indices_by_value(cells.ravel())
    for cell, own in indices_by_value(cells[:, 0]).items():
        yield own, listed[cell] // few


def _neighbours(learned: LearnedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's best cosine to a different one, its nearest earlier row, and theirs."""
    size = len(learned.ids)
    nearest, earlier, best = np.empty(size), np.empty(size, int), np.empty(size)
    with progress_bar("auto", "Comparing", size, "row") as bar:
        for own, others in _cells(learned):
            matrix = learned.unit_rows(others)
            numbers = to_tensor(others, learned.device, torch.int64)
            for span in spans(len(own), max(1, PAIRS_AT_ONCE // len(others))):
                rows = own[span]
                cosines = torch.mm(learned.unit_rows(rows), matrix.T).clamp_(-1, 1)
                nearest[rows] = to_numpy(cosines.masked_fill(cosines >= SAME_COSINE, -1).amax(1))
                later = numbers >= to_tensor(rows, learned.device, torch.int64)[:, None]
                closest = cosines.masked_fill_(later, -1).max(dim=1)
                best[rows], earlier[rows] = (
                    to_numpy(closest.values),
                    others[to_numpy(closest.indices)],
                )
                bar.update(len(rows))
    return nearest, earlier, best


def _least_cosine(usual_distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - (_DUPLICATE_DISTANCE * usual_distance) ** 2 / 2, _DUPLICATE_COSINE)


def near_copies(learned: LearnedRows, features: np.ndarray) -> np.ndarray:
    """Say for each of `features` whether it is far nearer to a row than the rows are to others."""
    sample = evenly(np.arange(len(learned.ids)), _ROWS_FOR_USUAL)
    sampled_rows = to_tensor(learned.X[sample], learned.device)
    with full_precision():
        own, neighbours = learned.nearest(sampled_rows, 1, others_only=True)
    own, neighbours = to_numpy(own[:, 0]), to_numpy(neighbours[:, 0])
    # The only image of a class says nothing of how near two that are no copies can be.
    within_class = own[(learned.labels[neighbours] == learned.labels[sample]) & (own > -1)]
    usual = np.median(np.sqrt(2 - 2 * within_class)) if len(within_class) else np.zeros(())
    return learned.best_cosines(features).numpy() >= min(_least_cosine(usual), SAME_COSINE)


def close_pairs(learned: LearnedRows) -> list[tuple[int, int, float]]:
    """Return rows that are far nearer to each other than is usual in their classes.

    Each row is paired with its nearest earlier one, so n copies make n - 1 pairs.
    """
    nearest, earlier, cosines = _neighbours(learned)
    distances = np.sqrt(2 - 2 * nearest)
    targets = np.unique(learned.labels, return_inverse=True)[1]
    usual = np.full(targets.max() + 1, np.median(distances))
    for target, rows in indices_by_value(targets).items():
        if len(rows) >= 5:
            usual[target] = np.median(distances[rows])
    limits = _least_cosine(usual[targets])
    close = np.flatnonzero(cosines >= np.maximum(limits, limits[earlier]).clip(max=SAME_COSINE))
    close = close[np.argsort(-cosines[close], kind="stable")]
    return list(zip(earlier[close].tolist(), close.tolist(), cosines[close].tolist(), strict=True))
