"""A model on landmarks equals a direct solve on them, whatever has happened to it."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity, pairwise_kernels
from sklearn.preprocessing import normalize

from skcl import RAILDual, RAILDualCV, RAILFusion, inspection, load, save
from skcl._linalg import nystroem
from skcl._similarity import _duplicates, _rows
from skcl.rail import _landmarks, _left_out, _search, _settings
from tests.helpers import assert_same_model, blobs, ridge_scores

pytestmark = pytest.mark.usefixtures("small_strips")
TEST = blobs(20, seed=5)[0]


def direct_scores(model, X, y, test, weights=None, Z=None):
    """Least squares on K_nm stacked over the root of alpha K_mm, which squares nothing."""
    params = model.get_params()
    if hasattr(model, "retune"):
        params |= {k: getattr(model, f"{k}_") for k in ("alpha", "gamma", "balance")}
    Z = model.landmarks_ if Z is None else Z
    weights = np.ones(len(X)) if weights is None else np.asarray(weights)

    def kernel(rows):
        return pairwise_kernels(rows, Z, params["kernel"], filter_params=True, **{
            k: params[k] for k in ("gamma", "degree", "coef0")
        })  # fmt: skip

    targets, root = (np.asarray(y)[:, None] == model.classes_) * 1.0, np.sqrt(weights)[:, None]
    left = np.vstack([root * kernel(normalize(X)), sqrtm(params["alpha"] * kernel(Z)).real])
    right = np.vstack([root * targets, np.zeros((len(Z), targets.shape[1]))])
    scores = kernel(normalize(test)) @ np.linalg.lstsq(left, right, rcond=1e-7)[0]
    sizes = weights @ targets
    scores *= (sizes / sizes.mean()) ** -params["balance"]
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_one_fit_equals_a_direct_solve(kernel, dtype, device):
    """Twenty landmarks of six columns are dependent under the linear kernel."""
    (X, y), weights = blobs(150, 4), np.linspace(0.2, 3, 150)
    model = RAILDual(kernel=kernel, n_landmarks=20, dtype=dtype, device=device).fit(X, y, weights)
    assert model.landmarks_.shape == (20, 6)
    assert model.dual_coef_.shape == (20, 4)
    expected = direct_scores(model, X, y, TEST, weights)
    np.testing.assert_allclose(model.decision_function(TEST), expected, atol=1e-5)


def test_up_to_that_many_rows_it_is_the_dual():
    X, y = blobs(30)
    model = RAILDual(n_landmarks=30).fit(X, y)
    np.testing.assert_allclose(model.landmarks_, normalize(X))
    np.testing.assert_allclose(model.decision_function(TEST), ridge_scores(model, X, y, TEST))


def test_landmarks_are_shared_evenly_and_are_the_centres_of_clear_clusters(monkeypatch):
    monkeypatch.setattr(nystroem, "_MOST_SPARED", 0)
    corners = np.eye(6)
    X = np.repeat(corners, [30, 30, 30, 30, 30, 1], axis=0)
    X += np.random.default_rng(0).normal(0, 0.01, X.shape)
    y = np.repeat(list("abcdef"), [30, 30, 30, 30, 30, 1])
    means = [normalize(X)[y == label].mean(axis=0) for label in "abcdef"]
    np.testing.assert_allclose(RAILDual(n_landmarks=6).fit(X, y).landmarks_, means)
    homes = RAILDual(n_landmarks=18).fit(X, y).landmarks_.argmax(axis=1)
    assert np.bincount(homes).tolist() == [4, 4, 3, 3, 3, 1]


@settings(max_examples=20)
@given(st.data())
def test_any_life_equals_a_direct_solve_and_keeps_nothing_forgotten(
    small_auto, device, tmp_path, monkeypatch, data
):
    """Each row has a column of its own, which shows any landmark that it went into."""
    monkeypatch.setattr(nystroem, "_PROBE_ROWS", 20)
    size, kind = 240, data.draw(st.sampled_from(["few", "many", "auto"]))
    X = np.hstack([blobs(size, 5)[0], 0.3 * np.eye(size)])
    test, most = np.hstack([TEST, np.zeros((20, size))]), {"few": 3, "many": 14, "auto": 60}[kind]
    model = RAILDual(n_landmarks=most, gamma=1.0, alpha=0.05, device=device)
    if kind == "auto":
        model = RAILDualCV(n_landmarks="auto", alphas=[0.03, 0.3], gammas=[1, 2], device=device)
    rows, unused, labels = {}, list(range(size)), st.sampled_from("abcdef")

    def learn(model, count):
        new = [unused.pop() for _ in range(min(count, len(unused)))]
        choices = data.draw(st.lists(labels, min_size=1, max_size=4))
        rows.update({i: [choices[i % len(choices)], (1, 1, 0.5, 3)[i % 4]] for i in new})
        y, weights = zip(*(rows[i] for i in new), strict=True)
        return model.partial_fit(X[new], y, sample_weight=weights, ids=list(map(str, new)))

    learn(model, data.draw(st.sampled_from([10, 40, 70])))
    actions = ["learn", "learn", "forget", "class", "relabel", "rename", "merge", "refit", "save"]
    for action in data.draw(st.lists(st.sampled_from(actions), min_size=3, max_size=8)):
        some = sorted(rows)[:: data.draw(st.sampled_from([2, 7, 99]))][: len(rows) - 1]
        label, known = data.draw(labels), model.classes_.tolist()
        if action == "learn" and unused:
            learn(model, data.draw(st.sampled_from([1, 3, 12, 50])))
        elif action == "merge" and unused:
            other = data.draw(st.sampled_from([clone, copy.copy]))(model)
            model.merge(learn(other, data.draw(st.sampled_from([2, 65]))))
        elif action == "forget":
            model.forget_ids(list(map(str, some)))
            rows = {i: row for i, row in rows.items() if i not in some}
        elif action == "class" and len(known) > 1:
            model.forget_classes(known[:1])
            rows = {i: row for i, row in rows.items() if row[0] != known[0]}
        elif action == "relabel" and some:
            model.relabel(list(map(str, some)), [label] * len(some))
            rows.update({i: [label, rows[i][1]] for i in some})
        elif action == "rename":
            model.rename_classes({known[0]: label})
            rows = {i: [label if old == known[0] else old, w] for i, (old, w) in rows.items()}
        elif action == "refit":
            name = data.draw(st.sampled_from(["alpha", "gamma"]))
            model.retune() if kind == "auto" else model.refit(**{name: 0.5})
        elif action == "save":
            save(model, tmp_path / "m.skcl", compact=data.draw(st.booleans()))
            loaded = pickle.loads(pickle.dumps(load(tmp_path / "m.skcl", device)))
            np.testing.assert_allclose(loaded.predict_proba(test), model.predict_proba(test))
            model = loaded

        (y, weights), held = zip(*rows.values(), strict=True), list(rows)
        assert sorted(map(int, model.ids_)) == sorted(held)
        assert len(model.landmarks_) <= most
        expected = direct_scores(model, X[held], y, test, weights)
        np.testing.assert_allclose(model.decision_function(test), expected, atol=1e-6)
        gone = np.setdiff1d(np.arange(size), held) + 6
        assert not model.landmarks_[:, gone].any()
        if probe := getattr(model.state_.solver.opened(), "probe", None):
            numbers = probe.x[:, 6:].argmax(dim=1).tolist()
            probe_labels = model.state_.labels.values[probe.targets.tolist()].tolist()
            assert probe_labels == [rows[i][0] for i in numbers]


def test_a_new_class_gets_landmarks_within_the_limit_and_small_updates_keep_them():
    X, y = load_digits(return_X_y=True)
    model = RAILDual(n_landmarks=40, gamma=2, alpha=0.03).fit(
        X[:900][y[:900] < 9], y[:900][y[:900] < 9]
    )
    before = model.landmarks_
    np.testing.assert_array_equal(model.partial_fit(X[900:905], [0] * 5).landmarks_, before)
    model.partial_fit(X[:900][y[:900] == 9], [9] * (y[:900] == 9).sum())
    nearest = cosine_similarity(model.landmarks_, X).argmax(axis=1)
    assert np.bincount(y[nearest]).tolist() == [4] * 10


@pytest.mark.parametrize("heavy", [1, 1e9])
def test_forgetting_succeeds_where_the_sums_would_cancel(heavy):
    (X, y), weights = blobs(300, 3, 3, noise=0.05), np.ones(300)
    weights[[1, 4, 7]] = heavy
    model = RAILDual(gamma=2, n_landmarks=90).fit(X, y, weights, ids=list(map(str, range(300))))
    model.forget_classes([0]).forget_ids(["1"])
    assert (len(model.ids_), model.score(X[y > 0], y[y > 0])) == (199, 1)


def test_rows_that_differ_only_in_length_are_different():
    X = np.random.default_rng(0).uniform(0.1, 6, (300, 1))
    y = X[:, 0].astype(int) % 2
    model = RAILDual(n_landmarks=40, normalize=False, gamma=2).fit(X, y)
    assert (len(model.landmarks_), model.score(X, y) > 0.97) == (40, True)


def test_shares_go_by_rows_and_a_model_that_shrinks_is_the_dual_again():
    (X, y), weights = blobs(60, 3, noise=0.1), np.array([1e5] + [1] * 59)
    model = RAILDual(n_landmarks=36).fit(X[y < 2], y[y < 2], weights[y < 2])
    model.partial_fit(X[y == 2], y[y == 2])
    assert (y[cosine_similarity(model.landmarks_, X).argmax(axis=1)] == 2).sum() == 12
    while len(model.ids_) > 36:
        model.forget_ids(model.ids_[1::9][:3])
    np.testing.assert_array_equal(model.landmarks_, model.X_fit_)


def test_retuning_gives_the_fresh_fit_whatever_the_order(small_auto):
    X, y = blobs(200, 4, noise=1)
    model = RAILDualCV(n_landmarks="auto")
    for rows in np.array_split(np.argsort(-y, kind="stable"), 9):
        model.partial_fit(X[rows], y[rows])
        assert len(model.landmarks_) == (len(model.ids_) if len(model.ids_) <= 60 else 16)
    fresh = RAILDualCV(n_landmarks="auto").fit(X, y)
    np.testing.assert_allclose(model.retune().landmarks_, fresh.landmarks_)
    np.testing.assert_allclose(model.predict_proba(TEST), fresh.predict_proba(TEST), atol=1e-6)
    assert_same_model(model.refit(n_landmarks=None), RAILDualCV().fit(X, y), TEST)


def test_alpha_is_lowered_where_the_model_on_landmarks_gains_by_it(monkeypatch):
    X, y = load_digits(return_X_y=True)
    sampled = _search.Tuning(_search.Candidate(30.0, 1.0, 0.5), 1200)
    monkeypatch.setattr(RAILDualCV, "_search", lambda *arguments: sampled)
    model = RAILDualCV(n_landmarks=100).fit(X[:1200], y[:1200])
    assert model.cv_results_["param_alpha"].tolist() == [30, 3, 0.3]
    assert model.alpha_ == 0.3
    expected = direct_scores(model, X[:1200], y[:1200], X[1200:])
    np.testing.assert_allclose(model.decision_function(X[1200:]), expected, atol=1e-5)
    only = RAILDualCV(n_landmarks=100, alphas=[30]).fit(X[:1200], y[:1200])
    assert only.alpha_ == 30
    assert model.score(X[1200:], y[1200:]) > only.score(X[1200:], y[1200:]) + 0.03


@pytest.mark.parametrize(("most_members", "n_others"), [(32, 2), (2, 1)])
def test_leave_one_out_equals_refits_on_landmarks_that_the_row_did_not_pull(
    monkeypatch, most_members, n_others
):
    """Each row has a column of its own, which shows any landmark that it went into."""
    monkeypatch.setattr(_left_out, "_PART_ROWS", 7)
    monkeypatch.setattr(_landmarks, "_MOST_MEMBERS", most_members)
    chosen, choose = [], _left_out.new_solver
    monkeypatch.setattr(
        _left_out, "new_solver", lambda *a, **k: chosen.append(choose(*a, **k)) or chosen[-1]
    )
    X, y = blobs(50, 3, noise=1)
    copies = [*range(50), *range(9)]
    X, y = np.hstack([X, 0.3 * np.eye(50)])[copies], y[copies]
    model = RAILDual(n_landmarks=9, gamma=1, balance=0.5).fit(X[:-2], y[:-2])
    scores = inspection.leave_one_out(model.partial_fit(X[-2:], y[-2:])).scores
    assert len(chosen) == n_others
    sets = [model.landmarks_, *(solver.layer.centres.cpu().numpy() for solver in chosen)]
    for i, row in enumerate(X):
        others, own = (row != X).any(axis=1), 6 + copies[i]
        fair = (Z for Z in sets if ((Z[:, own] == 0) | ((Z[:, 6:] != 0).sum(axis=1) == 1)).all())
        expected = [direct_scores(model, X[others], y[others], X[[i]], Z=Z) for Z in fair]
        assert min(np.abs(scores[i] - some).max() for some in expected) < 1e-6


def test_random_labels_are_neither_scored_nor_calibrated_above_chance():
    """Class centres give a row's label away: on the model's own, leave-one-out says over 0.6."""
    X, y = np.random.default_rng(0).normal(size=(1500, 200)), np.arange(1500) % 4
    model = RAILDual(n_landmarks=100, gamma=1, alpha=0.03).fit(X[:1200], y[:1200])
    assert inspection.leave_one_out(model).accuracy == pytest.approx(0.25, abs=0.04)
    assert model.predict_proba(X[1200:]).max(axis=1).mean() < 0.35


def test_probabilities_under_fusion_are_those_of_the_dual_on_nearly_all_rows():
    X, y = blobs(120, 3, noise=1.5)
    names = {label: X[y == label].mean(axis=0) for label in range(3)}
    dual, near = (RAILFusion(RAILDual(n_landmarks=m, alpha=0.1), names) for m in (None, 119))
    expected = dual.fit(X, y).predict_proba(TEST)
    np.testing.assert_allclose(near.fit(X, y).predict_proba(TEST), expected, atol=1e-3)


def test_a_large_model_is_audited_in_cells_and_on_landmarks(monkeypatch):
    X, y = load_digits(return_X_y=True)
    X, y = np.vstack([X[:700], X[:20] + 0.3]), np.array([*y[:700], *y[:20]])
    y[100:110] = (y[100:110] + 1) % 10
    model = RAILDual(n_landmarks=50).fit(X, y, ids=list(map(str, range(720))))
    exact = inspection.audit(model)
    monkeypatch.setattr(_duplicates, "ALL_PAIRS_ROWS", 100)
    monkeypatch.setattr(_rows, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(_settings, "_AUTO_LANDMARKS", 225)
    audit = inspection.audit(model)
    assert {(str(i), str(700 + i)) for i in range(20)} <= {pair[:2] for pair in audit.duplicates}
    assert {pair[:2] for pair in audit.duplicates} == {pair[:2] for pair in exact.duplicates}
    assert sorted(map(int, audit.issues.ids[:10])) == list(range(100, 110))

    later = load_digits().data[1000:]
    expected = np.sort(cosine_similarity(later, X))[:, :-4:-1]
    np.testing.assert_allclose(inspection.nearest_examples(model, later).similarity, expected)
    assert 0.01 < (inspection.familiarity(model, later) < 0.05).mean() < 0.4
    noise = np.random.default_rng(0).random((20, 64))
    assert inspection.familiarity(model, noise).max() < 0.01


@pytest.mark.parametrize("value", [0, -1, 2.5, "all", True])
def test_a_bad_number_is_refused(value):
    with pytest.raises(ValueError, match="n_landmarks"):
        RAILDual(n_landmarks=value).fit(*blobs())


def test_prototypes_are_refused():
    with pytest.raises(ValueError, match="exclude prototypes"):
        RAILDual(n_landmarks=5, prototypes="kmeans").fit(*blobs())
