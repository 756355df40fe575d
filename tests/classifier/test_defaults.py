"""The model that someone gets who gives no option, and upgrading an earlier one to it."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from skcl import ImageClassifier, load
from skcl.embedding import make_embedder
from tests.helpers import assert_same_model, picture

PROBES = [picture(colour, 99, size=(60, 20)) for colour in ("red", "blue")]


def wide(seed, marked):
    pixels = np.random.default_rng(seed).integers(100, 156, (20, 60, 3), np.uint8)
    pixels[:, :15] = (255, 0, 0) if marked else 128
    return Image.fromarray(pixels)


@pytest.fixture
def encoder(hub_clip):
    """It crops, and has no text tower."""
    return hub_clip


@pytest.fixture
def day(photos, tmp_path):
    return shutil.copytree(photos / "day", tmp_path / "day")


def test_the_shell_and_python_have_one_default(skcl, model, encoder, day):
    skcl("learn", model, day, "--encoder", encoder)
    in_python = ImageClassifier(encoder)
    in_python.learn(day)
    assert_same_model(load(model), in_python, PROBES, atol=1e-6)
    facts = json.loads(skcl("info", model, "--json"))
    assert (facts["method"], facts["layers"], facts["resize"]) == ("auto", "auto", "whole")
    assert ImageClassifier().encoder == "clip"


@pytest.mark.parametrize(
    ("embedder", "options", "sees_the_edge"),
    [
        (None, {}, True),
        ({}, {}, True),
        ({"resize": "published"}, {}, False),
        (None, {"resize": "published"}, False),
        (None, {"method": "dual"}, False),
        (None, {"method": "dual", "resize": "whole"}, True),
    ],
)
def test_which_models_see_a_mark_at_the_edge(encoder, embedder, options, sees_the_edge):
    given = encoder if embedder is None else make_embedder(encoder, **embedder)
    model = ImageClassifier(given, **options)
    model.learn([wide(seed, seed % 2) for seed in range(8)], ["plain", "marked"] * 4)
    answers = model.predict([wide(99, True), wide(99, False)]).tolist()
    assert (answers == ["marked", "plain"]) == sees_the_edge


@pytest.mark.parametrize(
    ("made_with", "upgrade"),
    [
        (("--method", "dual"), ("--method", "auto")),
        (("--resize", "published"), ("--resize", "whole")),
    ],
)
def test_refit_gives_what_learn_would(skcl, model, encoder, day, made_with, upgrade):
    skcl("learn", model, day, "--encoder", encoder, *made_with)
    cropping = load(model)
    assert "resize: published -> whole" in skcl("refit", model, *upgrade)
    fresh = ImageClassifier(encoder)
    fresh.learn(day)
    assert_same_model(load(model), fresh, PROBES, atol=1e-4)
    skcl("undo", model)
    assert_same_model(load(model), cropping, PROBES, atol=1e-4)
    skcl("learn", model, day, "--resize", "whole", fails="made with --resize published")


def test_refit_to_auto_names_the_images_that_it_lacks(skcl, model, encoder, day):
    skcl("learn", model, day, "--encoder", encoder, "--method", "dual")
    (day / "red/3.png").unlink()
    skcl("refit", model, "--method", "auto", fails="red/3.png")
    assert "--layers and --resize" in skcl.err
    skcl("refit", model, "--method", "auto", "--layers", "none", "--resize", "published")
    assert load(model).method_ == "auto"


def test_an_encoder_that_never_cropped_is_upgraded_without_its_images(vit, day):
    model = ImageClassifier(vit, resize="published")
    model.learn(day)
    shutil.rmtree(day)
    assert model.refit(resize="whole").encoder_.resize == "whole"
    assert model.predict(PROBES).tolist() == ["red", "blue"]
