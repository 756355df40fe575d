"""Leaving out groups, against real refits."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.preprocessing import StandardScaler

from skcl import RAILDual, RAILDualCV, RAILFusion, RAILPrimal, load, save
from skcl._compute import class_scores
from skcl._linalg import primal
from skcl.inspection import familiarity, label_issues, leave_one_out
from skcl.inspection._accuracy import compare_left_out
from skcl.metrics import expected_calibration_error
from skcl.pipeline import make_pipeline
from tests.helpers import ADAPTERS, blobs


def visits(n_visits, seed=0, n_classes=4, size=8):
    """Each visit shows one class, a few times from nearly one point of view."""
    random, y = np.random.default_rng(seed), np.arange(n_visits) % n_classes
    views = np.eye(n_classes, 40)[y] + 0.55 * random.normal(size=(n_visits, 40))
    groups = np.arange(n_visits).repeat(size)
    return views[groups] + 0.05 * random.normal(size=(len(groups), 40)), y[groups], groups


def refitted_scores(model, X, y, leaving, weights):
    """The scores of all rows from a real fit without some, and zero for a class that is gone."""
    rest = clone(model).fit(X[~leaving], y[~leaving], weights[~leaving])
    scores = np.zeros((len(X), len(model.classes_)))
    scores[:, np.isin(model.classes_, rest.classes_)] = class_scores(rest, X)
    return scores


KEEPING = {name: ADAPTERS[name] for name in ("dual", "primal", "kept")} | {
    "fusion": lambda **p: RAILFusion(RAILDual(**p), dict(enumerate(blobs(4, 4)[0]))),
}


@pytest.mark.parametrize("name", KEEPING)
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), n_groups=st.integers(2, 9), cut=st.integers(1, 39))
def test_equals_real_refits(name, device, seed, n_groups, cut):
    random, (X, y) = np.random.default_rng(seed), blobs(40, seed=seed, noise=1)
    X[1], weights = X[0], random.uniform(0.2, 3, 40)  # a copy, perhaps in another group
    groups = random.integers(-1, n_groups, 40).astype(object)
    groups[groups == -1] = None
    model = KEEPING[name](balance=0.5, device=device)
    for part in (slice(cut), slice(cut, None)):
        model.partial_fit(X[part], y[part], sample_weight=weights[part], groups=groups[part])
    result = leave_one_out(model)
    assert len(result.ids) + sum(result.unscored.values()) == 40
    refits = {}
    for row_id, scores in zip(result.ids, result.scores, strict=True):
        row = model.ids_.tolist().index(row_id)
        leaving = np.arange(40) == row if groups[row] is None else groups == groups[row]
        leaving[:2] = leaving[:2].any()
        if (key := leaving.tobytes()) not in refits:
            refits[key] = refitted_scores(model, X, y, leaving, weights)
        np.testing.assert_allclose(scores, refits[key][row], atol=1e-7)


def test_a_large_group_is_taken_out_of_the_sums(monkeypatch):
    (X, y), groups = blobs(60, noise=1), np.arange(60) // 20
    model = ADAPTERS["kept"]().fit(X[:55], y[:55], groups=groups[:55])
    model.partial_fit(X[55:], y[55:], groups=groups[55:])
    monkeypatch.setattr(primal, "_LARGEST_BLOCK", 10)
    monkeypatch.setattr("skcl._linalg.groups._PACK_ROWS", 10)
    expected = [
        refitted_scores(model, X, y, groups == g, np.ones(60))[groups == g] for g in range(3)
    ]
    np.testing.assert_allclose(leave_one_out(model).scores, np.vstack(expected), atol=1e-7)


def test_a_class_with_one_group_is_reported_and_not_counted():
    X, y = blobs(30, noise=0.01)
    result = leave_one_out(
        RAILDual().fit(X, y, groups=np.where(y == 2, "only", np.arange(30) // 6))
    )
    assert (result.unscored, result.n_groups, result.accuracy) == ({2: 10}, 6, 1)
    assert set(result.labels.tolist()) == {0, 1}
    lone = RAILDualCV().fit(X, y, groups=["monday"] * 30)
    with pytest.raises(ValueError, match="Every class has a single group"):
        leave_one_out(lone)
    assert lone.predict_proba(X).argmax(axis=1).tolist() == y.tolist()
    assert lone.alpha_ == RAILDualCV().fit(X, y).alpha_


@pytest.mark.parametrize(
    "model",
    [
        RAILDualCV(alphas=[0.1, 1], gammas=[0.5]),
        RAILDualCV(n_landmarks=40),
        RAILPrimal(n_components=300, buffer_size=0),
        RAILPrimal(n_components=300, buffer_size=0, keep_rows=True),
    ],
)
def test_groups_make_the_confidence_hold_on_new_visits(model, tmp_path):
    (X, y, groups), (new, truth, _) = visits(120), visits(1500, seed=1, size=1)
    save(clone(model).fit(X, y, groups=groups), tmp_path / "m.skcl")
    grouped, plain = load(tmp_path / "m.skcl"), clone(model).fit(X, y)
    errors = [
        expected_calibration_error(truth, some.predict_proba(new), some.classes_)
        for some in (grouped, plain)
    ]
    assert errors[0] < 0.1 < errors[1]
    if getattr(model, "keep_rows", True):
        assert leave_one_out(grouped).accuracy == pytest.approx(grouped.score(new, truth), abs=0.1)
        assert leave_one_out(plain).accuracy > plain.score(new, truth) + 0.2


def test_tuning_compares_settings_by_real_refits_without_each_group():
    X, y, groups = visits(16, size=4)
    model = RAILDualCV(alphas=[0.1], gammas=[2], balances=[0]).fit(X, y, groups=groups)
    scores = np.empty((64, 4))
    for group in range(16):
        rows = groups == group
        scores[rows] = (
            RAILDual(alpha=0.1, gamma=2).fit(X[~rows], y[~rows]).decision_function(X[rows])
        )
    lead = scores[range(64), y] - np.where(np.eye(4)[y], -9, scores).max(axis=1)
    merit = np.tanh(lead / (np.abs(lead).mean() / 2)).mean()
    assert model.cv_results_["mean_test_score"] == pytest.approx([merit])


def test_neither_the_order_of_the_rows_nor_the_names_of_the_groups_matter():
    (X, y, groups), order = visits(24), np.random.default_rng(0).permutation(192)
    one = RAILDualCV().fit(X, y, groups=groups)
    other = RAILDualCV()
    for part in np.split(order, 3):
        other.partial_fit(X[part], y[part], groups=[f"visit {-g}" for g in groups[part]])
    np.testing.assert_allclose(other.retune().predict_proba(X), one.predict_proba(X), atol=1e-6)


def test_the_audit_finds_a_visit_that_is_wrong_as_a_whole():
    X, y, groups = visits(80)
    X += 4 * np.eye(4, 40)[y]
    y[groups == 0] = 3
    ids = list(map(str, range(len(y))))
    assert sorted(label_issues(RAILDual().fit(X, y, ids=ids, groups=groups)).ids) == ids[:8]
    assert len(label_issues(RAILDual().fit(X, y, ids=ids))) == 0


def test_the_audit_still_judges_classes_that_rest_on_one_group():
    X, y = blobs(60, noise=0.1)
    groups, y[0] = y.copy(), 1
    model = RAILDual().fit(X, y, ids=list(map(str, range(60))), groups=groups)
    assert label_issues(model).ids.tolist() == ["0"]


def test_a_new_visit_is_as_familiar_as_the_learned_visits_are_to_each_other():
    (X, y, groups), new = visits(200), visits(400, seed=1, size=1)[0]
    assert np.mean(familiarity(RAILDual().fit(X, y, groups=groups), new) < 0.05) < 0.1
    assert np.mean(familiarity(RAILDual().fit(X, y), new) < 0.05) > 0.9


def test_groups_outlast_corrections_and_merging():
    X, y, groups = visits(16, size=3)
    ids = np.array(list(map(str, range(48))))
    first, second = (
        RAILDual().fit(X[part], y[part], ids=ids[part], groups=groups[part])
        for part in (slice(20), slice(20, None))
    )
    first.merge(second).forget_ids(ids[:2]).refit(alpha=0.3)
    fresh = RAILDual(alpha=0.3).fit(X[2:], y[2:], ids=ids[2:], groups=groups[2:])
    ours, theirs = leave_one_out(first), leave_one_out(fresh)
    np.testing.assert_allclose(ours.scores[ours.ids.argsort()], theirs.scores[theirs.ids.argsort()])


def test_an_earlier_model_is_compared_without_the_same_groups():
    X, y, groups = visits(12, size=3)
    ids = list(map(str, range(36)))
    new = RAILDual().fit(X, y, ids=ids, groups=groups)
    old = RAILDual().fit(X[:18], y[:18], ids=ids[:18], groups=groups[:18])
    expected = []
    for group in range(12):
        rest = np.flatnonzero(groups[:18] != group)
        expected += RAILDual().fit(X[rest], y[rest]).predict(X[groups == group]).tolist()
    assert compare_left_out(new, old).predicted_before.tolist() == expected
    with pytest.raises(ValueError, match="different groups"):
        compare_left_out(new, RAILDual().fit(X, y, ids=ids))


def test_groups_as_users_have_them():
    X, y = blobs(6)
    days = pd.to_datetime(pd.Series(["2024-05-01"] * 3 + ["2024-05-02"] * 2 + [None]))
    for groups in (days, pd.Series([1, 1, 1, 2, 2, None]), [1, "1", 1.0, "b", "b", ""]):
        model = make_pipeline(StandardScaler(), RAILDual()).fit(X, y, groups=groups)
        assert leave_one_out(model).n_groups == 2
    for wrong in ([1, 2], "monday", np.zeros((6, 2))):
        with pytest.raises(ValueError, match="one value for each of the 6 rows"):
            RAILDual().fit(X, y, groups=wrong)
    with pytest.raises(ValueError, match="prototypes"):
        RAILDual(prototypes="kmeans").fit(X, y, groups=y)


def test_groups_that_are_routed_to_a_splitter_do_not_trouble_the_model():
    X, y, groups = visits(16)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(RAILDual(), X, y, cv=GroupKFold(2), params={"groups": groups})
    assert (
        routed.tolist()
        == cross_val_score(RAILDual(), X, y, cv=GroupKFold(2), groups=groups).tolist()
    )
