import json
import pickle
import shutil

import numpy as np
import open_clip
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sklearn.base import clone
from sklearn.preprocessing import normalize

from skcl.embedding import CLIPEmbedder, ViTEmbedder, _encoder, encoder_of, make_embedder
from skcl.embedding._hub import Pin
from tests.helpers import TINY_CLIP, build_vit, picture, write_picture

PICTURES = [picture(colour, i, (20 + 9 * i, 30)) for i, colour in enumerate(["red", "blue"] * 3)]


@pytest.fixture(params=["vit", "clip", "siglip"])
def embedder(request, vit, clip, siglip, device):
    names = {"vit": vit, "clip": f"clip:{clip}", "siglip": f"vlm:{siglip}"}
    return make_embedder(names[request.param], device=device)


def test_vit_gives_the_class_token(vit):
    model = transformers.ViTModel.from_pretrained(vit, add_pooling_layer=False)
    inputs = transformers.AutoImageProcessor.from_pretrained(vit)(PICTURES, return_tensors="pt")
    expected = model(**inputs).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(ViTEmbedder(vit).transform(PICTURES), expected, atol=1e-5)


def test_clip_equals_open_clip(clip):
    model, preprocess = open_clip.create_model_from_pretrained(clip)
    with torch.no_grad():
        images = model.eval().encode_image(torch.stack([preprocess(p) for p in PICTURES]))
        texts = model.encode_text(open_clip.get_tokenizer(clip)(["a sea lion", "sea lion art"]))
    embedder = CLIPEmbedder(clip)
    np.testing.assert_allclose(embedder.transform(PICTURES), images, atol=1e-5)
    expected = normalize(normalize(texts).mean(axis=0, keepdims=True))[0]
    for names, label in ((["cat", "sea_lion"], "sea_lion"), ({7: "sea lion"}, 7)):
        vector = embedder.embed_classes(names, templates=["a {}", "{} art"])[label]
        np.testing.assert_allclose(vector, expected, atol=1e-5)


def test_prompts_that_tokenise_alike_are_kept_with_a_warning(clip):
    with pytest.warns(UserWarning, match="'Crane', 'crane'"):
        assert list(CLIPEmbedder(clip).embed_classes(["Crane", "crane", "owl"])) == [
            "Crane",
            "crane",
            "owl",
        ]


def test_same_pixels_give_the_same_embedding(vit, device, tmp_path):
    embedder = ViTEmbedder(vit, device=device)
    paths = [tmp_path / f"{i}.png" for i in range(len(PICTURES))]
    for image, path in zip(PICTURES, paths, strict=True):
        image.save(path)
    expected, names = embedder.transform(PICTURES), list(map(str, paths))
    forms = paths, np.array(names), pd.DataFrame({"path": names}), list(map(np.asarray, PICTURES))
    for size, X in enumerate(forms, 1):
        np.testing.assert_allclose(
            embedder.set_params(batch_size=size).transform(X), expected, atol=1e-4
        )
    assert embedder.set_output(transform="pandas").transform(paths).shape == expected.shape


def test_weights_are_shared_and_not_pickled(embedder):
    embedder.fit(PICTURES).transform(PICTURES)
    assert len(pickle.dumps(embedder)) < 600
    for copy in (clone(embedder), pickle.loads(pickle.dumps(embedder))):
        assert encoder_of(copy) is encoder_of(embedder)


@pytest.mark.parametrize("name", ["clip", "siglip2", "shop/encoder", "clip+shop/encoder"])
def test_showing_an_embedder_loads_no_weights(name, monkeypatch):
    embedder, loads = make_embedder(name, layers="auto"), []
    monkeypatch.setattr(type(embedder), "_encoder", lambda self: loads.append(self))
    assert "layers='auto'" in repr(embedder)
    for show_in_notebook in filter(callable, [embedder._repr_html_, embedder._repr_mimebundle_]):
        show_in_notebook()
    assert not loads


def test_loading_leaves_the_random_generator_alone(vit, tmp_path):
    before = torch.get_rng_state()
    ViTEmbedder(shutil.copytree(vit, tmp_path / "new")).transform(PICTURES)
    assert torch.equal(torch.get_rng_state(), before)


def test_openai_weights_get_quick_gelu(clip, tmp_path, monkeypatch):
    """The real tag, on a tiny network in place of the download."""
    weights = f"{clip.removeprefix('local-dir:')}/open_clip_model.safetensors"
    monkeypatch.setattr(
        "open_clip.factory.get_model_config", lambda name: json.loads(json.dumps(TINY_CLIP))
    )
    monkeypatch.setattr("open_clip.factory.download_pretrained", lambda *args, **kwargs: weights)
    monkeypatch.setattr("skcl.embedding._clip_weights.pin", lambda *args: Pin())
    try:
        kinds = {type(module).__name__ for module in encoder_of(CLIPEmbedder()).network.modules()}
    finally:
        _encoder._load.cache_clear()
    assert "QuickGELU" in kinds
    assert "GELU" not in kinds


def test_missing_weights_are_refused(clip, vit, tmp_path):
    shutil.copy(f"{clip.removeprefix('local-dir:')}/open_clip_config.json", tmp_path)
    for embedder in (
        CLIPEmbedder(f"local-dir:{tmp_path}"),
        CLIPEmbedder("ViT-S-32", None),
        ViTEmbedder(tmp_path),
    ):
        with pytest.raises(OSError, match=r"(?s)Cannot load.*folder"):
            embedder.transform(PICTURES)
    folder = shutil.copytree(vit, tmp_path / "partial")
    weights = load_file(f"{vit}/model.safetensors")
    del weights["layernorm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(OSError, match="lacks 1 of its weights"):
        ViTEmbedder(folder).transform(PICTURES)


def test_cache_follows_content_and_survives_damage(vit, tmp_path, decoded):
    embedder = ViTEmbedder(vit)
    paths = [write_picture(tmp_path / f"{i}.png", seed=i) for i in range(4)]
    expected = embedder.set_params(cache_dir=tmp_path / "cache").transform(paths)
    paths[0] = paths[0].rename(tmp_path / "moved.png")
    np.testing.assert_array_equal(embedder.transform(paths), expected)
    assert len(decoded) == 4

    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    entries[0].write_bytes(b"")
    entries[1].write_bytes(entries[2].read_bytes())
    np.testing.assert_allclose(embedder.transform(paths), expected, atol=1e-4)
    assert len(decoded) == 6
    write_picture(paths[3], "blue")
    assert np.abs(embedder.transform(paths) - expected)[3].max() > 0.01


def test_identity_and_cache_cover_weights_and_preprocessing(vit, tmp_path, decoded):
    folder = shutil.copytree(vit, tmp_path / "copy")
    embedder = ViTEmbedder(folder, cache_dir=tmp_path / "cache")
    assert embedder.identity() == ViTEmbedder(vit).identity()

    def change_mean():
        config = json.loads((folder / "preprocessor_config.json").read_text())
        (folder / "preprocessor_config.json").write_text(
            json.dumps(config | {"image_mean": [0.4] * 3})
        )

    identities = set()
    for change in (lambda: None, change_mean, lambda: build_vit(folder, seed=5)):
        change()
        identities.add(embedder.identity())
        embedder.transform(PICTURES[:1])
    assert len(identities) == len(decoded) == 3


def test_progress_goes_to_standard_error(vit, capsys):
    ViTEmbedder(vit, progress=True).transform(PICTURES)
    shown = capsys.readouterr()
    assert "Embedding" in shown.err
    assert not shown.out
