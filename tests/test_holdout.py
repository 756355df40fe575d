"""`calibrate` and `is_sure`, on every classifier."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, load, save
from skcl._holdout._bound import fewest_images, images_needed, threshold_for
from skcl._holdout._confidence import _fitted
from skcl.embedding import ViTEmbedder
from skcl.metrics import expected_calibration_error
from skcl.pipeline import make_pipeline
from skcl.runtime import N_SIGNS
from tests.helpers import ADAPTERS, COLOURS, blobs, picture

# The rows to come are noisier than those that are learned, so a model flatters itself.
X, Y = blobs(120, 4, noise=0.3)
HOLDOUT, NEXT = (blobs(n, 4, seed=seed, noise=0.8) for n, seed in ((600, 1), (3000, 2)))
SOME_NEXT = NEXT[0][:300]  # enough to compare two models
NAMES = dict(enumerate(blobs(4, 4, noise=0.3)[0]))
MODELS = {
    "dual": ADAPTERS["dual"],
    "folded": ADAPTERS["folded"],
    "landmarks": lambda device: RAILDualCV(n_landmarks=16, device=device),
    "fusion": lambda device: RAILFusion(RAILDual(device=device), NAMES),
    "duct": lambda device: DUCTClassifier(epochs=2, random_state=0, device=device),
    "pipeline": lambda device: make_pipeline(StandardScaler(), RAILDual(device=device)),
}


@pytest.fixture(params=MODELS)
def model(request, device):
    return MODELS[request.param](device=device).fit(X, Y)


def calibration_error(model):
    return expected_calibration_error(NEXT[1], model.predict_proba(NEXT[0]), model.classes_)


def assert_as_if_calibrated_now(model, holdout=HOLDOUT):
    fresh = copy.deepcopy(model).forget_holdout().calibrate(*holdout, max_error=0.15)
    np.testing.assert_allclose(
        model.predict_proba(SOME_NEXT), fresh.predict_proba(SOME_NEXT), atol=1e-6
    )
    assert model.calibration_.threshold == pytest.approx(fresh.calibration_.threshold)
    assert model.calibration_.n_images == len(holdout[1])


def test_the_promise_is_kept_and_the_labels_stay(model):
    labels, scores, before = (
        model.predict(NEXT[0]),
        model.decision_function(X),
        calibration_error(model),
    )
    assert model.calibrate(*HOLDOUT, max_error=0.15) is model
    probabilities, sure = model.predict_proba(NEXT[0]), model.is_sure(NEXT[0])
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-12)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], labels)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert calibration_error(model) < min(0.05, before)
    report = model.calibration_
    confident = probabilities.max(axis=1) >= report.threshold
    assert confident[sure].all()
    assert sure[confident].mean() > 0.9
    assert np.mean(labels[sure] != NEXT[1][sure]) < 0.15 < np.mean(labels != NEXT[1])
    assert report.answered == pytest.approx(sure.mean(), abs=0.06)
    assert report.accuracy == model.score(*HOLDOUT)


@pytest.mark.parametrize("name", ["dual", "folded", "duct"])
def test_a_kind_of_row_that_is_learned_and_not_in_the_holdout_is_not_sure(name, tmp_path):
    def rows(seed, style):
        return np.column_stack([blobs(120, 4, seed=seed, noise=0.3)[0], np.full(120, style)])

    model = MODELS[name](device="cpu").fit(np.vstack([rows(1, 2), rows(2, -2)]), np.tile(Y, 2))
    save(model.calibrate(rows(3, 2), Y, max_error=0.15), tmp_path / "m.skcl")
    for same in (model, load(tmp_path / "m.skcl")):
        confidence = same.predict_proba(rows(4, -2)).max(axis=1)
        assert np.mean(confidence >= same.calibration_.threshold) > 0.5
        assert not same.is_sure(rows(4, -2)).any()
        assert same.is_sure(rows(5, 2)).mean() > 0.8


def test_likeness_against_scikit_learns_neighbours():
    def rows(n_rows, seed):
        """In so many dimensions, no two are near copies."""
        random = np.random.default_rng(seed)
        return np.eye(3, 40)[np.arange(n_rows) % 3] * 4 + random.normal(size=(n_rows, 40))

    def placed(some):
        parts = [normalize(part) for part in np.hsplit(some, [10])]
        spreads = (normalize(part).var(axis=0).sum() ** 0.5 for part in np.hsplit(holdout, [10]))
        return np.hstack([part / spread for part, spread in zip(parts, spreads, strict=True)])

    holdout, labels = rows(144, 1), np.arange(144) % 3
    asked = rows(600, 2) + np.repeat([0, 1.5], 300)[:, None]
    model = RAILDual(parts=(10, 30)).fit(rows(144, 0), labels).calibrate(holdout, labels, 0.15)
    neighbours = NearestNeighbors(n_neighbors=6).fit(placed(holdout))
    distances = [neighbours.kneighbors(some)[0].mean(axis=1) for some in (None, placed(asked))]
    scores = [model.decision_function(some).max(axis=1) for some in (holdout, asked)]
    own, strangeness = (
        distance / distances[0].std() + np.maximum(scores[0].mean() - best, 0) / scores[0].std()
        for distance, best in zip(distances, scores, strict=True)
    )
    alike = strangeness <= np.sort(own)[-7]
    confident = model.predict_proba(asked).max(axis=1) >= model.calibration_.threshold
    np.testing.assert_array_equal(model.is_sure(asked), alike & confident)
    assert min(np.sum(confident & ~alike), np.sum(confident & alike)) > 20


@pytest.mark.parametrize("oddity", ["strangers", "one odd row", "bursts"])
def test_an_odd_holdout_is_neither_like_everything_nor_like_nothing(oddity):
    def rows(n_rows, seed, style=0):
        noise = np.random.default_rng(seed).normal(size=(n_rows, 40)) / 4
        return np.eye(3, 40)[np.arange(n_rows) % 3] * 4 + noise + style * np.eye(40)[-1]

    holdout, labels = rows(33, 1), np.arange(33) % 3
    if oddity == "strangers":
        strangers = np.random.default_rng(0).normal(size=(20, 40))
        holdout, labels = np.vstack([holdout, strangers]), np.append(labels, [9] * 20)
    elif oddity == "one odd row":
        holdout[0, 20] = 9
    else:
        jitter = np.random.default_rng(0).normal(size=(33 * 8, 40)) / 100
        holdout, labels = holdout.repeat(8, axis=0) + jitter, labels.repeat(8)
    model = RAILDual().fit(rows(33, 0), np.arange(33) % 3)
    with warnings.catch_warnings(action="ignore"):
        model.calibrate(holdout, labels, max_error=0.2)
    assert model.is_sure(rows(99, 2)).mean() > 0.75
    assert not model.is_sure(rows(99, 3, style=4)).any()


def test_it_calibrates_again_after_each_change(model):
    first = model.calibrate(*HOLDOUT, max_error=0.15).calibration_
    assert_as_if_calibrated_now(model.partial_fit(*blobs(80, 4, seed=3, noise=0.8)))
    assert model.calibration_.threshold != first.threshold
    model.rename_classes({0: 1, 1: 0})
    assert_as_if_calibrated_now(model, (HOLDOUT[0], np.array([1, 0, 2, 3])[HOLDOUT[1]]))
    assert not hasattr(clone(model), "calibration_")
    assert not hasattr(model.fit(X, Y), "calibration_")


def test_it_follows_corrections_and_parameters():
    model = RAILDual().fit(X, Y, sample_weight=Y + 1).calibrate(*HOLDOUT, max_error=0.15)
    assert_as_if_calibrated_now(model.forget_ids(model.ids_[:9]))
    assert_as_if_calibrated_now(model.relabel(model.ids_[:2], [3, 3]))
    assert_as_if_calibrated_now(model.refit(alpha=1))
    assert_as_if_calibrated_now(model.set_params(balance=1))


def test_it_is_saved_whole_and_not_fitted_again(model, tmp_path, monkeypatch):
    expected = model.calibrate(*HOLDOUT, max_error=0.15).predict_proba(SOME_NEXT)
    save(model, tmp_path / "m.skcl")
    with monkeypatch.context() as patch:
        patch.setattr("skcl._holdout._class_fit.ClassFit.of", None)
        loaded = load(tmp_path / "m.skcl", "cpu")
        np.testing.assert_allclose(loaded.predict_proba(SOME_NEXT), expected, atol=1e-6)
        assert loaded.calibration_ == model.calibration_
    for again in (loaded, pickle.loads(pickle.dumps(model))):
        assert_as_if_calibrated_now(again.partial_fit(*blobs(40, 4, seed=3)))


def test_a_row_that_becomes_learned_leaves_the_holdout(model):
    model.calibrate(*HOLDOUT, max_error=0.15)
    batch = np.float32(HOLDOUT[0][:40]), HOLDOUT[1][:40]
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        model.partial_fit(*batch)
    assert (model[-1] if hasattr(model, "steps") else model).class_count_.sum() == 120
    with pytest.warns(UserWarning, match="learned 40 of the holdout's 600"):
        model.partial_fit(*batch)
    assert model.calibration_.n_left_out == 40
    assert_as_if_calibrated_now(model, (HOLDOUT[0][40:], HOLDOUT[1][40:]))


@pytest.mark.parametrize("name", ["dual", "fusion"])
def test_so_does_one_that_was_learned_or_comes_with_a_merge(name):
    model, other = (MODELS[name](device="cpu") for _ in range(2))
    mixed = np.vstack([3 * X[:7], HOLDOUT[0]]), np.append(Y[:7], HOLDOUT[1])
    with pytest.warns(UserWarning, match="learned 7 of the holdout's 607"):
        model.fit(X, Y).calibrate(*mixed, max_error=0.15)
    with pytest.warns(UserWarning, match="learned 5 of the holdout's 600"):
        model.merge(other.fit(HOLDOUT[0][:5], HOLDOUT[1][:5]))
    assert_as_if_calibrated_now(model, (HOLDOUT[0][5:], HOLDOUT[1][5:]))
    with pytest.raises(ValueError, match="learned all of these"):
        model.calibrate(X, Y)


def test_when_the_whole_holdout_is_learned_nothing_is_sure(tmp_path):
    model = RAILDual().fit(X, Y).calibrate(*HOLDOUT, max_error=0.15)
    with pytest.warns(UserWarning, match="learned 600"):
        save(model.partial_fit(*HOLDOUT), tmp_path / "m.skcl")
    model = load(tmp_path / "m.skcl")
    assert not model.is_sure(X).any()
    assert (model.calibration_.accuracy, model.calibration_.n_needed) == (None, 15)


def test_fusion_from_names_alone_and_with_some_classes_learned(tmp_path):
    model = RAILFusion(RAILDual(), NAMES)
    before = calibration_error(model)
    save(model.calibrate(*HOLDOUT, max_error=0.15), tmp_path / "m.skcl")
    model = load(tmp_path / "m.skcl")
    assert calibration_error(model) < 0.05 < before
    assert_as_if_calibrated_now(model.partial_fit(X[Y < 2], Y[Y < 2]))
    assert calibration_error(model) < 0.05


def test_duct_keeps_the_images_since_its_features_change(vit, tmp_path):
    labels = list(COLOURS) * 12
    images = [
        picture(colour, i, (500, 400) if i == 35 else (20, 20)) for i, colour in enumerate(labels)
    ]
    model = DUCTClassifier(ViTEmbedder(vit), trainable_blocks=1, epochs=1, random_state=0)
    save(model.fit(images[:12], labels[:12]).calibrate(images[21:], labels[21:]), tmp_path / "m")
    with pytest.warns(UserWarning, match="learned 3 of the holdout's 15"):
        model = load(tmp_path / "m").partial_fit(images[12:24], labels[12:24])
    fresh = copy.copy(model).calibrate(images[24:], labels[24:])
    np.testing.assert_allclose(model.predict_proba(images), fresh.predict_proba(images), atol=1e-6)


@pytest.mark.parametrize("n_classes", [1, 2])
def test_few_classes_and_named_columns(n_classes):
    frames = [pd.DataFrame(rows, columns=list("abcdef")) for rows in (X, HOLDOUT[0])]
    model = RAILDual().fit(frames[0], Y % n_classes)
    with warnings.catch_warnings(action="error"):
        probabilities = model.calibrate(frames[1], HOLDOUT[1] % n_classes, 0.3).predict_proba(
            frames[1]
        )
    assert probabilities.max(axis=1).mean() == pytest.approx(model.calibration_.accuracy, abs=0.02)


@pytest.mark.filterwarnings("ignore:The model has no label")
def test_strangers_are_not_sure_although_the_best_class_has_its_share():
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(y < 5))
    learned, holdout, test = rows[:225][y[rows[:225]] < 3], rows[225::2], rows[226::2]
    model = RAILDual().fit(X[learned], y[learned]).calibrate(X[holdout], y[holdout], 0.2)
    sure = model.is_sure(X[test])
    assert sure.mean() == pytest.approx(model.calibration_.answered, abs=0.08)
    assert np.mean(model.predict(X[test[sure]]) != y[test[sure]]) < 0.2 < sure.mean()


def test_a_holdout_without_mistakes_always_gives_a_threshold():
    confidence = np.linspace(1, 0.5, 45)
    assert threshold_for(confidence, np.ones(45, bool), 0.05) == 0.5


def test_a_label_that_the_model_lacks_is_a_mistake():
    model = RAILDual().fit(X[Y > 0], Y[Y > 0])
    with pytest.warns(UserWarning, match="no label 0, so those count as mistakes"):
        model.calibrate(HOLDOUT[0][HOLDOUT[1] < 3], HOLDOUT[1][HOLDOUT[1] < 3])
    assert model.calibration_.accuracy < 2 / 3
    assert model.calibration_.unchecked_classes == [3]


@pytest.mark.parametrize(
    ("rows", "labels", "max_error", "message"),
    [
        (*HOLDOUT, 5, "a share such as 0.05"),
        (*HOLDOUT, 0, "a share such as 0.05"),
        (*HOLDOUT, 1, "under 1"),
        (HOLDOUT[0][:44], HOLDOUT[1][:44], 0.05, "at least 45 images"),
        (HOLDOUT[0], HOLDOUT[1].astype(str), None, "labels are numbers"),
        (HOLDOUT[0], Y, None, "inconsistent"),
        (HOLDOUT[0][:, :3], HOLDOUT[1], None, "features"),
    ],
)
def test_a_refusal_keeps_the_former_holdout(rows, labels, max_error, message):
    model = RAILDual().fit(X, Y).calibrate(NEXT[0][:200], NEXT[1][:200], max_error=0.2)
    before = model.calibration_
    with pytest.raises(ValueError, match=message):
        model.calibrate(rows, labels, max_error)
    assert model.calibration_ == before


def test_without_an_error_rate_it_does_not_say_sure():
    with pytest.raises(NotFittedError):
        RAILDual().calibrate(*HOLDOUT)
    for model in (RAILDual().fit(X, Y), RAILDual().fit(X, Y).calibrate(*HOLDOUT)):
        with pytest.raises(NotFittedError, match="Call calibrate with max_error"):
            model.is_sure(X)


def test_it_says_why_no_answer_is_sure():
    model, random = RAILDual().fit(X, Y), np.random.default_rng(0)
    with pytest.warns(UserWarning, match=r"60 images are too few .* About \d+ are needed"):
        model.calibrate(HOLDOUT[0][:60], HOLDOUT[1][:60], 0.05)
    with pytest.warns(UserWarning, match="even among the most confident"):
        model.calibrate(HOLDOUT[0], random.permutation(HOLDOUT[1]), 0.05)
    assert not model.is_sure(X).any()


def test_the_threshold_by_hand():
    assert 0.9**22 < 0.1 < 0.9**21
    assert fewest_images(0.1) == 22
    confidence, right = np.linspace(0.999, 0.9, 60), np.arange(60) < 50
    # Two mistakes in 52 answers pass, and three in 53 do not.
    assert binom.cdf(2, 52, 0.1) < 0.1 < binom.cdf(3, 53, 0.1)
    confidence[50:] -= 0.3
    assert threshold_for(confidence, right, 0.1) == confidence[51]
    # Equal confidences stand or fall together.
    confidence[51:54] = confidence[51]
    assert threshold_for(confidence, right, 0.1) == confidence[50]
    assert images_needed(confidence[:5], right[:5], 0.1) == 22


@pytest.mark.parametrize("n_rows", [60, 400])
def test_the_promise_fails_at_most_one_time_in_ten(n_rows):
    """With a known chance for each row, the true error above a threshold is known too."""
    random, failures, answered = np.random.default_rng(0), [], []

    def draw(size):
        true, noise = random.normal(2, 1.5, size), random.normal(size=(size, N_SIGNS - 2))
        return np.column_stack([np.ones(size), true + 1, noise]), expit(true)

    population, chances = draw(5000)
    for _ in range(200):
        signs, chance = draw(n_rows)
        right = random.random(n_rows) < chance
        coefficients, odds = _fitted(signs, right)
        threshold = threshold_for(expit(odds), right, 0.12)
        sure = expit(population @ coefficients) >= (threshold or 2)
        failures.append(sure.any() and 1 - chances[sure].mean() > 0.12)
        answered.append(sure.mean())
    assert np.mean(failures) <= 0.1
    assert np.mean(answered) > 0.15
