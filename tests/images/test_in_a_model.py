"""A model keeps its bands and its range, wherever it reads an image."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from skcl import ImageClassifier, load, save
from skcl.embedding import ViTEmbedder
from tests.helpers import COLOURS, assert_same_model, picture, pointed_at
from tests.persistence.test_released_files import FILES

OPTIONS = "--bands", "5,2,4", "--value-range", "1000", "1256"
PARAMS = {"bands": (5, 2, 4), "value_range": (1000, 1256)}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Pictures in plain/, and in deep/ the same as three of five bands."""
    root = tmp_path_factory.mktemp("scans")
    for colour in COLOURS:
        for kind in ("plain", "deep", "holdout"):
            (root / kind / colour).mkdir(parents=True)
        for seed in range(6):
            red, green, blue = 1000 + np.asarray(picture(colour, seed), np.uint16).transpose(
                2, 0, 1
            )
            file = root / ("deep" if seed < 4 else "holdout") / colour / f"{seed}.tif"
            tifffile.imwrite(
                file, np.stack([0 * red, green, 0 * red, blue, red]), photometric="minisblack"
            )
            if seed < 4:
                picture(colour, seed).save(root / "plain" / colour / f"{seed}.png")
    return root


def test_the_shell_keeps_them(skcl, model, vit, other_vit, scans, tmp_path):
    skcl("learn", model, scans / "deep", "--encoder", vit, "--skip-unreadable", fails="--bands")
    skcl("learn", model, *OPTIONS, scans / "deep", "--encoder", vit)
    skcl("learn", model, scans / "deep", "--value-range", "auto", fails="refit --value-range")
    facts = json.loads(skcl("info", model, "--json"))
    assert (facts["bands"], facts["value_range"]) == ([5, 2, 4], [1000, 1256])

    skcl("refit", model, "--encoder", other_vit)
    expected = ImageClassifier(other_vit).fit(scans / "plain").decision_function(scans / "plain")
    np.testing.assert_allclose(load(model).decision_function(scans / "deep"), expected, atol=1e-4)

    skcl("predict", model, scans / "holdout/red/4.tif", "--html", tmp_path / "page.html")
    shown = re.search(r"image/jpeg;base64,([^\"]+)", (tmp_path / "page.html").read_text())[1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown))))
    np.testing.assert_allclose(pixels.mean(axis=(0, 1)), COLOURS["red"], atol=4)


def test_they_are_part_of_the_caches_key(vit, scans, tmp_path):
    files = [scans / "deep/red/0.tif"]
    for params in (PARAMS, PARAMS | {"bands": (2, 4, 5)}, PARAMS | {"value_range": "auto"}):
        cached = ViTEmbedder(vit, cache_dir=tmp_path, **params).transform(files)
        np.testing.assert_array_equal(cached, ViTEmbedder(vit, **params).transform(files))
    assert len(list(tmp_path.iterdir())) == 3


def test_only_refit_changes_them(vit, scans):
    model = ImageClassifier(vit, "dual", **PARAMS).fit(scans / "deep")
    other = ImageClassifier(vit, "dual", bands=PARAMS["bands"]).fit(scans / "deep")
    with pytest.raises(ValueError, match="--value-range"):
        model.merge(other)
    assert_same_model(model.refit(value_range="auto"), other, scans / "holdout", atol=1e-5)
    model.encoder_.set_params(bands=[1])
    with pytest.raises(ValueError, match="learned with bands"):
        model.predict(scans / "holdout")


@pytest.mark.filterwarnings("ignore:DUCT treats each call")
def test_duct_reads_its_images_and_its_holdout_once(vit, scans, tmp_path):
    params = {"method": "duct", "trainable_blocks": "all", "epochs": 1}
    model = ImageClassifier(vit, **params, **PARAMS).fit(scans / "deep")
    expected = ImageClassifier(vit, **params).fit(scans / "plain").predict_proba(scans / "plain")
    np.testing.assert_allclose(model.predict_proba(scans / "deep"), expected, atol=1e-4)
    save(model.calibrate(scans / "holdout"), tmp_path / "model")
    again = load(tmp_path / "model").calibrate(max_error=0.5)
    assert again.calibration_.n_right == 6 * model.score(scans / "holdout")


def test_a_saved_model_keeps_the_scaling_that_it_learned_with(siglip, tmp_path):
    model = pointed_at(load(shutil.copy(FILES["auto"], tmp_path)), siglip)
    assert model.encoder_.value_range == "as-stored"
    dull = np.asarray(picture("red", 0))[..., 0] // 4 + 128
    np.testing.assert_array_equal(
        model.predict_proba([Image.fromarray(dull * np.uint16(257))]), model.predict_proba([dull])
    )


def test_an_image_that_lacks_the_models_bands_can_be_skipped(skcl, model, vit, scans):
    skcl("learn", model, scans / "deep", *OPTIONS, "--encoder", vit)
    answers = skcl("predict", model, scans, "--skip-unreadable", "--json")
    assert (len(json.loads(answers)), skcl.err.count("band 5, and it has 3")) == (18, 12)
