import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel

from skcl import RAILDual, RAILPrimal
from tests.helpers import assert_same_model, blobs, ridge_scores

pytestmark = pytest.mark.usefixtures("small_strips")
TEST = blobs(20, seed=5)[0]


@settings(max_examples=12)
@given(st.data())
def test_any_split_and_order_equals_one_fit(make, data):
    n = data.draw(st.integers(1, 40))
    X = blobs(n, seed=data.draw(st.integers(0, 99)))[0]
    y = np.array(data.draw(st.lists(st.integers(0, 14), min_size=n, max_size=n)))
    weight = st.sampled_from([1, 1, 0, 0.01, 2.5, 40])
    w = np.array([1, *data.draw(st.lists(weight, min_size=n - 1, max_size=n - 1))])
    cuts = sorted(data.draw(st.sets(st.integers(1, n))) - {n})
    model = make()
    for rows in np.split(np.array(data.draw(st.permutations(range(n)))), cuts):
        model.partial_fit(X[rows], y[rows], sample_weight=w[rows])
        between = data.draw(st.sampled_from(["nothing", "pickle", 1, 20]))
        if between == "pickle":
            model = pickle.loads(pickle.dumps(model))
        elif between != "nothing" and model.class_count_.any():
            model.predict(TEST[:between])
    expected = ridge_scores(model, X[w > 0], y[w > 0], TEST, w[w > 0])
    np.testing.assert_allclose(model.decision_function(TEST[:1]), expected[:1], atol=1e-6)
    np.testing.assert_allclose(model.decision_function(TEST), expected, atol=1e-6)
    assert_same_model(model, make().fit(X, y, w), TEST, atol=1e-6)
    np.testing.assert_allclose(model.class_count_, np.bincount(y, w)[model.classes_])


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        RAILDual(),
        RAILDual(kernel="linear", alpha=0.5),
        RAILDual(kernel="poly", degree=2, coef0=0.5, gamma=0.3),
        RAILPrimal(n_components=100),
        RAILPrimal(n_components=20),
        RAILPrimal(n_components=None),
    ],
    ids=repr,
)
def test_fit_equals_scikit_learn(model, normalize):
    X, y = blobs(70, 4)
    model = clone(model).set_params(normalize=normalize).fit(X, y)
    np.testing.assert_allclose(
        model.decision_function(TEST), ridge_scores(model, X, y, TEST), atol=1e-8
    )


def test_callable_kernel_and_coefficients():
    X, y = blobs()
    model = RAILDual(kernel=laplacian_kernel, normalize=False).fit(X[:25], 2 - y[:25])
    model.partial_fit(X[25:], 2 - y[25:])
    A = np.linalg.solve(laplacian_kernel(X) + 1e-3 * np.eye(60), np.eye(3)[2 - y])
    np.testing.assert_allclose(model.dual_coef_, A, atol=1e-8)
    np.testing.assert_array_equal(model.X_fit_, X)
    np.testing.assert_allclose(model.decision_function(TEST), laplacian_kernel(TEST, X) @ A)
    with pytest.raises(ValueError, match="two matrices"):
        RAILDual(kernel=lambda a, b: 1.0).fit(X, y)


def test_primal_layer_and_coefficients():
    X, y = blobs()
    model = RAILPrimal(n_components=500, normalize=False).fit(X, 2 - y)
    assert model.components_.shape == (500, 6)
    assert 0.99 < np.abs(model.components_).max() * 6**0.5 <= 1
    scores = np.maximum(TEST @ model.components_.T, 0) @ model.coef_.T
    np.testing.assert_allclose(scores, ridge_scores(model, X, 2 - y, TEST), atol=1e-8)


def test_duplicate_and_zero_rows(make):
    X, y = blobs(12)
    X, y = np.vstack([X, X[:4], np.zeros(6)]), np.array([*y, 0, 0, 0, 1, 2])
    model = make()
    for row, label in zip(X, y, strict=True):
        model.partial_fit([row], [label])
    np.testing.assert_allclose(model.decision_function(X), ridge_scores(model, X, y, X), atol=1e-8)
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_normalising_survives_extreme_magnitudes(make, scale):
    X, y = blobs()
    assert_same_model(make().fit(X * scale, y), make().fit(X, y), TEST)


def test_float32_is_close_and_fails_with_advice(make):
    X, y = blobs()
    assert_same_model(make(dtype="float32").fit(X, y), make().fit(X, y), TEST, atol=5e-3)
    model = make(dtype="float32", alpha=1e-30)
    with pytest.raises(ValueError, match=r"raise alpha or use dtype=.float64"):
        model.fit(np.tile(X[:2], (30, 1)), y)
    assert not hasattr(model, "classes_")


def test_dual_probabilities_do_not_depend_on_the_split(monkeypatch):
    monkeypatch.setattr("skcl._linalg.solver._CALIBRATION_ROWS", 30)
    X, y = blobs(80, 4, noise=1)
    model = RAILDual().fit(X[50:], y[50:]).partial_fit(X[49::-1], y[49::-1])
    expected = RAILDual().fit(X, y).predict_proba(TEST)
    np.testing.assert_allclose(model.predict_proba(TEST), expected, atol=1e-6)
