"""``precision="auto"``: a model rounds all that it learns alike, on every way to the features."""

import joblib
import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone

from skcl import ImageClassifier, load, save
from skcl._images import as_pictures
from skcl.classifier import _recipe, _recognising, as_classifier, embedded_for, rows_of
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import (
    ViTEmbedder,
    _encoder,
    _engines,
    giving_patches,
    rounds_at_no_cost,
    shortcut_of,
    source_of,
)
from skcl.persistence import load_for_answers
from skcl.pipeline import make_pipeline
from skcl.rail import _merging
from skcl.runtime import FEW_IMAGES, _openvino, _shortcut
from tests.helpers import assert_same_model, picture


@pytest.fixture
def paths(photos, tmp_path):
    """Just over a few images. The first is a JPEG that can be decoded smaller."""
    picture("red", 0, (800, 600)).save(tmp_path / "large.jpg")
    return [str(tmp_path / "large.jpg"), *load_images(photos).paths[:FEW_IMAGES]]


@pytest.fixture
def bfloat16(vnni, monkeypatch):
    """A CPU that says it has bfloat16. Where it lacks that, OpenVINO rounds to 8 bits instead."""
    if not _openvino.has_bfloat16():
        start = _openvino.OpenVINO.__init__

        def in_8_bits(*arguments):
            with monkeypatch.context() as patch:
                patch.setattr(_openvino, "has_bfloat16", lambda: False)
                start(*arguments)

        monkeypatch.setattr(_openvino.OpenVINO, "__init__", in_8_bits)
        monkeypatch.setattr(_openvino, "has_bfloat16", lambda: True)
    monkeypatch.setattr(_recipe, "rounds_at_no_cost", lambda embedder: True)
    _encoder._load.cache_clear()  # with the engines that have started
    yield
    _encoder._load.cache_clear()


pytestmark = pytest.mark.usefixtures("bfloat16")


def embedded(vit, paths, precision, **params):
    return ViTEmbedder(vit, precision=precision, device="cpu", **params).transform(paths)


def assert_exact(features, vit, paths):
    np.testing.assert_allclose(features, embedded(vit, paths, "exact", backend="torch"), atol=1e-5)


def learned(encoder, images):
    return ImageClassifier(encoder, device="cpu").fit(images.paths, images.labels)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("clip", "auto"),
        ("clip:ViT-B-16/openai", "auto"),
        ("clip:ViT-B-32/openai", "exact"),
        ("facebook/dinov2-small", "exact"),
        ("clip+facebook/dinov2-small", "exact"),
    ],
)
def test_it_is_the_default_only_where_its_cost_is_known(name, precision, monkeypatch):
    monkeypatch.setattr(_recipe, "rounds_at_no_cost", rounds_at_no_cost)
    assert _recipe.as_embedder(name, "auto", "cpu", cache_dir=None).precision == precision


def test_an_image_is_rounded_alike_in_any_company(vit, paths, tmp_path):
    rounded = embedded(vit, paths, "auto")
    fast = embedded(vit, paths, "fast", backend="openvino")
    np.testing.assert_array_equal(rounded[1:], fast[1:])
    Image.open(paths[0]).save(tmp_path / "large.png")  # which cannot be decoded smaller
    np.testing.assert_array_equal(embedded(vit, [tmp_path / "large.png"], "auto"), rounded[:1])
    assert np.abs(rounded - embedded(vit, paths, "exact")).max(axis=1).min() > 1e-4
    np.testing.assert_array_equal(embedded(vit, paths[:1], "auto"), rounded[:1])
    embedded(vit, paths[1:], "exact", cache_dir=tmp_path)
    np.testing.assert_array_equal(embedded(vit, paths, "auto", cache_dir=tmp_path), rounded)
    with joblib.parallel_config(backend="threading"):
        np.testing.assert_array_equal(embedded(vit, paths, "auto", n_jobs=2), rounded)


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_other_engines_keep_float32(vit, paths, backend):
    assert_exact(embedded(vit, paths, "auto", backend=backend), vit, paths)


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (_openvino, "has_bfloat16", lambda: False),
        (_openvino, "has_bfloat16", lambda: 1 / 0),
        (_engines, "FAST_COSINE", 1 - 1e-9),
    ],
    ids=["no bfloat16", "a broken OpenVINO", "one that needs more bits"],
)
def test_it_keeps_float32_without_a_word(vit, paths, monkeypatch, recwarn, module, name, value):
    monkeypatch.setattr(module, name, value)
    assert_exact(embedded(vit, paths, "auto"), vit, paths)
    assert not [warning for warning in recwarn if "encoder" in str(warning.message)]


def test_patches_are_not_rounded(vit, paths):
    auto, exact = (
        giving_patches(ViTEmbedder(vit, layers=[1], precision=precision, device="cpu"))
        for precision in ("auto", "exact")
    )
    np.testing.assert_array_equal(auto.transform(paths), exact.transform(paths))


def test_a_process_that_could_take_the_shortcut_rounds_too(vit, paths, libraries_not_imported):
    embedder = ViTEmbedder(vit, precision="auto", device="cpu")
    expected = embedder.transform(paths)
    assert shortcut_of(embedder.set_params(**source_of(embedder))) is not None
    np.testing.assert_array_equal(embedder.transform(paths[:2]), expected[:2])


def test_answers_with_and_without_torch_round_only_many(clip, photos, paths, tmp_path, monkeypatch):
    model = learned(f"clip:{clip}", load_images(photos)[::8])
    save(model, tmp_path / "m.skcl")
    saved = load_for_answers(tmp_path / "m.skcl")
    rounded = model.encoder_.transform(paths)
    exact = clone(model.encoder_).set_params(precision="exact").transform(paths)
    assert np.abs(rounded - exact).max() > 1e-4

    def without_torch(some):
        return saved.embedded(as_pictures(some), with_patches=False).features

    for features in (without_torch, lambda some: embedded_for(model, some).features):
        np.testing.assert_array_equal(features(paths), rounded)
        np.testing.assert_allclose(features(paths[:-1]), exact[:-1], atol=1e-5)
    np.testing.assert_allclose(
        model.decision_function(paths[:2]), model.head_.decision_function(exact[:2]), atol=1e-4
    )
    np.testing.assert_array_equal(
        embedded_for(model, paths[:1], to_learn=True).features, rounded[:1]
    )
    monkeypatch.setattr(_shortcut, "FAST_COSINE", 1 - 1e-9)
    np.testing.assert_allclose(without_torch(paths), exact, atol=1e-5)


@pytest.mark.parametrize(("method", "rounded_by"), [("auto", "bfloat16"), ("dual", None)])
def test_the_shell_and_python_make_the_same_model(vit, photos, tmp_path, method, rounded_by):
    file, options = tmp_path / "m.skcl", ["--encoder", vit, "--method", method, "--device", "cpu"]
    assert main(["learn", str(file), str(photos / "day"), *options]) == 0
    model = ImageClassifier(vit, method, device="cpu")
    model.learn(photos / "day")
    assert set(rows_of(model).column("rounded_by")) == {rounded_by}
    night = photos / "night"
    np.testing.assert_allclose(
        load(file, "cpu").predict_proba(night), model.predict_proba(night), atol=1e-4
    )


def test_a_copy_of_a_learned_image_stays_out_of_a_small_holdout(vit, photos, tmp_path):
    day, night = (load_images(photos / name) for name in ("day", "night"))
    model = learned(vit, day)
    Image.open(day.paths[0]).save(tmp_path / "copy.bmp")
    with pytest.warns(UserWarning, match="learned"):
        model.calibrate([tmp_path / "copy.bmp", *night.paths], [day.labels[0], *night.labels])
    assert model.calibration_.n_images == len(night)


def test_an_image_counts_once_in_a_merge_however_far_it_was_rounded(vit, photos, monkeypatch):
    monkeypatch.setattr(_merging, "_SAME_IMAGE", 1e-5)
    images = load_images(photos)[::4]
    exact = learned(ViTEmbedder(vit, layers="auto"), images[1:])
    assert exact.merge(learned(vit, images)).report_.shared == len(images) - 1
    assert len(rows_of(exact)) == len(images)


def test_a_merged_row_says_how_its_features_were_rounded(vit, photos):
    images = load_images(photos)[::4]
    exact, rounded = (
        ImageClassifier(ViTEmbedder(vit, precision=precision), "dual", device="cpu").fit(
            some.paths, some.labels
        )
        for precision, some in (("exact", images[:4]), ("auto", images))
    )
    rows = rows_of(exact.merge(rounded))
    np.testing.assert_array_equal(rows.features(16), rows_of(rounded).features(16))
    assert set(rows.column("rounded_by")) == {"bfloat16"}


def test_rows_from_a_pipeline_are_still_recognised_after_a_merge(vit, photos, monkeypatch):
    monkeypatch.setattr(_recognising, "_SAME_IMAGE", 1e-5)
    day, night = (load_images(photos / name) for name in ("day", "night"))
    model = learned(vit, day)
    steps = clone(model.encoder_).set_params(precision="exact"), clone(model.head_)
    model.merge(as_classifier(make_pipeline(*steps).fit(night.paths, night.labels)))
    model.learn(night)
    assert len(rows_of(model)) == len(day) + len(night)


def test_a_model_that_gives_up_its_rows_can_forget_on_any_cpu(vit, photos, monkeypatch):
    images, without_rows = load_images(photos)[::2], {"keep_rows": False, "width": 60}
    model = learned(vit, images).refit(method="primal", **without_rows)
    monkeypatch.setattr(_engines, "_is_available", lambda backend: False)
    model.forget_images(images.paths[:3])
    expected = clone(model.head_).fit(model.encoder_.transform(images.paths[3:]), images.labels[3:])
    assert_same_model(model.head_, expected, model.encoder_.transform(images.paths), 1e-4)


def test_another_encoder_gets_the_precision_of_the_method_or_its_own(vit, other_vit, photos):
    model = learned(vit, load_images(photos)[::8])
    assert model.refit(encoder=other_vit).encoder_.precision == "auto"
    assert model.refit(method="dual", encoder=vit).encoder_.precision == "exact"
    given = ViTEmbedder(other_vit, precision="auto")
    assert model.refit(encoder=given).encoder_.precision == "auto"


def test_rounded_sums_refuse_to_forget_in_float32(vit, photos, monkeypatch):
    def summed(some):
        model = ImageClassifier(
            ViTEmbedder(vit, precision="auto"), "primal", keep_rows=False, width=60, device="cpu"
        )
        return model.fit(some.paths, some.labels)

    images = load_images(photos)[::2]
    model = summed(images)
    with monkeypatch.context() as patch:
        patch.setattr(_openvino, "has_bfloat16", lambda: False)
        with pytest.raises(ValueError, match="needs OpenVINO and a CPU with bfloat16"):
            model.forget_images(images.paths[:3])
    model.forget_images(images.paths[:3])
    X = model.encoder_.transform(images.paths)
    assert_same_model(model.head_, summed(images[3:]).head_, X, 1e-4)
