import copy

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.base import clone

from skcl import RAILDual, RAILPrimal
from skcl._compute import Prior, fit_calibration
from skcl._linalg.kernel_ridge import KernelRidge
from skcl.metrics import expected_calibration_error
from skcl.rail import tune_first_domain
from skcl.runtime import tempered
from tests.helpers import blobs, ridge_scores


def left_out(model, X, y, w=None):
    """Refit without each row and its copies."""
    w = np.ones(len(X)) if w is None else w
    others = [(row != X).any(axis=1) for row in X]
    return np.vstack(
        [ridge_scores(model, X[o], y[o], [r], w[o]) for r, o in zip(X, others, strict=True)]
    )


@pytest.mark.usefixtures("small_strips")
def test_leave_one_out_equals_refitting(make):
    X, y = blobs(24, noise=1)
    X, y = np.vstack([X, X[:3]]), np.array([*y, 0, 1, 0])
    w = np.random.default_rng(0).uniform(0.5, 3, 27)
    model = make().fit(X, y, w)
    expected, solver = left_out(model, X, y, w), model.state_.solver
    if len(solver.weights):
        rows, scores = solver.left_out_sample.rows, solver.left_out_sample.scores
        index = [np.flatnonzero(w == weight)[0] for weight in rows.weights.tolist()]
        np.testing.assert_allclose(scores.cpu(), expected[index], atol=1e-7)
    else:
        margin, correct, weights = solver.past_outcomes.cpu().numpy().T
        index = [np.flatnonzero(w == weight)[0] for weight in weights]
        np.testing.assert_allclose(margin, np.diff(np.sort(expected))[index, -1], atol=1e-7)
        np.testing.assert_array_equal(correct, (expected.argmax(axis=1) == y)[index])
    assert len(index) == 27


def test_probabilities_do_not_depend_on_when_they_were_last_asked_for(
    make, small_strips, monkeypatch
):
    """What calibrating found is carried through small updates, also into two copies of a model."""
    monkeypatch.setattr("skcl._linalg.solver._CALIBRATION_ROWS", 16)
    X, y = blobs(60, noise=1.5)
    asked, fresh = make().fit(X[:40], y[:40]), make().fit(X[:40], y[:40])
    for rows in ([40], [41, 42, 43], [44], [45], [46, 47]):
        asked.predict_proba(X)
        copy.copy(asked).partial_fit(X[-2:], y[-2:]).predict_proba(X)
        for model in (asked, fresh):
            model.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(asked.predict_proba(X), fresh.predict_proba(X), atol=1e-7)


def test_rounding_does_not_set_tied_classes_apart():
    scores = torch.tensor([[0.3, 0.3 + 7e-16, 0.3 + 5e-16]], dtype=torch.float64)
    np.testing.assert_allclose(tempered(scores, torch.zeros(1, 1)), [[1 / 3] * 3], atol=1e-5)


def test_calibration_recovers_a_known_law():
    random = np.random.default_rng(0)
    margin = random.uniform(0, 0.3, 50_000)
    correct = random.random(50_000) < expit(20 * margin - 1)
    fitted = fit_calibration(
        torch.tensor(np.column_stack([margin, correct, margin**0])), 9, Prior(8)
    )
    assert (fitted.slope, fitted.offset) == pytest.approx((20, -1), rel=0.05)
    scores = random.normal(0, 0.1, (200, 300))
    top = fitted.probabilities(torch.tensor(scores)).amax(dim=1)
    wanted = expit(fitted.slope * np.diff(np.sort(scores))[:, -1] + fitted.offset)
    np.testing.assert_allclose(top, wanted, atol=1e-6)


@pytest.mark.parametrize(("classes", "copies"), [(2, 1), (12, 3)])
def test_probabilities_are_calibrated(make, classes, copies):
    X, y = blobs(1200, classes, 20, noise=2.5)
    model = make().fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    test, truth = blobs(6000, classes, 20, seed=1, noise=2.5)
    assert expected_calibration_error(truth, model.predict_proba(test), model.classes_) < 0.05


def test_predicting_labels_does_no_calibration(monkeypatch):
    monkeypatch.delattr(KernelRidge, "residuals_and_slack")
    X, y = blobs()
    assert RAILDual().fit(X, y).partial_fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("model", [RAILDual(), RAILPrimal(n_components=30)], ids=repr)
def test_tuning_equals_refitting(model):
    X, y = blobs(21, noise=1)
    alphas, gammas = [1e-3, 0.1, 3], [0.05, 2]
    result = tune_first_domain(model, X, y, alphas=alphas, gammas=gammas)
    grids = [{"gamma": g} for g in gammas] if isinstance(model, RAILDual) else [{}]
    settings = [grid | {"alpha": alpha} for grid in grids for alpha in alphas]
    scores = [left_out(clone(model).set_params(**s).fit(X, y), X, y) for s in settings]
    errors = [((s - np.eye(3)[y]) ** 2).sum(axis=1).mean() for s in scores]
    np.testing.assert_allclose(result.errors.ravel(), errors, rtol=1e-6)
    assert result.best_params == settings[np.argmin(errors)]
    assert result.best_estimator.alpha == result.best_params["alpha"]
