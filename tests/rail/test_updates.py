import pickle
import warnings

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans

from skcl import RAILDual, RAILPrimal
from skcl._linalg import Scorer, cholesky
from tests.helpers import assert_same_model, blobs

X, Y = blobs()


def test_labels_arrive_in_any_order_and_length(make):
    labels = ["dog", "emu", "ant", "a much longer name than the others"]
    model = make().partial_fit(X[:2], labels[:2]).partial_fit(X[2:3], labels[2:3])
    model.partial_fit(X[3:4], labels[3:])
    assert model.classes_.tolist() == sorted(labels)
    assert_same_model(model, make().fit(X[:4], labels), X)


@pytest.mark.parametrize("big", [10**9, 2**62 + 1])
def test_integer_labels_come_back_as_given(make, big):
    model = make().fit(np.eye(4)[:2], np.array([10, 11], np.uint64))
    assert model.partial_fit(np.eye(4)[2:], [3, big]).predict(np.eye(4)).tolist() == [
        10,
        11,
        3,
        big,
    ]


def test_one_row_a_class_gives_no_warning(make):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert make().fit(X[:1], ["only"]).predict(X[:2]).tolist() == ["only"] * 2
        assert make().fit(X[:30], np.arange(30)).predict_proba(X).shape == (60, 30)


def test_declared_labels_join_but_are_not_learned(make):
    model = make().partial_fit(X, Y, classes=[0, 7]).partial_fit(X[:1], [9])
    assert model.classes_.tolist() == [0, 1, 2, 7, 9]
    assert model.class_count_.tolist() == [20, 20, 20, 0, 1]
    assert not model.decision_function(X)[:, 3].any()


@pytest.mark.parametrize("change", [{"alpha": 2.0}, {"normalize": False}, {"dtype": "float32"}])
def test_changed_settings_are_never_mixed_in(make, change):
    model = make().fit(X, Y).set_params(**change)
    with pytest.raises(ValueError, match=next(iter(change))):
        model.partial_fit(X, Y)
    assert_same_model(model, make().fit(X, Y), X)
    assert_same_model(model.fit(X, Y), make(**change).fit(X, Y), X)


@pytest.mark.parametrize(
    "model",
    [
        RAILDual(alpha=0),
        RAILDual(alpha=np.nan),
        RAILDual(gamma="scale"),
        RAILDual(kernel="cosine"),
        RAILDual(prototypes=3),
        RAILDual(dtype="float16"),
        RAILPrimal(n_components=0),
        RAILPrimal(buffer_size=-1),
        RAILPrimal(buffer_size="big"),
    ],
    ids=repr,
)
def test_bad_parameter_is_named(model):
    with pytest.raises(ValueError, match=repr(model).partition("(")[2].partition("=")[0]):
        model.fit(X, Y)


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize(
    ("make", "failure"),
    [
        ("dual", KeyboardInterrupt),
        ("primal", MemoryError),
        ("folded", KeyboardInterrupt),
        ("kept", MemoryError),
    ],
    indirect=["make"],
)
def test_interruption_at_any_solve_changes_nothing(make, monkeypatch, failure):
    model, expected = make().fit(X[:20], Y[:20]), make().fit(X[:20], Y[:20])
    solve, budget = torch.linalg.solve_triangular, [np.inf]

    def failing(*args, **kwargs):
        budget[0] -= 1
        if budget[0] < 0:
            raise failure
        return solve(*args, **kwargs)

    monkeypatch.setattr(torch.linalg, "solve_triangular", failing)
    for allowed in range(1000):
        budget[0] = allowed
        try:
            model.partial_fit(X[20:], Y[20:] + 1)
            break
        except failure:
            budget[0] = np.inf
            assert_same_model(model, expected, X)
    budget[0] = np.inf
    assert allowed > 5
    assert_same_model(model, expected.partial_fit(X[20:], Y[20:] + 1), X)


def test_kernel_too_large_is_refused_before_allocating():
    model = RAILDual().fit(X[:, :2], Y)
    with pytest.raises(MemoryError, match=r"needs 16,0\d\d\.\d+ GB.*n_landmarks="):
        model.partial_fit(np.ones((2_000_000, 2)), np.zeros(2_000_000, int))
    assert model.class_count_.sum() == 60


@pytest.mark.parametrize(
    "model", [RAILDual(), RAILPrimal(n_components=40, buffer_size=50)], ids=repr
)
def test_small_update_factorises_only_its_own_rows(model, monkeypatch):
    model.fit(X, Y)
    sizes, factorise = [], torch.linalg.cholesky_ex
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda a: sizes.append(len(a)) or factorise(a))
    model.partial_fit(X[:2], Y[:2]).predict(X)
    assert sizes == [2]


@pytest.mark.usefixtures("small_strips")
def test_one_row_calls_leave_few_panels():
    model = RAILDual()
    for row, label in zip(*blobs(200), strict=True):
        model.partial_fit([row], [label])
    assert len(model.state_.solver.system.panels) <= 200 / (cholesky.STRIP_ROWS // 2) + 2


def test_prediction_runs_in_bounded_chunks(make, monkeypatch):
    model, sizes, for_request = make().fit(X, Y), [], Scorer.for_request

    def counting(scorer, n_rows):
        score = for_request(scorer, n_rows)
        return lambda x: sizes.append(len(x)) or score(x)

    monkeypatch.setattr(Scorer, "for_request", counting)
    np.testing.assert_array_equal(model.predict(np.tile(X, (50, 1))), np.tile(model.predict(X), 50))
    assert max(sizes) <= 1024


def test_primal_size_is_bounded():
    model, sizes = RAILPrimal(n_components=40), []
    for seed in range(8):
        sizes.append(len(pickle.dumps(model.partial_fit(*blobs(3000, seed=seed)))))
    assert len(pickle.dumps(model.partial_fit(*blobs(50_000)))) == sizes[-1]


@pytest.mark.parametrize(("buffer_size", "kept"), [(0, False), ("auto", True)])
def test_primal_keeps_rows_only_with_a_buffer(buffer_size, kept):
    model = RAILPrimal(n_components=200, normalize=False, buffer_size=buffer_size).fit(X, Y)
    assert any(row.tobytes() in pickle.dumps(model) for row in X) == kept


def test_kmeans_prototypes_are_weighted_centres():
    rows, cluster = blobs(120, 6, noise=0.05)
    model = RAILDual(prototypes="kmeans", n_prototypes=2, normalize=False).fit(rows, cluster // 2)
    parts = [KMeans(2, n_init=5, random_state=1).fit(rows[cluster // 2 == c]) for c in range(3)]
    centres = np.vstack([part.cluster_centers_ for part in parts])
    expected = RAILDual(normalize=False).fit(centres, np.arange(6) // 2, np.full(6, 20))
    assert_same_model(model, expected, rows)
    assert model.class_count_.tolist() == [40, 40, 40]


@pytest.mark.parametrize("prototypes", ["kmeans", "gmm"])
def test_prototypes_bound_the_memory_and_keep_small_classes(prototypes):
    rows, labels = blobs(300, noise=0.3)
    model = RAILDual(prototypes=prototypes, n_prototypes=3).fit(rows, labels)
    assert len(model.X_fit_) == 9
    assert model.score(*blobs(seed=1, noise=0.3)) > 0.95
    assert len(model.partial_fit(np.tile(X[0], (5, 1)), [7] * 5).X_fit_) == 10


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_scores_that_overflow_are_refused(method):
    model = RAILDual(kernel="linear", normalize=False, dtype="float32", alpha=1).fit(X, Y)
    with pytest.raises(ValueError, match="overflow"):
        getattr(model, method)(X * 1e40)
