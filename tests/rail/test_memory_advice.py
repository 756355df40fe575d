"""A model that does not fit is refused with a setting that does fit."""

import re

import pytest
from sklearn.base import clone

from skcl import ImageClassifier, RAILDual, RAILDualCV, RAILPrimal, RAILPrimalCV, load, save
from skcl._linalg import advice, memory
from skcl.classifier import options_of
from skcl.persistence import editing
from skcl.rail import tune_first_domain
from tests.helpers import blobs

X, Y = blobs(1300, noise=0.2)


@pytest.fixture
def limit_memory(monkeypatch):
    return lambda n_bytes: monkeypatch.setattr(memory, "available_bytes", lambda device: n_bytes)


def advised_by(action):
    """Return the parameters that the refusal of `action` names."""
    with pytest.raises(MemoryError) as refusal:
        action()
    words = {'"auto"': "auto", "True": True, "None": None}
    pairs = re.findall(r'(\w+)=([\w"]+)', str(refusal.value))
    return {k: words[v] if v in words else int(v) for k, v in pairs if k != "width"}


@pytest.mark.parametrize(
    "model",
    [
        RAILDual(dtype="float32"),
        RAILDual(n_landmarks=1200),
        RAILDual(prototypes="kmeans", n_prototypes=500),
        RAILDualCV(n_landmarks="auto", alphas=[0.1], gammas=[1.0]),
        RAILPrimal(n_components=1_000_000),
        RAILPrimal(n_components=1000),
        RAILPrimal(n_components=1000, buffer_size=2000),
        RAILPrimalCV(n_components=3000, alphas=[0.1]),
    ],
    ids=repr,
)
def test_a_new_model_fits_with_what_is_advised(model, limit_memory):
    limit_memory(10_000_000)
    params = advised_by(lambda: clone(model).fit(X, Y))
    assert clone(model).set_params(**params).fit(X, Y).score(X, Y) > 0.95


@pytest.mark.parametrize("model", [RAILDual(), RAILPrimal(n_components=2000)], ids=repr)
def test_a_saved_model_goes_on_after_the_advised_refit(model, limit_memory, tmp_path):
    save(clone(model).fit(X[:700], Y[:700]), tmp_path / "model")
    limit_memory(10_000_000)
    params = advised_by(lambda: load(tmp_path / "model").partial_fit(X[700:], Y[700:]))
    with editing(tmp_path / "model") as loaded:
        loaded.refit(**params).partial_fit(X[700:], Y[700:])
    assert load(tmp_path / "model").class_count_.sum() == len(X)


def test_large_groups_are_left_out_with_what_is_advised(limit_memory):
    groups = [row < 100 for row in range(len(X))]
    model = RAILDual().fit(X, Y, groups=groups)
    limit_memory(10_000_000)
    model.refit(**advised_by(lambda: model.predict_proba(X[:3])))
    assert model.predict_proba(X[:3]).argmax(axis=1).tolist() == [0, 1, 2]


def test_tuning_on_one_domain_says_how_many_rows_fit(limit_memory):
    limit_memory(5_000_000)
    with pytest.raises(MemoryError, match="at most 353 rows"):
        tune_first_domain(RAILDual(), X, Y)
    tune_first_domain(RAILDual(), X[:353], Y[:353], alphas=[0.1], gammas=[1.0])


@pytest.mark.parametrize("method", ["auto", "dual", "primal"])
def test_the_shell_follows_the_advice(method, skcl, model, photos, vit, limit_memory, monkeypatch):
    skcl("learn", model, photos / "day", "--encoder", vit, "--method", method)
    monkeypatch.setattr(memory, "_LARGE", 1)
    monkeypatch.setattr(advice, "_LEAST_WIDTH", 1)
    limit_memory(100_000)
    skcl("learn", model, photos / "night", fails="--width")
    flag, width = re.search(r"(--width) (\d+)", skcl.err).groups()
    skcl("learn", model, photos / "night", flag, width, fails="skcl refit --width")
    assert f"-> {width}" in skcl("refit", model, flag, width)
    skcl("learn", model, photos / "night", flag, width)
    assert (len(load(model).images()), options_of(load(model))["width"]) == (48, int(width))


def test_width_is_the_landmarks_of_auto_until_it_is_refitted_as_auto(photos, vit):
    model = ImageClassifier(vit, width=9)
    model.learn(photos / "day")
    assert (model.head_.n_landmarks, clone(model).width) == (9, 9)
    model.refit(method="auto")
    assert (model.head_.n_landmarks, model.width) == ("auto", 9)
    assert model.refit(method="dual", width=6).head_.n_landmarks == 6
