"""A model outlives changes to the libraries and to the hub."""

import copy
import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file

from skcl import RAILDual, load, save
from skcl._images import Reading
from skcl._training import keys_of, rearranged
from skcl.embedding import (
    CLIPEmbedder,
    Fingerprint,
    ViTEmbedder,
    _encoder,
    _hub,
    _identity,
    encoder_of,
)
from skcl.pipeline import make_pipeline
from skcl.runtime import probe_images
from tests.helpers import TINY_CLIP, build_clip, picture, save_tiny
from tests.persistence.models import IMAGES, LABELS
from tests.persistence.test_round_trip import V1


def test_another_hash_with_the_same_output_is_the_same_encoder(
    vit, other_vit, tmp_path, monkeypatch
):
    save(make_pipeline(ViTEmbedder(vit), RAILDual()).fit(IMAGES, LABELS), tmp_path / "model")
    monkeypatch.setattr(_encoder.Encoder, "identity", property(lambda self: "after an upgrade"))
    model = load(tmp_path / "model").partial_fit(IMAGES[:3], LABELS[:3])
    assert model.score(IMAGES, LABELS) == 1
    with pytest.raises(ValueError, match="another encoder"):
        model.set_params(vitembedder__model=other_vit).predict(IMAGES)


def test_version_1_hash_of_a_checkpoint_that_the_library_now_rearranges(tmp_path):
    """Earlier releases kept the tensors as the file has them."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    folder = save_tiny(tf.Dinov2Model(tf.Dinov2Config(use_swiglu_ffn=True, **sizes)), tmp_path, 28)
    encoder, stored = encoder_of(ViTEmbedder(folder)), load_file(tmp_path / "model.safetensors")
    digests = [_encoder.tensor_digest(tensor) for tensor in stored.values()]
    old = Fingerprint(_encoder.identity_of(digests, encoder.settings), None, Reading())
    old.check(encoder, None, folder)
    with pytest.raises(ValueError, match="only by a hash"):
        replace(old, identity=_encoder.identity_of(digests[1:], encoder.settings)).check(
            encoder, None, ""
        )


@pytest.mark.filterwarnings("ignore:DUCT treats each call")
@pytest.mark.parametrize("kind", ["vit", "duct_vit"])
def test_version_1_model_outlasts_an_upgrade_after_one_update(kind, vit, monkeypatch):
    def opened():
        model = load(V1 / f"{kind}.skcl")
        return model.set_params(
            **{key: vit for key in model.get_params() if key.endswith("__model")}
        )

    updated = opened().partial_fit([picture("red", 99)], LABELS[:1])
    expected = updated.decision_function(IMAGES)
    monkeypatch.setattr(_encoder.Encoder, "identity", property(lambda self: "after an upgrade"))
    monkeypatch.setattr(_identity, "former_identities", lambda encoder: set())
    with pytest.raises(ValueError, match="learn one new image"):
        opened().predict(IMAGES)
    np.testing.assert_array_equal(updated.decision_function(IMAGES), expected)


def test_version_1_hash_of_a_clip_whose_size_was_written_another_way(clip):
    encoder = encoder_of(CLIPEmbedder(clip))
    for size in (16, [16, 16]):
        settings = encoder.settings | {"size": size}
        Fingerprint(_encoder.identity_of(encoder.digests(), settings), None, Reading()).check(
            encoder, None, clip
        )
    other = _encoder.identity_of(encoder.digests(), encoder.settings | {"size": 32})
    with pytest.raises(ValueError, match="only by a hash"):
        Fingerprint(other, None, Reading()).check(encoder, None, clip)


def test_ducts_offsets_follow_tensors_that_are_split_or_fused():
    whole, other = torch.arange(24.0).reshape(6, 4), torch.ones(3)
    fused, split = [other, whole], [other, *whole.chunk(2)]
    for before, now in ((fused, split), (split, fused)):
        offset = dict(zip(keys_of(before), (-tensor for tensor in before), strict=True))
        start = dict(zip(keys_of(now), now, strict=True))
        actual = rearranged(offset, start)
        assert all(torch.equal(actual[key], -tensor) for key, tensor in start.items())
    with pytest.raises(ValueError, match="parameters that were trained"):
        rearranged(offset, dict(zip(keys_of([whole + 1]), [whole + 1], strict=True)))


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache, and a hub at a port of our own where nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/config.json"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *args, **kwargs: url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(_hub, "_PINS", {})
        yield tmp_path / "hub" / "models--shop--encoder"


def publish(repository, folder, commit):
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    _hub._PINS.clear()  # as in a new process


def test_the_saved_revision_is_used(hub_cache, vit, other_vit, tmp_path):
    publish(hub_cache, vit, "a" * 40)
    model = make_pipeline(ViTEmbedder("shop/encoder"), RAILDual()).fit(IMAGES, LABELS)
    save(model, tmp_path / "model")
    expected = model.decision_function(IMAGES)
    publish(hub_cache, other_vit, "b" * 40)
    loaded = load(tmp_path / "model")
    assert loaded[0].revision == "a" * 40
    np.testing.assert_allclose(loaded.decision_function(IMAGES), expected, atol=1e-9)
    assert ViTEmbedder("shop/encoder").identity() == ViTEmbedder(other_vit).identity()
    assert loaded[0].set_params(model="shop/another").revision is None


@pytest.mark.parametrize("tokenizer", ["open_clip's", "its own"])
def test_an_open_clip_tokenizer_comes_from_the_commit(hub_cache, hub_clip, tmp_path, tokenizer):
    for commit, length in (("a", 16), ("b", 8)):
        folder, config = tmp_path / commit, copy.deepcopy(TINY_CLIP)
        build_clip(folder)
        config["text_cfg"]["context_length"] = length
        if tokenizer == "its own":
            config["text_cfg"]["hf_tokenizer_name"] = "shop/encoder"
            for file in Path(hub_clip).glob("tokenizer*"):
                shutil.copy(file, folder)
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
        publish(hub_cache, folder, commit * 40)
    actual = CLIPEmbedder("hf-hub:shop/encoder", revision="a" * 40).embed_classes(["oak"])
    expected = CLIPEmbedder(f"local-dir:{tmp_path / 'a'}").embed_classes(["oak"])
    np.testing.assert_array_equal(actual["oak"], expected["oak"])


def test_a_slow_hub_gets_the_time_that_its_library_allows(hub_cache, vit, monkeypatch):
    def answer(url, timeout):
        waits.append(timeout)
        raise TimeoutError

    waits = []
    publish(hub_cache, vit, "a" * 40)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", answer)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 77)  # set by the variable
    ViTEmbedder("shop/encoder").identity()
    assert waits == [77]


def test_unreachable_weights_are_refused_without_a_download(hub_cache, monkeypatch):
    monkeypatch.delattr("huggingface_hub.file_download.hf_hub_download")
    with pytest.raises(OSError, match="hub cannot be reached"):
        ViTEmbedder("shop/encoder").transform(IMAGES)


def test_probe_images_never_change():
    expected = json.loads((Path(__file__).parent / "probe_pixels.json").read_text())
    assert [np.asarray(image)[::100, ::150].tolist() for image in probe_images()] == expected
