"""Exported graphs, against the models that they came from."""

import json
import runpy

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import Normalizer, QuantileTransformer, StandardScaler

from skcl import DUCTClassifier, RAILDual, RAILDualCV, RAILFusion, RAILPrimal, export_onnx, load
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder, encoder_of, make_embedder
from skcl.embedding._resizing import black_and_white, find_resizing
from skcl.export import _api, _files
from skcl.inspection import familiarity
from skcl.pipeline import make_pipeline
from skcl.runtime import ClassRules
from tests.helpers import ROOT, blobs, picture, python
from tests.pretend_gpu import HAS_REAL_GPU

EXAMPLE = ROOT / "examples" / "exported.py"
X, Y = blobs(50, 4, noise=1.5)
Y = np.array(["yew", "oak", "ash", "elm"])[Y]
TEST = blobs(33, 5, seed=1, noise=1.5)[0].astype(np.float32)
NAMES = {name: X[name == Y].mean(0) for name in Y.tolist()} | {"fir": TEST[4]}

MODELS = {
    "balanced, on landmarks": lambda: RAILDual(balance=0.7, n_landmarks=12, gamma=1).fit(
        X, Y, sample_weight=np.arange(50) % 4 + 1
    ),
    "poly, two classes": lambda: RAILDual(kernel="poly", normalize=False).fit(X, Y == "oak"),
    "folded": lambda: RAILPrimal(n_components=40, buffer_size=0, dtype="float32").fit(X, Y),
    "fusion": lambda: RAILFusion(RAILDualCV(), NAMES, adapter_weight="auto", gate="both").fit(X, Y),
    "names alone": lambda: RAILFusion(RAILDual(), NAMES),
    "duct": lambda: DUCTClassifier(epochs=2, random_state=0).fit(X[:3], Y[:3]).partial_fit(X, Y),
    "steps": lambda: make_pipeline(
        StandardScaler(), PCA(4, whiten=True), Normalizer("l1"), RAILPrimal(n_components=None)
    ).fit(pd.DataFrame(X, columns=list("abcdef")), Y),
}


@pytest.fixture
def few_steps(monkeypatch):
    """Tracing each step of the calibration takes half a second. The command's test has them all."""
    monkeypatch.setattr("skcl.runtime._probabilities._NEWTON_STEPS", 2)


@pytest.fixture
def traces(monkeypatch):
    """Trace only once. A test that goes on to another model clears this list."""
    traces, trace = [], _api._traced

    def traced_once(*arguments):
        if not traces:
            traces.append(trace(*arguments))
        return traces[0]

    monkeypatch.setattr(_api, "_traced", traced_once)
    return traces


def types_in(graph):
    """The type of every value, as ONNX itself works them out."""
    del graph.graph.value_info[:]
    actual = onnx.shape_inference.infer_shapes(graph, strict_mode=True).graph
    values = (value.type.tensor_type.elem_type for value in actual.value_info)
    return {*values, *(tensor.data_type for tensor in actual.initializer)}


def probabilities(path, rows):
    return onnxruntime.InferenceSession(path).run(["probabilities"], {"features": rows})[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_from_features(tmp_path, few_steps, name):
    model = MODELS[name]()
    export_onnx(model, tmp_path / "m.onnx", with_features=True)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for rows in (TEST, 0 * TEST[:1]):
        actual = session.run(["probabilities"], {"features": rows})[0]
        np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-4)
    graph = onnx.load(tmp_path / "m.onnx")
    assert [opset.version for opset in graph.opset_import] == [18]
    assert onnx.TensorProto.DOUBLE not in types_in(graph)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    assert labels == model.classes_.tolist()
    assert str(ROOT).encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.filterwarnings("ignore:DUCT treats each call")
@pytest.mark.parametrize(("name", "rate"), [("fusion", 0.4), ("duct", 0.5)])
def test_a_calibrated_model_says_what_is_sure_and_familiar(tmp_path, few_steps, name, rate):
    rows, labels = blobs(200, 4, seed=2, noise=1)
    model = MODELS[name]().calibrate(rows, np.array(["yew", "oak", "ash", "elm"])[labels], rate)
    export_onnx(model, tmp_path / "m.onnx", with_features=True)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = [output.name for output in session.get_outputs()]
    asked = np.vstack([TEST, -TEST])
    actual = dict(zip(names, session.run(None, {"features": asked}), strict=True))
    expected, sure = model.predict_proba(asked), model.is_sure(asked)
    np.testing.assert_allclose(actual.pop("probabilities"), expected, atol=1e-4)
    assert actual.pop("sure").tolist() == sure.tolist()
    assert 0 < sure.sum() < np.sum(expected.max(axis=1) >= model.calibration_.threshold)
    if name == "fusion":
        np.testing.assert_allclose(actual.pop("familiarity"), familiarity(model, asked), atol=1e-5)
    else:
        with pytest.raises(ValueError, match="Familiarity needs the rows"):
            export_onnx(model, tmp_path / "m.onnx", familiarity=True, with_features=True)
    assert not actual


def test_features_of_images_need_consent(tmp_path, few_steps):
    def holds(rows):
        return any(len(rows) in weight.dims for weight in onnx.load(path).graph.initializer)

    path, (rows, labels) = tmp_path / "m.onnx", blobs(60, 4, seed=2, noise=0.3)
    primal = RAILPrimal(n_components=40, keep_rows=True).fit(X, Y == "oak")
    primal.calibrate(rows, labels == 1, 0.3)
    for model, options, way in [
        (RAILDual().fit(X, Y), {}, "--method primal"),
        (RAILDual(n_landmarks=12).fit(X, Y), {}, "--method primal"),
        (primal, {}, "--no-sure"),
        (primal, {"sure": False, "familiarity": True}, "familiarity"),
    ]:
        with pytest.raises(ValueError, match=f"--with-features.*weights alone.*{way}"):
            export_onnx(model, path, **options)
    assert not path.exists()
    export_onnx(primal, path, sure=False)
    assert not holds(rows)
    assert not holds(X)
    export_onnx(primal, path, with_features=True)
    assert holds(rows)


def test_a_false_of_numpys_asks_for_no_familiarity(tmp_path):
    primal = RAILPrimal(n_components=40, keep_rows=True).fit(X, Y == "oak")
    export_onnx(primal, tmp_path / "m.onnx", familiarity=np.False_)
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [output.name for output in graph.output] == ["probabilities"]
    assert not any(len(X) in weight.dims for weight in graph.initializer)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_a_normalizer_leaves_short_rows_alone(tmp_path, norm):
    model = make_pipeline(Normalizer(norm), RAILPrimal(n_components=None, normalize=False))
    learn = model.partial_fit if norm == "l2" else model.fit  # that leaves the Normalizer unfitted
    export_onnx(learn(X, Y == "oak"), tmp_path / "m.onnx")
    rows = TEST * np.float32([0, 1e-20, 1e-8, 1e-5, 1] * 7)[:33, None]
    actual = probabilities(tmp_path / "m.onnx", rows)
    np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-5)


def test_float64_stays_where_float32_disagrees(tmp_path, traces):
    model, path = RAILDual(alpha=1e-9, gamma=0.01).fit(X, Y > "f"), tmp_path / "m.onnx"
    with pytest.raises(ValueError, match="differ from the model's"):
        export_onnx(model, path, dtype="float32", with_features=True)
    export_onnx(model, path, with_features=True)
    assert onnx.TensorProto.DOUBLE in types_in(onnx.load(path))
    np.testing.assert_allclose(probabilities(path, TEST), model.predict_proba(TEST), atol=1e-4)


def test_a_large_graph_has_its_weights_beside_it(tmp_path, monkeypatch, traces):
    def export(label):
        model = RAILDual().fit(X, label == Y)
        export_onnx(model, tmp_path / "m.onnx", with_features=True)
        actual = probabilities(tmp_path / "m.onnx", TEST)
        np.testing.assert_allclose(actual, model.predict_proba(TEST), atol=1e-3)
        return sorted(file.name for file in tmp_path.glob("[!.]*"))

    with monkeypatch.context() as patch:
        patch.setattr(_files, "_LARGEST_FILE", 100)
        assert export("oak") == ["m.onnx", "m.onnx.data"]
        traces.clear()
        assert export("elm") == ["m.onnx", "m.onnx.data"]
        before = probabilities(tmp_path / "m.onnx", TEST)
        patch.setattr("skcl.persistence._atomic._replace", lambda *_: open(tmp_path))  # noqa: SIM115
        traces.clear()
        with pytest.raises(OSError, match="unchanged"):
            export("ash")
        np.testing.assert_array_equal(probabilities(tmp_path / "m.onnx", TEST), before)
    assert export("ash") == ["m.onnx"]
    assert not list(tmp_path.glob(".*.data"))


def test_a_scaler_that_float32_would_spoil(tmp_path):
    rows = (48.85 + 1e-3 * X).astype(np.float32)
    model = make_pipeline(StandardScaler(), RAILPrimal(n_components=40)).fit(rows, Y == "oak")
    export_onnx(model, tmp_path / "m.onnx")
    expected = model.predict_proba(rows.astype(float))
    np.testing.assert_allclose(probabilities(tmp_path / "m.onnx", rows), expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_duct_exports_from_a_gpu_and_stays_there(tmp_path):
    model = DUCTClassifier(epochs=2, random_state=0, device="cuda").fit(X, Y == "oak")
    export_onnx(model, tmp_path / "m.onnx")
    assert model.state_.learned.outcomes.device.type == "cuda"
    actual = probabilities(tmp_path / "m.onnx", TEST)
    np.testing.assert_allclose(actual, model.predict_proba(TEST), atol=1e-4)


def test_duct_from_pixels(vit, photos, tmp_path, few_steps, device):
    if device == "cuda" and not HAS_REAL_GPU:
        pytest.skip("torch cannot trace under the pretend GPU")
    images = load_images(photos)
    model = DUCTClassifier(ViTEmbedder(vit), trainable_blocks=1, epochs=2, learning_rate=0.1)
    model.set_params(device=device)
    export_onnx(model.fit(images.paths, images.labels, images.domains), tmp_path / "m.onnx")
    served = runpy.run_path(EXAMPLE)["Classifier"](tmp_path / "m.onnx")
    actual = [served.probabilities(Image.open(path)) for path in images.paths]
    np.testing.assert_allclose(actual, model.predict_proba(images.paths), atol=1e-3)


def test_the_command_and_a_program_that_cannot_import_torch(hub_clip, photos, tmp_path, capsys):
    model, graph = str(tmp_path / "m.skcl"), str(tmp_path / "m.onnx")
    main(["learn", model, str(photos), "--encoder", f"vlm:{hub_clip}"])
    assert main(["export", model, model]) == 1
    assert main(["export", model, graph]) == 1
    assert "--with-features" in capsys.readouterr().err
    assert main(["export", model, graph, "--familiarity", "--with-features"]) == 0
    picture("green", 99, (53, 32)).save(tmp_path / "new.png")
    expected = load(model).predict_proba([tmp_path / "new.png"])[0]

    start = "import runpy, sys; sys.modules.update(torch=None, skcl=None); del sys.argv[0]; "
    start += "runpy.run_path(sys.argv[0], run_name='__main__')"
    answer = json.loads(python("-c", start, EXAMPLE, graph, tmp_path / "new.png"))
    assert answer["label"] == load(model).classes_[expected.argmax()]
    assert answer["confidence"] == pytest.approx(expected.max(), abs=1e-3)
    share = familiarity(load(model), [tmp_path / "new.png"])[0]
    assert answer["familiarity"] == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("resize", ["published", "whole"])
def test_resizing_gives_each_librarys_pixels(vit, hub_clip, clip, resize):
    for name in (vit, f"vlm:{hub_clip}", f"clip:{clip}"):
        encoder = encoder_of(make_embedder(name, resize=resize))
        resizing, (black, white) = find_resizing(encoder), black_and_white(encoder)
        for size in [(40, 32), (31, 57), (9, 12), (35, 16)]:
            image = picture("red", 0, size)
            theirs = (encoder.preprocess(image).permute(1, 2, 0).numpy() - black) / (white - black)
            np.testing.assert_allclose(resizing(image), 255 * theirs, atol=0.01)


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_text("the old one")
    monkeypatch.setattr(_api, "rules_of", lambda model: ClassRules(np.ones((2, 7))))
    with pytest.raises(ValueError, match="differ from the model's"):
        export_onnx(RAILDual().fit(X, Y > "f"), tmp_path / "m.onnx", with_features=True)
    assert (tmp_path / "m.onnx").read_text() == "the old one"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RAILDual(kernel=np.inner), {}, "kernel that is a function"),
        (make_pipeline(QuantileTransformer(n_quantiles=9), RAILDual()), {}, "QuantileTransformer"),
        (RAILDual(), {"inputs": "pixels"}, "takes features"),
        (StandardScaler(), {}, "StandardScaler"),
    ],
)
def test_refusals(tmp_path, model, options, message):
    with pytest.raises(ValueError, match=message):
        export_onnx(model.fit(X, Y), tmp_path / "m.onnx", with_features=True, **options)
    with pytest.raises(NotFittedError):
        export_onnx(RAILDual(), tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()
