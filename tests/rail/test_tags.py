"""`RAILMultiLabel`, against one direct solve for each tag."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize
from sklearn.utils import estimator_checks

import skcl
from skcl import RAILMultiLabel
from skcl._linalg import DualSolver

NAMES = ["rust", "miner", "phoma", "spot"]
FIXED = {"alphas": [0.1], "gammas": [1.0]}


def tagged(n_rows, seed=0, noise=0.3, shares=(0.5, 0.3, 0.3, 0.15)):
    """Each tag adds its own direction to a row."""
    random = np.random.default_rng(seed)
    cells = (random.random((n_rows, len(shares))) < shares).astype(float)
    X = 1 + cells @ np.eye(len(shares), 8) + noise * random.normal(size=(n_rows, 8))
    return X, cells


def frame(cells, names=NAMES):
    return pd.DataFrame(cells, columns=names)


def direct_scores(model, X, cells, queries, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    scores = np.zeros((len(queries), cells.shape[1]))
    for tag, column in enumerate(cells.T):
        known = ~np.isnan(column)
        if known.any():
            ridge = KernelRidge(alpha=model.alpha_, kernel="rbf", gamma=model.gamma_)
            ridge.fit(normalize(X[known]), column[known], weights[known])
            scores[:, tag] = ridge.predict(normalize(queries))
    return scores


def by_name(model, values, names=NAMES):
    return frame(values, model.classes_).reindex(columns=names, fill_value=0).to_numpy()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    updates=st.lists(
        st.tuples(st.integers(1, 12), st.lists(st.sampled_from(NAMES), min_size=1, unique=True)),
        min_size=1,
        max_size=5,
    ),
    share_unknown=st.sampled_from([0, 0.2]),
)
def test_any_updates_with_late_tags_equal_one_fit(seed, updates, share_unknown):
    random, n_rows = np.random.default_rng(seed), sum(size for size, _ in updates)
    (X, truth), weights = tagged(n_rows, seed), random.uniform(0.5, 2, n_rows)
    truth[random.random(truth.shape) < share_unknown] = np.nan
    model, cells, start = RAILMultiLabel(), frame(np.full_like(truth, np.nan)), 0
    for size, names in updates:
        rows = slice(start, start + size)
        cells.loc[cells.index[rows], names] = frame(truth)[names][rows]
        model.partial_fit(X[rows], frame(truth)[names][rows], sample_weight=weights[rows])
        start += size

    queries, _ = tagged(10, seed + 1)
    expected = direct_scores(model, X, cells.to_numpy(), queries, weights)
    np.testing.assert_allclose(
        by_name(model, model.decision_function(queries)), expected, atol=1e-7
    )
    order = random.permutation(n_rows)
    fresh = RAILMultiLabel().fit(X[order], cells[model.classes_].iloc[order], weights[order])
    model.retune()
    np.testing.assert_allclose(
        model.predict_proba(queries), fresh.predict_proba(queries), atol=1e-5
    )
    np.testing.assert_allclose(model.thresholds_, fresh.thresholds_, atol=1e-5)


def test_corrections_equal_a_fit_of_the_cells_that_result():
    X, cells = tagged(60)
    cells[:30, 3] = np.nan
    model = RAILMultiLabel(**FIXED).fit(X, frame(cells), ids=range(60))
    model.relabel([3, 40], pd.DataFrame({"spot": [1, np.nan], "rust": [0, 1]}))
    cells[[3, 40], 3], cells[[3, 40], 0] = (1, np.nan), (0, 1)
    model.relabel([7], [["miner"]]).forget_ids([0, 59])
    cells[7] = 0, 1, 0, 0
    X, cells = X[1:59], cells[1:59]
    np.testing.assert_allclose(model.decision_function(X), direct_scores(model, X, cells, X))

    model.rename_classes({"spot": "phoma", "rust": "blight"}).forget_classes(["miner"])
    joined = np.where((cells[:, 2:] == 1).any(axis=1), 1, cells[:, 3])
    expected = direct_scores(model, X, np.column_stack([cells[:, 0], joined]), X)
    assert model.classes_.tolist() == ["blight", "phoma"]
    np.testing.assert_allclose(model.decision_function(X), expected)


def test_a_merge_keeps_each_models_unknown_cells():
    X, cells = tagged(50)
    one = RAILMultiLabel(**FIXED).fit(X[:30], frame(cells)[NAMES[:2]][:30], ids=range(30))
    other = RAILMultiLabel(**FIXED).fit(X[20:], frame(cells)[NAMES[1:]][20:], ids=range(20, 50))
    cells[30:, 0], cells[:20, 2:] = np.nan, np.nan
    merged = pickle.loads(pickle.dumps(one)).merge(other)
    np.testing.assert_allclose(merged.decision_function(X), direct_scores(merged, X, cells, X))

    other.relabel([25], pd.DataFrame({"miner": [1 - cells[25, 1]]}))
    with pytest.raises(ValueError, match="'25' has 'miner' in one model"):
        one.merge(other)


def test_merge_refuses_an_id_that_stands_for_different_rows():
    X, cells = tagged(40)
    one = RAILMultiLabel(**FIXED).fit(X[:20], cells[:20], ids=range(20))
    other = RAILMultiLabel(**FIXED).fit(X[20:], cells[:20], ids=range(20))
    with pytest.raises(ValueError, match="stands for different rows"):
        one.merge(other)


def test_each_row_is_factorised_once_for_each_set_of_known_rows(monkeypatch):
    sizes, appended = [], DualSolver.appended
    monkeypatch.setattr(
        DualSolver, "appended", lambda self, rows: sizes.append(len(rows)) or appended(self, rows)
    )
    X, cells = tagged(60, shares=[0.4] * 8)
    model = RAILMultiLabel(**FIXED).partial_fit(X[:40], cells[:40, :5])
    model.partial_fit(X[40:55], cells[40:55]).partial_fit(X[55:], cells[55:])
    model.relabel(model.ids_[-1:], 1 - cells[-1:])
    assert sizes == [40, 15, 15, 5, 5]


@pytest.mark.parametrize("n_landmarks", [None, 20])
def test_left_out_scores_are_those_of_a_model_without_the_group(n_landmarks):
    (X, cells), groups = tagged(48), np.arange(48) // 4
    cells[:16, 1] = np.nan
    model = RAILMultiLabel(**FIXED, n_landmarks=n_landmarks).fit(X, cells, groups=groups)
    left_out = model.left_out_scores()
    for group in (0, 7):
        rest = np.where(groups[:, None] == group, np.nan, cells)
        solve = direct_scores if n_landmarks is None else landmark_scores
        expected = solve(model, X, rest, X[groups == group])
        expected[np.isnan(cells[groups == group])] = np.nan
        np.testing.assert_allclose(left_out.scores[groups == group], expected, atol=1e-5)


def landmark_scores(model, X, cells, queries):
    scores, rows = np.zeros((len(queries), cells.shape[1])), model.learned_rows()
    for ridge in model.state_.ridges:
        points = normalize(rows.features(X.shape[1])[ridge.landmarks])
        for tag in ridge.tags:
            known = ~np.isnan(cells[:, tag])
            f = rbf_kernel(normalize(X[known]), points, gamma=model.gamma_)
            system = f.T @ f + model.alpha_ * rbf_kernel(points, gamma=model.gamma_)
            weights = np.linalg.solve(system, f.T @ cells[known, tag])
            scores[:, tag] = rbf_kernel(normalize(queries), points, gamma=model.gamma_) @ weights
    return scores


def test_on_landmarks_every_change_is_exact_and_a_forgotten_row_is_no_landmark(tmp_path):
    X, cells = tagged(300)
    model = RAILMultiLabel(**FIXED, n_landmarks=25).fit(X[:200], cells[:200, :3], ids=range(200))
    chosen = model.state_.ridges[0].landmarks
    skcl.save(model, tmp_path / "model.skcl")
    model = skcl.load(tmp_path / "model.skcl")
    cells[:200, 3], cells[250:, 0] = np.nan, np.nan
    model.partial_fit(X[200:], cells[200:], ids=range(200, 300))
    cells[5, :3] = 1 - cells[5, :3]
    model.relabel([5], cells[5:6])
    assert all((ridge.landmarks == chosen).all() for ridge in model.state_.ridges[:2])
    expected = landmark_scores(model, X, cells, X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)

    for row in (min(set(range(200)) - set(chosen)), chosen.max()):
        model.forget_ids([row])
        cells[row] = np.nan
        expected = landmark_scores(model, X, cells, X)
        np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_a_rare_tag_gets_landmarks():
    X, cells = tagged(1000, shares=(0.5, 0.01))
    [ridge] = RAILMultiLabel(**FIXED, n_landmarks=40).fit(X, cells).state_.ridges
    assert cells[ridge.landmarks, 1].sum() >= 4


def test_probabilities_are_calibrated_and_thresholds_beat_a_half():
    shares = (0.4, 0.1, 0.05)
    X, cells = tagged(500, noise=0.6, shares=shares)
    queries, truth = tagged(5000, 1, noise=0.6, shares=shares)
    model = RAILMultiLabel().fit(X, cells)
    probabilities, answers = model.predict_proba(queries), model.predict(queries)
    for low, high in ((0, 0.1), (0.1, 0.4), (0.4, 0.7), (0.7, 1)):
        inside = (low <= probabilities) & (probabilities < high)
        assert truth[inside].mean() == pytest.approx(probabilities[inside].mean(), abs=0.06)
    assert (answers == (probabilities >= model.thresholds_)).all()
    at_a_half = f1_score(truth, model.decision_function(queries) > 0.5, average="macro")
    assert f1_score(truth, answers, average="macro") > at_a_half + 0.1


def test_a_tag_that_was_never_seen_absent_is_not_given():
    X, cells = tagged(60)
    model = RAILMultiLabel().fit(X[:50], frame(cells[:50]))
    model.partial_fit(X[50:55], [["hail"]] * 5)
    assert not model.predict(X)[:, 4].any()
    assert model.predict_proba(X)[:, 4].max() < 1e-9


def test_a_tag_of_one_group_is_still_given():
    X, cells = tagged(80, noise=0.1)
    cells[:40, 2] = np.nan
    model = RAILMultiLabel().fit(X, cells, groups=np.minimum(np.arange(80) // 10, 4))
    queries, truth = tagged(200, 1, noise=0.1)
    assert f1_score(truth[:, 2], model.predict(queries)[:, 2]) > 0.9


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        lambda cells: cells.astype(bool).tolist(),
        lambda cells: frame(cells).astype("boolean"),
        lambda cells: [set(np.array(["0", "1", "2", "3"])[row == 1]) for row in cells],
    ],
)
def test_tags_may_come_in_other_forms(form):
    X, cells = tagged(30)
    model = RAILMultiLabel(**FIXED).fit(X, form(cells))
    np.testing.assert_allclose(model.decision_function(X), direct_scores(model, X, cells, X))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1], "must be a matrix"),
        ([[0, 1, 2, 0], [0, 0, 0, 0]], "it contains 2.0"),
        ([[0, 1], [1, 0]], "has 2 columns, and the model has 4 tags"),
        ([[0, 1, 0, 0]], "inconsistent numbers"),
        (pd.DataFrame({"a;b": [0, 1]}), "cannot name a tag"),
        (pd.DataFrame([[0, 1], [1, 0]], columns=["a", "a"]), "two columns of one name"),
        (pd.DataFrame({7: [0, 1]}), "labels are strings"),
    ],
)
def test_bad_tags_are_refused_and_change_nothing(y, message):
    X, cells = tagged(20)
    model = RAILMultiLabel().fit(X, frame(cells))
    state = model.state_
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[:2], y)
    assert model.state_ is state


@pytest.mark.parametrize("compact", [False, True])
def test_a_saved_model_answers_and_learns_alike(tmp_path, compact):
    X, cells = tagged(200)
    cells[:20, 1] = np.nan
    model = RAILMultiLabel().fit(X[:60], frame(cells[:60]))
    model.calibrate(X[100:], frame(cells[100:]), 0.3, max_miss={"rust": 0.1})
    skcl.save(model, tmp_path / "model.skcl", compact=compact)
    loaded = skcl.load(tmp_path / "model.skcl")
    for one in (model, loaded):
        one.partial_fit(X[60:70], frame(cells[60:70]))
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)
    assert (loaded.is_sure(X) == model.is_sure(X)).all()


def test_limits_on_misses_and_errors_hold_together():
    model = RAILMultiLabel().fit(*tagged(200, noise=0.3))
    queries, truth = tagged(4000, 1, noise=0.3)
    plain, missed, wrong = model.predict(queries), [], []
    for seed in range(2, 42):
        model.calibrate(*tagged(600, seed, noise=0.3), max_error=0.1, max_miss={1: 0.04})
        answers, sure = model.predict(queries), model.is_sure(queries)
        assert (np.delete(answers == plain, 1, axis=1)).all()
        assert (answers[sure] == plain[sure]).all()
        missed.append(1 - answers[truth[:, 1] == 1, 1].mean())
        wrong.append((answers != truth)[sure].any(axis=1).mean() if sure.any() else 0)
    assert 1 - plain[truth[:, 1] == 1, 1].mean() > 0.06
    assert np.mean(np.array(missed) > 0.04) <= 0.15
    assert np.mean(np.array(wrong) > 0.1) <= 0.15
    assert np.count_nonzero(wrong) > 20

    with pytest.raises(ValueError, match="needs at least 230 images of it"):
        model.calibrate(*tagged(300, 2), max_miss={1: 0.01})


def test_scikit_learn_can_cross_validate_it_and_its_multilabel_checks_pass():
    X, cells = tagged(120, noise=0.15)
    for scoring in (None, "f1_macro", "average_precision"):
        assert (
            cross_val_score(RAILMultiLabel(), X, frame(cells), scoring=scoring, cv=2).min() > 0.85
        )
    for name in dir(estimator_checks):
        if name.startswith("check_classifiers_multilabel"):
            getattr(estimator_checks, name)("RAILMultiLabel", clone(RAILMultiLabel()))


def test_a_frame_is_read_by_its_names_and_records_are_refused():
    X = np.random.default_rng(0).normal(size=(60, 3))
    frame = pd.DataFrame(X > 0, columns=[2, 0, 1])
    model = RAILMultiLabel().fit(X, frame)
    assert model.score(X, frame[[0, 1, 2]]) == model.score(X, frame) > 0.9
    with pytest.raises(ValueError, match="must be a matrix"):
        model.fit(X, frame.rename(columns=str).to_dict("records"))
