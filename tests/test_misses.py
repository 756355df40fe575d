"""A limit on the misses of a class."""

import json
import runpy
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binom

from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, export_onnx, load, save
from skcl._compute import class_scores
from skcl.runtime import onnx_session
from tests.helpers import MARKUP, ROOT, assert_usable, blobs

NAMES = np.array(["crack", "good", "rust"])


def sample(n, seed):
    X, y = blobs(n, seed=seed, noise=1.3)
    return X, NAMES[y]


HEADS = {
    "auto": RAILDualCV,
    "duct": lambda: DUCTClassifier(random_state=0, epochs=2),
    "fusion": lambda: RAILFusion(
        RAILDualCV(), dict(zip([*NAMES, "owl"], blobs(4, 4, noise=0)[0], strict=True)), gate="both"
    ),
}


@pytest.fixture
def fitted():
    return RAILDualCV().fit(*sample(150, 0))


def missed(model, X, y, label):
    return np.mean(model.predict(X[y == label]) != label)


@pytest.mark.parametrize("head", HEADS)
def test_the_threshold_is_the_one_worked_by_hand(head):
    model, (X, y), (new, _) = HEADS[head]().fit(*sample(150, 0)), sample(600, 1), sample(900, 2)
    plain, plain_on_holdout = model.predict(new), model.predict(X)
    probabilities = model.calibrate(X, y).predict_proba(new)
    [limit] = model.calibrate(X, y, max_miss={"crack": 0.05}).calibration_.limits

    def leads(rows):
        scores = class_scores(model, rows)
        return scores[:, 0] - scores[:, 1:].max(axis=1)

    n_allowed = max(k for k in range(200) if binom.cdf(k, 200, 0.05) <= 0.1)
    threshold = np.sort(leads(X[y == "crack"]))[n_allowed]
    expected = np.where(leads(new) >= threshold - 1e-6, "crack", plain)
    assert model.predict(new).tolist() == expected.tolist() != plain.tolist()
    np.testing.assert_array_equal(model.predict_proba(new), probabilities)

    answers = model.predict(X)
    assert (limit.holds, limit.n_images, limit.n_others) == (True, 200, 400)
    assert limit.n_missed == (answers[y == "crack"] != "crack").sum() <= n_allowed
    assert limit.n_false_alarms == (answers[y != "crack"] == "crack").sum()
    assert limit.n_missed_without == (plain_on_holdout[y == "crack"] != "crack").sum()
    assert limit.n_false_alarms_without == (plain_on_holdout[y != "crack"] == "crack").sum()
    assert model.calibration_.accuracy == model.score(X, y)


@pytest.mark.parametrize("max_miss", [{"crack": 0.05}, {"crack": 0.3, "rust": 0.5}])
def test_over_200_holdouts_it_is_broken_no_more_often_than_its_confidence_allows(max_miss):
    model, (X, y) = RAILDual(alpha=0.3, gamma=1).fit(*sample(60, 0)), sample(9000, 1)
    label, rate = list(max_miss.items())[-1]
    rates, n_refused = [], 0
    for seed in range(200):
        try:
            model.calibrate(*sample(300, 2 + seed), max_miss=max_miss)
            rates.append(missed(model, X, y, label))
        except ValueError:  # the first class takes too many of the second
            n_refused += 1
    assert n_refused < 100
    assert (np.array(rates) > rate).sum() <= binom.ppf(0.99, 200, 0.1)
    assert np.mean(rates) > rate / 3  # and so it is not kept by giving every image that label


def test_a_rate_that_is_met_already_changes_no_answer(fitted):
    (X, y), (new, _) = sample(600, 1), sample(300, 2)
    expected = fitted.predict(new).tolist()
    assert fitted.calibrate(X, y, max_miss={"crack": 0.9}).predict(new).tolist() == expected


@pytest.mark.parametrize(
    ("max_miss", "message"),
    [
        ({"crack": 0.02}, "at least 114 images of it. This one has 100"),
        ({"crak": 0.1}, "nearest that it has is 'crack'"),
        (dict.fromkeys(NAMES, 0.03), "other classes that have limits"),
        ({"crack": 5}, "a share such as 0.02"),
        ({"crack": 1}, "under 1"),
        (0.02, "must be like"),
    ],
)
def test_a_limit_that_cannot_be_shown_is_refused(fitted, max_miss, message):
    with pytest.raises(ValueError, match=message):
        fitted.calibrate(*sample(300, 1), max_miss=max_miss)
    assert not hasattr(fitted, "calibration_")


def test_it_follows_the_model_through_updates_renames_and_its_file(fitted, model):
    (X, y), (new, _) = sample(600, 1), sample(300, 2)
    fitted.calibrate(X, y, max_miss={"crack": 0.05}).partial_fit(*sample(90, 3))
    fresh = RAILDualCV().fit(*sample(150, 0)).partial_fit(*sample(90, 3))
    expected = fresh.calibrate(X, y, max_miss={"crack": 0.05}).predict(new)
    assert fitted.predict(new).tolist() == expected.tolist()

    save(fitted.rename_classes({"crack": "split"}), model)
    assert load(model).predict(new).tolist() == np.char.replace(expected, "crack", "split").tolist()
    assert load(model).calibration_ == fitted.calibration_
    assert not fitted.forget_classes(["split"]).calibration_.limits[0].holds
    assert set(fitted.predict(new)) == {"good", "rust"}


def test_both_promises_hold_together(fitted):
    fitted.calibrate(*sample(3000, 1), max_error=0.1, max_miss={"crack": 0.03})
    X, y = sample(9000, 2)
    answers, sure = fitted.predict(X), fitted.is_sure(X)
    is_changed = answers != NAMES[fitted.predict_proba(X).argmax(axis=1)]
    assert is_changed.any()
    assert not sure[is_changed].any()
    assert binom.sf((answers[sure] != y[sure]).sum() - 1, sure.sum(), 0.1) > 0.05
    assert sure.mean() == pytest.approx(fitted.calibration_.answered, abs=0.04)
    assert missed(fitted, X, y, "crack") < 0.03


@pytest.fixture
def limited(skcl, model, spotted, adapted_file):
    """`model` has the frozen encoder of the spotted images, and may miss a tenth of the spots."""
    shutil.copy(adapted_file.with_name("frozen.skcl"), model)
    skcl("calibrate", model, spotted / "test", "--max-miss", "spotted=0.1")
    return load(model)


def test_the_commands_answer_by_it_and_say_what_it_costs(skcl, limited, model, spotted):
    [limit] = limited.calibration_.limits
    cost = f"false alarms {limit.n_false_alarms} of 100"
    assert limit.n_false_alarms > limit.n_false_alarms_without
    assert cost in skcl.out
    assert cost in skcl("info", model)
    assert cost in skcl("score", model)
    assert "without the limits on misses" in skcl.out

    answers = json.loads(skcl("predict", model, spotted / "later", "--json", "--top-k", 2))
    assert [one["label"] for one in answers] == limited.predict(spotted / "later").tolist()
    changed = [one for one in answers if one["confidence"] < 0.5]
    assert {(one["label"], one["top"][1]["label"]) for one in changed} == {("spotted", "clean")}

    skcl("learn", model, spotted / "later")
    assert "at most 10% of 'spotted' is missed" in skcl.err
    skcl("forget", model, "--image", *sorted((spotted / "test/spotted").iterdir())[:90])
    assert "no longer shows" in skcl.err


def test_an_option_that_is_not_given_stays_unless_none_is(skcl, limited, model, spotted):
    def rates(*options):
        facts = json.loads(skcl("calibrate", model, *options, "--json"))
        return facts["max_error"], {limit["label"]: limit["max_miss"] for limit in facts["limits"]}

    assert rates("--max-error", 0.3) == (0.3, {"spotted": 0.1})
    both = rates("--max-miss", "clean=0.9")
    assert both == rates(spotted / "test") == (0.3, {"spotted": 0.1, "clean": 0.9})
    assert "Misses of 'spotted', 'clean' are no longer limited" in skcl("calibrate", model)
    skcl("calibrate", model, "--max-miss", "clean=0.01", fails="at least 230 images of it")
    skcl("calibrate", model, *["--max-miss", "clean=0.3"] * 2, fails="names a label twice")


def test_the_exported_graph_answers_by_it(limited, spotted, tmp_path):
    limited.calibrate(max_error=0.3, max_miss={"spotted": 0.1})
    export_onnx(limited, tmp_path / "model.onnx", with_features=True, familiarity=False)
    paths = sorted((spotted / "later").glob("*/*"))
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths])
    session = onnx_session(tmp_path / "model.onnx", 1)
    probabilities, answer, sure = session.run(
        ["probabilities", "answer", "sure"], {"pixels": pixels}
    )
    assert limited.classes_[answer].tolist() == limited.predict(paths).tolist()
    assert sure.tolist() == limited.is_sure(paths).tolist()

    changed = paths[np.flatnonzero(answer != probabilities.argmax(axis=1))[0]]
    program = runpy.run_path(str(ROOT / "examples/exported.py"))["Classifier"]
    assert program(str(tmp_path / "model.onnx")).answer(Image.open(changed))["label"] == "spotted"


def test_the_page_draws_the_chosen_point_on_the_curve(
    skcl, limited, model, spotted, tmp_path, visit
):
    skcl("rename", model, "spotted", MARKUP)
    skcl("score", model, spotted / "later", "--html", tmp_path / "score.html", "--json")
    [limit] = json.loads(skcl.out)["limits"]
    answers = limited.predict(spotted / "later")  # the 30 clean images come first
    counts = (answers[:30] == "spotted").sum(), (answers[30:] == "clean").sum()
    assert (limit["n_false_alarms"], limit["n_missed"]) == counts
    assert [count / 30 for count in counts] in limit["trade_off"]

    page = visit(tmp_path / "score.html")
    drawing = page.get_by_role("img", name=f"Misses of {MARKUP} against")
    point = [drawing.locator(".chosen").get_attribute(name) for name in ("cx", "cy")]
    assert ",".join(point) in drawing.locator("polyline").get_attribute("points").split()
    assert_usable(page)
