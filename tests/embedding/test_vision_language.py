import gc
import shutil

import numpy as np
import pytest
import torch
import transformers
from sklearn.preprocessing import normalize

from skcl import DUCTClassifier, RAILDual, RAILFusion, load, save
from skcl.datasets import load_images
from skcl.embedding import VisionLanguageEmbedder, make_embedder
from skcl.pipeline import make_pipeline
from tests.embedding.test_embedders import PICTURES


@pytest.mark.parametrize("family", ["siglip", "hub_clip"])
def test_both_towers_equal_transformers(family, request, device):
    folder = request.getfixturevalue(family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompts = ["a Sea lion", "Sea lion art", "a Seal", "Seal art"]
    if family == "siglip":
        lower = [prompt.lower() for prompt in prompts]
        text = {
            "input_ids": torch.tensor(
                tokenizer(lower, padding="max_length", max_length=40).input_ids
            )
        }
    else:
        text = tokenizer(prompts, padding=True, return_tensors="pt")
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(PICTURES, return_tensors="pt")
    with torch.no_grad():
        output = transformers.AutoModel.from_pretrained(folder)(**text, **pixels)

    embedder, texts = VisionLanguageEmbedder(folder, device=device), output.text_embeds.numpy()
    np.testing.assert_allclose(
        normalize(embedder.transform(PICTURES)), output.image_embeds, atol=1e-5
    )
    for names, rows in ((["Sea_lion"], 2), ({7: ["Sea lion", "Seal"]}, 4)):
        (vector,) = embedder.embed_classes(names, ["a {}", "{} art"]).values()
        np.testing.assert_allclose(vector, normalize([texts[:rows].mean(axis=0)])[0], atol=1e-5)


def test_no_text_tower_stays_in_memory(siglip, photos, tmp_path):
    embedder, day = VisionLanguageEmbedder(siglip), load_images(photos / "day")
    fusion = RAILFusion(RAILDual(), embedder.embed_classes(np.unique(day.labels)))
    save(make_pipeline(embedder, fusion).fit(day.paths, day.labels), tmp_path / "model")
    assert load(tmp_path / "model").score(day.paths, day.labels) == 1
    gc.collect()
    assert not any(
        type(item).__name__.startswith("SiglipText")
        for item in gc.get_objects()
        if issubclass(type(item), torch.nn.Module)
    )


@pytest.mark.parametrize("blocks", [None, 1])
def test_as_ducts_backbone(siglip, photos, tmp_path, blocks):
    day = load_images(photos / "day")
    model = DUCTClassifier(
        VisionLanguageEmbedder(siglip), epochs=1, learning_rate=0.1, trainable_blocks=blocks
    )
    save(model.fit(day.paths, day.labels), tmp_path / "model")
    assert np.abs(model.transform(day.paths) - model.backbone.transform(day.paths)).max() > 1e-4
    assert load(tmp_path / "model").score(day.paths, day.labels) == 1


def test_a_missing_part_is_refused(vit, siglip, tmp_path):
    with pytest.raises(ValueError, match="no text tower"):
        VisionLanguageEmbedder(vit).transform(PICTURES)
    folder = shutil.copytree(siglip, tmp_path / "mute", ignore=shutil.ignore_patterns("token*"))
    with pytest.raises(OSError, match="tokenizer|Cannot load"):  # noqa: RUF043
        VisionLanguageEmbedder(folder).embed_classes(["cat"])


def test_names():
    assert repr(make_embedder("siglip2")) == "VisionLanguageEmbedder()"
    assert make_embedder("clip").get_params() == make_embedder("clip:ViT-B-16/openai").get_params()
    assert repr(make_embedder("vlm:a/b")) == "VisionLanguageEmbedder(model='a/b')"


def test_siglip_2_matches_the_stored_features(data):
    stored, embedder = np.load(data / "xtail_mini_siglip2.npz"), VisionLanguageEmbedder()
    try:
        images = embedder.transform([data / "xtail_mini" / p for p in stored["path"][::700]])
    except OSError as error:
        pytest.skip(f"the pretrained weights are not available: {error}")
    assert (normalize(images) * normalize(stored["X"][::700].astype(float))).sum(1).min() > 0.9999
    rows = stored["text_domain"] == "dtd"
    texts = embedder.embed_classes(np.char.title(stored["text_name"][rows]), "{} texture.")
    cosines = np.stack(list(texts.values())) * normalize(stored["text"][rows].astype(float))
    assert cosines.sum(axis=1).min() > 0.9999
