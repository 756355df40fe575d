"""What a RAIL model can do."""

# mypy: allow-untyped-defs

import copy
from typing import Any

from skcl._store import Capabilities
from skcl.rail import _access, _snapshots
from skcl.rail._head import RAILHead


class AdapterCapabilities(Capabilities):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        learner = self.learner
        self.fused = learner is not model
        self.method, self.self_tuning = learner._method, hasattr(learner, "retune")
        self.corrects_rows = self.takes_groups = _access.corrects_rows(model)
        self.answers_from_rows = _access.answers_from_rows(model)

    learner = property(lambda self: _access.adapter_of(self.model))
    state = property(lambda self: self.model._learned_state())
    rows = property(lambda self: self.model.learned_rows())
    parts = property(lambda self: self.learner.parts)
    keeps_every_row = property(lambda self: self.model.keeps_rows())

    def take_parts(self, parts):
        _access.take_parts(self.model, parts)

    def describe_rows(self, rows):
        self.model.describe_rows(rows)

    def require_rows(self, purpose):
        self.model.require_rows(purpose)

    def require_room(self, n_rows, afresh=False):
        _access.require_room(self.model, n_rows, afresh)

    def settings(self):
        return _access.settings_in_use(self.model)

    def facts(self):
        return _access.tuning_facts(self.model)

    def left_out_tally(self):
        return _access.left_out_tally(self.model)

    def regroup(self, groups):
        _access.regroup(self.model, groups)

    def copy(self):
        return copy.copy(self.model)

    def snapshot(self):
        return _snapshots.snapshot(self.model)

    def undo_steps(self, snapshot):
        return _snapshots.undo_steps(snapshot, self.model)

    def wake(self, later):
        vars(self.model).update(vars(_snapshots.woken(self.model, later)))

    def stages(self):
        return self.model.export_stages()


RAILHead.__skcl_capabilities__ = lambda self: AdapterCapabilities(self)
