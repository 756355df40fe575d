"""Encoders that are not shaped like ViT, and checkpoints that do not describe themselves."""

import json
import shutil

import numpy as np
import open_clip
import pytest
import torch
import transformers as tf

from skcl import DUCTClassifier
from skcl.datasets import load_images
from skcl.embedding import CLIPEmbedder, VisionLanguageEmbedder, ViTEmbedder, make_embedder
from tests.embedding.test_embedders import PICTURES
from tests.helpers import TINY_CLIP, save_tiny

SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
BLOCKS = SIZES | {"num_hidden_layers": 2, "image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 8, 8, 16], "depths": [1] * 4}
FAMILIES = {
    "IJepa": (BLOCKS, lambda out: out.last_hidden_state.mean(dim=1)),
    "Aimv2Vision": (BLOCKS | {"use_head": False}, lambda out: out.last_hidden_state.mean(dim=1)),
    "Segformer": (
        STAGES | {"num_attention_heads": [1] * 4},
        lambda out: out.last_hidden_state.mean(dim=(2, 3)),
    ),
    "PoolFormer": (STAGES, lambda out: out.last_hidden_state.mean(dim=(2, 3))),
    "Beit": (BLOCKS | {"use_relative_position_bias": True}, lambda out: out.pooler_output),
}


def build(family, folder):
    config = getattr(tf, f"{family}Config")(**FAMILIES[family][0])
    return save_tiny(getattr(tf, f"{family}Model")(config), folder, 32)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_feature_is_the_pooled_one(family, tmp_path):
    folder = build(family, tmp_path)
    pixels = tf.AutoImageProcessor.from_pretrained(folder)(PICTURES, return_tensors="pt")
    with torch.no_grad():
        expected = FAMILIES[family][1](tf.AutoModel.from_pretrained(folder)(**pixels))
    np.testing.assert_allclose(ViTEmbedder(folder).transform(PICTURES), expected, atol=1e-4)


def test_the_first_token_is_another_encoder(tmp_path):
    folder = build("IJepa", tmp_path)
    assert ViTEmbedder(folder, pooling="first").identity() != ViTEmbedder(folder).identity()


@pytest.mark.parametrize("blocks", [None, 1])
def test_beit_under_duct(tmp_path, photos, blocks):
    embedder, day = ViTEmbedder(build("Beit", tmp_path)), load_images(photos / "day")
    model = DUCTClassifier(embedder, epochs=2, trainable_blocks=blocks, learning_rate=0)
    model.fit(day.paths, day.labels).partial_fit(day.paths, day.labels)
    np.testing.assert_allclose(model.transform(day.paths), embedder.transform(day.paths), atol=1e-4)


def test_naflex_is_refused(tmp_path):
    sizes = SIZES | {"num_hidden_layers": 1}
    config = tf.Siglip2Config(text_config=sizes | {"vocab_size": 9}, vision_config=sizes)
    tf.Siglip2Model(config).save_pretrained(tmp_path)
    tf.Siglip2ImageProcessor().save_pretrained(tmp_path)
    for kind in (ViTEmbedder, VisionLanguageEmbedder):
        with pytest.raises(ValueError, match="fixed resolution"):
            kind(tmp_path).transform(PICTURES)


def test_clip_checkpoint_file_needs_to_be_told_its_training(clip, tmp_path, monkeypatch):
    folder = clip.removeprefix("local-dir:")
    file = str(shutil.copy(f"{folder}/open_clip_model.safetensors", tmp_path))
    monkeypatch.setattr(
        "open_clip.factory.get_model_config", lambda _: json.loads(json.dumps(TINY_CLIP))
    )
    with pytest.raises(ValueError, match="trained_as.*openai"):  # noqa: RUF043
        CLIPEmbedder("ViT-B-16", file).transform(PICTURES)

    model, preprocess = open_clip.create_model_from_pretrained(
        "ViT-B-16", file, force_quick_gelu=True
    )
    with torch.no_grad():
        expected = model.eval().encode_image(torch.stack([preprocess(p) for p in PICTURES]))
    told = make_embedder(f"clip:ViT-B-16/{file}@openai").transform(PICTURES)
    np.testing.assert_allclose(told, expected, atol=1e-5)
    plain = CLIPEmbedder("ViT-B-16", f"{folder}/open_clip_model.safetensors").transform(PICTURES)
    np.testing.assert_allclose(plain, CLIPEmbedder(clip).transform(PICTURES), atol=1e-5)
    assert np.abs(plain - told).max() > 1e-3
