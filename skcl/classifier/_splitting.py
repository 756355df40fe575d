"""Which of a model's images train its encoder, and which are kept back to check the result."""

import hashlib
from collections import Counter

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skcl._core import full_precision, indices_by_value
from skcl._similarity import LearnedRows, close_pairs

_SHARE_TRAINED = 0.8
_MOST_TRAINED = 2000


def _sets_of(learned: LearnedRows) -> list[np.ndarray]:
    """Return the rows that must stay together: those of a group, of an image, and near copies.

    The sets come in an order that looks random, and that later images hardly change. So a model
    that is adapted again can be compared with its former self on rows that trained neither.
    """
    links = [pair[:2] for pair in close_pairs(learned)]
    groups, digests = learned.rows.column("group"), learned.rows.column("digest")
    for names in (groups, digests):
        first_rows: dict[str, int] = {}
        links += [(first_rows.setdefault(name, at), at) for at, name in enumerate(names) if name]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(digests),) * 2)
    _, numbers = connected_components(graph, directed=False)

    def place_of(members: np.ndarray) -> bytes:
        name = min(groups[at] or digests[at] for at in members)
        return hashlib.sha256(name.encode(errors="replace")).digest()

    return sorted(indices_by_value(numbers).values(), key=place_of)


def _even_sample(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Thin the largest classes until at most `_MOST_TRAINED` of `rows` are left."""
    ranks = np.empty(len(rows), int)  # of each row within its class
    for places in indices_by_value(targets[rows]).values():
        ranks[places] = np.arange(len(places))
    return rows[ranks.argsort(kind="stable")[:_MOST_TRAINED]]


def split_rows(learned: LearnedRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the rows to train on, and of those that are taken apart from them all.

    The first are about four fifths of each class, in whole sets, or a sample of that.
    """
    _, targets, class_sizes = np.unique(learned.labels, return_inverse=True, return_counts=True)
    room = np.floor(_SHARE_TRAINED * class_sizes + 0.5).clip(max=class_sizes - 1)
    chosen: list[int] = []
    with full_precision():
        sets = _sets_of(learned)
    for members in sets:
        counts = Counter(targets[members].tolist())
        n_fitting = sum(min(count, max(room[target], 0)) for target, count in counts.items())
        if n_fitting > _SHARE_TRAINED * len(members):
            chosen += members.tolist()
            room[list(counts)] -= list(counts.values())

    trained = _even_sample(np.array(chosen, int), targets)
    is_trained = np.isin(np.arange(len(targets)), trained)
    apart = [at for members in sets if not is_trained[members].any() for at in members]
    return trained, np.array(apart, int)
