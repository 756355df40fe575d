"""What other packages may ask of a RAIL model, beyond the methods of `Head`.

A function that takes a `head` takes any estimator, and has a neutral answer if that is not RAIL.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from skcl._compute import Columns, full_precision, resolve_device
from skcl._core import NO_TAGS, Label, Labels, Record, TagSet, check_ordered, to_numpy
from skcl._holdout import CalibratedClassifier
from skcl._store import Store
from skcl.rail._adapter import RAILAdapter
from skcl.rail._dual import DualAdapter, RAILDual
from skcl.rail._fusion import RAILFusion
from skcl.rail._head import RAILHead, any_state_of
from skcl.rail._landmarks import are_due, new_solver
from skcl.rail._learner import Learner
from skcl.rail._multilabel import RAILMultiLabel
from skcl.rail._parts import Weights
from skcl.rail._settings import DualSettings
from skcl.rail._state import AdapterState
from skcl.rail._tag_state import TagState
from skcl.rail._updates import solved
from skcl.runtime import LeftOutFit, Scaling, without_lone_groups


def adapter_of(head: object) -> Any:
    """Return the estimator inside a fusion, or else `head` itself."""
    return head._adapter() if isinstance(head, RAILHead) else head


def has_learned(head: object) -> bool:
    """Say whether one of skcl's classifiers has had an update, even if it has no rows now."""
    return isinstance(head, CalibratedClassifier) and hasattr(head, "state_")


def corrects_rows(head: object) -> bool:
    """Say whether it can forget or relabel one row exactly, and so also leave out groups."""
    return isinstance(head, RAILHead) and getattr(adapter_of(head), "prototypes", None) is None


def answers_from_rows(head: object) -> bool:
    """Say whether its predictions need the rows' features, so that an export has them."""
    return isinstance(adapter_of(head), DualAdapter | RAILMultiLabel) and has_learned(head)


def settings_in_use(head: object) -> Record:
    """Return the settings that it has learned with, whether they were given or chosen."""
    state = any_state_of(head)
    return {} if state is None else dict(vars(state.settings))


def order_of(head: object) -> bool | tuple[Label, ...]:
    """Return its parameter ``ordered``, checked. It is False unless its classes are grades."""
    return check_ordered(getattr(adapter_of(head), "ordered", False))


def tuning_facts(head: object) -> Record:
    """Return what ``skcl info`` says of RAIL alone: what it chose, its landmarks and its fusion."""
    facts: Record = {}
    state = any_state_of(head)
    if state is not None and state.tuning is not None:
        in_use, chosen = vars(state.settings), state.tuning.chosen.params()
        if isinstance(state, TagState):
            del chosen["balance"]
        facts["chosen"] = {name: value for name, value in chosen.items() if name in in_use}
        facts["tuned_on_rows"] = state.tuning.n_rows
    if state is not None and state.n_landmarks:
        facts["landmarks"] = state.n_landmarks
    if isinstance(head, RAILFusion):
        facts["adapter_weight"] = head.adapter_weight
    return facts


def learned_tags(head: object) -> list[Label]:
    """Return the tags that it has seen both present and absent, and so can answer with."""
    state = any_state_of(head)
    return state.tags.values[state.is_learned].tolist() if isinstance(state, TagState) else []


def left_out_tally(head: Any) -> tuple[int, int]:
    """Return how many of the left-out rows that it calibrates by are right, and their number."""
    state = any_state_of(head)
    if state is None or not state.has_rows or state.settings.summarises or not len(head.classes_):
        return 0, 0
    return head._own_calibration().tally


def require_room(head: Any, n_rows: int) -> None:
    """Raise MemoryError if it could not learn `n_rows` more rows."""
    adapter = adapter_of(head)
    if isinstance(adapter, DualAdapter | RAILMultiLabel):  # a primal's memory is bounded
        n_held = len(head.learned_rows().kept)
        settings: DualSettings = adapter._settings()
        settings.require_room(resolve_device(adapter.device), n_held, n_rows)


def take_parts(head: object, parts: Sequence[int] | None) -> None:
    """Before it learns, tell it the widths of the kinds of feature in its input."""
    adapter = adapter_of(head)
    if isinstance(adapter, Learner):
        if adapter.parts is not None and len(adapter.parts) != len(parts or ()):
            adapter.part_weights = None  # they were for the former parts
        adapter.parts = parts


def final_columns(head: object) -> slice:
    """Return the columns of its input by which images and class names are compared."""
    parts = head._adapter().parts if isinstance(head, RAILHead) else None
    return slice(None if parts is None else parts[0])


def regroup(head: Any, groups: Mapping[str, str]) -> None:
    """Put the rows with some ids into other groups. A model that tunes itself does so again."""
    state = any_state_of(head)
    if state is None:
        return
    rows = state.rows.updated({row_id: {"group": name} for row_id, name in groups.items()})
    if isinstance(state, TagState):
        head._take_state(replace(state, rows=rows, saved_calibration=None))
    else:
        head._take_state(replace(state, rows=rows, saved_calibrations={}))
    if hasattr(adapter_of(head), "retune") and head.keeps_rows():
        head.retune()


def scaling_of(head: Any) -> Scaling:
    """Return what it does to rows before it compares them."""
    return head._learned_state().settings.scaling


@full_precision()
def left_out_fit(adapter: RAILAdapter) -> LeftOutFit:
    state = adapter._state_with_rows()
    sample = state.left_out_sample
    scores, columns = state.left_out_scores(sample), state.columns_of(sample.rows.targets)
    places = to_numpy(sample.index) if state.grouped else None
    x, scores, columns = map(to_numpy, (sample.rows.x, scores, columns))
    return LeftOutFit(state.ridge(), x, scores, columns, places)


def _on_single_rows(state: AdapterState) -> AdapterState:
    """Solve on a third as many landmarks, each a single row, so that none betrays a label."""
    settings = cast(DualSettings, state.settings)
    fewer = max(1, settings.most_landmarks(len(state.labels)) // 3)
    state = replace(state, settings=replace(settings, n_landmarks=fewer))
    solver = new_solver(state, spared=np.ones(len(state.rows), bool))
    return state.next(settings.learn(solver, state.batch_of(state.rows)), state.rows)


def _as_judged(state: AdapterState | TagState, rows: Store) -> tuple[Store, Weights | None]:
    """Return `rows` each counting once, and weights of the parts with none for an adapted one."""
    weights = zip(rows.column("id"), rows.column("weight"), strict=True)
    rows = rows.updated({row_id: {"weight": 1.0} for row_id, weight in weights if weight != 1})
    part_weights = state.settings.part_weights
    if part_weights is None or not state.rows.has_any("trained_encoder"):
        return rows, part_weights
    trained = rows.having("trained_encoder", [True])
    rows = rows.updated({row.id: {"trained_encoder": False} for row in trained})
    return rows, (*part_weights[:-1], 0.0)


def tags_on_rows_of(classifier: RAILMultiLabel, alpha: float, gamma: float) -> RAILMultiLabel:
    """As `dual_on_rows_of`, with the rows' tags."""
    state = classifier.state_
    rows, part_weights = _as_judged(state, state.rows)
    model = RAILMultiLabel(
        alphas=[alpha],
        gammas=[gamma],
        parts=state.settings.parts,
        part_weights=part_weights,
        n_landmarks="auto",
        device=classifier.device,
    )
    model.state_ = model._learned_anew(replace(state, rows=rows))
    return model


def dual_on_rows_of(
    classifier: BaseEstimator, rows: Store, dual: RAILDual, rough: bool
) -> RAILDual:
    """Fit `dual` on some `rows` of `classifier`, each counting once. The two share the features.

    A class that rests on one group has its rows left out one by one. An adapted part is not used,
    so that the rows which trained it can be judged too. Rows with tags are all of one class.
    If it needs landmarks, a `rough` one is less accurate, and far quicker to leave rows out of.
    """
    state = any_state_of(classifier)
    assert state is not None
    if isinstance(state, TagState):
        rows, labels = rows.with_tags_changed(lambda tags: TagSet()), Labels(np.array([NO_TAGS]))
    else:
        labels = state.labels
    rows, part_weights = _as_judged(state, without_lone_groups(rows))
    dual.set_params(parts=state.settings.parts, part_weights=part_weights)
    empty = dual._new_state(Columns(state.columns.count))
    unsolved = replace(empty, labels=labels, rows=rows)
    with full_precision():
        dual.state_ = _on_single_rows(unsolved) if rough and are_due(unsolved) else solved(unsolved)
    return dual


def learn_rows_of(old: Any, new: Any) -> None:
    """Let the unfitted classifier `new` learn the rows of `old`, with all that is known of them."""
    old.require_rows("Changing the method")
    state = any_state_of(old)
    assert state is not None
    new._adapter().set_params(normalize=state.settings.normalize, dtype=state.settings.dtype)
    new._take_state(clone(new._adapter())._learned_anew(state))


def with_other_features(old: Any, rows: Store, n_features: int, **params: object) -> Any:
    """Return a classifier like `old` that has learned its `rows` with other features and parts."""
    state, new = any_state_of(old), clone(old)
    assert state is not None
    adapter = clone(new._adapter().set_params(**params))
    new._take_state(adapter._learned_anew(replace(state, rows=rows, columns=Columns(n_features))))
    return new
