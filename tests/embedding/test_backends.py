"""Other engines and fewer bits, against torch in float32."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import joblib
import numpy as np
import pytest
import torch
from filelock import FileLock
from sklearn.base import clone
from sklearn.preprocessing import normalize

from skcl import ImageClassifier, load, save
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import (
    ViTEmbedder,
    _conversion,
    _encoder,
    _engines,
    encoder_of,
    make_embedder,
    to_onnx,
)
from skcl.runtime import _conversions, _openvino
from tests.helpers import assert_same_model, picture, python

RUNTIMES = ["openvino", "onnxruntime"]

WITHOUT_ROWS = {"method": "primal", "keep_rows": False, "width": 60}


@pytest.fixture(scope="module")
def images(photos):
    return load_images(photos)[::2]


def forget_encoders():
    """Drop the loaded weights, and with them their engines, as a new process would."""
    _encoder._load.cache_clear()


@pytest.fixture
def started(monkeypatch):
    """Each engine that starts, as in a new process in which any number of images is worth one."""
    engines = []

    def noting(backend, start):
        def noted(graph, fast, n_threads):
            run = start(graph, fast, n_threads)
            engines.append((backend, fast))
            return run

        return noted

    for backend, start in _engines._RUNTIMES.items():
        monkeypatch.setitem(_engines._RUNTIMES, backend, noting(backend, start))
    monkeypatch.setattr(_engines, "_WORTH_CONVERTING", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    forget_encoders()
    yield engines
    forget_encoders()


@pytest.fixture
def own_folder(started, monkeypatch, tmp_path):
    monkeypatch.setenv("SKCL_CONVERSIONS", str(tmp_path / "conversions"))
    return tmp_path / "conversions"


def least_cosine(name, images, **params):
    expected = make_embedder(name, backend="torch", device="cpu").transform(images)
    actual = make_embedder(name, **params).transform(images)
    assert actual.dtype == np.float32
    return (normalize(actual) * normalize(expected)).sum(axis=1).min()


@pytest.mark.parametrize("backend", RUNTIMES)
def test_exact_in_every_family(vit, siglip, clip, images, backend):
    for name in (vit, f"vlm:{siglip}", f"clip:{clip}"):
        assert least_cosine(name, images.paths[:11], backend=backend) >= 0.99999


@pytest.mark.parametrize("halves", [True, False])
def test_fast_in_16_and_in_8_bits(vit, images, started, vnni, monkeypatch, halves):
    if halves and not _openvino.has_bfloat16():
        pytest.skip("the CPU has no bfloat16")
    monkeypatch.setattr(_openvino, "has_bfloat16", lambda: halves)
    assert 0.995 <= least_cosine(vit, images.paths, backend="openvino", precision="fast") < 1 - 1e-6


@pytest.mark.parametrize(
    ("backend", "cpu"),
    [
        ("auto", {"avx2": True}),
        ("openvino", {"neon": True, "bf16": True}),
        ("torch", {"avx2": True}),
        ("torch", {"neon": True, "bf16": True}),
    ],
)
def test_fast_keeps_its_bits_where_fewer_are_no_faster(
    vit, images, started, monkeypatch, cpu, backend
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: "neon" not in cpu)
    actual = ViTEmbedder(vit, backend=backend, precision="fast", device="cpu").transform(
        images.paths
    )
    exact = ViTEmbedder(vit, backend="torch", device="cpu").transform(images.paths)
    np.testing.assert_allclose(actual, exact, atol=1e-5)


def test_an_image_that_was_rounded_is_forgotten_where_none_is_rounded_now(vit, images, vnni):
    def learned(rows):
        embedder = ViTEmbedder(vit, backend="openvino", precision="fast")
        return ImageClassifier(embedder, **WITHOUT_ROWS).fit(rows.paths, rows.labels)

    model, expected = learned(images), learned(images[5:])
    vnni.clear()
    model.forget(images.paths[:5], images.labels[:5])
    assert_same_model(model.head_, expected.head_, model.encoder_.transform(images.paths), 1e-4)


def test_fast_on_torch(vit, images, device):
    options = {"backend": "torch", "precision": "fast", "device": device}
    assert least_cosine(vit, images.paths, **options) >= 0.995


def test_an_engine_that_strays_from_torch_is_refused(vit, images, started, vnni, monkeypatch):
    def start(graph, fast, n_threads):
        """Turn each feature by an angle that is a little more than is allowed."""
        cosine = 0.994 if fast else exact_cosine

        def run(pixels):
            features = encoder_of(ViTEmbedder(vit, device="cpu")).features(pixels)
            across = np.hstack([-features[:, 8:], features[:, :8]])
            return cosine * features + (1 - cosine**2) ** 0.5 * across

        return run

    monkeypatch.setitem(_engines._RUNTIMES, "openvino", start)
    fast = ViTEmbedder(vit, backend="openvino", precision="fast")
    exact_cosine = 1
    with pytest.raises(ValueError, match=r"only 0\.994.*--precision exact"):
        fast.transform(images.paths)
    exact_cosine = 0.99998  # then the fault is not the rounding's
    with pytest.raises(ValueError, match=r"only 0\.99998.*--backend torch"):
        fast.transform(images.paths)


def test_auto_converts_only_for_many_images(vit, images, started, monkeypatch):
    embedder = ViTEmbedder(vit, device="cpu")
    weights = sum(p.numel() for p in encoder_of(embedder).network.parameters())
    monkeypatch.setattr(_engines, "_WORTH_CONVERTING", 20 * weights)
    embedder.transform(images.paths[:19])
    assert not started
    embedder.transform(images.paths[:20])
    embedder.transform(images.paths[:2])
    assert started == [("openvino", False)]


def test_fast_rounds_whether_or_not_an_engine_has_started(vit, images, started, vnni, monkeypatch):
    monkeypatch.setattr(_engines, "_WORTH_CONVERTING", np.inf)
    embedder = ViTEmbedder(vit, precision="fast", device="cpu")
    first = embedder.transform(images.paths[:2])
    assert started == [("openvino", True)]
    np.testing.assert_array_equal(embedder.transform(images.paths)[:2], first)


def test_a_warm_cache_starts_no_engine_and_keeps_fast_features_apart(
    vit, images, started, vnni, tmp_path
):
    fast = ViTEmbedder(vit, precision="fast", cache_dir=tmp_path).transform(images.paths)
    exact = ViTEmbedder(vit, backend="torch", cache_dir=tmp_path).transform(images.paths)
    assert not np.array_equal(fast, exact)
    forget_encoders()
    started.clear()
    np.testing.assert_array_equal(
        ViTEmbedder(vit, cache_dir=tmp_path).transform(images.paths), exact
    )
    assert not started


def test_a_model_that_does_not_export_stays_on_torch(vit, images, own_folder, monkeypatch):
    attempts = []

    def export(*arguments, **options):
        attempts.append(1)
        raise torch.onnx.OnnxExporterError("no such operator")

    monkeypatch.setattr(torch.onnx, "export", export)
    monkeypatch.setattr(_conversion, "to_onnx", to_onnx)
    with pytest.warns(UserWarning, match="stays on torch.*no such operator"):
        assert least_cosine(vit, images.paths, device="cpu") >= 0.99999
    ViTEmbedder(vit, device="cpu").transform(images.paths)
    assert len(attempts) == 1
    with pytest.raises(ValueError, match="--backend torch"):
        ViTEmbedder(vit, backend="openvino").transform(images.paths)


def test_one_engines_failure_leaves_the_other_and_is_not_for_good(
    vit, images, started, own_folder, monkeypatch
):
    def engines_of_a_new_process():
        forget_encoders()
        started.clear()
        assert least_cosine(vit, images.paths, device="cpu") >= 0.99999
        return [backend for backend, _ in started]

    with monkeypatch.context() as patch:
        patch.setattr(_openvino, "_library", lambda: 1 / 0)
        with pytest.warns(UserWarning, match="does not use openvino.*division by zero"):
            assert engines_of_a_new_process() == ["onnxruntime"]
    assert engines_of_a_new_process() == ["onnxruntime"]
    (note,) = own_folder.glob("*.failed")
    os.utime(note, (0, note.stat().st_mtime - 25 * 3600))
    assert engines_of_a_new_process() == ["openvino"]


@pytest.mark.parametrize("damaged", ["encoder.onnx", "encoder.onnx.data"])
def test_a_conversion_is_reused_unless_it_is_damaged(vit, images, own_folder, exports, damaged):
    for backend in RUNTIMES:
        ViTEmbedder(vit, backend=backend).transform(images.paths[:2])
    assert len(exports) == 1
    forget_encoders()
    (file,) = own_folder.glob(f"*/{damaged}")
    file.write_bytes(bytes(file.stat().st_size))
    assert least_cosine(vit, images.paths, backend="openvino") >= 0.99999
    assert len(exports) == 2


def test_a_conversion_that_another_is_making_is_waited_for(vit, images, own_folder, exports):
    embedder = ViTEmbedder(vit, backend="onnxruntime")
    expected = embedder.transform(images.paths)
    forget_encoders()
    (graph,) = own_folder.glob("*/*.onnx")
    with ThreadPoolExecutor(1) as pool, FileLock(graph.parent.with_suffix(".lock")):
        unfinished = graph.rename(graph.with_suffix(".part"))
        features = pool.submit(embedder.transform, images.paths)
        assert wait([features], 0.5).not_done
        unfinished.rename(graph)
    np.testing.assert_array_equal(features.result(), expected)
    assert len(exports) == 1


def test_predicting_while_another_thread_converts(vit, images, own_folder, monkeypatch):
    monkeypatch.setattr(_conversion, "to_onnx", to_onnx)
    embedder, some = ViTEmbedder(vit, layers=[1], backend="torch"), images.paths[:2]
    expected, digests = embedder.transform(some), encoder_of(embedder).digests()
    with ThreadPoolExecutor(2) as pool:
        converted = pool.submit(clone(embedder).set_params(backend="onnxruntime").transform, some)

        def until_converted(check):
            while not wait([converted], 0.02).done:
                check()

        def same_weights():
            assert encoder_of(embedder).digests() == digests

        hashing = pool.submit(until_converted, same_weights)
        until_converted(lambda: np.testing.assert_array_equal(embedder.transform(some), expected))
    hashing.result()
    np.testing.assert_allclose(converted.result(), expected, atol=1e-4)


def test_a_folder_that_cannot_be_written(vit, images, own_folder):
    own_folder.write_text("a file")
    with pytest.warns(UserWarning, match="SKCL_CONVERSIONS"):
        assert least_cosine(vit, images.paths, backend="openvino") >= 0.99999


def test_converting_and_running_send_nothing(own_folder):
    script = """
import os, sys, torch, numpy
used = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and used.append(event))
from skcl.embedding import Encoder, engine_for
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 4)).eval()
encoder = Encoder(network, lambda image: torch.tensor(numpy.float32(image)[:2, :2]), {}, "torch")
for backend in ("openvino", "onnxruntime"):
    assert "onnxruntime" not in sys.modules
    engine_for(encoder, backend, False, 1)
    assert backend in sys.modules
print(used, "openvino_telemetry" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""  # noqa: E501
    env = {k: v for k, v in os.environ.items() if k not in ("CI", "ORT_DISABLE_TELEMETRY")}
    assert python("-c", script, env=env).split() == ["[]", "False", "1"]


@pytest.mark.parametrize("workers", ["threading", "multiprocessing"])
def test_workers_after_the_engine_has_started(vit, images, started, workers):
    expected = ViTEmbedder(vit, device="cpu").transform(images.paths)
    with joblib.parallel_config(backend=workers):
        actual = ViTEmbedder(vit, device="cpu", n_jobs=2).transform(images.paths)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("params", "then", "now"),
    [
        ({"method": "dual"}, "fast", "exact"),
        (WITHOUT_ROWS, "fast", "exact"),
        (WITHOUT_ROWS, "exact", "fast"),
    ],
)
def test_forgetting_under_another_engine_is_exact(vit, images, vnni, tmp_path, params, then, now):
    def learned(rows):
        embedder = ViTEmbedder(vit, backend="openvino", precision=then)
        return ImageClassifier(embedder, **params).fit(rows.paths, rows.labels)

    save(learned(images), tmp_path / "m.skcl")
    model = load(tmp_path / "m.skcl").set_params(encoder__backend="torch", encoder__precision=now)
    model.forget(images.paths[:5], images.labels[:5])
    X = ViTEmbedder(vit).transform(images.paths)
    assert_same_model(model.head_, learned(images[5:]).head_, X, atol=1e-4)
    model.partial_fit(images.paths[:5], images.labels[:5])
    assert model.score(images.paths, images.labels) == 1


def test_fast_decodes_a_large_jpeg_at_a_smaller_scale(vit, tmp_path, monkeypatch):
    picture("red", 0, (800, 600)).save(tmp_path / "a.jpg")
    encoder, sizes = encoder_of(ViTEmbedder(vit)), []
    preprocess, _ = encoder.preprocess, encoder.probes
    monkeypatch.setitem(
        vars(encoder), "preprocess", lambda i: sizes.append(i.size) or preprocess(i)
    )
    assert least_cosine(vit, [tmp_path / "a.jpg"], backend="torch", precision="fast") >= 0.995
    assert sizes == [(800, 600), (100, 75)]


def test_options_are_for_one_run(vit, photos, tmp_path, started):
    path, options = tmp_path / "m.skcl", ["--backend", "onnxruntime", "--precision", "fast"]
    command = ["learn", str(path), str(photos / "day"), "--encoder", vit, "--method", "dual"]
    assert main([*command, *options]) == 0
    assert started == [("onnxruntime", True)]
    assert (load(path).encoder_.backend, load(path).encoder_.precision) == ("auto", "exact")


@pytest.mark.parametrize("params", [{"backend": "tensorrt"}, {"precision": "half"}])
def test_unknown_choices(vit, images, params):
    with pytest.raises(ValueError, match=f"{min(params)} must be"):
        ViTEmbedder(vit, **params).transform(images.paths)


def test_without_the_extra(vit, images, started, monkeypatch):
    monkeypatch.setattr(_conversions, "find_spec", lambda package: None)
    assert least_cosine(vit, images.paths) >= 0.99999
    assert not started
    with pytest.raises(RuntimeError, match=r"skcl\[fast\]"):
        ViTEmbedder(vit, backend="openvino").transform(images.paths)
