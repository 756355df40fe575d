"""``precision="auto"``: 16 bits for a long run, by one rule on every way to the features."""

import joblib
import numpy as np
import pytest
import torch
from sklearn.base import clone

from skcl import ImageClassifier, load, save
from skcl._images import as_pictures
from skcl.classifier import _recognising, as_classifier, rows_of
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import (
    CLIPEmbedder,
    ViTEmbedder,
    _encoder,
    _engines,
    encoder_of,
    giving_patches,
    shortcut_of,
    source_of,
)
from skcl.persistence import load_for_answers
from skcl.pipeline import make_pipeline
from skcl.rail import _merging
from skcl.runtime import _embedding, _shortcut
from tests.helpers import picture

LONG = 12


@pytest.fixture
def paths(photos, tmp_path):
    """Just enough for a long run. The first is a JPEG that can be decoded smaller."""
    picture("red", 0, (800, 600)).save(tmp_path / "large.jpg")
    return [str(tmp_path / "large.jpg"), *load_images(photos).paths[::4][: LONG - 1]]


@pytest.fixture
def cpu(vit, vnni, monkeypatch):
    """The extensions of a CPU with bfloat16. Where it lacks that, OpenVINO rounds to 8 bits."""
    vnni["avx512_bf16"] = True
    for module in (_engines, _shortcut):
        monkeypatch.setattr(module, "has_bfloat16", lambda: "avx512_bf16" in vnni)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(_embedding, "_LONG_RUN", LONG * encoder_of(ViTEmbedder(vit)).n_weights)
    yield vnni
    _encoder._load.cache_clear()  # with the engines that have started


def embedded(vit, paths, precision, **params):
    return ViTEmbedder(vit, precision=precision, device="cpu", **params).transform(paths)


def assert_exact(features, vit, paths):
    np.testing.assert_allclose(features, embedded(vit, paths, "exact", backend="torch"), atol=1e-5)


@pytest.mark.parametrize("backend", ["auto", "openvino", "torch"])
def test_every_back_end_leaves_float32_at_the_same_length(vit, paths, cpu, backend):
    rounded = embedded(vit, paths, "auto", backend=backend)
    np.testing.assert_array_equal(rounded, embedded(vit, paths, "fast", backend=backend))
    assert np.abs(rounded - embedded(vit, paths, "exact")).max(axis=1).min() > 1e-4
    assert_exact(embedded(vit, paths[:-1], "auto", backend=backend), vit, paths[:-1])


@pytest.mark.parametrize("backend", ["auto", "openvino", "onnxruntime", "torch"])
def test_it_never_takes_8_bits_or_only_decodes_smaller(vit, paths, cpu, backend):
    if backend != "onnxruntime":
        del cpu["avx512_bf16"]
    assert_exact(embedded(vit, paths, "auto", backend=backend), vit, paths)


def test_an_encoder_that_needs_more_bits_keeps_them(vit, paths, cpu, monkeypatch):
    monkeypatch.setattr(_engines, "FAST_COSINE", 1 - 1e-9)
    assert_exact(embedded(vit, paths, "auto"), vit, paths)


def test_patches_are_not_rounded(vit, paths, cpu):
    auto, exact = (
        giving_patches(ViTEmbedder(vit, layers=[1], precision=precision, device="cpu"))
        for precision in ("auto", "exact")
    )
    np.testing.assert_array_equal(auto.transform(paths), exact.transform(paths))


def test_neither_workers_nor_a_cache_change_the_features(vit, paths, cpu, tmp_path):
    expected = embedded(vit, paths, "auto")
    embedded(vit, paths[1:], "auto", cache_dir=tmp_path)
    np.testing.assert_array_equal(embedded(vit, paths, "auto", cache_dir=tmp_path), expected)
    with joblib.parallel_config(backend="threading"):
        np.testing.assert_array_equal(embedded(vit, paths, "auto", n_jobs=2), expected)


@pytest.fixture
def whole_clip(clip, cpu, monkeypatch):
    """An embedder whose pixels are the same to the last bit on every way."""
    embedder = CLIPEmbedder(clip, resize="whole", precision="auto", device="cpu")
    monkeypatch.setattr(_embedding, "_LONG_RUN", LONG * encoder_of(embedder).n_weights)
    return embedder


def test_the_way_without_torch_rounds_alike(whole_clip, paths, tmp_path, monkeypatch):
    model = ImageClassifier(whole_clip)
    save(model.fit(paths, ["red", "blue"] * (LONG // 2)), tmp_path / "m.skcl")
    saved = load_for_answers(tmp_path / "m.skcl")

    def features(some):
        return saved.embedded(as_pictures(some), with_patches=False).features

    np.testing.assert_array_equal(features(paths), whole_clip.transform(paths))
    exact = whole_clip.set_params(precision="exact").transform(paths)
    assert np.abs(features(paths) - exact).max() > 1e-4
    np.testing.assert_allclose(features(paths[:-1]), exact[:-1], atol=1e-5)
    monkeypatch.setattr(_shortcut, "FAST_COSINE", 1 - 1e-9)
    np.testing.assert_allclose(features(paths), exact, atol=1e-5)


def test_the_shortcut_says_that_it_has_rounded(whole_clip, paths, libraries_not_imported):
    expected = clone(whole_clip).set_params(backend="openvino").transform(paths)
    assert shortcut_of(whole_clip.set_params(**source_of(whole_clip))) is not None
    pictures = as_pictures(paths)
    np.testing.assert_array_equal(whole_clip.transform(pictures), expected)
    assert {one.rounded_by for one in pictures} == {"openvino"}


@pytest.mark.parametrize(("method", "rounded_by"), [("auto", "openvino"), ("dual", None)])
def test_the_shell_and_python_make_the_same_model(vit, photos, cpu, tmp_path, method, rounded_by):
    file, options = tmp_path / "m.skcl", ["--encoder", vit, "--method", method, "--device", "cpu"]
    assert main(["learn", str(file), str(photos / "day"), *options]) == 0
    model = ImageClassifier(vit, method, device="cpu")
    model.learn(photos / "day")
    assert set(rows_of(model).column("rounded_by")) == {rounded_by}
    night = photos / "night"
    np.testing.assert_allclose(
        load(file, "cpu").predict_proba(night), model.predict_proba(night), atol=1e-4
    )


def test_an_image_counts_once_in_a_merge_however_far_it_was_rounded(vit, photos, cpu, monkeypatch):
    monkeypatch.setattr(_merging, "_SAME_IMAGE", 1e-5)
    images = load_images(photos)[::4]
    rounded, exact = (
        ImageClassifier(vit, device="cpu").fit(some.paths, some.labels)
        for some in (images, images[1:])
    )
    assert exact.merge(rounded).report_.shared == LONG - 1
    assert len(rows_of(exact)) == LONG


def test_rows_from_a_pipeline_are_still_recognised_after_a_merge(vit, photos, cpu, monkeypatch):
    monkeypatch.setattr(_recognising, "_SAME_IMAGE", 1e-5)
    day, night = (load_images(photos / name) for name in ("day", "night"))
    model = ImageClassifier(vit, device="cpu").fit(day.paths, day.labels)
    steps = clone(model.encoder_).set_params(precision="exact"), clone(model.head_)
    model.merge(as_classifier(make_pipeline(*steps).fit(night.paths, night.labels)))
    model.learn(night)
    assert len(rows_of(model)) == len(day) + len(night)
