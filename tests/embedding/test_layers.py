"""Inner layers, and two encoders side by side."""

import numpy as np
import pytest
import torch
import transformers

from skcl import DUCTClassifier, load, save
from skcl._images import read_rgb
from skcl.embedding import ViTEmbedder, _base, _layers, encoder_of, make_embedder, name_of
from tests.helpers import COLOURS, picture, save_tiny

IMAGES = [picture(colour, seed) for colour in COLOURS for seed in range(2)]


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8, 12, 16], depths=[1] * 4
    )
    return save_tiny(transformers.ResNetModel(config), tmp_path_factory.mktemp("resnet"), 48)


@pytest.fixture
def names(vit, clip, siglip, hub_clip, resnet):
    return {
        "vit": vit,
        "open_clip": f"clip:{clip}",
        "siglip": f"vlm:{siglip}",
        "hub_clip": f"vlm:{hub_clip}",
        "resnet": resnet,
    }


def by_hand(name, block):
    """Catch a block's output as it runs, and pool it in NumPy."""
    encoder, caught = encoder_of(make_embedder(name)), []
    lists = (m for m in encoder.network.modules() if isinstance(m, torch.nn.ModuleList))
    with next(lists)[block - 1].register_forward_hook(lambda *call: caught.append(call[2])):
        encoder.features(torch.stack([encoder.preprocess(read_rgb(image)) for image in IMAGES]))
    x = caught[0].double().numpy()
    x = x.reshape(*x.shape[:2], -1).transpose(0, 2, 1) if x.ndim == 4 else x
    x = x[:, 1:] if name.startswith("clip:") else x  # open_clip sets the class token apart
    x = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    return np.hstack([x.mean(1), x.std(1)]) / np.sqrt(x.shape[2])


@pytest.mark.parametrize("family", ["vit", "open_clip", "siglip", "hub_clip", "resnet"])
def test_pooled_blocks_follow_the_final_feature(names, family, tmp_path):
    name = names[family]
    plain = make_embedder(name, cache_dir=tmp_path)
    layered = make_embedder(name, layers=[2, 1], cache_dir=tmp_path)
    final, inner = plain.transform(IMAGES), np.hstack([by_hand(name, 1), by_hand(name, 2)])
    np.testing.assert_allclose(layered.transform(IMAGES), np.hstack([final, inner]), atol=1e-5)
    assert (plain.parts(), layered.parts()) == (None, (final.shape[1], inner.shape[1]))
    assert plain.identity() != layered.identity()


def test_auto_takes_the_quarters_and_wide_blocks_are_folded(resnet, monkeypatch):
    whole = ViTEmbedder(resnet, layers="auto").transform(IMAGES)[:, 16:]
    expected = np.hstack([by_hand(resnet, block) for block in (1, 2, 3)])
    np.testing.assert_allclose(whole, expected, atol=1e-5)
    assert _layers._MOST_COLUMNS == 1024  # as in saved models

    monkeypatch.setattr(_layers, "_MOST_COLUMNS", 20)
    monkeypatch.setattr(_base, "_variant", _base._variant.__wrapped__)
    matrix = np.zeros((48, 20))
    matrix[np.arange(48), np.arange(48) % 20] = np.random.RandomState(0).choice([-1, 1], 48)
    folded = ViTEmbedder(resnet, layers="auto").transform(IMAGES)[:, 16:]
    np.testing.assert_allclose(folded, whole @ matrix, atol=1e-5)


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    """Its hidden states are those of its four stages, with no embedding before them."""
    config = transformers.SegformerConfig(
        hidden_sizes=[4, 8, 12, 16], depths=[1] * 4, num_attention_heads=[1] * 4
    )
    return save_tiny(transformers.SegformerModel(config), tmp_path_factory.mktemp("segformer"), 64)


@pytest.mark.parametrize(
    ("family", "settings", "stage_widths"),
    [
        ("PoolFormer", {"hidden_sizes": [4, 8, 12, 16], "depths": [1] * 4}, [4, 8, 12, 16]),
        ("Cvt", {"embed_dim": [4, 8, 12], "num_heads": [1] * 3, "depth": [1, 2, 3]}, [4, 8, 12]),
        ("ConvNext", {"hidden_sizes": [4, 8, 12, 16], "depths": [1] * 4}, [4, 8, 12, 16]),
    ],
)
def test_each_number_is_its_own_stage(family, settings, stage_widths, tmp_path):
    config = getattr(transformers, f"{family}Config")(**settings)
    folder = save_tiny(getattr(transformers, f"{family}Model")(config), tmp_path, 32)
    for number, width in enumerate(stage_widths, 1):
        assert ViTEmbedder(folder, layers=[number]).parts()[1] == 2 * width


def test_an_offset_counts_from_the_second_stage_where_there_is_no_embedding(segformer, tmp_path):
    def embedder(layers, offset):
        return ViTEmbedder(segformer, layers=layers, layer_offset=offset, cache_dir=tmp_path)

    first, second, shifted = embedder([1], 0), embedder([2], 0), embedder([1], 1)
    assert (first.parts(), second.parts()) == ((16, 2 * 4), (16, 2 * 8))
    assert first.identity() != shifted.identity() == second.identity()
    assert first.transform(IMAGES).shape != shifted.transform(IMAGES).shape
    expected = ViTEmbedder(segformer, layers=[2]).transform(IMAGES)
    np.testing.assert_array_equal(shifted.transform(IMAGES), expected)
    assert embedder("auto", 0).identity() == embedder([1, 2, 3], 0).identity()
    assert embedder("auto", 1).identity() == embedder([2, 3], 0).identity()


def test_an_offset_changes_no_other_family(names, segformer):
    for name in (names["vit"], f"{names['open_clip']}+{names['resnet']}"):
        plain, shifted = (make_embedder(name, layers="auto", layer_offset=n) for n in (0, 1))
        assert plain.identity() == shifted.identity()
    pair = make_embedder(f"{names['open_clip']}+{segformer}", layers=[1], layer_offset=1)
    assert pair.parts() == (12, 2 * 16, 16, 2 * 8)


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_every_back_end_and_precision_gives_them_for_a_pair(names, backend):
    name = f"{names['open_clip']}+{names['resnet']}"
    both = [make_embedder(some, layers="auto") for some in name.split("+")]
    expected = np.hstack([embedder.transform(IMAGES) for embedder in both])
    pair = make_embedder(name, layers="auto", backend=backend)
    assert pair.parts() == both[0].parts() + both[1].parts()
    np.testing.assert_allclose(pair.transform(IMAGES), expected, atol=1e-4)
    fast = pair.set_params(precision="fast").transform(IMAGES)
    assert np.linalg.norm(fast - expected) < 0.05 * np.linalg.norm(expected)


def test_a_pair_is_saved_and_has_the_first_encoders_names(names, vit, tmp_path):
    pair = make_embedder(name := f"{names['siglip']}+{vit}")
    save(pair, tmp_path / "pair")
    again = load(tmp_path / "pair")
    assert (name_of(again), again.parts()) == (name, (16, 16))
    np.testing.assert_array_equal(again.transform(IMAGES), pair.transform(IMAGES))
    expected = make_embedder(names["siglip"]).embed_classes(["red"])["red"]
    np.testing.assert_array_equal(again.embed_classes(["red"])["red"], expected)
    assert not hasattr(make_embedder(f"{vit}+{names['siglip']}"), "embed_classes")
    (folder := tmp_path / "c++").symlink_to(vit)
    assert make_embedder(str(folder)).parts() is None


@pytest.mark.parametrize(
    ("name", "layers", "message"),
    [
        ("{}", [4], "3 blocks, so no layer 4"),
        ("{}", [0], "Each of layers"),
        ("{}", "all", '"auto" or None'),
        ("{}+", None, "two names"),
        ("{0}+{0}+{0}", None, "two names"),
    ],
)
def test_refusals(vit, name, layers, message):
    with pytest.raises(ValueError, match=message):
        make_embedder(name.format(vit), layers=layers).transform(IMAGES)


def test_duct_does_not_fine_tune_through_them(vit):
    with pytest.raises(ValueError, match="layers=None"):
        DUCTClassifier(backbone=ViTEmbedder(vit, layers="auto")).fit(IMAGES, [0, 0, 1, 1, 2, 2])
