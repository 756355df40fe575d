"""Labels, weights and settings that are easy to get quietly wrong."""

import enum
import functools

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from skcl import DUCTClassifier, RAILDual, RAILFusion, RAILPrimal, load, save
from skcl.persistence import read_summary
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, blobs

X, Y = blobs()
NAMES = np.array(["ash", "elm", "oak"])
VOCABULARY = {name: X[k::3].mean(0) for k, name in enumerate(NAMES.tolist())}
Tree = enum.Enum("Tree", {"OAK": "oak", "ELM": "elm"}, type=str)


@pytest.mark.parametrize("labels", [lambda: [Tree.OAK, Tree.ELM], lambda: iter(["oak", "elm"])])
def test_enums_and_generators_give_their_values(labels):
    assert RAILDual().fit(np.eye(2), labels()).predict(np.eye(2)).tolist() == ["oak", "elm"]


def test_a_dictionary_is_not_labels():
    with pytest.raises(ValueError, match="dict"):
        RAILDual().fit(np.eye(2), {"a.png": "oak", "b.png": "elm"})


def test_a_whole_float_leaves_integers_alone(make):
    model = make().fit(X[:2], [1, 2]).partial_fit(X[2:3], [3.0])
    assert (model.classes_.dtype.kind, model.classes_.tolist()) == ("i", [1, 2, 3])


def test_a_light_row_is_not_lost_with_a_heavy_one():
    model = RAILPrimal(n_components=50, buffer_size=0)
    model.fit(np.eye(3), ["a", "a", "b"], sample_weight=[1e6, 1e-4, 1])
    with pytest.raises(ValueError, match="buffer_size"):
        model.forget(np.eye(3)[:1], ["a"], sample_weight=[1e6])
    assert model.class_count_.tolist() == [1e6 + 1e-4, 1]


@pytest.mark.parametrize("alpha", [1, 1e-2, 1e-4, 1e-6])
def test_float32_is_right_or_refused(make, alpha):
    if isinstance(make(), RAILPrimal):
        make = functools.partial(make, n_components=300)
    rows, labels = blobs(400, 20, 30, noise=3)
    rows += 10  # so that they all point much the same way, as an encoder's do
    train, test = rows[:200], rows[200:]
    expected = make(alpha=alpha).fit(train, labels[:200]).predict(test)
    try:
        predicted = make(alpha=alpha, dtype="float32").fit(train, labels[:200]).predict(test)
    except ValueError as error:
        refusal = str(error)
    else:
        refusal = None
        assert np.mean(predicted == expected) > 0.95
    assert refusal is None or (alpha < 1 and 'dtype="float64"' in refusal)
    assert refusal is not None or alpha > 1e-6


def test_a_saved_model_reports_the_alpha_in_use(tmp_path):
    model = RAILDual(alpha=0.5).fit(X, Y).set_params(alpha=9.0)
    save(model, tmp_path / "m.skcl")
    assert read_summary(tmp_path / "m.skcl")["estimator"] == "RAILDual(alpha=0.5)"
    assert_same_model(load(tmp_path / "m.skcl"), RAILDual(alpha=0.5).fit(X, Y), X)


def scaled_dot(a, b, scale):
    return scale * a @ b.T


def test_a_partial_as_kernel_under_fusion():
    def fused():
        return RAILFusion(RAILDual(kernel=functools.partial(scaled_dot, scale=2.0)), VOCABULARY)

    twice = fused().partial_fit(X[:30], NAMES[Y[:30]]).partial_fit(X[30:], NAMES[Y[30:]])
    np.testing.assert_allclose(twice.predict_proba(X), fused().fit(X, NAMES[Y]).predict_proba(X))


def test_cross_val_predict_gives_a_fusions_probabilities():
    model, train, test = RAILFusion(RAILDual(), VOCABULARY), np.arange(30), np.arange(30, 60)
    folds = [(train, test), (test, train)]
    predicted = cross_val_predict(model, X, NAMES[Y], cv=folds, method="predict_proba")
    expected = model.fit(X[train], NAMES[Y[train]]).predict_proba(X[test])
    np.testing.assert_allclose(predicted[test], expected)


def test_routing_by_an_alias():
    weights = np.arange(60) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        adapter = RAILDual().set_partial_fit_request(sample_weight="worth")
        model = make_pipeline(adapter).partial_fit(X, Y, worth=weights)
    assert_same_model(model[-1], RAILDual().fit(X, Y, sample_weight=weights), X)


def test_set_output_is_saved(tmp_path):
    model = make_pipeline(StandardScaler(), RAILDual()).set_output(transform="pandas").fit(X, Y)
    save(model, tmp_path / "m.skcl")
    loaded = load(tmp_path / "m.skcl")
    assert loaded[0].transform(X).equals(model[0].transform(X))
    assert_same_model(loaded, model, X)


def test_duct_gives_the_same_probabilities_in_chunks():
    model = DUCTClassifier(epochs=2, random_state=0).fit(X, Y).partial_fit(X + 1, Y)
    chunks = [model.predict_proba(part) for part in np.array_split(X, 7)]
    np.testing.assert_allclose(np.concatenate(chunks), model.predict_proba(X), atol=1e-9)
