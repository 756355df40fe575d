"""From a sample of rows to a model's settings: the candidates at the rows' scale, and a search."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from torch import Tensor

from skcl._core import check_number
from skcl._linalg import Rows, Solver
from skcl.rail._batch import Batch
from skcl.rail._parts import PartSearch, Weights, adapted_weights
from skcl.rail._search import Candidate, Grid, Trial, Tuning, with_adapted_part
from skcl.rail._settings import Settings
from skcl.runtime import weighted

# For a kernel whose diagonal is 1, and for rows of unit length. Other scales multiply them.
_ALPHAS = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_GAMMAS = tuple(2.0**power for power in range(-4, 4))
TYPICAL = Candidate(alpha=0.03, gamma=0.5, balance=0.5)
UNTUNED = Tuning(TYPICAL)


def check_candidates(
    name: str, values: Sequence[float] | None, high: float = np.inf
) -> list[float]:
    """Check a parameter that lists candidates. None gives none."""
    if values is None:
        return []
    if np.size(values) == 0:
        raise ValueError(f"{name} must have at least one value.")
    strict = name != "balances"
    return sorted(
        {check_number(name, v, 0, high, strict=strict) for v in np.ravel(values).tolist()}
    )


def _scale(values: Tensor, weights: Tensor) -> float:
    """Return the power of two that is nearest to a weighted mean."""
    mean = float(values.double() @ weights / weights.sum())
    return 2.0 ** round(np.log2(mean)) if mean > 0 else 1.0


def tune(
    sample: Batch,
    trial_on: Callable[[Batch, Rows], Trial | None],
    settings: Settings,
    solver: Solver,
    given: Grid,
    *,
    chooses_weights: bool,
    former: Tuning,
    n_rows: int,
) -> Tuning:
    """Choose settings on a `sample` of `n_rows` rows, starting from the `former` choice if any.

    `settings` and the empty `solver` give the kernel. Where `given` has no candidates, the usual
    ones are tried.
    """
    rows = sample.rows()
    chooses_weights = chooses_weights and settings.parts is not None
    parts = rows.x.split(list(settings.parts or ()), dim=1) if chooses_weights else (rows.x,)

    @lru_cache(3)
    def gram_at(gamma: float, weights: Weights | None) -> Tensor:
        x = rows.x if weights is None else weighted(parts[: len(weights)], weights)
        return settings.gram(solver, x, gamma, rough=True)

    length = _scale(parts[0].double().square().sum(dim=1), rows.weights)
    gamma = TYPICAL.gamma / length
    gammas = given.gammas or [g / length for g in _GAMMAS]
    if not settings.uses_gamma:
        gammas = [gamma]
    is_rbf = getattr(settings, "kernel", None) == "rbf"
    size = 1.0 if is_rbf else _scale(gram_at(gamma, None).diagonal(), rows.weights)
    grid = Grid(given.alphas or [a * size for a in _ALPHAS], gammas, given.balances)
    start = Candidate(TYPICAL.alpha * size, gamma, TYPICAL.balance)
    if former.tried:
        start = former.chosen

    trial = trial_on(sample, rows)
    if not chooses_weights:
        return grid.search(trial, gram_at, start, n_rows)
    if sample.trained is None:
        return grid.search(trial, gram_at, start, n_rows, PartSearch(parts))
    # Every row can judge the frozen parts, so those are tuned as if there were no other.
    of_every_row = trial_on(replace(sample, trained=None), rows)
    frozen = grid.search(of_every_row, gram_at, start, n_rows, PartSearch(parts[:-1]))
    return with_adapted_part(frozen, trial, gram_at, adapted_weights(parts[0], parts[-1]))
