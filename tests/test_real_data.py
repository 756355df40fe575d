"""Reference figures on real features and weights. The expected values come from direct solves."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, RAILPrimalCV
from skcl.embedding import ViTEmbedder
from skcl.inspection import drift
from skcl.metrics import expected_calibration_error
from skcl.model_selection import SequentialDomainSplit, evaluate_orders, evaluate_sequential
from tests.helpers import ridge_scores

DOMAINS = ("aircraft", "dtd", "pets")


def calibration_error(model, X, y):
    return expected_calibration_error(y, model.predict_proba(X), model.classes_)


def test_domains_one_at_a_time_equal_kernel_ridge_on_all(data):
    model, parts = RAILDual(), {"train": [], "test": []}
    for number, name in enumerate(DOMAINS):
        domain = np.load(data / "clip_b32" / f"{name}.npz")
        for split, pairs in parts.items():
            X, y = domain[f"X_{split}"].astype(float), domain[f"y_{split}"].astype(int)
            pairs.append((normalize(X), y + 1000 * number))
        model.partial_fit(*parts["train"][-1])
    (X, y), test = (map(np.concatenate, zip(*pairs, strict=True)) for pairs in parts.values())
    X_test, y_test = test
    expected = ridge_scores(model, X, y, X_test)
    np.testing.assert_allclose(model.decision_function(X_test), expected, atol=1e-6)
    assert calibration_error(model, X_test, y_test) <= 0.05


@pytest.mark.parametrize("model", [RAILDualCV(), RAILPrimalCV(n_components=5000)], ids=repr)
def test_tuning_keeps_up_with_logistic_regression_at_its_best(data, model):
    pets = np.load(data / "clip_b32" / "pets.npz")
    X, y, test = (
        normalize(pets["X_train"]),
        pets["y_train"],
        (normalize(pets["X_test"]), pets["y_test"]),
    )
    for rows in np.array_split(np.random.default_rng(0).permutation(len(y)), 4):
        model.partial_fit(X[rows], y[rows])
    best = max(
        LogisticRegression(C=c, max_iter=500).fit(X, y).score(*test) for c in (10, 100, 1000)
    )
    assert model.score(*test) >= best - 0.01


def test_a_holdout_makes_the_figures_hold_on_another_visit(data):
    grocery, pets = np.load(data / "grocery_resnet18.npz"), np.load(data / "clip_b32" / "pets.npz")
    assert not drift(RAILDual().fit(pets["X_train"], pets["y_train"]), pets["X_test"]).detected
    X, y, split = grocery["X"], grocery["y"], grocery["split"]
    model, draws = RAILDualCV().fit(X[split == "train"], y[split == "train"]), []
    assert drift(model, X[split == "test"]).detected
    for seed in range(20):
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(split == "test"))
        holdout, rest = np.array_split(rows, 2)
        found = model.calibrate(X[holdout], y[holdout], max_error=0.1).predict_proba(X[rest])
        sure = model.is_sure(X[rest])
        wrong = np.mean(model.classes_[found.argmax(axis=1)][sure] != y[rest][sure])
        error = expected_calibration_error(y[rest], found, model.classes_)
        draws.append([sure.mean(), wrong > 0.1, error])
    answered, failed, error = np.mean(draws, axis=0)
    assert failed <= 0.2
    assert error <= 0.04
    assert answered >= 0.32  # what a temperature alone answers
    if answered < 0.34:
        pytest.xfail(f"it answers {answered:.1%} of the images, short of the aim of 34%")


def test_fusion_on_cars(data):
    cars = np.load(data / "clip_b32" / "cars.npz")
    X, y = (np.concatenate([cars[f"{v}_train"], cars[f"{v}_test"]]) for v in "Xy")
    test = np.arange(len(y)) >= len(cars["y_train"])
    model = RAILFusion(RAILDual(), dict(enumerate(cars["text"])))
    cv = SequentialDomainSplit(order=range(4), test_mask=test)
    result = evaluate_sequential(model, X, y, y // 49, cv)
    assert (result.transfer, result.average, result.last) == pytest.approx(
        (0.5955, 0.7020, 0.7923), abs=1e-3
    )
    assert calibration_error(model.fit(X[~test], y[~test]), X[test], y[test]) <= 0.10


@pytest.fixture(scope="module")
def pacs(data):
    return dict(np.load(data / "pacs_vit_b16.npz"))


def test_duct_beats_fine_tuning_on_pacs(pacs):
    names = list(dict.fromkeys(pacs["domain"]))
    rotations = [names[i:] + names[:i] for i in range(4)]
    task = pacs["X"], pacs["y"], pacs["domain"], SequentialDomainSplit(test_mask=pacs["is_test"])

    def last(method):
        model = DUCTClassifier(method=method, random_state=0)
        return evaluate_orders(model, *task, orders=rotations).mean["last"]

    assert last("duct") >= max(0.905, last("finetune") + 0.03)


def test_duct_over_24_updates(pacs):
    model, test = DUCTClassifier(random_state=0), pacs["is_test"]
    for name in dict.fromkeys(pacs["domain"]):
        rows = np.flatnonzero((pacs["domain"] == name) & ~test)
        for part in np.array_split(np.random.default_rng(0).permutation(rows), 6):
            model.partial_fit(pacs["X"][part], pacs["y"][part])
    assert model.score(pacs["X"][test], pacs["y"][test]) >= 0.875


@pytest.mark.parametrize(
    ("model", "error"), [(RAILDual(), 0.05), (DUCTClassifier(random_state=0), 0.10)]
)
def test_calibration_on_pacs(pacs, model, error):
    test = pacs["is_test"]
    for name in dict.fromkeys(pacs["domain"]):
        rows = (pacs["domain"] == name) & ~test
        model.partial_fit(pacs["X"][rows], pacs["y"][rows])
    assert calibration_error(model, pacs["X"][test], pacs["y"][test]) <= error


def test_pretrained_vit_matches_the_stored_features(data, pacs):
    rows = [i for i, path in enumerate(pacs["path"]) if (data / "pacs" / path).is_file()][::40]
    try:
        features = ViTEmbedder().transform([data / "pacs" / path for path in pacs["path"][rows]])
    except OSError as error:
        pytest.skip(f"the pretrained weights are not available: {error}")
    stored = pacs["X"][rows].astype(float)
    assert (normalize(features) * normalize(stored)).sum(axis=1).min() > 0.999
