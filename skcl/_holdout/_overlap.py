"""Finding the rows that two sets share, by their features."""

from typing import Any

import numpy as np

from skcl._compute import CPU, to_tensor
from skcl._core import spans, unit_rows
from skcl._linalg import distances, sketch
from skcl._store import Features

_ROWS_AT_ONCE = 4096


def among(X: Any, others: np.ndarray | Features, by_direction: bool) -> np.ndarray:
    """Say for each row of `X` whether it is in `others`, if need be at another length."""

    def sketched(rows: np.ndarray) -> Any:
        x = to_tensor(rows, CPU).flatten(1)
        return sketch(unit_rows(x) if by_direction else x)

    is_there = np.zeros(len(X), bool)
    if not len(X) or not len(others):
        return is_there
    ours = sketched(X)
    for span in spans(len(others), _ROWS_AT_ONCE):
        theirs = sketched(others[span])
        for part in spans(len(ours), _ROWS_AT_ONCE):
            is_there[part] |= distances(ours[part], theirs)[1].any(dim=1).numpy()
    return is_there
