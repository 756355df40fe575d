"""The `Head` protocol, which the adapters, fusion and DUCT have in common."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, RAILPrimal
from skcl._store import NO_ROWS, Head, Row
from skcl.rail import snapshot, woken

X = np.random.default_rng(0).normal(size=(24, 4))
LABELS = list("abc" * 8)
ROWS = [Row(f"r{i}", label, digest=f"d{i}", batch="monday") for i, label in enumerate(LABELS)]
NAMES = dict(zip("abcd", np.eye(4), strict=True))
HEADS = [
    RAILDual(),
    RAILDualCV(),
    RAILPrimal(n_components=20),
    RAILFusion(RAILDual(), NAMES),
    DUCTClassifier(random_state=0, epochs=1),
]


@pytest.fixture(params=HEADS, ids=lambda head: type(head).__name__)
def head(request):
    return clone(request.param)


def test_learning_rows_is_an_update_that_lists_them(head):
    assert isinstance(head, Head)
    assert head.learned_rows() is NO_ROWS
    expected = clone(head).partial_fit(X[1:], LABELS[1:])
    head.learn_rows(X, [ROWS[0]._replace(weight=0), *ROWS[1:]])
    np.testing.assert_allclose(head.decision_function(X), expected.decision_function(X))
    assert list(head.learned_rows()) == ROWS[1:]
    assert set(head.learned_rows().blocks[0].names) == {"id", "label", "digest", "batch"}


def test_a_copy_changes_on_its_own_and_a_snapshot_wakes_as_it_was(head):
    head.learn_rows(X[:12], ROWS[:12])
    scores, rows = head.decision_function(X), head.learned_rows()
    later = copy.copy(head).learn_rows(X[12:], ROWS[12:])
    assert head.learned_rows() is rows
    assert list(later.learned_rows()) == ROWS
    for same in (head, woken(snapshot(head), later), woken(snapshot(head), None)):
        np.testing.assert_allclose(same.decision_function(X), scores, atol=1e-9)


def test_a_copy_of_a_fusion_has_its_own_parameters_and_a_pickle_has_no_cache():
    fusion = RAILFusion(RAILDual(), NAMES)
    before = pickle.dumps(fusion)
    fusion.predict(X)
    twin = copy.copy(fusion).set_params(estimator__alpha=7)
    del twin.class_embeddings["d"]
    assert twin.classes_.tolist() == ["a", "b", "c"]
    assert pickle.dumps(fusion) == before


@pytest.mark.parametrize("head", [DUCTClassifier(), RAILDual(prototypes="kmeans")])
def test_a_head_that_cannot_leave_rows_out_refuses_groups(head):
    with pytest.raises(ValueError, match="Groups are for leaving images out"):
        head.learn_rows(X, [row._replace(group="visit") for row in ROWS])
