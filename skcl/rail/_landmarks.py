"""Choosing a model's landmarks, and keeping them in step with its rows.

All are chosen again when the rows have doubled or halved. In between, a class gets new ones, at the
cost of a pass over the rows, when those that it has stand for under half of its weight.
"""

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np
import sklearn  # it imports a subpackage on first use
import torch

from skcl._compute import to_tensor
from skcl._core import evenly, indices_by_value, to_numpy
from skcl._linalg import NO_TARGET, Landmarks, LandmarkSolver, are_spared, marks_of
from skcl._store import Store
from skcl.rail._batch import Batch
from skcl.rail._groups import Grouping
from skcl.rail._settings import DualSettings
from skcl.rail._state import AdapterState

_MOST_MEMBERS = 32  # for each landmark of a class, so that choosing takes bounded time
_ROUNDS = 10
_NEARLY_ITS_QUOTA = 0.9  # of landmarks: a few more are not worth a pass over the rows


def _most_landmarks(state: AdapterState, n_classes: int) -> int:
    return cast(DualSettings, state.settings).most_landmarks(n_classes)


def are_due(state: AdapterState) -> bool:
    """Say whether the state's rows call for new landmarks throughout, or for none any more."""
    n_rows, n_classes, landmarks = len(state.rows), len(state.labels), state.landmarks
    if landmarks is None:
        return state.settings.wants_landmarks(n_rows, n_classes)
    if n_rows <= _most_landmarks(state, n_classes):
        return True
    return not landmarks.n_rows / 2 < n_rows < 2 * landmarks.n_rows


def new_solver(state: AdapterState, spared: np.ndarray | None = None) -> LandmarkSolver:
    """Return a solver that has learned nothing, on landmarks that blend no `spared` row."""
    landmarks = _landmarks_for(state, state.rows, len(state.rows), spared=spared)
    no_rows = state.row_format.no_rows(state.columns.count)
    return LandmarkSolver.on(state.settings.alpha, landmarks, no_rows).widened(len(state.labels))


def kept_up(state: AdapterState, forgotten: Batch | None = None) -> AdapterState:
    """Drop the landmarks that `forgotten` rows went into, and supply the classes that are short."""
    landmarks, counts, labels = state.landmarks, state.counts, state.labels
    if landmarks is None:
        return state
    device = state.device
    targets, masses = to_numpy(landmarks.targets), to_numpy(landmarks.masses)
    stays = np.ones(len(landmarks), bool)
    if forgotten is not None:
        stays = ~to_numpy(landmarks.made_from(to_tensor(forgotten.marks(), device)))

    serves_a_class = stays & (targets != NO_TARGET)
    n_landmarks = np.bincount(targets[serves_a_class], minlength=len(labels))
    covered = np.bincount(targets[serves_a_class], masses[serves_a_class], len(labels))
    is_outgrown = covered < counts / 2
    if stays.all() and not is_outgrown.any():  # the usual case, which reads no row
        return state
    most = _most_landmarks(state, int(np.count_nonzero(counts)))
    n_rows_of = Counter(state.rows.column("label"))
    quotas = _quotas(np.array([n_rows_of[v] for v in labels.values.tolist()]), most, labels.order)
    short = np.flatnonzero(is_outgrown & (n_landmarks < _NEARLY_ITS_QUOTA * quotas))
    if stays.all() and not len(short):
        return state

    rows_of_short = state.rows.only("label", labels.values[short].tolist())
    new = _landmarks_for(state, rows_of_short, landmarks.n_rows, quotas)
    stays &= ~np.isin(targets, short)
    _give_up_lightest(stays, targets, masses, n_landmarks - quotas, most - len(new))
    all_rows = state.batch_of(state.rows).parts("Adding landmarks") if len(new) else ()
    solver = cast(LandmarkSolver, state.whole_solver)
    solver = solver.with_landmarks(to_tensor(stays, device, torch.bool), new, all_rows)
    return state.next(solver, state.rows)


def _give_up_lightest(
    stays: np.ndarray, targets: np.ndarray, masses: np.ndarray, over_quota: np.ndarray, room: int
) -> None:
    """Take landmarks out of the mask `stays` until it has no more than `room`.

    Those of no class go first, and then the lightest of the classes that are `over_quota`.
    """
    n_spare = dict(enumerate(over_quota)) | {NO_TARGET: len(stays)}
    excess = stays.sum() - room
    for at in np.argsort(np.where(targets == NO_TARGET, 0, masses), kind="stable"):
        if excess > 0 and stays[at] and n_spare[targets[at]] > 0:
            stays[at] = False
            excess -= 1
            n_spare[targets[at]] -= 1


def _quotas(sizes: np.ndarray, total: int, order: np.ndarray) -> np.ndarray:
    """Share `total` evenly among classes of `sizes`. The rest goes to the largest, in `order`."""
    quotas = np.zeros_like(sizes)
    backwards = order[::-1]
    smallest_first = backwards[sizes[backwards].argsort(kind="stable")]
    for n_served, target in enumerate(smallest_first):
        quotas[target] = min(sizes[target], total // (len(sizes) - n_served))
        total -= quotas[target]
    return quotas


def _landmarks_for(
    state: AdapterState,
    rows: Store,
    n_rows: int,
    quotas: np.ndarray | None = None,
    spared: np.ndarray | None = None,
) -> Landmarks:
    """Return landmarks for the classes of `rows`. Without `quotas`, those share all there are.

    `n_rows` is as in `Landmarks`. By default the rows that are `spared` are those of the probe.
    """
    batch = state.batch_of(rows)
    marks = batch.marks()
    in_spared_group = np.zeros(len(batch), bool)
    if spared is None:
        spared = are_spared(torch.from_numpy(marks), n_rows).numpy()
        if state.grouped:
            in_spared_group = _in_spared_groups(state, rows)

    # Each class's different rows, in an order of their own. One has the weight of all its copies.
    rows_of_class, weights = {}, batch.weights.copy()
    sizes = np.zeros(len(state.labels), int)
    for target, members in indices_by_value(batch.targets).items():
        _, firsts, copies = np.unique(marks[members].astype(np.float32), True, True)
        distinct = rows_of_class[target] = members[firsts]
        weights[distinct] = np.bincount(copies, batch.weights[members])
        sizes[target] = len(distinct)
    batch = replace(batch, weights=weights)
    if quotas is None:
        quotas = _quotas(sizes, _most_landmarks(state, len(rows_of_class)), state.labels.order)

    empty = batch[:0].rows()
    kernel = cast(DualSettings, state.settings).function
    no_landmarks = Landmarks(
        kernel, empty.x, empty.targets, empty.weights, empty.weights, empty.targets, n_rows
    )
    chosen = []
    for target in state.labels.order:
        if not sizes[target]:
            continue
        distinct, quota = rows_of_class[target], int(quotas[target])
        # A spared group may be a whole domain, so it gets its share of landmarks, as single rows.
        aside, others = distinct[in_spared_group[distinct]], distinct[~in_spared_group[distinct]]
        singles = evenly(aside, quota * len(aside) // len(distinct))
        if len(singles):
            chosen.append(
                _centres(no_landmarks, batch[singles], len(singles), weights[aside].sum())
            )
        quota -= len(singles)
        members = _members(others, spared, quota)
        if len(members):
            chosen.append(_centres(no_landmarks, batch[members], quota, weights[others].sum()))
    return no_landmarks.joined(*chosen)


def _in_spared_groups(state: AdapterState, rows: Store) -> np.ndarray:
    """Say for each of `rows` whether its whole group is spared for the calibration."""
    everything = state.batch_of(state.rows)
    is_spared = Grouping.of(everything).spared()
    if everything.trained is None:  # then the probe has enough of the rows without a group
        is_spared &= everything.group_names.astype(bool)
    ids = set(compress(state.rows.column("id"), is_spared))
    return np.array([row_id in ids for row_id in rows.column("id")], bool)


def _members(rows: np.ndarray, spared: np.ndarray, quota: int) -> np.ndarray:
    """Choose among a class's `rows`. A `spared` one is taken only to be a landmark by itself."""
    free = evenly(rows[~spared[rows]], _MOST_MEMBERS * quota)
    return np.concatenate([free, evenly(rows[spared[rows]], max(0, quota - len(free)))])


def _centres(no_landmarks: Landmarks, batch: Batch, quota: int, mass: float) -> Landmarks:
    """Return up to `quota` k-means centres of different rows of one class, which weighs `mass`."""
    rows, clusters = batch.rows(), np.arange(len(batch))
    if len(batch) > quota:
        k_means = sklearn.cluster.KMeans(
            quota, init="random", n_init=1, max_iter=_ROUNDS, random_state=0
        )
        with_gaps = k_means.fit_predict(to_numpy(rows.x), sample_weight=batch.weights)
        _, clusters = np.unique(with_gaps, return_inverse=True)
    owners, size = to_tensor(clusters, rows.x.device, torch.int64), int(clusters.max()) + 1
    weights = rows.weights.new_zeros(size).index_add_(0, owners, rows.weights)
    shares = (rows.weights / weights[owners])[:, None]
    return replace(
        no_landmarks,
        centres=rows.x.new_zeros((size, rows.x.shape[1])).index_add_(0, owners, shares * rows.x),
        targets=rows.targets[:1].repeat(size),
        masses=weights * (mass / weights.sum()),
        marks=marks_of(rows.x),
        owners=owners,
    )
