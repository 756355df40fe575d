import gc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline as make_plain_pipeline
from sklearn.preprocessing import Normalizer, normalize

from skcl import RAILDual, RAILFusion
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, blobs, ridge_scores

NAMES = np.array(["ant", "bee", "cat", "dog", "emu"])
E = blobs(5, 5, seed=7)[0]
VOCABULARY = dict(zip(NAMES.tolist()[::-1], E[::-1], strict=True))
X, TARGETS = blobs(100, 5, noise=0.8)
Y = NAMES[TARGETS]
Z = softmax(100 * normalize(X) @ normalize(E).T, axis=1)


def fusion(rows=None, **params):
    model = RAILFusion(RAILDual(), dict(VOCABULARY), **params)
    return model if rows is None else model.fit(X[rows], Y[rows])


@settings(max_examples=10)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=20), st.booleans(), st.floats(0, 1))
def test_unlearned_zero_shot_predictions_are_kept(make, rows, declare, weight):
    labels = Y[rows[::-1]]  # often wrong, so that the adapter disagrees
    model = RAILFusion(make(), VOCABULARY, adapter_weight=weight)
    model.partial_fit(X[rows], labels, classes=NAMES if declare else None)
    gated = ~np.isin(NAMES[Z.argmax(axis=1)], labels)
    np.testing.assert_array_equal(model.predict(X)[gated], NAMES[Z.argmax(axis=1)][gated])
    np.testing.assert_allclose(model.predict_proba(X)[gated], Z[gated], atol=1e-12)


def test_fused_score_follows_the_equation(make):
    rows = np.isin(TARGETS, [0, 2, 4])
    model = RAILFusion(make(), VOCABULARY).fit(X[rows][::-1], Y[rows][::-1])
    a = np.zeros_like(Z)
    a[:, ::2] = ridge_scores(model.estimator_, X[rows], Y[rows], X)
    expected = np.where((Z.argmax(axis=1) % 2 == 0)[:, None], 0.2 * Z + 0.8 * a, Z)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-8)
    assert model.class_count_.tolist() == [20, 0, 20, 0, 20]
    assert not hasattr(model.estimator, "classes_")


def test_the_gate_that_also_asks_the_adapter():
    rows = np.flatnonzero(np.isin(TARGETS, [0, 2, 4]))[:7]  # three rows, two and two
    model = fusion(rows, gate="both", logit_scale=5)
    a, logits = np.zeros_like(Z), 5 * normalize(X) @ normalize(E).T
    a[:, ::2] = ridge_scores(model.estimator_, X[rows], Y[rows], X)
    shifted = logits.copy()
    shifted[:, ::2] += 4 * (a[:, ::2].clip(0, 1) - 0.45 + 0.2 / np.array([3, 2, 2]))
    learned, without = shifted.argmax(axis=1) % 2 == 0, logits.argmax(axis=1) % 2 == 0
    assert (learned != without).any()
    fused = 0.2 * softmax(logits, axis=1) + 0.8 * a
    expected = np.where(learned[:, None], fused, softmax(shifted, axis=1))
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-8)
    assert model.merge(fusion(logit_scale=5)).gate == "both"


def test_embedding_targets_equal_regression_on_the_embeddings():
    peer = KernelRidge(alpha=1e-3, kernel="rbf", gamma=0.1).fit(normalize(X), normalize(E)[TARGETS])
    a = softmax(100 * normalize(peer.predict(normalize(X))) @ normalize(E).T, axis=1)
    scores = fusion(slice(None), targets="embeddings").decision_function(X)
    np.testing.assert_allclose(scores, 0.2 * Z + 0.8 * a, atol=1e-7)


@pytest.mark.parametrize("pipeline", [make_pipeline, make_plain_pipeline])
def test_unfitted_fusion_predicts_in_a_pipeline(pipeline):
    model = pipeline(Normalizer(), fusion())
    assert model.classes_.tolist() == NAMES.tolist()
    np.testing.assert_array_equal(model.predict(X), NAMES[Z.argmax(axis=1)])
    np.testing.assert_allclose(model.predict_proba(X), Z, atol=1e-12)


def test_vocabulary_grows_and_survives_clone():
    given = {"ant": E[0]}
    model = RAILFusion(RAILDual(), given).fit(X[:1], Y[:1]).add_classes(VOCABULARY)
    assert list(given) == ["ant"]
    assert clone(model).classes_.tolist() == NAMES.tolist()
    assert_same_model(model.partial_fit(X[1:], Y[1:]), fusion(slice(None)), X)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda m: m.partial_fit(X[:2], ["ant", "yak"]), "no class embedding for 'yak'"),
        (lambda m: m.fit(X[:, :4], Y), "4 features"),
        (lambda m: m.add_classes({"yak": [1, 2]}), "one length"),
        (lambda m: m.add_classes({"yak": np.zeros(6)}), "zero or not finite"),
        (lambda m: m.add_classes({3: E[0]}), "mixes"),
        (lambda m: m.remove_classes(["ant"]), "forget_classes first"),
        (lambda m: m.forget_classes(["yak"]), "no label 'yak'"),
        (lambda m: m.set_params(estimator__alpha=1).partial_fit(X, Y), "alpha"),
        (lambda m: m.merge(fusion(adapter_weight=0.1)), "adapter_weight"),
        (
            lambda m: m.merge(fusion().add_classes({"ant": E[1], "yak": E[2]})),
            "different embeddings",
        ),
    ],
)
def test_refusals_change_nothing(update, message):
    model = fusion(TARGETS < 3)
    with pytest.raises(ValueError, match=message):
        update(model)
    assert_same_model(model, fusion(TARGETS < 3), X)


def test_corrections_through_a_pipeline():
    def pipeline(rows=None):
        return make_pipeline(Normalizer(), fusion(rows))

    model = pipeline(TARGETS < 2).merge(pipeline(TARGETS >= 2))
    assert_same_model(model, fusion(slice(None)), X)
    model.forget_classes(["bee"]).forget(X[Y == "cat"], Y[Y == "cat"])
    rest = ~np.isin(Y, ["bee", "cat"])
    assert_same_model(model, fusion(rest), X)

    model.remove_classes(["bee"]).rename_classes({"ant": "yak", "dog": "emu", "cat": "lynx"})
    renamed = [{"ant": "yak", "dog": "emu"}.get(label, label) for label in Y[rest]]
    expected = RAILFusion(RAILDual(), {"yak": E[0], "lynx": E[2], "emu": E[4]}).fit(
        X[rest], renamed
    )
    assert_same_model(model, expected, X)
    assert_same_model(model.forget_classes(["yak", "emu"]), clone(expected), X)


def test_rename_onto_a_label_that_maps_to_itself_keeps_its_embedding():
    model = RAILFusion(RAILDual(), {"Cat": [1, 0], "cat": [0, 1]})
    assert model.rename_classes({"Cat": "cat", "cat": "cat"}).class_embeddings == {"cat": [0, 1]}


@pytest.mark.parametrize("kind", [np.array, list, torch.tensor])
def test_a_vocabulary_that_is_edited_between_predictions(kind):
    names = {"cat": kind([1.0, 0, 0]), "dog": kind([0.0, 1, 0])}
    model, row = RAILFusion(RAILDual(), names), [[1, 0.5, 2]]
    assert model.predict(row) == "cat"
    names["dog"][2] = 1
    assert model.predict(row) == "dog"
    names["owl"] = kind([1.0, 0.4, 2])
    assert model.predict(row) == "owl"
    names["owl"] = kind([-1.0, 0, 0])
    assert model.predict(row) == "dog"


def test_a_vocabulary_is_read_once_and_keeps_no_old_state_alive(monkeypatch):
    model = RAILFusion(RAILDual(), {"cat": [1, 0], "dog": [0, 1]}).fit([[1, 0]], ["cat"])
    model.predict([[1, 1]])
    old = weakref.ref(model.estimator_.state_)
    model.partial_fit([[0, 1]], ["dog"])
    gc.collect()
    assert old() is None
    monkeypatch.setattr("skcl.rail._vocabulary.read_vocabulary", lambda _: pytest.fail("read"))
    assert model.predict([[0.1, 1]]) == "dog"
