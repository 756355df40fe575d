"""Answers from a saved model's arrays, held to those of the estimators."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy.stats import betabinom
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from skcl import (
    DUCTClassifier,
    ImageClassifier,
    RAILDual,
    RAILDualCV,
    RAILFusion,
    RAILMultiLabel,
    RAILPrimal,
    RAILPrimalCV,
    load,
    save,
)
from skcl._images import as_pictures
from skcl._similarity import LearnedRows
from skcl.classifier import answerer_of, as_classifier
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import make_embedder
from skcl.persistence import load_for_answers
from skcl.persistence._saving import open_file
from skcl.persistence._values import ValueReader
from skcl.pipeline import make_pipeline
from skcl.runtime import Embedded, Resizing, SavedModel, _known_rows, in_cache
from skcl.runtime._drift import _chance_of_at_least
from skcl.runtime._familiarity import Judge
from skcl.runtime._saved_heads import read_head
from tests.helpers import blobs, build_vit, python

NAMES = np.array(["yew", "oak", "ash", "elm", "fir"])


def assert_same(actual, expected, tolerance):
    """Compare JSON values, with floats up to `tolerance`."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        actual, expected = list(actual.items()), list(expected.items())
    if isinstance(expected, list | tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    else:
        assert actual == (
            pytest.approx(expected, abs=tolerance) if type(expected) is float else expected
        )


@st.composite
def heads(draw):
    """A fitted RAIL classifier of any kind and settings, on rows of six columns."""

    def any_of(*values):
        return draw(st.sampled_from(values))

    n_classes, seed = draw(st.integers(1, 4)), draw(st.integers(0, 99))
    X, targets = blobs(160, n_classes, seed=seed, noise=0.8)
    parts = any_of({}, {"parts": (4, 2)}, {"parts": [3, 3], "part_weights": [2, 0]})
    shared = {"normalize": any_of(True, False), **parts}
    dual = {"kernel": any_of("rbf", "poly", "linear"), "n_landmarks": any_of(None, 12)}
    primal = {"n_components": any_of(30, None), "buffer_size": any_of("auto", 0, 99)}
    primal |= {"keep_rows": any_of(True, False), "random_state": seed}
    fixed = {"alpha": 0.1, "balance": any_of(0, 0.5)}
    head = any_of(
        RAILDual(**shared, **dual, **fixed),
        RAILDualCV(**shared, **dual),
        RAILPrimal(**shared, **primal, **fixed),
        RAILPrimalCV(**shared, **primal),
        RAILMultiLabel(**shared, **dual),
        RAILDual(prototypes="kmeans", n_prototypes=3, **fixed),
    )
    y, max_miss = any_of(targets, NAMES[targets]), None
    if isinstance(head, RAILMultiLabel):
        y = 1.0 * (X[:, :n_classes] > np.median(X[:, :n_classes], axis=0))
        y[:20, -1] = np.nan
        max_miss = {0: 0.3}
    else:
        labels = np.unique(y).tolist()
        max_miss = {labels[-1]: 0.3} if n_classes > 1 else None
        kind = any_of("plain", "grades", "fusion")
        if kind == "grades" and n_classes > 1:
            head.set_params(ordered=labels)
        elif kind == "fusion":
            width = (head.parts or [6])[0]
            vocabulary = {label: X[y == label, :width].mean(axis=0) for label in labels}
            vocabulary[labels[0] * 2 if y.dtype.kind == "U" else 9] = -X[0, :width]
            mixing = {"adapter_weight": any_of(0.8, 1, "auto"), "gate": any_of("zero-shot", "both")}
            head = RAILFusion(head, vocabulary, targets=any_of("one-hot", "embeddings"), **mixing)
    has_groups = getattr(getattr(head, "estimator", head), "prototypes", None) is None
    groups = any_of(None, np.arange(60) % 7) if has_groups else None
    head.fit(X[:60], y[:60], 1 + np.arange(60) % 2, groups=groups).partial_fit(X[60:62], y[60:62])
    rates = any_of(None, {}, {"max_error": 0.4}, {"max_error": 0.4, "max_miss": max_miss})
    return head if rates is None else head.calibrate(X[62:], y[62:], **rates)


def without_an_encoder(path):
    file = open_file(path)
    record, reader = json.loads(file.header["model"]), ValueReader(file.__getitem__, "", "cpu")
    state = {"steps": [None, record], "encoder": {"reading": [None, "auto"]}}
    return SavedModel(record, state, reader, None, read_head(record, reader), None)


@pytest.mark.filterwarnings("ignore:No answer is sure")
@settings(max_examples=80)
@given(head=heads(), compact=st.booleans())
def test_any_saved_head_answers_as_its_estimator_does(head, compact, tmp_path):
    save(head, tmp_path / "m.skcl", compact=compact)
    saved, loaded = without_an_encoder(tmp_path / "m.skcl"), answerer_of(load(tmp_path / "m.skcl"))
    X = np.vstack([blobs(20, 4, seed=7, noise=2)[0], np.zeros(6)]).astype(np.float32)
    verdicts = saved.verdicts(X)
    np.testing.assert_allclose(
        verdicts.probabilities, head.predict_proba(X.astype(float)), atol=1e-5
    )
    assert (saved.known_rows() is None) == (loaded.known_rows() is None)

    has_tags, has_rows = isinstance(head, RAILMultiLabel), loaded.known_rows() is not None
    options = 20, 1 if has_tags else 2, 0.05 if has_rows else None
    ours, theirs = (
        one.answers([Embedded([None] * 20, X[:20])], *options) for one in (saved, loaded)
    )
    assert_same(ours, theirs, 1e-5)
    assert ours.drift == theirs.drift
    if not has_tags:
        assert [answer["top"][0]["label"] for answer in ours] == head.predict(X[:20]).tolist()


@pytest.mark.parametrize("groups", [None, [*np.arange(50) % 9, *[None] * 10]])
def test_the_judge_in_numpy_is_that_of_the_solvers(groups, monkeypatch):
    X, y = blobs(60, 3, noise=0.8)
    X[55:], y[57:], y[0] = X[5:10], y[7:10], 7  # copies, some with other labels; and a lone row
    known = LearnedRows.of(RAILDual(parts=(4, 2)).fit(X, y, groups=groups), "").as_known()
    asked = blobs(20, 4, seed=3, noise=2)[0]
    with_numpy = Judge.of(known)
    monkeypatch.setattr(_known_rows, "FEW_ROWS", 10)
    with_torch = Judge.of(known)
    assert len(with_numpy.combined) == len(with_torch.combined) == 59
    np.testing.assert_allclose(with_numpy.signs, with_torch.signs, atol=1e-7)
    np.testing.assert_allclose(
        with_numpy.familiarity(asked), with_torch.familiarity(asked), atol=0.04
    )


@pytest.mark.parametrize("count", [0, 3, 20, 40])
def test_the_chance_of_a_drift_is_scipys(count):
    assert _chance_of_at_least(count, 40, 3.5, 48.5) == pytest.approx(
        betabinom.sf(count - 1, 40, 3.5, 48.5), abs=1e-12
    )


@given(
    st.lists(st.integers(1, 300), min_size=4, max_size=4), st.sampled_from(["BICUBIC", "BILINEAR"])
)
@settings(max_examples=60)
def test_resizing_gives_torchs_very_pixels(sides, resample):
    width, height, *size = sides
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    batch = torch.from_numpy(pixels)[None].movedim(-1, 1)
    expected = torch.nn.functional.interpolate(
        batch, size[::-1], mode=resample.lower(), antialias=True
    )
    resizing = Resizing(*size, None, size, resample, arithmetic="torch")
    np.testing.assert_array_equal(resizing(Image.fromarray(pixels)), expected[0].movedim(0, -1))


def predicted(*arguments):
    """Run the command in a new process, and also say which large libraries that imported."""
    script = (
        "import sys; from skcl.cli import main; assert not main(sys.argv[1:]); "
        "print(*{'torch', 'sklearn', 'transformers', 'open_clip', 'scipy'} & {*sys.modules})"
    )
    answers, libraries = f"{python('-c', script, 'predict', *arguments, '--json')}\n".split("\n")[
        :2
    ]
    return json.loads(answers), libraries


def converted(model, images, **options):
    """Run the encoder's graph once, as any command on many images would."""
    model.encoder_.set_params(backend="onnxruntime")
    model.answer(images[:1], **options)
    model.encoder_.set_params(backend="auto")
    return model


def test_predict_imports_no_large_library(clip, vit, photos, tmp_path):
    paths, file = load_images(photos).paths, tmp_path / "m.skcl"
    model = ImageClassifier(f"clip:{clip}+{vit}", classes=["grey"], cache_dir=tmp_path / "cache")
    model.learn(photos / "day")
    save(converted(model.forget_images(paths[:1]), paths), file)
    shutil.rmtree(tmp_path / "cache")

    for source in (paths[30], photos):  # on each of the two engines
        options = "--top-k", "2", "--unknown", "0.1", "--html", tmp_path / "a.html"
        answers, libraries = predicted(file, source, "--device", "cpu", *options)
        expected = model.dry_run().answer(source, top_k=2, unknown=0.1)
        assert_same(answers, list(expected), 0.01)
        assert libraries == ""
    assert len([one for one in (tmp_path / "cache").rglob("*") if one.is_file()]) == len(paths) - 1


def test_a_model_of_good_parts_is_judged_by_its_patches(fine_vit, parts, tmp_path):
    good, new = list(parts["train/good"]), [*parts["new/good"], *parts["new/red"]]
    model = ImageClassifier(fine_vit)
    model.learn(good, "good")
    clone(model.encoder_).set_params(backend="onnxruntime").transform(new[:1])  # without patches
    save(model, tmp_path / "m.skcl")
    assert main(["predict", str(tmp_path / "m.skcl"), str(new[0])]) == 0
    answers = load_for_answers(tmp_path / "m.skcl").answer(as_pictures(new), 1, None)
    assert_same(list(answers), list(model.answer(new)), 0.01)
    assert min(answer["confidence"] for answer in answers) < 0.01


def test_the_estimators_answer_when_the_arrays_cannot(vit, photos, tmp_path):
    images, file = load_images(photos)[::4], tmp_path / "m.skcl"
    never_converted = build_vit(tmp_path / "own", seed=7)

    def is_quick(*steps, name=vit, unknown=False, **params):
        embedder = make_embedder(name, backend="onnxruntime" if name == vit else "torch")
        model = as_classifier(make_pipeline(embedder, *steps).fit(images.paths, images.labels))
        model.answer(images.paths[:1])
        model.encoder_.set_params(backend="auto", **params)
        save(model, file)
        return load_for_answers(file, unknown) is not None

    without_rows = RAILPrimal(n_components=9, buffer_size=0)
    assert is_quick(RAILDual(), unknown=True)
    assert is_quick(without_rows)
    assert not is_quick(without_rows, unknown=True)
    assert not is_quick(RAILDual(), name=never_converted)
    assert not is_quick(RAILDual(), precision="fast")
    assert not is_quick(StandardScaler(), RAILDual())
    assert not is_quick(DUCTClassifier(epochs=1))


def test_a_run_with_nearly_the_same_weights_leaves_other_runs_alone(vit, photos, tmp_path):
    images, file = load_images(photos)[::4], tmp_path / "m.skcl"
    model = ImageClassifier(vit)
    model.learn(images)
    save(converted(model, images.paths), file)
    graph = load_for_answers(file).shortcut.graph

    near = shutil.copytree(vit, tmp_path / "near")
    weights = load_file(near / "model.safetensors")
    save_file({name: 1.0002 * one for name, one in weights.items()}, near / "model.safetensors")
    options = "--encoder", near, "--backend", "onnxruntime"
    assert main(list(map(str, ["predict", file, images.paths[0], *options]))) == 0
    assert load_for_answers(file).shortcut.graph == graph


@pytest.mark.parametrize("opened", [load, load_for_answers])
def test_a_failed_run_leaves_no_forgotten_image_in_the_cache(opened, vit, photos, tmp_path):
    images, cache = load_images(photos)[::2], tmp_path / "cache"
    model = ImageClassifier(vit, cache_dir=cache)
    model.learn(images)
    model.forget_images(images.paths[:1])
    save(converted(model, load_images(photos).paths[1:]), tmp_path / "m.skcl")
    (tmp_path / "torn.png").write_text("no image")
    pictures = as_pictures([*images.paths, *images.paths, tmp_path / "torn.png"])
    with pytest.raises(ValueError, match=r"torn\.png"):
        opened(tmp_path / "m.skcl").answer(pictures, top_k=1, unknown=None)
    digests = [picture.digest for picture in pictures[:2]]
    assert in_cache(cache, digests) == {digests[1]}
