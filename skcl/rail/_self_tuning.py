"""What the classifiers that choose their own settings have in common."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from skcl._core import check_ordered
from skcl.rail._choosing import TYPICAL, check_candidates
from skcl.rail._learner import Learner, StateT
from skcl.rail._search import Candidate, Grid, Tuning


class SelfTuning(Learner[StateT]):
    """Its parameters list candidates, and its state has the ones that it chose."""

    _tuned_names: ClassVar[tuple[str, ...]]  # those that ``cv_results_`` shows
    _may_differ = ("n_landmarks", *Candidate._fields)

    alphas: Sequence[float] | None
    balances: Sequence[float]

    @property
    def _tuning(self) -> Tuning:
        return cast(Tuning, self.state_.tuning)

    @property
    def alpha_(self) -> float:
        """The ridge penalty in use."""
        return self._tuning.chosen.alpha

    @property
    def cv_results_(self) -> dict[str, np.ndarray]:
        """The candidates of the last tuning, as columns for a data frame."""
        return self._tuning.results(self._tuned_names)

    def _settings_at(self, candidate: Candidate) -> Any:
        params = self.get_params(deep=False)
        n_parts = 0 if params["parts"] is None else np.size(params["parts"])
        if len(candidate.part_weights or ()) != n_parts:  # those of other parts
            candidate = candidate._replace(part_weights=None)
        return self._state_type.settings_type.of(params | candidate.params())

    def _settings(self) -> Any:
        return self._settings_at(self._tuning.chosen if hasattr(self, "state_") else TYPICAL)

    def _given_grid(self) -> Grid:
        gammas = check_candidates("gammas", getattr(self, "gammas", None))
        balances = check_candidates("balances", self.balances, 1) or [TYPICAL.balance]
        return Grid(
            check_candidates("alphas", self.alphas),
            gammas,
            [0.0] if check_ordered(self.ordered) else balances,
        )

    def retune(self) -> Self:
        """Choose the settings again now, and so become the model that a fresh fit would give.

        Returns
        -------
        self : object
            The model. One that has dropped rows, as only a primal does, refuses.
        """
        self._state_to_update()
        return self.refit()
