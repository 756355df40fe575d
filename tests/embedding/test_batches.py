"""A GPU that runs out of memory, as torch reports it."""

import shutil

import numpy as np
import pytest
import torch

from skcl import ImageClassifier
from skcl.embedding import ViTEmbedder, encoder_of
from tests.helpers import picture

IMAGES = [picture("red", seed) for seed in range(11)]


def with_room_for(n_images, embedder, tried):
    """Make the network fail on a larger batch, and note the size of each."""

    def check(network, arguments):
        tried.append(len(arguments[0]))
        if tried[-1] > n_images:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    return encoder_of(embedder).network.register_forward_pre_hook(check)


def test_the_batch_is_halved_until_it_fits_and_stays_so(vit):
    embedder, tried = ViTEmbedder(vit, batch_size=8, backend="torch"), []
    expected = embedder.transform(IMAGES)
    with with_room_for(3, embedder, tried):
        np.testing.assert_allclose(embedder.transform(IMAGES), expected, atol=1e-5)
    assert tried == [8, 4, 2, 2, 2, 2, 2, 1]


def test_room_for_one_image_is_enough_to_learn(vit, tmp_path):
    embedder = ViTEmbedder(shutil.copytree(vit, tmp_path / "never_probed"), backend="torch")
    with with_room_for(1, embedder, []):
        model = ImageClassifier(embedder, "dual").fit(IMAGES[:4], ["a", "a", "b", "b"])
    assert len(model.images()) == 4


def test_no_room_for_one_image_is_refused(vit):
    embedder = ViTEmbedder(vit, backend="torch")
    with (
        with_room_for(0, embedder, []),
        pytest.raises(torch.OutOfMemoryError, match=r"one image.*--device cpu"),
    ):
        embedder.transform(IMAGES)
