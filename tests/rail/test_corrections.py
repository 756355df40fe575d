import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sklearn.exceptions import NotFittedError

from skcl import RAILDual, RAILPrimal, load, save
from tests.helpers import assert_same_model, blobs, ridge_scores

pytestmark = pytest.mark.usefixtures("small_strips")
X, Y = blobs()
POOL = blobs(25, seed=3)[0]
LABELS = st.sampled_from(["ant", "bee", "cat", "dog", "a long name"])
BATCHES = st.lists(
    st.tuples(st.integers(0, 24), LABELS, st.sampled_from([1.0, 1.0, 0.3, 2.0])),
    min_size=1,
    max_size=12,
)


def columns(rows):
    index, labels, weights = zip(*rows, strict=True)
    return POOL[list(index)], list(labels), list(weights)


@pytest.mark.parametrize("make", ["dual", "mixed", "kept"], indirect=True)
def test_any_history_equals_a_fresh_fit(make):
    """The small buffer of these primals is by turns unfolded, empty, and beside the sums."""
    keeps_rows = make().get_params().get("keep_rows", True)

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.model, self.rows = make(), []

        @rule(batch=BATCHES)
        def partial_fit(self, batch):
            rows, labels, weights = columns(batch)
            self.model.partial_fit(rows, labels, sample_weight=weights)
            self.rows += batch

        @rule(batch=BATCHES)
        def merge(self, batch):
            self.model.merge(make().fit(*columns(batch)))
            self.rows += batch

        @precondition(lambda self: self.rows)
        @rule(data=st.data())
        def forget(self, data):
            gone = data.draw(st.sets(st.integers(0, len(self.rows) - 1), min_size=1))
            self.model.forget(*columns([self.rows[i] for i in gone]))
            self.rows = [row for i, row in enumerate(self.rows) if i not in gone]

        @precondition(lambda self: self.rows and keeps_rows)
        @rule(data=st.data())
        def forget_class(self, data):
            label = data.draw(st.sampled_from(self.rows))[1]
            self.model.forget_classes([label])
            self.rows = [row for row in self.rows if row[1] != label]

        @precondition(lambda self: self.rows)
        @rule(data=st.data())
        def rename(self, data):
            known = st.sampled_from(sorted({label for _, label, _ in self.rows}))
            mapping = data.draw(st.dictionaries(known, LABELS))
            self.model.rename_classes(mapping)
            self.rows = [(i, mapping.get(label, label), w) for i, label, w in self.rows]

        @rule()
        def save_and_load(self):
            with tempfile.TemporaryDirectory() as folder:
                save(self.model, Path(folder, "model"))
                self.model = load(Path(folder, "model"), self.model.device)

        @invariant()
        def equals_scikit_learn(self):
            if not self.rows:
                with pytest.raises(NotFittedError):
                    self.model.predict(X)
                return
            rows, labels, weights = columns(self.rows)
            assert self.model.classes_.tolist() == sorted(set(labels))
            counts = np.bincount(np.unique(labels, return_inverse=True)[1], weights)
            np.testing.assert_allclose(self.model.class_count_, counts)
            expected = ridge_scores(self.model, rows, labels, X[:9], np.array(weights))
            np.testing.assert_allclose(self.model.decision_function(X[:9]), expected, atol=1e-6)

    run_state_machine_as_test(History, settings=settings(max_examples=8, stateful_step_count=15))


def test_forget_takes_part_of_a_weight(make):
    model = make().fit(X, Y, sample_weight=np.full(60, 3.0)).forget(X[:5], Y[:5])
    assert_same_model(model, make().fit(X, Y, sample_weight=[2] * 5 + [3] * 55), X)


def test_forget_matches_within_the_tolerance():
    model = RAILDual().fit(X, Y).forget(X[:5].astype(np.float32) + 1e-6, Y[:5])
    assert_same_model(model, RAILDual().fit(X[5:], Y[5:]), X)


@pytest.mark.parametrize(
    "model",
    [RAILDual(), RAILPrimal(n_components=200), RAILPrimal(n_components=9, keep_rows=True)],
    ids=repr,
)
@pytest.mark.parametrize(
    ("rows", "labels"), [([X[0], X[1] + 0.01], Y[:2]), (X[:2], [0, 0]), (X[[0, 0]], [0, 0])]
)
def test_row_that_is_not_held_is_refused(model, rows, labels):
    before = pickle.loads(pickle.dumps(model.fit(X, Y)))
    with pytest.raises(ValueError, match="does not hold 1 of these rows"):
        model.forget(rows, labels)
    assert_same_model(model, before, X)


def test_folded_primal_refuses_what_cannot_have_been_learned():
    model = RAILPrimal(n_components=60, buffer_size=0).fit(X, Y)
    for rows, weight in ((X[:1], 21), (-X[:1], 19)):
        with pytest.raises(ValueError, match="does not hold"):
            model.forget(rows, Y[:1], sample_weight=[weight])
    assert model.class_count_.tolist() == [20, 20, 20]


def test_forgotten_rows_leave_no_trace():
    model = RAILDual(normalize=False).fit(X, Y).forget_classes([1])
    assert [row.tobytes() in pickle.dumps(model) for row in X] == (Y != 1).tolist()


def test_inexact_corrections_are_refused():
    with pytest.raises(ValueError, match="cannot forget a class exactly"):
        RAILPrimal(n_components=9).fit(X, Y).forget_classes([0])
    holding = RAILPrimal(n_components=90).fit(X, Y).forget_classes([0])
    assert_same_model(holding, RAILPrimal(n_components=90).fit(X[Y > 0], Y[Y > 0]), X)

    def summary(rows):
        return RAILDual(prototypes="kmeans", n_prototypes=2).fit(X[rows], Y[rows])

    model = summary(Y < 9)
    for correction in (
        lambda: model.forget(X[:1], Y[:1]),
        lambda: model.rename_classes({0: 1}),
        lambda: model.merge(summary(Y == 0)),
    ):
        with pytest.raises(ValueError, match="would not be exact"):
            correction()
    assert_same_model(model.forget_classes([2]), summary(Y < 2), X)
    assert_same_model(model.merge(summary(Y == 2)), summary(Y < 9), X)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (RAILDual(), RAILDual(gamma=1), "gamma"),
        (RAILDual(), RAILPrimal(n_components=9), "RAILPrimal"),
        (RAILPrimal(n_components=9), RAILPrimal(n_components=9, random_state=1), "random_state"),
        (*(RAILPrimal(n_components=9, random_state=None) for _ in "ab"), "random layers"),
    ],
)
def test_merge_refuses_other_settings(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        ours.fit(X, Y).merge(theirs.fit(X, Y))
    assert ours.class_count_.sum() == 60


def test_merge_leaves_the_other_model_alone(make):
    other = make().fit(X[9:], Y[9:] + 1)
    make().fit(X[:9], Y[:9]).merge(other).partial_fit(X, Y).forget(X[9:20], Y[9:20] + 1)
    assert_same_model(other, make().fit(X[9:], Y[9:] + 1), X)
    with pytest.raises(ValueError, match="feature columns"):
        make().fit(X[:, :3], Y).merge(other)


def test_rename_checks_its_labels(make):
    model = make().fit(X, Y)
    with pytest.raises(ValueError, match="no label 5"):
        model.rename_classes({5: 0})
    with pytest.raises(ValueError, match="mixes"):
        model.rename_classes({0: "a"})
    model.rename_classes({0: "z", 1: "y", 2: "x"})
    assert_same_model(model, make().fit(X, np.array(list("zyx"))[Y]), X)
