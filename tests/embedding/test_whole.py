"""Showing the encoder all of an image."""

import numpy as np
import pytest
import transformers
from PIL import Image

from skcl._images import Picture
from skcl.embedding import (
    CLIPEmbedder,
    ViTEmbedder,
    make_embedder,
    shortcut_of,
    source_of,
)
from tests.helpers import save_tiny


def wide(marked):
    """Noise, with or without a mark that a crop of the middle cuts off."""
    pixels = np.random.default_rng(0).integers(60, 200, (20, 60, 3), np.uint8)
    pixels[:, :8] = (255, 0, 0) if marked else pixels[:, :8]
    return Image.fromarray(pixels)


IMAGES = [wide(True), wide(False)]
SQUARES = [image.resize((16, 16), Image.Resampling.BICUBIC) for image in IMAGES]


@pytest.fixture
def cropping(clip, hub_clip):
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
    marked, plain = features = whole.transform(IMAGES)
    np.testing.assert_allclose(features, published.transform(SQUARES), atol=1e-4)
    assert np.abs(marked - plain).max() > 0.01
    assert whole.identity() != published.identity()


def test_it_holds_in_each_engine_and_in_the_shortcut(cropping, libraries_not_imported, monkeypatch):
    name = cropping["open_clip"]
    expected = make_embedder(name, backend="torch").transform(SQUARES)
    for backend in ("openvino", "onnxruntime"):
        embedder = make_embedder(name, resize="whole", backend=backend, device="cpu")
        np.testing.assert_allclose(embedder.transform(IMAGES), expected, atol=1e-4)

    # As in a new process, which has neither imported the libraries nor loaded the network.
    embedder.set_params(backend="auto", **source_of(embedder))
    monkeypatch.setattr(CLIPEmbedder, "_encoder", None)
    np.testing.assert_allclose(embedder.transform(IMAGES), expected, atol=1e-4)
    whole = shortcut_of(embedder)
    assert shortcut_of(embedder.set_params(resize="published")) != whole


def test_a_jpeg_at_a_smaller_scale_keeps_enough_of_its_short_side(clip, tmp_path, monkeypatch):
    sizes, pixels = [], Picture.pixels

    def noting_size(picture, reading, enough):
        image = pixels(picture, reading, enough)
        sizes.append(image.size)
        return image

    monkeypatch.setattr(Picture, "pixels", noting_size)
    embedder = CLIPEmbedder(clip, resize="whole", precision="fast", backend="onnxruntime")
    for size in ((1600, 64), (64, 1600)):
        wide(True).resize(size).save(tmp_path / "a.jpg")
        embedder.transform([tmp_path / "a.jpg"])
    assert sizes == [(800, 32), (32, 800)]  # for an input of 16 by 16


def test_an_encoder_that_never_cropped_stays_the_same(vit):
    assert ViTEmbedder(vit, resize="whole").identity() == ViTEmbedder(vit).identity()


def test_the_order_of_the_channels_stays_the_encoders_own(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    save_tiny(transformers.ViTModel(config), tmp_path, 16)
    blue_first = transformers.MobileViTImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    blue_first.save_pretrained(tmp_path)
    np.testing.assert_allclose(
        ViTEmbedder(tmp_path, resize="whole").transform(IMAGES),
        ViTEmbedder(tmp_path).transform(SQUARES),
        atol=1e-4,
    )


def test_another_word_is_refused(clip):
    with pytest.raises(ValueError, match="resize must be one of 'whole', 'published'"):
        CLIPEmbedder(clip, resize="crop").transform(IMAGES)
