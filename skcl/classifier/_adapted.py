"""Giving a model's rows the columns of an adapted part, and taking those away again."""

from dataclasses import replace

import numpy as np

from skcl._core import Part
from skcl._holdout import give_holdout
from skcl._store import Row, Store, columns_of
from skcl.classifier._state import ModelState
from skcl.embedding import Adaptation
from skcl.rail import adapter_of, with_other_features

FEWEST_CHECKS = 8  # rows by which an adapted part can be judged
NEEDS_ITS_ROWS = "An adapted model must keep its rows, or it could not forget an image."
_SAME_WEIGHT = 1.0  # of a part, if the head is given no weights


def _rebuilt(
    old: ModelState,
    new: ModelState,
    params: dict[str, object],
    features: np.ndarray,
    holdout_features: np.ndarray,
) -> ModelState:
    """Give `new` a head that has learned the rows of `old` with other `features`."""
    rows = [row._replace(trained_encoder=row.digest in new.trained_on) for row in old.rows]
    store = Store.of(features, **columns_of(rows))
    head = with_other_features(old.head, store, features.shape[1], **params)
    if old.holdout is not None:
        give_holdout(head, replace(old.holdout, inputs=Part(holdout_features)))
    return new.with_head(head)


def _features_in(state: ModelState) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of the rows and of the holdout. Without one, those have no rows."""
    features, holdout = state.rows.features(state.head.n_features_in_), state.holdout
    return features, features[:0].copy() if holdout is None else np.asarray(holdout.inputs.value)


def on_frozen_features(state: ModelState) -> ModelState:
    """Return the model of the same rows on the frozen encoder. That needs no image or encoder."""
    if state.adaptation is None:
        return state
    adapter = adapter_of(state.head)
    *parts, _ = adapter.parts
    weights = None if adapter.part_weights is None else tuple(adapter.part_weights[:-1])
    params: dict[str, object] = {"parts": tuple(parts), "part_weights": weights}
    if len(parts) == 1:
        params = {"parts": None, "part_weights": None}

    features, of_holdout = _features_in(state)
    n_frozen = sum(parts)
    of_holdout = of_holdout[:, :n_frozen].copy()
    frozen = replace(state.with_adaptation(None), fingerprint=state.adaptation.frozen_encoder)
    return _rebuilt(state, frozen, params, features[:, :n_frozen], of_holdout)


def rows_apart_from_training(rows: Store) -> list[Row]:
    """Return the rows that neither trained the encoder nor have a group that did."""
    groups = {row.group for row in rows.having("trained_encoder", [True])} - {None}
    return [row for row in rows.having("trained_encoder", [False]) if row.group not in groups]


def has_stale_adaptation(state: ModelState) -> bool:
    """Say whether an image that trained the part is gone, or too few are left to judge it by."""
    if state.adaptation is None:
        return False
    has_its_images = state.trained_on.issubset(state.rows.column("digest"))
    return not has_its_images or len(rows_apart_from_training(state.rows)) < FEWEST_CHECKS


def without_stale_adaptation(state: ModelState) -> ModelState:
    return on_frozen_features(state) if has_stale_adaptation(state) else state


def with_adapted_columns(
    frozen: ModelState, adaptation: Adaptation, columns: np.ndarray, weight: float | None
) -> ModelState:
    """Return the model with an adapted part. `columns` are for its rows, and then its holdout.

    Without a `weight`, the head chooses one.
    """
    adapter = adapter_of(frozen.head)
    features, of_holdout = _features_in(frozen)
    parts = tuple(adapter.parts or [features.shape[1]])
    params: dict[str, object] = {"parts": (*parts, columns.shape[1])}
    if weight is not None:
        weights = (
            [_SAME_WEIGHT] * len(parts) if adapter.part_weights is None else adapter.part_weights
        )
        params["part_weights"] = (*weights, weight)

    for_rows, for_holdout = np.split(columns, [len(features)])
    features, of_holdout = np.hstack([features, for_rows]), np.hstack([of_holdout, for_holdout])
    adapted = replace(frozen.with_adaptation(adaptation), fingerprint=None)
    return _rebuilt(frozen, adapted, params, features, of_holdout).tied_to_encoder()
