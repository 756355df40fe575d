import copy
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

from skcl import DUCTClassifier, ImageClassifier, RAILDual, RAILFusion, RAILPrimal, load, save
from skcl._images import Picture
from skcl.classifier import HistoryEntry, embedder_of
from skcl.classifier._classifier import state_of
from skcl.embedding import ViTEmbedder
from skcl.inspection import leave_one_out
from skcl.persistence import read_summary
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, picture, pointed_at
from tests.persistence.models import (
    ALL_KINDS,
    HOLDOUT,
    IMAGES,
    KINDS,
    LABELS,
    ROWS,
    VOCABULARY,
    behaviour,
    trained,
)

V1, V2, V3 = (Path(__file__).parent / f"v{version}" for version in (1, 2, 3))


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_loaded_model_behaves_as_the_saved_one(kind, compact, vit, clip, tmp_path):
    model = trained(kind, vit, clip)
    save(model, tmp_path / "model", compact=compact)
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    # A factor that is computed again rounds differently, which shows in float32.
    atol = 2e-3 if compact and kind == "prototypes" else 1e-7
    np.testing.assert_allclose(behaviour(loaded, kind), behaviour(model, kind), atol=atol)
    save(clone(model), tmp_path / "model")
    assert repr(load(tmp_path / "model")) == repr(model)


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_files_open_for_good(kind, vit, clip):
    """Never write these files again: users have ones like them."""
    model = load(V1 / f"{kind}.skcl", device="cpu")
    if embedder_of(model) is not None:
        pointed_at(model, clip if "clip" in kind else vit)
    if kind == "vit":
        assert type(model) is ImageClassifier
        assert model.learn(IMAGES, LABELS).n_known == 24
    expected = json.loads((V1 / "expected.json").read_text())[kind]
    np.testing.assert_allclose(behaviour(model, kind), expected, atol=2e-3)


@pytest.mark.parametrize("folder", [V2, V3], ids=["2", "3"])
@pytest.mark.parametrize("name", [*ALL_KINDS, "dual.compact", "folded.compact"])
def test_later_files_open_for_good(name, folder, vit, clip):
    """Never write these files again either."""
    model, kind = load(folder / f"{name}.skcl", device="cpu"), name.removesuffix(".compact")
    if embedder_of(model) is not None:
        pointed_at(model, clip if "clip" in kind else vit)
    expected = json.loads((folder / "expected.json").read_text())[kind]
    if "ids" in expected:
        assert model.ids_.tolist() == expected["ids"]
    np.testing.assert_allclose(behaviour(model, kind), expected["behaviour"], atol=2e-3)


def test_a_version_2_file_keeps_its_prompts_and_corrections(siglip):
    model = pointed_at(load(V2 / "mended.skcl", device="cpu"), siglip)
    prompts = state_of(model).prompts
    assert (prompts.templates, prompts.ensemble) == (("a {} thing",), True)
    assert prompts.descriptions == {"grey": ("dull",)}
    (image,) = (row for row in model.images() if row["id"] == Picture(IMAGES[1]).digest)
    assert (image["label"], image["date"]) == ("blue", "2026-12-26")
    report = model.learn(IMAGES, LABELS)
    assert (report.forgotten, report.corrected) == ([Picture(IMAGES[0]).digest], [image["id"]])
    assert model.history() == [HistoryEntry("learn", None, "2026-12-26", 23)]
    with pytest.raises(ValueError, match="without a history"):
        model.undo()
    assert model.head_.class_count_.tolist() == [9, 7, 0, 7]
    expected = json.loads((V2 / "expected.json").read_text())["mended"]["behaviour"]
    np.testing.assert_allclose(model.predict_proba(IMAGES[:4]), expected, atol=2e-3)


def test_an_older_model_of_method_auto_moves_to_landmarks(siglip, small_auto):
    model = pointed_at(load(V2 / "mended.skcl", device="cpu"), siglip)
    before, y = model.predict_proba(IMAGES), [*LABELS] * 2
    images = [picture(colour, seed) for seed, colour in enumerate(y)]
    model.learn(images, y)
    assert len(model.head_.estimator_.landmarks_) == 16
    assert model.head_.estimator_.score(model.encoder_.transform(images), y) == 1
    plain = copy.deepcopy(model).refit(n_landmarks=None)
    assert model.predict(images).tolist() == plain.predict(images).tolist()
    np.testing.assert_allclose(model.undo().predict_proba(IMAGES), before, atol=1e-4)


def test_a_version_3_file_keeps_its_landmarks_and_knows_their_rows():
    model = load(V3 / "landmarks.skcl", device="cpu")
    expected = json.loads((V3 / "expected.json").read_text())["landmarks"]
    np.testing.assert_allclose(behaviour(copy.copy(model), "dual"), expected, atol=2e-3)
    assert (len(model.landmarks_), len(model.forget_ids(["5"]).landmarks_)) == (12, 11)


def test_a_version_3_file_keeps_its_holdout_and_its_groups():
    model = load(V3 / "calibrated.skcl", device="cpu")
    expected = json.loads((V3 / "expected.json").read_text())["calibrated"]
    np.testing.assert_allclose(model.predict_proba(ROWS[:4]), expected["probabilities"], atol=2e-3)
    others = np.random.default_rng(0).normal(size=(500, ROWS.shape[1]))
    asked, fresh = np.vstack([HOLDOUT[0], others]), copy.copy(model).calibrate(*HOLDOUT, 0.15)
    assert model.is_sure(asked).tolist() == fresh.is_sure(asked).tolist()
    confident = model.predict_proba(asked).max(axis=1) >= model.calibration_.threshold
    assert 0 < model.is_sure(asked).sum() < confident.sum()
    assert read_summary(V3 / "calibrated.skcl")["holdout"] == asdict(model.calibration_)
    assert leave_one_out(model).n_groups == 4
    with pytest.warns(UserWarning, match="has learned 1 of the holdout's 72"):
        model.partial_fit(HOLDOUT[0][:1], HOLDOUT[1][:1])
    assert (model.calibration_.n_images, model.calibration_.max_error) == (71, 0.15)


def test_a_version_3_file_keeps_its_encoders_layers_and_their_weights(siglip, vit):
    model = load(V3 / "layers.skcl", device="cpu").set_params(encoder__model=f"vlm:{siglip}+{vit}")
    expected = json.loads((V3 / "expected.json").read_text())["layers"]
    assert list(model.head_.estimator_.part_weights_) == expected["part_weights"]
    np.testing.assert_allclose(behaviour(model, "vit"), expected["behaviour"], atol=2e-3)


def test_a_version_3_file_keeps_its_rows_and_its_history(siglip):
    model = load(V3 / "lived.skcl", device="cpu").set_params(encoder__model=siglip)
    expected = json.loads((V3 / "expected.json").read_text())["lived"]
    assert [(entry.action, entry.batch, entry.n_images) for entry in model.history()] == [
        ("learn", "monday", 14),
        ("forget", None, 1),
        ("learn", "tuesday", 10),
        ("relabel", None, 1),
        ("rename", None, 7),
    ]
    report = model.learn(IMAGES, LABELS)
    assert (report.n_new, len(report.forgotten), len(report.corrected)) == (0, 1, 8)
    for probabilities in expected:
        np.testing.assert_allclose(model.predict_proba(IMAGES[:4]), probabilities, atol=2e-3)
        model.undo()
    assert [image["batch"] for image in model.images()] == ["monday"] * 13


@pytest.mark.parametrize(
    "labels", [[True, False], [1.0, 2.0], np.uint8([3, 200]), [-1, 2**62], ["é", "007"]]
)
def test_labels_keep_their_type(labels, tmp_path):
    model = RAILDual().fit(ROWS[:2], labels)
    save(model, tmp_path / "model")
    predicted = load(tmp_path / "model").predict(ROWS[:2])
    assert (predicted.tolist(), predicted.dtype) == (list(labels), model.classes_.dtype)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: RAILFusion(m, VOCABULARY)])
def test_the_file_has_the_parameters_in_use(wrap, tmp_path):
    model = wrap(RAILDual(gamma=0.5)).fit(ROWS, LABELS)
    getattr(model, "estimator", model).set_params(gamma=3, balance=0.5)
    save(model, tmp_path / "model")
    assert read_summary(tmp_path / "model")["estimator"] == "RAILDual(balance=0.5, gamma=0.5)"
    expected = wrap(RAILDual(gamma=0.5, balance=0.5)).fit(ROWS, LABELS)
    loaded = load(tmp_path / "model").partial_fit(ROWS[:2], LABELS[:2])
    assert_same_model(loaded, expected.partial_fit(ROWS[:2], LABELS[:2]), ROWS)


def test_random_state_object_and_empty_vocabulary(tmp_path):
    save(RAILFusion(RAILPrimal(random_state=np.random.RandomState(3)), {}), tmp_path / "model")
    loaded = load(tmp_path / "model", device="cpu")
    assert (loaded.class_embeddings, loaded.estimator.device) == ({}, "cpu")
    assert loaded.estimator.random_state.rand() == np.random.RandomState(3).rand()


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (RAILDual(kernel=lambda a, b: a @ b.T), "RAILDual's kernel"),
        (DUCTClassifier(torch.nn.Linear(5, 3), epochs=1), "DUCTClassifier's backbone"),
        (make_pipeline(FunctionTransformer(), RAILDual()), "FunctionTransformer"),
    ],
)
def test_code_is_refused_by_name(model, name, tmp_path):
    with pytest.raises(ValueError, match=name):
        save(model.fit(ROWS, LABELS), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_labels_renamed_to_numpy_integers(vit, tmp_path):
    model = make_pipeline(ViTEmbedder(vit), RAILDual()).partial_fit(IMAGES, LABELS, ["grey"])
    save(model.rename_classes(dict(zip(model.classes_, np.arange(4), strict=True))), tmp_path / "m")
    assert load(tmp_path / "m")[-1].class_count_.tolist() == [8, 8, 0, 8]


def test_an_older_file_keeps_its_crop_and_its_layers(siglip, vit):
    pair = load(V3 / "layers.skcl").encoder_
    assert (pair.resize, pair.layer_offset) == ("published", 1)
    for version in (1, 2, 3):
        path = V3.with_name(f"v{version}") / "vit.skcl"
        assert (embedder_of(load(path)).resize, read_summary(path)["resize"]) == (
            "published",
            "published",
        )

    model = load(V3 / "layers.skcl").set_params(encoder__model=f"vlm:{siglip}+{vit}")
    assert model.refit(layers=pair.layers).encoder_.layer_offset == 0
