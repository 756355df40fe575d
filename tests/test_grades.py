"""Classes that are grades."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from skcl import ImageClassifier, RAILDual, RAILDualCV, RAILFusion, export_onnx, load, save
from skcl._compute import class_scores
from skcl.classifier import grades_of
from skcl.inspection import compare, leave_one_out
from skcl.runtime import onnx_session
from tests.helpers import assert_same_model, write_picture

WORDS = np.array(["none", "mild", "medium", "bad", "awful"])


def graded(n, seed):
    """A noisy measure of something from 0 to 4."""
    random, y = np.random.default_rng(seed), np.arange(n) % 5
    return np.column_stack([y + random.normal(0, 0.8, n), random.normal(3, 1, (n, 5))]), y


X, y = graded(150, 0)
NEW, NEW_Y = graded(500, 1)


def test_the_answer_is_that_of_one_ridge_for_each_threshold():
    model = RAILDual(alpha=0.3, gamma=2, ordered=WORDS).fit(X, WORDS[y])
    peer = KernelRidge(alpha=0.3, kernel="rbf", gamma=2)
    at_least = peer.fit(normalize(X), y[:, None] >= np.arange(5)).predict(normalize(NEW))
    is_above = at_least[:, 1:] > at_least[:, :1] / 2  # the first column is of ones
    agree = (np.diff(is_above.astype(int), axis=1) <= 0).all(axis=1)
    assert agree.mean() > 0.95
    assert model.predict(NEW)[agree].tolist() == WORDS[is_above.sum(axis=1)][agree].tolist()
    assert (
        model.classes_[model.predict_proba(NEW).argmax(axis=1)].tolist()
        == model.predict(NEW).tolist()
    )


def test_fewer_answers_are_far_off():
    plain, ordered = (RAILDualCV(ordered=order).fit(X, y) for order in (False, True))
    errors = np.abs(ordered.predict(NEW) - NEW_Y)
    result = compare(ordered, NEW, NEW_Y)
    assert (result.mean_grade_error, result.off_by_two) == (errors.mean(), np.mean(errors >= 2))
    assert result.off_by_two < np.mean(np.abs(plain.predict(NEW) - NEW_Y) >= 2)
    assert compare(plain, NEW, NEW_Y).mean_grade_error is None
    assert ordered.balance_ == 0


@given(st.permutations(range(5)), st.sampled_from([True, (0, 1, 2, 3, 4)]))
def test_grades_may_arrive_in_any_order(arrival, ordered):
    model = RAILDual(ordered=ordered)
    for grade in arrival:
        model.partial_fit(X[y == grade], y[y == grade])
    assert_same_model(model, RAILDual(ordered=True).fit(X, y), NEW[:20], atol=1e-6)


def test_each_solver_leaves_rows_out_is_saved_and_becomes_ordered_later(make, model):
    fitted = make(ordered=list(WORDS)).fit(X, WORDS[y])
    save(fitted, model)
    assert_same_model(load(model), fitted, NEW)
    assert_same_model(make().fit(X, WORDS[y]).refit(ordered=WORDS), fitted, NEW)
    if fitted.keeps_rows():
        without_it = make(ordered=WORDS).fit(X[1:], WORDS[y[1:]])
        np.testing.assert_allclose(
            leave_one_out(fitted).scores[:1], class_scores(without_it, X[:1]), atol=1e-6
        )


@pytest.mark.parametrize(
    "labels",
    [
        ["2", "10", "100"],
        ["-1", "-0.5", "1"],
        ["0-none", "2_mild", "10-awful"],
        ["stage -2", "stage -1", "stage 0"],
        ["grade-1", "grade-2", "grade-10"],
        [".5mm", "1mm", "10mm"],
        ["grade A", "grade b", "grade C"],
        [-3, 0, 7],
    ],
)
def test_the_natural_order(labels):
    assert grades_of(RAILDual(ordered=True).fit(X[:3], labels[::-1])) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["low", "high"],
        ["S", "M", "L"],
        ["3", "3+"],
        ["0", "bad"],
        ["500um", "2mm"],
        ["1,000", "200"],
    ],
)
def test_labels_that_do_not_show_their_order_are_refused(labels):
    with pytest.raises(ValueError, match="do not show their order"):
        RAILDual(ordered=True).fit(X[: len(labels)], labels)


def test_what_cannot_be_ordered_is_refused_and_changes_nothing():
    model = RAILDual(ordered=WORDS).fit(X, WORDS[y])
    with pytest.raises(ValueError, match="'severe' is not among the grades"):
        model.partial_fit(X[:1], ["severe"])
    with pytest.raises(ValueError, match="not among the grades"):
        model.relabel(model.ids_[:1], ["severe"])
    with pytest.raises(ValueError, match="ordered"):
        model.merge(RAILDual().fit(X, WORDS[y]))
    assert len(model.ids_) == 150
    for ordered in ("low,high", ["a"], ["a", "a"], {"a", "b"}, None):
        with pytest.raises(ValueError, match="ordered must be"):
            RAILDual(ordered=ordered).fit(X, y)
    with pytest.raises(ValueError, match="cannot be fused"):
        RAILFusion(RAILDual(ordered=True), {0: X[0]}).fit(X[:1], y[:1])


@pytest.mark.parametrize(
    ("ordered", "renames", "grades"),
    [
        (True, {"1": "mild"}, ["0", "mild", "2", "3", "4"]),
        (True, {"1": "7"}, ["0", "2", "3", "4", "7"]),
        (True, {"3": "high", "4": "high"}, ["0", "1", "2", "high"]),
        (list("01234"), {"0": "none", "3": "4"}, ["none", "1", "2", "3", "4"]),
        (True, {"0": "under 5%"}, ["under 5%", "1", "2", "3", "4"]),
        (list("01234"), {"3": "4", "4": "top"}, ["0", "1", "2", "4", "top"]),
    ],
)
def test_a_new_name_keeps_its_place(ordered, renames, grades):
    model = RAILDual(ordered=ordered).fit(X, y.astype(str)).rename_classes(renames)
    assert grades_of(model) == grades
    labels = [renames.get(label, label) for label in y.astype(str)]
    model.partial_fit(NEW[:1], labels[:1])
    expected = RAILDual(ordered=grades).fit(np.vstack([X, NEW[:1]]), labels + labels[:1])
    assert_same_model(model, expected, NEW, atol=1e-6)


def test_a_grade_that_is_not_learned_yet_counts_in_the_error():
    known = y != 2
    model = RAILDual(ordered=True).fit(X[known], y[known])
    assert compare(model, NEW, NEW_Y).mean_grade_error == np.abs(model.predict(NEW) - NEW_Y).mean()


def test_numbers_of_another_type_are_the_same_grades():
    expected = RAILDual(ordered=True).fit(X, y)
    for labels in (y.astype(float), y.astype(str)):
        model = RAILDual(ordered=range(5)).fit(X, labels)
        assert (
            compare(model, X, labels).mean_grade_error == compare(expected, X, y).mean_grade_error
        )


def test_a_limit_on_misses_covers_the_higher_grades_and_lowers_no_answer():
    model = RAILDualCV(ordered=True).fit(X, y)
    plain = model.predict(NEW)
    limits = model.calibrate(NEW, NEW_Y, max_miss={2: 0.03, 4: 0.2}).calibration_.limits
    answers = model.predict(NEW)
    assert (answers >= plain).all()
    for limit in limits:
        is_missed = answers[limit.label <= NEW_Y] < limit.label
        assert limit.n_missed == is_missed.sum() < limit.n_missed_without
        assert is_missed.mean() < limit.max_miss
    with pytest.raises(ValueError, match="lowest grade"):
        model.calibrate(NEW, NEW_Y, max_miss={0: 0.1})


def test_the_exported_graph_respects_the_order(tmp_path):
    model = RAILDualCV(ordered=True).fit(X, y)
    export_onnx(model, tmp_path / "model.onnx", with_features=True)
    session = onnx_session(tmp_path / "model.onnx", 1)
    [probabilities] = session.run(None, {"features": NEW.astype(np.float32)})
    np.testing.assert_allclose(probabilities, model.predict_proba(NEW), atol=1e-3)


def test_the_commands(skcl, model, photos, clip, tmp_path, decoded):
    encoder, order = ("--encoder", f"clip:{clip}"), ("--ordered", "red, green, blue")
    skcl("learn", model, photos / "day", *encoder, "--ordered", fails="do not show their order")
    assert not decoded
    skcl("learn", model, photos / "day/blue", "--label", "blue", *encoder, *order)
    assert "from the lowest: 'red', 'green', 'blue'" in skcl("learn", model, photos / "day", *order)
    assert "also embeds text" not in skcl.err
    assert json.loads(skcl("info", model, "--json"))["grades"] == ["red", "green", "blue"]
    skcl("learn", model, photos / "day", "--ordered", "blue,green,red", fails="has the grades")

    source = tmp_path / "new"
    for seed, (label, colour) in enumerate([("red", "blue"), ("green", "blue"), ("blue", "blue")]):
        write_picture(source / label / "new.png", colour, 100 + seed, size=(9, 9))
    facts = json.loads(skcl("score", model, source, "--json", "--html", tmp_path / "score.html"))
    assert (facts["mean_grade_error"], facts["off_by_two"]) == (1, 1 / 3)
    assert "off by two or more" in (tmp_path / "score.html").read_text()
    assert "grades on average" in skcl("score", model)

    assert "'red', 'lime', 'blue'" in skcl("rename", model, "green", "lime")
    skcl("refit", model, "--balance", 1, fails="does not balance grades")
    skcl("refit", model, "--method", "dual")
    skcl("refit", model, "--ordered", "black,red,lime,blue")
    assert grades_of(load(model)) == ["black", "red", "lime", "blue"]


def test_fusion_goes_when_classes_become_grades_and_comes_back(photos, clip):
    images, order = sorted(photos.glob("night/*/*")), ["red", "green", "blue"]
    model = ImageClassifier(f"clip:{clip}").fit(photos / "day")
    fused = model.predict_proba(images)
    expected = ImageClassifier(f"clip:{clip}", ordered=order).fit(photos / "day")
    assert_same_model(model.refit(ordered=order), expected, images)
    model.forget_ids(model.ids_[:1]).learn(photos / "day")
    with pytest.raises(ValueError, match="takes no --classes"):
        model.learn(classes=["black"])
    np.testing.assert_allclose(model.refit(ordered=False).predict_proba(images), fused, atol=1e-5)
