"""Showing the encoder all of an image."""

import numpy as np
import pytest
import transformers
from PIL import Image

from skcl.embedding import CLIPEmbedder, ViTEmbedder, make_embedder
from tests.helpers import save_tiny


def wide(marked):
    """Noise, with or without a mark that a crop of the middle cuts off."""
    pixels = np.random.default_rng(0).integers(60, 200, (20, 60, 3), np.uint8)
    pixels[:, :8] = (255, 0, 0) if marked else pixels[:, :8]
    return Image.fromarray(pixels)


IMAGES = [wide(True), wide(False)]


@pytest.fixture
def cropping(clip, hub_clip, vit):
    return {
        "open_clip": f"clip:{clip}",
        "hub_clip": f"vlm:{hub_clip}",
        "pair": f"clip:{clip}+vlm:{hub_clip}",
    }


@pytest.mark.parametrize("family", ["open_clip", "hub_clip", "pair"])
def test_whole_is_the_published_way_on_an_image_that_was_stretched(cropping, family, tmp_path):
    published, whole = (
        make_embedder(cropping[family], layers="auto", resize=resize, cache_dir=tmp_path)
        for resize in (None, "whole")
    )
    marked, plain = published.transform(IMAGES)
    np.testing.assert_allclose(marked, plain, atol=1e-5)
    squares = [image.resize((16, 16), Image.Resampling.BICUBIC) for image in IMAGES]
    marked, plain = features = whole.transform(IMAGES)
    np.testing.assert_allclose(features, published.transform(squares), atol=1e-4)
    assert np.abs(marked - plain).max() > 0.01
    assert whole.identity() != published.identity()


def test_an_encoder_that_never_cropped_stays_the_same(vit):
    assert ViTEmbedder(vit, resize="whole").identity() == ViTEmbedder(vit).identity()


def test_the_order_of_the_channels_stays_the_encoders_own(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    save_tiny(transformers.ViTModel(config), tmp_path, 16)
    blue_first = transformers.MobileViTImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    blue_first.save_pretrained(tmp_path)
    squares = [image.resize((16, 16), Image.Resampling.BICUBIC) for image in IMAGES]
    np.testing.assert_allclose(
        ViTEmbedder(tmp_path, resize="whole").transform(IMAGES),
        ViTEmbedder(tmp_path).transform(squares),
        atol=1e-4,
    )


def test_another_word_is_refused(clip):
    with pytest.raises(ValueError, match="resize must be one of 'whole', 'published'"):
        CLIPEmbedder(clip, resize="crop").transform(IMAGES)
