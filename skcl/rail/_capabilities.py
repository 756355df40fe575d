"""What a RAIL adapter can do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skcl._core import Answers, Calibration, Record, full_precision, resolve_device, resolve_dtype
from skcl._linalg import Moments
from skcl._store import (
    NO_ROWS,
    UNDO_STEPS,
    UNDO_STEPS_WITH_NEW_LANDMARKS,
    UNDO_STEPS_WITHOUT_ROWS,
    Capabilities,
    Stage,
    Store,
    capabilities,
)
from skcl.rail._batch import RowFormat
from skcl.rail._ids import KEEP_ROWS
from skcl.rail._settings import folded_part, landmarks_of, same_landmarks
from skcl.rail._snapshots import put_to_sleep, woken
from skcl.rail._state import AdapterState


def score_stage(state: AdapterState) -> Stage:
    """Return the way from features (n_rows, n_features) to scores (n_rows, n_classes)."""
    solution, form = state.solver.solution, state.row_format
    expanded = solution.expansion()
    coefficients = state.finished(solution.coefficients.T.double()).contiguous()
    return lambda x: expanded(form.of_tensor(x)) @ coefficients


def _same_gram(one: Moments, other: Moments) -> bool:
    """Compare values, as a move to another device makes a copy of each tensor."""
    ours, theirs = (
        [tensor for strip in moments.gram for tensor in (strip.diagonal, strip.left)]
        for moments in (one, other)
    )
    if len(ours) != len(theirs):
        return False
    return all(a is b or a.equal(b.to(a.device)) for a, b in zip(ours, theirs, strict=True))


def _holds_more(earlier: AdapterState, now: AdapterState) -> bool:
    """Say whether `earlier` has rows that were dropped since, or sums of its own.

    Two sums double a model's size, and their difference gives away the rows in between.
    """
    if len(earlier.rows.kept) > len(now.rows.kept):
        return True
    if earlier.solver is now.solver:
        return False
    before, after = (folded_part(state.solver.opened()) for state in (earlier, now))
    if before is None or after is None:
        return before is not None
    return not _same_gram(before.moments, after.moments)


class AdapterCapabilities(Capabilities):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        learner = self.learner
        self.method, self.self_tuning = learner._method, hasattr(learner, "retune")
        self.corrects_rows = self.takes_groups = getattr(learner, "prototypes", None) is None
        self.answers_from_rows = hasattr(learner, "kernel") and self.state is not None

    @property
    def state(self) -> AdapterState | None:
        return getattr(self.model, "state_", None)

    def set_state(self, state: AdapterState) -> None:
        self.model.state_ = state

    @property
    def rows(self) -> Store:
        return NO_ROWS if self.state is None else self.state.rows

    @property
    def parts(self) -> Sequence[int] | None:
        return self.learner.parts

    def take_parts(self, parts: Sequence[int] | None) -> None:
        if self.parts is not None and len(self.parts) != len(parts or ()):
            self.learner.part_weights = None  # they were for the former parts
        self.learner.parts = parts

    def describe_rows(self, rows: Store) -> None:
        if self.state is not None and rows is not self.state.rows:
            self.set_state(replace(self.state, rows=rows))

    @property
    def keeps_every_row(self) -> bool:
        return self.state is None or self.state.keeps_every_row

    def require_rows(self, purpose: str) -> None:
        lack = f"{purpose} needs the rows that the model learned, and "
        if self.state is None or not self.state.counts.any():
            raise NotFittedError(f"{lack}it has {'only names' if self.fused else 'none'} so far.")
        if self.state.settings.summarises:
            raise ValueError(f"{lack}it keeps prototypes instead. prototypes=None keeps the rows.")
        if not self.keeps_every_row:
            raise ValueError(f"{lack}it has folded some into sums. {KEEP_ROWS}")

    def require_room(self, n_rows: int, afresh: bool = False) -> None:
        settings, device = self.learner._settings(), resolve_device(self.learner.device)
        none = RowFormat(False, device, resolve_dtype(settings.dtype)).no_rows(1)
        n_held = 0 if self.state is None or afresh else len(self.state.rows.kept)
        settings.require_room(none, n_held, n_rows)

    def settings(self) -> Record:
        return {} if self.state is None else dict(vars(self.state.settings))

    def facts(self) -> Record:
        facts: Record = {}
        if self.state is not None and (tuning := self.state.tuning) is not None:
            known = self.settings()
            chosen = {k: v for k, v in tuning.chosen.params().items() if k in known}
            facts = {"chosen": chosen, "tuned_on_rows": tuning.n_rows}
        if self.state is not None and (landmarks := landmarks_of(self.state.solver)):
            facts["landmarks"] = len(landmarks)
        return facts

    def _calibration(self, state: AdapterState) -> Calibration:
        return state.calibration()

    def left_out_tally(self) -> tuple[int, int]:
        if (state := self.state) is None or not state.counts.any() or state.settings.summarises:
            return 0, 0
        return self._calibration(state).tally

    def regroup(self, groups: Mapping[str, str]) -> None:
        assert self.state is not None
        rows = self.rows.updated({row_id: {"group": name} for row_id, name in groups.items()})
        self.set_state(replace(self.state, rows=rows, saved_calibrations={}))
        if self.self_tuning and self.keeps_every_row:
            self.model.retune()

    def snapshot(self) -> BaseEstimator:
        model, state = self.copy(), self.state
        if state is not None and state.keeps_every_row:
            rail_capabilities(model).set_state(put_to_sleep(state))
        return model

    def undo_steps(self, snapshot: BaseEstimator) -> int:
        now, earlier = self.state, getattr(capabilities(snapshot), "state", None)
        if now is None or earlier is None:
            return UNDO_STEPS
        if not now.settings.keep_rows and _holds_more(earlier, now):
            return 0
        if earlier.counts.any():
            return UNDO_STEPS_WITHOUT_ROWS
        moved = landmarks_of(earlier.solver) and not same_landmarks(earlier.solver, now.solver)
        return UNDO_STEPS_WITH_NEW_LANDMARKS if moved else UNDO_STEPS

    def wake(self, later: BaseEstimator | None) -> None:
        device = resolve_device(self.learner.device)
        known = None if later is None else rail_capabilities(later).state
        if self.state is not None:
            with full_precision():
                self.set_state(woken(self.state.to(device), known and known.to(device)))

    def stages(self) -> list[Stage]:
        state = self.model._state_with_rows()
        return [score_stage(state), partial(Answers, calibration=state.calibration())]


def rail_capabilities(model: object) -> AdapterCapabilities:
    """As `capabilities`, for a model that is known to be an adapter or a fusion."""
    found = capabilities(model)
    assert isinstance(found, AdapterCapabilities)
    return found
