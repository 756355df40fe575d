import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcl import RAILDual
from skcl.model_selection import SequentialDomainSplit
from tests.helpers import blobs

X, Y = blobs(96, 4, noise=1.5)
GROUPS = np.tile(["z", "a", "m"], 32)


def splits(**params):
    return list(SequentialDomainSplit(**params).split(X, Y, GROUPS))


def test_domains_accumulate_in_order_of_appearance():
    for k, (train, test) in enumerate(splits(), 1):
        assert "".join(dict.fromkeys(GROUPS[train])) == "zam"[:k]
        assert sorted([*train, *test]) == np.flatnonzero(np.isin(GROUPS, list("zam"[:k]))).tolist()
        assert np.bincount(Y[test]).tolist() == [2 * k] * 4


def test_test_rows_do_not_depend_on_order_or_shots():
    reordered = splits(order=["m", "z", "a"], n_shots=2, cumulative=False)
    assert [set(GROUPS[train]) for train, _ in reordered] == [{"m"}, {"z"}, {"a"}]
    assert all(np.bincount(Y[train]).tolist() == [2] * 4 for train, _ in reordered)
    assert set(np.concatenate([test for _, test in reordered])) == set(splits()[-1][1])
    assert set(splits(random_state=1)[-1][1]) != set(splits()[-1][1])


def test_every_class_keeps_a_training_row():
    y = [0, 1, 1, 2, 2, 3]
    ((train, test),) = SequentialDomainSplit(test_size=0.9).split(y, y, [0] * 6)
    assert sorted(np.take(y, train)) == [0, 1, 2, 3]
    assert len(test) == 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"order": ["z", "a"]}, "each domain once"),
        ({"order": ["z", "a", "a"]}, "each domain once"),
        ({"test_size": 1}, "test_size"),
        ({"test_mask": [True]}, "96 booleans"),
        ({"test_mask": GROUPS == "a"}, "'z' has no test rows"),
        ({"n_shots": 0}, "n_shots"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        splits(**params)


@pytest.mark.parametrize("routing", [True, False])
def test_with_scikit_learns_tools(routing):
    model = make_pipeline(StandardScaler(), RAILDual())
    expected = [clone(model).fit(X[a], Y[a]).score(X[b], Y[b]) for a, b in splits()]
    passed = {"params": {"groups": GROUPS}} if routing else {"groups": GROUPS}
    grid = {"raildual__alpha": [model[-1].alpha, 100.0]}
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(model, X, Y, cv=SequentialDomainSplit(), **passed)
        search = GridSearchCV(model, grid, cv=SequentialDomainSplit()).fit(X, Y, groups=GROUPS)
    np.testing.assert_allclose(scores, expected)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(expected))
