"""Inner layers under --method auto, and choosing an encoder."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest

from skcl import ImageClassifier, RAILDual, RAILDualCV, load, save
from skcl.embedding import ViTEmbedder, encoder_of, make_embedder
from skcl.inspection import leave_one_out
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, write_picture


@pytest.fixture
def night(photos):
    return sorted(photos.glob("night/*/*"))


def learned(encoder, method, folder, **options):
    model = ImageClassifier(encoder, method, **options)
    model.learn(folder)
    return model


def test_auto_weighs_inner_layers_and_names_read_the_last(skcl, model, hub_clip, photos, night):
    (names := model.with_name("names.txt")).write_text("red\ngreen\nblue\nteal\n")
    skcl("learn", model, "--classes", names, "--encoder", f"vlm:{hub_clip}", "--method", "auto")
    plain = load(model).refit(layers=None)
    np.testing.assert_allclose(load(model).predict_proba(night), plain.predict_proba(night), 1e-4)

    skcl("learn", model, photos / "day")
    facts, adapter = json.loads(skcl("info", model, "--json")), load(model).head_.estimator_
    assert (facts["layers"], adapter.parts) == ("auto", (12, 64))
    assert facts["chosen"]["part_weights"] == list(adapter.part_weights_)
    skcl(
        "export",
        model,
        graph := model.with_suffix(".onnx"),
        "--from",
        "features",
        "--with-features",
    )
    X = load(model).encoder_.transform(night)
    [found] = onnxruntime.InferenceSession(graph).run(None, {"features": X})
    np.testing.assert_allclose(found, load(model).predict_proba(night), atol=1e-3)


def test_refit_upgrades_a_model_from_its_images(skcl, model, vit, photos, night):
    save(old := learned(ViTEmbedder(vit), "auto", photos / "day"), model)
    skcl("refit", model)
    assert_same_model(load(model), old, night)
    assert "layers: none -> auto" in skcl("refit", model, "--layers", "auto")
    assert_same_model(load(model), learned(vit, "auto", photos / "day"), night, atol=1e-5)
    assert "layers: auto -> none" in skcl("refit", model, "--layers", "none")
    skcl("undo", model)
    assert load(model).head_.n_features_in_ == 16 + 64


@pytest.mark.parametrize(("method", "options"), [("dual", {}), ("primal", {"width": 50})])
def test_the_papers_methods_read_the_last_layer_alone(vit, photos, night, method, options):
    model = (
        learned(vit, "auto", photos / "day").refit(method="dual").refit(method=method, **options)
    )
    assert_same_model(model, learned(vit, method, photos / "day", **options), night, atol=1e-5)
    assert_same_model(model.refit(method="auto"), learned(vit, "auto", photos / "day"), night)


def test_another_method_needs_no_weights(skcl, model, vit, photos, tmp_path):
    copy = shutil.copytree(vit, tmp_path / "vit")
    skcl("learn", model, photos / "day", "--encoder", copy, "--method", "auto")
    shutil.rmtree(copy)
    skcl("refit", model, "--method", "dual")
    assert tuple(load(model).head_.part_weights) == (1, 0)


def test_two_encoders_are_weighed_side_by_side(skcl, model, hub_clip, vit, photos, night):
    skcl("learn", model, photos / "day", "--encoder", f"vlm:{hub_clip}+{vit}", "--method", "auto")
    skcl("learn", model, photos / "night")
    saved, paths = load(model), sorted(photos.glob("*/*/*"))
    X = saved.encoder_.transform(paths)
    expected = RAILDualCV(parts=(12, 64, 16, 64)).fit(X, [path.parent.name for path in paths])
    assert_same_model(saved.head_.estimator_, expected, X, atol=1e-4)
    skcl("export", model, model.with_suffix(".onnx"), "--with-features", fails="--from features")
    plain = learned(f"vlm:{hub_clip}+{vit}", "dual", photos, resize="whole")
    assert_same_model(saved.refit(method="dual"), plain, night, atol=1e-4)
    assert_same_model(saved.refit(layers="auto"), plain, night, atol=1e-4)
    with pytest.raises(ValueError, match="--layers"):
        saved.merge(plain)


def test_a_pair_in_which_one_shows_no_layers(hub_clip, vit, photos, night, tmp_path, monkeypatch):
    first = shutil.copytree(hub_clip, tmp_path / "first")  # as loaded encoders are remembered
    monkeypatch.setattr(
        type(encoder_of(make_embedder(f"vlm:{first}")).network), "with_blocks", None
    )
    model = learned(pair := f"vlm:{first}+{vit}", "auto", photos / "day")
    assert model.encoder_.parts() == (12, 16, 64)
    plain = learned(pair, "dual", photos / "day", resize="whole")
    assert_same_model(model.refit(method="dual"), plain, night, atol=1e-4)


def test_a_pipeline_keeps_the_callers_parts_and_drops_its_own(vit, night):
    labels = [path.parent.name for path in night]
    model = make_pipeline(ViTEmbedder(vit), RAILDual(parts=(8, 8), part_weights=(1, 2)))
    assert model.fit(night, labels)[-1].parts == (8, 8)
    assert model.set_params(vitembedder__layers=[1]).fit(night, labels)[-1].parts == (16, 32)
    assert model.set_params(vitembedder__layers=None).fit(night, labels)[-1].parts is None


def test_trying_encoders_changes_nothing(skcl, model, vit, other_vit, photos, tmp_path):
    root = shutil.copytree(photos / "day", tmp_path / "day")
    (root / "blue/0.png").rename(root / "red/blue.png")
    skcl("learn", model, root, "--encoder", vit, "--method", "dual")
    (root / "green/0.png").unlink()
    before = model.read_bytes()
    found = json.loads(skcl("refit", model, "--json", "--try", vit, other_vit, tmp_path))
    assert [(one["current"], "error" in one) for one in found].count((False, False)) == 2
    assert (found[-1]["encoder"], "Cannot load" in found[-1]["error"]) == (str(tmp_path), True)
    [other] = [one for one in found if one["encoder"] == other_vit]
    expected = leave_one_out(learned(other_vit, "auto", root))
    assert (other["count"], other["accuracy"]) == (23, expected.accuracy)
    assert 0 < expected.accuracy < 1 < other["images_a_second"]
    assert model.read_bytes() == before

    skcl("calibrate", model, photos / "night")
    assert "measured on the holdout" in skcl("refit", model, "--try", vit, "--sample", 24)
    skcl("refit", model, "--try", "--alpha", 1, fails="takes no --alpha")
    shutil.rmtree(root)
    write_picture(root / "red/1.png", "blue", 99)
    skcl("refit", model, "--try", vit, fails="where the model learned them")


def test_export_follows_an_encoder_that_has_moved(skcl, model, photos, vit, tmp_path):
    first_place = shutil.copytree(vit, tmp_path / "first")
    skcl("learn", model, photos / "day", "--encoder", first_place)
    moved = first_place.rename(tmp_path / "moved")
    graph = model.with_suffix(".onnx")
    assert "from pixels" in skcl("export", model, graph, "--with-features", "--encoder", moved)
