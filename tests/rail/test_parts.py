"""Rows of several parts, and choosing their weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skcl import RAILDual, RAILDualCV, RAILFusion, load, save
from skcl.inspection import familiarity, leave_one_out, nearest_examples
from tests.helpers import assert_same_model, blobs, ridge_scores

PARTS = (6, 20)


def two_parts(useful, n=120, seed=0):
    """The second part has a large offset, as inner layers do. Unless `useful`, it is noise."""
    first, y = blobs(n, width=6, noise=2 if useful else 0.8, seed=seed)
    second = blobs(n, width=20, noise=1, seed=seed + 1)[0]
    second = second if useful else np.random.default_rng(seed).normal(size=second.shape)
    return np.hstack([first, 5 + second]), y


@pytest.mark.parametrize("weights", [(0.5, 3), (1, 0)])
def test_updates_equal_ridge_on_the_weighted_parts(make, weights, tmp_path):
    (X, y), test = two_parts(True), two_parts(True, 9, seed=5)[0]
    model = make(parts=PARTS, part_weights=weights).partial_fit(X[:50], y[:50])
    save(model, tmp_path / "model")
    model = load(tmp_path / "model").partial_fit(X[50:], y[50:]).forget(X[:4], y[:4])
    expected = ridge_scores(model, X[4:], y[4:], test)
    np.testing.assert_allclose(model.decision_function(test), expected, atol=1e-7)


@pytest.mark.parametrize("n_landmarks", [None, 30])
@pytest.mark.parametrize("useful", [True, False])
def test_weights_are_chosen_and_the_model_is_exact_at_them(useful, n_landmarks, tmp_path):
    (X, y), (test, truth) = two_parts(useful), two_parts(useful, 300, seed=5)
    model = RAILDualCV(parts=PARTS, n_landmarks=n_landmarks)
    for rows in np.array_split(np.arange(120), 5):
        save(model.partial_fit(X[rows], y[rows]), tmp_path / "model")
        model = load(tmp_path / "model")
    assert model.part_weights is None
    assert_same_model(model.retune(), clone(model).fit(X[::-1], y[::-1]), test, atol=1e-6)
    assert model.part_weights_ in pd.DataFrame(model.cv_results_)["param_part_weights"].tolist()
    assert (model.part_weights_[1] > 0) == useful
    alone = RAILDualCV(n_landmarks=n_landmarks).fit(X[:, :6], y).score(test[:, :6], truth)
    assert model.score(test, truth) >= alone + (0.1 if useful else -0.02)
    if n_landmarks is None:
        chosen = {k: getattr(model, f"{k}_") for k in ("alpha", "gamma", "balance", "part_weights")}
        assert_same_model(model, RAILDual(parts=PARTS, **chosen).fit(X, y), test)


def test_weights_can_be_fixed_and_freed_and_tuned_models_merge():
    X, y = two_parts(True)
    model = RAILDualCV(parts=PARTS).fit(X[:10], y[:10])
    model.merge(RAILDualCV(parts=PARTS).fit(X[10:], y[10:]))
    assert_same_model(model, fresh := RAILDualCV(parts=PARTS).fit(X, y), X)
    assert model.refit(part_weights=(1, 0)).part_weights_ == (1, 0)
    assert_same_model(model.refit(part_weights=None), fresh, X)
    assert_same_model(model.refit(parts=None), RAILDualCV().fit(X, y), X)


def test_names_and_neighbours_go_by_the_first_part_alone():
    X, y = two_parts(True)
    names = dict(enumerate(np.random.default_rng(1).normal(size=(4, 6))))
    model = RAILFusion(RAILDual(parts=PARTS, part_weights=(1, 0)), names)
    plain = RAILFusion(RAILDual(), names)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X[:, :6]))
    model.fit(X[9:], y[9:]), plain.fit(X[9:, :6], y[9:])
    np.testing.assert_allclose(leave_one_out(model).scores, leave_one_out(plain).scores, atol=1e-8)
    np.testing.assert_allclose(familiarity(model, X[:9]), familiarity(plain, X[:9, :6]), atol=1e-6)
    model.refit(part_weights=(1, 9))
    nearest, expected = nearest_examples(model, X[:9]), nearest_examples(plain, X[:9, :6])
    np.testing.assert_allclose(nearest.similarity, expected.similarity)
    assert model.score(X[:9], y[:9]) > plain.score(X[:9, :6], y[:9])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"parts": (6, 19)}, "parts add up to 25"),
        ({"parts": PARTS, "part_weights": [1]}, "each of the 2 parts"),
        ({"parts": PARTS, "part_weights": (0, 1)}, "first must be positive"),
        ({"parts": PARTS, "part_weights": (1, -1)}, "part_weights"),
        ({"part_weights": (1, 1)}, "needs parts"),
        ({"parts": PARTS, "prototypes": "kmeans"}, "exclude parts"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        RAILDual(**params).fit(*two_parts(True))


def test_the_weight_chosen_for_a_single_part_goes_with_that_part():
    X, y = blobs()
    model = RAILDualCV(parts=[X.shape[1]]).fit(X, y).refit(parts=None)
    assert_same_model(model, RAILDualCV().fit(X, y), X)
