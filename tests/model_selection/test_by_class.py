"""Steps of new classes, other scorers than accuracy, and backward transfer."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import cross_val_score

from skcl import ImageClassifier, RAILDual, metrics
from skcl.datasets import load_images
from skcl.model_selection import (
    ClassIncrementalSplit,
    SequentialDomainSplit,
    evaluate_mtil,
    evaluate_orders,
    evaluate_sequential,
    evaluate_xtail,
)
from skcl.plotting import AccuracyByStepDisplay, AccuracyMatrixDisplay
from tests.helpers import blobs

X, y = blobs(280, classes=7, noise=1.2)
DOMAINS = np.arange(280) // 140


def test_backward_transfer_by_hand():
    scores = [[0.5, 0.0, 0.0], [0.9, 0.8, 0.0], [0.6, 0.5, 1.0]]
    assert metrics.backward_transfer(scores) == pytest.approx((0.1 - 0.3) / 2)
    assert np.isnan(metrics.backward_transfer([[1.0]]))


@pytest.mark.parametrize(("n_base", "sizes"), [(None, [3, 2, 2]), (4, [4, 2, 1]), (5, [5, 1, 1])])
def test_each_class_arrives_once_with_all_its_rows(n_base, sizes):
    cv = ClassIncrementalSplit(3, n_base_classes=n_base, cumulative=False)
    splits = list(cv.split(X, y))
    assert [len(set(y[train])) for train, _ in splits] == sizes
    assert all(set(y[train]) == set(y[test]) for train, test in splits)
    assert sorted(np.concatenate([np.concatenate(split) for split in splits])) == list(range(280))


def test_the_order_is_seeded_or_given():
    def first_classes(**params):
        return set(y[next(ClassIncrementalSplit(3, **params).split(X, y))[0]])

    assert first_classes() == first_classes() != first_classes(random_state=2)
    assert first_classes(class_order=[6, 5, 4, 3, 2, 1, 0]) == {6, 5, 4}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_steps": 8}, "7 classes among 8 steps"),
        ({"n_steps": 3, "n_base_classes": 6}, "with 6 in the first"),
        ({"n_steps": 1, "n_base_classes": 6}, "with 6 in the first"),
        ({"class_order": [0, 1, 2]}, "each class once"),
    ],
)
def test_steps_that_cannot_be_made(params, message):
    with pytest.raises(ValueError, match=message):
        next(ClassIncrementalSplit(**params).split(X, y))


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_learning_in_steps_scores_as_refitting_does(scoring):
    cv = ClassIncrementalSplit(3, n_shots=10)
    result, refitted = (
        evaluate_sequential(RAILDual(), X, y, cv=cv, scoring=scoring),
        cross_val_score(RAILDual(), X, y, cv=cv, scoring=scoring),
    )
    assert result.domains == ["step 1", "step 2", "step 3"]
    np.testing.assert_allclose(result.so_far, refitted)
    assert result.backward_transfer < 0 == result.transfer


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("neg_log_loss", lambda model, X, y: -log_loss(y, model.predict_proba(X))),
        (
            make_scorer(f1_score, average="macro"),
            lambda model, X, y: f1_score(y, model.predict(X), average="macro"),
        ),
    ],
)
def test_any_scorer_takes_the_place_of_accuracy(scoring, expected):
    (train, _), (_, test) = SequentialDomainSplit(cumulative=False).split(X, y, DOMAINS)
    wanted = expected(RAILDual().fit(X[train], y[train]), X[test], y[test])
    result = evaluate_sequential(RAILDual(), X, y, DOMAINS, scoring=scoring)
    assert result.scores[0, 1] == pytest.approx(wanted)
    assert f"{wanted:.3f}" in str(result)
    orders = evaluate_orders(RAILDual(), X, y, DOMAINS, scoring=scoring)
    np.testing.assert_array_equal(orders.results[0].scores, result.scores)

    matrix = AccuracyMatrixDisplay.from_result(result, ax=Figure().subplots())
    np.testing.assert_array_equal(matrix.im_.get_array(), result.scores)
    lines = AccuracyByStepDisplay.from_results({"dual": result}, domain=1, ax=Figure().subplots())
    np.testing.assert_array_equal(lines.lines_[0].get_ydata(), result.scores[:, 1])


@pytest.mark.parametrize("evaluate", [evaluate_xtail, evaluate_mtil])
def test_the_papers_protocols_take_a_scorer(evaluate):
    def error_rate(model, X, y):
        return np.mean(model.predict(X) != y)

    errors = evaluate(RAILDual(), X, y, DOMAINS, scoring=error_rate)
    np.testing.assert_allclose(errors.scores, 1 - evaluate(RAILDual(), X, y, DOMAINS).scores)
    assert errors.to_dict()["scoring"] == "error_rate"


def test_a_scorer_that_fails_gives_nan_unless_it_always_does():
    cv = ClassIncrementalSplit(2)
    with pytest.warns(UserWarning, match="Some scores are NaN"):
        result = evaluate_sequential(RAILDual(), X, y, cv=cv, scoring="neg_log_loss")
    assert np.isnan(result.scores).tolist() == [[False, True], [True, True]]
    with pytest.raises(ValueError, match="every domain"), pytest.warns(UserWarning, match="NaN"):
        evaluate_sequential(RAILDual(), X, y, DOMAINS, scoring="precision")
    with pytest.raises(ValueError, match="not a valid scoring"):
        evaluate_sequential(RAILDual(), X, y, DOMAINS, scoring="acuracy")


def test_the_command_gives_what_python_does(skcl, photos, clip):
    options = "--protocol", "cil", "--order", "red,green,blue", "--scoring", "balanced_accuracy"
    facts = json.loads(
        skcl("evaluate", photos / "day", "--encoder", f"clip:{clip}", *options, "--json")
    )
    images, cv = (
        load_images(photos / "day"),
        ClassIncrementalSplit(3, class_order=["red", "green", "blue"]),
    )
    expected = evaluate_sequential(
        ImageClassifier(f"clip:{clip}"),
        images.paths,
        images.labels,
        cv=cv,
        scoring="balanced_accuracy",
    )
    assert facts == expected.to_dict()
    assert "on digits, f1_macro" in skcl(
        "evaluate",
        "--protocol",
        "cil",
        "--steps",
        2,
        "--scoring",
        "f1_macro",
        "--shots",
        2,
        "--baselines",
    )
    skcl("evaluate", "--steps", 2, fails="--steps is for --protocol cil")
