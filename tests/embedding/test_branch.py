"""The adapted copy of an encoder's last blocks, in each family and on each engine."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from sklearn.base import clone

from skcl import save
from skcl._images import as_pictures
from skcl._training import blocks_of, keys_of
from skcl.embedding import (
    FineTuner,
    ViTEmbedder,
    _fine_tuning,
    encoder_of,
    make_embedder,
    n_passes,
    shortcut_of,
    source_of,
    with_adaptation,
)
from skcl.embedding._branch import Branch
from tests.embedding.test_families import BLOCKS, STAGES
from tests.helpers import save_tiny

TRANSFORMERS = {
    "Dinov2": BLOCKS,
    "Dinov2WithRegisters": BLOCKS,
    "IJepa": BLOCKS,
    "Beit": BLOCKS | {"use_relative_position_bias": True},
}
OTHERS = {
    "ResNet": STAGES | {"embedding_size": 8},
    "Segformer": STAGES | {"num_attention_heads": [1] * 4},
    "Swin": {
        "image_size": 32,
        "embed_dim": 8,
        "depths": [2, 2],
        "num_heads": [1, 1],
        "window_size": 4,
    },
}


def build(family, settings, folder):
    config = getattr(tf, f"{family}Config")(**settings)
    return save_tiny(getattr(tf, f"{family}Model")(config), folder, 32)


@pytest.fixture
def paths(spotted):
    return sorted((spotted / "later").glob("*/*"))[20:40]


def tuned(embedder, paths, tick=lambda n: None):
    """Train on 16 of 20 images, and return the embedder and the part's features of them all."""
    targets = np.array([path.parent.name == "spotted" for path in paths[2:18]], int)
    trained, others = as_pictures(paths[2:18]), as_pictures(paths[:2] + paths[18:])
    adaptation, features = FineTuner(embedder).run(trained, targets, others, tick)
    return with_adaptation(embedder, adaptation), features[[16, 17, *range(16), 18, 19]]


@pytest.mark.parametrize("family", ["vit", "clip", "siglip", "hub_clip", "pair", *TRANSFORMERS])
def test_the_part_follows_frozen_features_that_stay_as_they_were(
    family, paths, request, tmp_path, device
):
    if family in TRANSFORMERS:
        name = build(family, TRANSFORMERS[family], tmp_path)
    else:
        names = {"vit": "{vit}", "clip": "clip:{clip}", "pair": "vlm:{siglip}+{vit}"}
        fixtures = {
            key: request.getfixturevalue(key) for key in ("vit", "clip", "siglip", "hub_clip")
        }
        name = names.get(family, f"vlm:{{{family}}}").format(**fixtures)
    embedder = make_embedder(name, layers="auto", resize="whole", device=device)
    frozen, ticks = embedder.transform(paths), []
    adapted, columns = tuned(embedder, paths, ticks.append)

    assert adapted.parts() == (*embedder.parts(), 32)
    np.testing.assert_array_equal(adapted.transform(paths)[:, :-32], frozen)
    np.testing.assert_allclose(adapted.transform(paths)[:, -32:], columns, atol=1e-3)
    np.testing.assert_array_equal(embedder.transform(paths), frozen)
    offsets = [array for array in adapted.adaptation_.arrays.value.values() if array.ndim == 2]
    assert min(np.abs(offset).max() for offset in offsets[-2:]) > 1e-3
    assert sum(ticks) == n_passes(16, 4)


def test_the_part_is_what_the_library_gives_with_the_changed_weights(vit, paths):
    adapted, _ = tuned(ViTEmbedder(vit), paths)
    arrays, network = adapted.adaptation_.arrays.value, tf.AutoModel.from_pretrained(vit)
    weights = list(blocks_of(network)[-1].parameters())
    outputs = []
    blocks_of(network)[-1].register_forward_hook(lambda *call: outputs.append(call[-1]))
    with torch.no_grad():
        for key, weight in zip(keys_of(weights), weights, strict=True):
            weight += torch.from_numpy(arrays[key]).float()
        processor = tf.AutoImageProcessor.from_pretrained(vit)
        network(**processor(list(map(Image.open, paths)), return_tensors="pt"))
    tokens = torch.layer_norm(outputs[0], [16]).numpy()
    expected = (np.hstack([tokens.mean(axis=1), tokens.max(axis=1)]) - arrays["mean"]) / arrays[
        "spread"
    ]
    np.testing.assert_allclose(adapted.transform(paths)[:, 16:], expected, atol=1e-3)


@pytest.mark.parametrize("family", OTHERS)
def test_other_networks_are_refused(family, tmp_path):
    with pytest.raises(ValueError, match="Only a plain vision transformer can be adapted"):
        FineTuner(ViTEmbedder(build(family, OTHERS[family], tmp_path)))


@pytest.mark.parametrize(
    ("family", "patch_size", "n_tokens"), [("Dinov2", 2, 129), ("Dinov2", 8, 17), ("Beit", 2, 257)]
)
def test_patches_are_dropped_if_they_are_many_and_carry_their_positions(
    family, patch_size, n_tokens, tmp_path, paths, monkeypatch
):
    monkeypatch.setattr(_fine_tuning, "_EPOCHS", 1)
    folder = build(family, TRANSFORMERS[family] | {"patch_size": patch_size}, tmp_path)
    in_training = set()

    def note(module, inputs):
        if isinstance(module, Branch) and torch.is_grad_enabled():
            in_training.add(inputs[0].shape[1])

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        tuned(ViTEmbedder(folder), paths)
    assert in_training == {n_tokens}


def test_the_early_blocks_run_once(tmp_path, paths):
    embedder = ViTEmbedder(build("Dinov2", BLOCKS | {"num_hidden_layers": 12}, tmp_path))
    adapted, _ = tuned(embedder, paths)
    network, calls = encoder_of(adapted, "cpu").network, []
    kind = type(network.branch.blocks[0])
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: calls.append(type(m))):
        network(torch.zeros(1, 3, 32, 32))
    assert calls.count(kind) == 12 + 4


def test_threads_and_workers_give_the_same_features(vit, paths):
    adapted, _ = tuned(ViTEmbedder(vit, batch_size=1), paths)
    expected = adapted.transform(paths)
    with ThreadPoolExecutor(4) as pool:
        for features in pool.map(adapted.transform, [paths] * 8):
            np.testing.assert_allclose(features, expected, atol=1e-5)
    with joblib.parallel_config("threading"):
        on_workers = adapted.set_params(n_jobs=2).transform(paths)
    np.testing.assert_allclose(on_workers, expected, atol=1e-5)


def test_a_pickle_has_the_part_and_a_clone_is_frozen(vit, paths, tmp_path):
    adapted, _ = tuned(ViTEmbedder(vit), paths)
    expected = adapted.transform(paths)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(adapted)).transform(paths), expected)
    np.testing.assert_array_equal(clone(adapted).transform(paths), expected[:, :16])
    with pytest.raises(ValueError, match="only with its ImageClassifier"):
        save(adapted, tmp_path / "embedder.skcl")


def test_engines_and_the_shortcut_give_torchs_features(vit, paths, libraries_not_imported):
    adapted, _ = tuned(ViTEmbedder(vit, layers="auto", backend="torch", device="cpu"), paths)
    expected = adapted.transform(paths)
    for backend in ("openvino", "onnxruntime"):
        features = adapted.set_params(backend=backend).transform(paths)
        np.testing.assert_allclose(features, expected, atol=1e-3)
    adapted.set_params(backend="auto", **source_of(adapted))
    assert shortcut_of(adapted).identity == adapted.identity() != clone(adapted).identity()
    np.testing.assert_allclose(adapted.transform(paths), expected, atol=1e-3)
    rounded = adapted.set_params(backend="openvino", precision="fast").transform(paths)
    np.testing.assert_allclose(rounded, expected, atol=0.3)
