"""A few images through a converted encoder, without its library."""

import os
import shutil

import numpy as np
import pytest

from skcl import RAILDual
from skcl.datasets import load_images
from skcl.embedding import make_embedder, shortcut_of, source_of
from skcl.pipeline import make_pipeline
from skcl.runtime import _shortcut
from tests.helpers import picture

IMAGES = [picture("red", 0, size) for size in [(40, 32), (31, 157), (9, 12), (300, 216)]]


def converted(name, **params):
    """Return the embedder as a saved model has it, having run its graph once."""
    embedder = make_embedder(name, backend="onnxruntime", device="cpu", **params)
    embedder.transform(IMAGES[:1])
    return embedder.set_params(backend="auto", **source_of(embedder))


def test_it_gives_torchs_features_in_every_family(
    vit, siglip, clip, libraries_not_imported, monkeypatch
):
    for name in (vit, f"vlm:{siglip}", f"clip:{clip}"):
        embedder, expected = converted(name), make_embedder(name, backend="torch").transform(IMAGES)
        assert shortcut_of(embedder).identity == embedder.identity()
        with monkeypatch.context() as patch:
            patch.setattr(type(embedder), "_encoder", None)
            np.testing.assert_allclose(embedder.transform(IMAGES), expected, atol=1e-5)


def test_it_is_not_taken_once_anything_has_changed(
    vit, other_vit, photos, tmp_path, libraries_not_imported, monkeypatch
):
    folder, images = shutil.copytree(vit, tmp_path / "vit"), load_images(photos)[::4]
    embedder = converted(str(folder))
    model = make_pipeline(embedder, RAILDual()).fit(images.paths, images.labels)
    assert shortcut_of(embedder) is not None
    for params in ({"pooling": "mean"}, {"precision": "fast"}, {"backend": "torch"}):
        assert shortcut_of(make_embedder(str(folder), device="cpu", **params)) is None

    (weights,) = shortcut_of(embedder).graph.parent.glob("*.data")
    whole, expected = weights.read_bytes(), model.predict_proba(IMAGES)
    try:
        weights.write_bytes(bytes(len(whole)))
        for _ in range(2):  # the first call checks the graph again
            np.testing.assert_allclose(model.predict_proba(IMAGES), expected, atol=1e-4)
            assert shortcut_of(embedder) is None
    finally:
        weights.write_bytes(whole)
    embedder.transform(IMAGES)
    assert shortcut_of(embedder) is not None

    note = _shortcut._path(embedder._weights_key())
    text = note.read_text()
    note.write_text(text.replace('"colours": [[-1', '"colours": [[-7'))
    assert shortcut_of(embedder) is None
    note.write_text(text)
    with monkeypatch.context() as patch:
        patch.setattr(_shortcut, "_session", None)
        assert shortcut_of(embedder) is None

    file, times = folder / "model.safetensors", (folder / "model.safetensors").stat()
    shutil.copyfile(f"{other_vit}/model.safetensors", file)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(ValueError, match="another encoder"):
        model.predict(IMAGES)
