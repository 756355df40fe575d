import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import StandardScaler

from skcl import DUCTClassifier, RAILDual, RAILFusion, RAILPrimal
from skcl.inspection import (
    audit,
    compare,
    familiarity,
    label_issues,
    leave_one_out,
    nearest_examples,
)
from skcl.pipeline import make_pipeline
from tests.helpers import blobs

X, Y = blobs(30, 4, noise=1)
IDS = [f"r{i}" for i in range(30)]
TEXT = dict(enumerate(blobs(6, 6)[0]))


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize(
    "model",
    [
        RAILDual(balance=0.5),
        RAILPrimal(n_components=80),
        RAILFusion(RAILDual(balance=0.5), TEXT, adapter_weight="auto"),
        RAILFusion(RAILDual(), TEXT, targets="embeddings", logit_scale=5),
    ],
)
def test_leave_one_out_equals_refitting(model):
    rows, y = np.vstack([X, X[:2], TEXT[4]]), np.array([*Y, 0, 3, 4])  # copies, and a lone row
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    result = leave_one_out(model.fit(rows, y, weights))
    assert (result.ids.tolist(), result.labels.tolist()) == (model.ids_.tolist(), y.tolist())
    for i, row in enumerate(rows):
        others = (rows != row).any(axis=1)
        refit = clone(model).fit(rows[others], y[others], weights[others])
        columns = np.isin(model.classes_, refit.classes_)
        np.testing.assert_allclose(
            result.scores[i, columns], refit.decision_function([row])[0], atol=1e-6
        )
        assert result.predicted[i] == refit.predict([row])[0]


def test_comparison_worked_by_hand():
    rows = np.eye(4)
    new, old = (RAILDual().fit(rows, list(labels)) for labels in ("aabb", "abbc"))
    result = compare(new, rows, list("aabc"), against=old)
    assert (result.accuracy, result.accuracy_before) == (0.75, 0.75)
    assert list(result.class_accuracy.items()) == [("c", 0), ("a", 1), ("b", 1)]
    assert (result.confusions, result.fixed.tolist(), result.broken.tolist()) == (
        [("c", "b", 1)],
        [1],
        [3],
    )
    assert result.interval == pytest.approx(tuple(binomtest(3, 4).proportion_ci()))
    with pytest.raises(ValueError, match="strings"):
        compare(new, rows, [0, 0, 1, 1])


def test_nearest_examples_through_a_pipeline():
    model = make_pipeline(StandardScaler(), RAILFusion(RAILDual(), TEXT)).fit(X, Y, ids=IDS)
    queries = blobs(5, seed=3)[0]
    cosines = cosine_similarity(model[0].transform(queries), model[0].transform(X))
    found, order = nearest_examples(model, queries), np.argsort(-cosines)[:, :3]
    assert (found.ids.tolist(), found.labels.tolist()) == (
        np.array(IDS)[order].tolist(),
        Y[order].tolist(),
    )
    np.testing.assert_allclose(found.similarity, np.take_along_axis(cosines, order, axis=1))


def test_audit_finds_what_was_planted():
    rows, y = blobs(120, 6, 24, noise=0.4)
    y[[0, 1]] = 3, 4
    y[(y == 5) & (np.arange(120) % 12 == 5)] = 6  # half of a class under a second name
    rows, y = np.vstack([rows, rows[2], rows[3] + 0.01, -rows[4]]), [*y, 0, 3, 7]
    model = RAILDual().fit(rows, y, ids=list(map(str, range(123))))
    issues, found = label_issues(model), audit(model)
    assert dict(zip(issues.ids[:3], issues.suggested[:3], strict=True)) == {
        "0": 0,
        "1": 1,
        "120": 2,
    }
    assert "122" not in issues.ids
    assert (np.diff(issues.margin) >= 0).all()
    assert issues.margin[-1] < 0
    assert [
        [pair[:2] for pair in pairs]
        for pairs in (found.conflicts, found.duplicates, found.alike_classes)
    ] == [[("2", "120")], [("3", "121")], [(5, 6)]]


def test_familiarity_is_a_rank_among_known_rows():
    (rows, y), (test, truth) = blobs(1200, 8, 24), blobs(2400, 8, 24, seed=1)
    shares = familiarity(RAILDual().fit(rows[y < 6], y[y < 6]), test)
    for rate in (0.05, 0.5):
        assert np.mean(shares[truth < 6] < rate) == pytest.approx(rate, abs=0.03)
    assert 0 < shares.min() <= shares[truth >= 6].max() < 0.05


@pytest.mark.parametrize(
    ("model", "way_out"),
    [
        (RAILPrimal(n_components=20, buffer_size=0), "buffer_size"),
        (RAILDual(prototypes="kmeans"), "prototypes=None"),
        (make_pipeline(DUCTClassifier(epochs=1)), "RAILDual"),
    ],
)
def test_a_model_without_rows_names_what_would_keep_them(model, way_out):
    model.fit(X, Y)
    for inspect in (leave_one_out, label_issues, audit):
        with pytest.raises(ValueError, match=way_out):
            inspect(model)
    for inspect in (familiarity, nearest_examples):
        with pytest.raises(ValueError, match=way_out):
            inspect(model, X)
