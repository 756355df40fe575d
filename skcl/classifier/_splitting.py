"""Which of a model's images train its encoder, and which are kept back to check the result."""

import hashlib

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skcl._compute import full_precision
from skcl._core import indices_by_value
from skcl._similarity import LearnedRows, close_pairs

_SHARE_TRAINED = 0.8
_MOST_TRAINED = 2000
# In rows. Keeping back a group for each rarer class could leave none to train.
_SMALLEST_CHECKED_CLASS = 5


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


def _chosen_rows(sets: list[np.ndarray], targets: np.ndarray, is_hard: np.ndarray) -> np.ndarray:
    """Take each set that nearly fits into the room which its kinds of row have left for training.

    The hard rows are one kind, and the other rows of each class are one. A few dozen rows that are
    kept back are then about as hard as all the rows are, and give a figure that stands for those.
    """
    _, kinds, sizes = np.unique(
        np.where(is_hard, -1, targets), return_inverse=True, return_counts=True
    )
    room = np.floor(_SHARE_TRAINED * sizes + 0.5).clip(max=sizes - 1)
    n_sets_left = np.bincount(np.concatenate([np.unique(targets[members]) for members in sets]))
    must_be_checked = (n_sets_left > 1) & (np.bincount(targets) >= _SMALLEST_CHECKED_CLASS)

    def priority(members: np.ndarray) -> int:
        """A very large set goes first, since it would not fit after smaller ones."""
        return -len(members) if len(members) > (1 - _SHARE_TRAINED) * len(targets) else 0

    chosen: list[int] = []
    for members in sorted(sets, key=priority):
        own_kinds, counts = np.unique(kinds[members], return_counts=True)
        n_fitting = np.minimum(counts, room[own_kinds].clip(min=0)).sum()
        classes = np.unique(targets[members])
        is_last_of_a_class = (must_be_checked[classes] & (n_sets_left[classes] == 1)).any()
        if n_fitting > _SHARE_TRAINED * len(members) and not is_last_of_a_class:
            chosen += members.tolist()
            room[own_kinds] -= counts
            n_sets_left[classes] -= 1
    return np.array(chosen, int)


def _even_sample(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Thin the largest classes until at most `_MOST_TRAINED` of `rows` are left."""
    ranks = np.empty(len(rows), int)  # of each row within its class
    for places in indices_by_value(targets[rows]).values():
        ranks[places] = np.arange(len(places))
    return rows[ranks.argsort(kind="stable")[:_MOST_TRAINED]]


def split_rows(
    learned: LearnedRows, classes: np.ndarray, hard_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the rows to train on, and of those that are taken apart from them all.

    The first are about four fifths of each class, in whole sets, or a sample of that. They have
    as large a share of the `hard_rows`, which the frozen features get wrong.
    """
    _, targets = np.unique(classes, return_inverse=True)
    with full_precision():
        sets = _sets_of(learned)
    chosen = _chosen_rows(sets, targets, np.isin(np.arange(len(targets)), hard_rows))
    trained = _even_sample(chosen, targets)
    is_trained = np.isin(np.arange(len(targets)), trained)
    apart = [at for members in sets if not is_trained[members].any() for at in members]
    return trained, np.array(apart, int)
