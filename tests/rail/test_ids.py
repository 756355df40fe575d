"""Corrections by id, refitting, and merging copies of one model."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sklearn.base import clone

from skcl import RAILDual, RAILDualCV, RAILFusion, RAILPrimal, RAILPrimalCV, load, save
from skcl.inspection import audit, leave_one_out
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, blobs, ridge_scores

X, Y = blobs(24)
IDS = [f"image {i}" for i in range(24)]
VOCABULARY = dict(enumerate(blobs(5, 5)[0]))
LABELS = st.sampled_from(["ant", "bee", "cat", "dog"])
HOLDERS = [
    RAILDual(),
    RAILDualCV(),
    RAILPrimal(n_components=30, buffer_size=1000),
    RAILPrimal(n_components=30, buffer_size=5, keep_rows=True),
    RAILPrimalCV(n_components=30, buffer_size=5, keep_rows=True),
]


class Life(RuleBasedStateMachine):
    """Any history of a model equals scikit-learn's solve of the rows that remain."""

    @initialize(model=st.sampled_from(HOLDERS))
    def start(self, model):
        self.model = clone(model)
        self.rows, self.random = {}, np.random.default_rng(0)
        self.learn(["ant", "bee"], False)

    def add(self, model, labels, named):
        X, weights = (
            self.random.normal(size=(len(labels), 6)),
            self.random.uniform(0.5, 2, len(labels)),
        )
        ids = [f"id {value}" for value in X[:, 0]] if named else None
        model.partial_fit(X, labels, sample_weight=weights, ids=ids)
        new = model.ids_[-len(labels) :].tolist()
        assert ids in (None, new)
        self.rows |= dict(zip(new, zip(X, labels, weights, strict=True), strict=True))

    def some_ids(self, data):
        return data.draw(
            st.lists(st.sampled_from(list(self.rows)), min_size=1, max_size=2, unique=True)
        )

    @rule(labels=st.lists(LABELS, min_size=1, max_size=12), named=st.booleans())
    def learn(self, labels, named):
        self.add(self.model, labels, named)

    @precondition(lambda self: len(self.rows) > 2)
    @rule(data=st.data())
    def forget(self, data):
        ids = self.some_ids(data)
        self.model.forget_ids(ids)
        self.rows = {i: row for i, row in self.rows.items() if i not in ids}

    @rule(data=st.data(), label=LABELS)
    def relabel(self, data, label):
        ids = self.some_ids(data)
        self.model.relabel(ids, [label] * len(ids))
        self.rows |= {i: (self.rows[i][0], label, self.rows[i][2]) for i in ids}

    @rule(
        ours=st.lists(LABELS, min_size=1, max_size=3),
        theirs=st.lists(LABELS, min_size=1, max_size=5),
    )
    def merge_with_a_fork(self, ours, theirs):
        fork = pickle.loads(pickle.dumps(self.model))
        self.add(fork, theirs, False)
        self.add(self.model, ours, False)
        self.model.merge(fork)

    @rule(alpha=st.sampled_from([0.01, 0.3]), wide=st.booleans())
    def refit(self, alpha, wide):
        known = self.model.get_params()
        given = {"alpha": alpha, "gamma": 0.5 + wide, "n_components": 30 + wide}
        given |= {"alphas": [alpha, 1], "gammas": [0.5 + wide]}
        self.model.refit(**{name: value for name, value in given.items() if name in known})

    @rule(compact=st.booleans())
    def save_and_load(self, compact):
        with tempfile.TemporaryDirectory() as folder:
            save(self.model, Path(folder, "model"), compact=compact)
            self.model = load(Path(folder, "model"))

    @invariant()
    def equals_a_direct_solve(self):
        rows, labels, weights = map(np.array, zip(*self.rows.values(), strict=True))
        assert sorted(self.model.ids_) == sorted(self.rows)
        assert self.model.classes_.tolist() == sorted(set(labels))
        expected = ridge_scores(self.model, rows, labels, X, weights)
        np.testing.assert_allclose(self.model.decision_function(X), expected, atol=1e-6)


TestLife = pytest.mark.usefixtures("small_strips")(Life.TestCase)
TestLife.settings = settings(max_examples=25, stateful_step_count=15)


@pytest.fixture(params=["dual", "primal", "fusion", "pipeline"])
def holder(request):
    return {
        "dual": RAILDual,
        "primal": lambda **params: RAILPrimal(n_components=60, **params),
        "fusion": lambda **params: RAILFusion(RAILDual(**params), VOCABULARY),
        "pipeline": lambda **params: make_pipeline(RAILFusion(RAILDual(**params), VOCABULARY)),
    }[request.param]


def test_corrections_pass_through_wrappers(holder):
    model = holder().fit(X[:9], Y[:9], ids=IDS[:9]).partial_fit(X[9:], Y[9:], ids=IDS[9:])
    model.forget_ids(IDS[:2]).relabel(IDS[2:4], [4, 4]).refit(alpha=0.5).rename_ids({IDS[2]: "a"})
    assert model.ids_.tolist() == ["a", *IDS[3:]]
    assert_same_model(model, holder(alpha=0.5).fit(X[2:], [4, 4, *Y[4:]]), X)


def test_ids_that_are_integers_can_swap():
    model = RAILDual().fit(X, Y, ids=range(24)).rename_ids({0: 1, 1: 0})
    assert model.ids_[:3].tolist() == ["1", "0", "2"]


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (
            lambda m: m.partial_fit(X[:1], Y[:1], ids=IDS[:1]),
            "already has a row with the id 'image 0'",
        ),
        (lambda m: m.partial_fit(X[:2], Y[:2], ids=["a", "a"]), "'a' is repeated"),
        (lambda m: m.partial_fit(X[:2], Y[:2], ids=["a"]), "2 rows and 1 ids"),
        (lambda m: m.partial_fit(X[:1], Y[:1], ids=[7.5]), "must be an integer"),
        (lambda m: m.forget_ids([IDS[0], "lost"]), "no row with the id 'lost'"),
        (lambda m: m.forget_ids(IDS[0]), "must be a list"),
        (lambda m: m.relabel([IDS[0]] * 2, [1, 2]), "two labels"),
        (lambda m: m.relabel(IDS[:1], ["text"]), "labels are numbers"),
        (lambda m: m.rename_ids({IDS[0]: IDS[1]}), "Two rows"),
        (lambda m: m.refit(alpha=-1), "alpha"),
        (lambda m: m.refit(normalize=False), "unit length"),
    ],
)
def test_refusal_changes_nothing(holder, update, message):
    model = holder().fit(X, Y, ids=IDS)
    with pytest.raises(ValueError, match=message):
        update(model)
    assert (repr(model), model.ids_.tolist()) == (repr(holder()), IDS)
    assert_same_model(model, holder().fit(X, Y), X)


def test_made_up_ids_are_never_reused():
    model = RAILDual().fit(X, Y)
    first = set(model.ids_)
    model.forget_ids(model.ids_[-4:]).partial_fit(X[-4:], Y[-4:])
    assert len(first | set(model.ids_) | set(RAILDual().fit(X, Y).ids_)) == 24 + 4 + 24


def test_merge_refuses_an_id_with_two_meanings(holder):
    model = holder().fit(X, Y, ids=IDS)
    with pytest.raises(ValueError, match="'image 3' is labelled 0 in one model and 1"):
        model.merge(copy.deepcopy(model).relabel(IDS[3:4], [1]))
    with pytest.raises(ValueError, match="'image 0' stands for different rows"):
        model.merge(holder().fit(-X[:1], Y[:1], ids=IDS[:1]))


@pytest.mark.parametrize("named", [True, False])
def test_forks_of_a_folded_primal(named):
    def learn(model, rows):
        return model.partial_fit(X[rows], Y[rows], ids=IDS[rows] if named else None)

    base = learn(RAILPrimal(n_components=20, buffer_size=6), slice(16))
    ours, theirs = (
        learn(copy.deepcopy(base), slice(16, 20)),
        learn(copy.deepcopy(base), slice(20, 24)),
    )
    assert_same_model(copy.deepcopy(ours).merge(theirs), RAILPrimal(n_components=20).fit(X, Y), X)
    with pytest.raises(ValueError, match="would count twice"):
        ours.merge(learn(base, slice(16, 24)))


def test_a_row_that_one_model_folded_and_the_other_holds_counts_once():
    def models():
        folded = RAILPrimal(n_components=20, buffer_size=9).fit(X[:20], Y[:20], ids=IDS[:20])
        return folded, RAILPrimal(n_components=20, buffer_size=9).fit(X[16:], Y[16:], ids=IDS[16:])

    for ours, theirs in (models(), models()[::-1]):
        assert_same_model(ours.merge(theirs), RAILPrimal(n_components=20).fit(X, Y), X)


def test_folded_primal_refits_alpha_and_names_the_setting_that_keeps_rows():
    model = RAILPrimal(n_components=20, buffer_size=4, random_state=None)
    model.fit(X[:21], Y[:21], ids=IDS[:21]).partial_fit(X[21:], Y[21:]).refit(alpha=2)
    np.testing.assert_allclose(model.decision_function(X), ridge_scores(model, X, Y, X), atol=1e-8)
    for refused in (lambda: model.forget_ids(IDS[:1]), lambda: model.refit(n_components=9)):
        with pytest.raises(ValueError, match="larger buffer_size"):
            refused()
    model.forget(X[:1], Y[:1], ids=IDS[:1]).partial_fit(X[:1], Y[:1], ids=IDS[:1])
    assert model.class_count_.tolist() == [8, 8, 8]


@pytest.mark.parametrize("name", ["row-0", "a~2"])
def test_a_callers_id_means_nothing(name):
    model = RAILPrimal(n_components=20, buffer_size=0).fit(X[:2], Y[:2], ids=[name, "a"])
    with pytest.raises(ValueError, match="already has a row"):
        model.partial_fit(X[2:3], Y[2:3], ids=[name])
    twins = RAILDual().fit([X[0], X[0] + 0.01 * X[1]], [0, 1], ids=[name, "a"])
    assert audit(twins).conflicts == []


def test_kept_rows_give_a_folded_primal_exact_leave_one_out():
    weights = np.linspace(0.5, 2, 24)
    model = RAILPrimal(n_components=20, buffer_size=6, keep_rows=True)
    model.fit(X[:20], Y[:20], weights[:20]).partial_fit(X[20:], Y[20:], sample_weight=weights[20:])
    assert model.state_.solver.n_held == 4
    others = (np.arange(24) != i for i in range(24))
    expected = [ridge_scores(model, X[o], Y[o], X[~o], weights[o])[0] for o in others]
    np.testing.assert_allclose(leave_one_out(model).scores, expected, atol=1e-8)


def test_a_primal_can_drop_the_rows_that_it_kept():
    model = RAILPrimal(n_components=20, buffer_size=0, keep_rows=True).fit(X, Y, ids=IDS)
    assert X[0].tobytes() in pickle.dumps(model)
    assert X[0].tobytes() not in pickle.dumps(model.refit(keep_rows=False))
    assert_same_model(model, RAILPrimal(n_components=20).fit(X, Y), X)
    with pytest.raises(ValueError, match="keep_rows=True"):
        leave_one_out(model)


@pytest.mark.parametrize("wrap", [lambda m: RAILFusion(m, VOCABULARY), make_pipeline])
def test_retune_passes_through_wrappers_with_new_candidates(wrap):
    model = wrap(adapter := RAILDualCV()).fit(X, Y)
    adapter.set_params(alphas=[7.0])
    assert_same_model(model.retune(), wrap(RAILDualCV(alphas=[7.0])).fit(X, Y), X)
