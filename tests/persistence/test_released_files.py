"""Files that released code wrote, against what that code said of them in expected.json.

Never write these files again: users have ones like them. They have learned monday/ and tuesday/ of
photos.py, or if their name starts with v1_vit, v1_clip or v1_duct, the IMAGES of models.py.
"""

import json
import shutil
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from skcl import ImageClassifier, load, save
from skcl.inspection import label_issues, leave_one_out
from skcl.persistence import read_summary
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, format_of, pointed_at
from tests.persistence.models import IMAGES, LABELS
from tests.persistence.photos import photos_in, write_photos

pytestmark = pytest.mark.filterwarnings("ignore:DUCT treats each call")

# Format 1, written by commit 0e088b3: pipelines of an embedder and a primal.
FORMAT_1 = [
    "partly_folded",  # it holds two rows, and has the others only in its sums
    "all_folded",
]
# Format 3, written by commit c9c2a08.
CLASSIFIERS = [
    "auto",  # inner layers, a template, and a class that has only a description
    "lived",  # groups, and one change of every kind
    "refitted",  # to another encoder, and then to another method
    "cached",  # made by the command, with --cache-dir
    "duct_blocks",
    "primal_no_rows",
]
PIPELINES = [
    "plain_pipeline",
    "scaled_pipeline",  # with a renamed class
]
# Format 1, loaded and saved again by c9c2a08.
FROM_ARRAYS = [
    "v1_vit",
    "v1_clip",
    "v1_vit_seen_again",  # after it was given ten of its images again
]
FROM_FILES = ["v1_partly_folded_seen_again"]  # after it was given tuesday/ again
BARE_DUCT = ["v1_duct_vit"]

WITH_HISTORY = CLASSIFIERS + FROM_ARRAYS + FROM_FILES
FORMAT_3 = WITH_HISTORY + PIPELINES + BARE_DUCT

FOLDERS = [Path(__file__).parent / name for name in ("v1_more", "v3_c9c2a08")]
FILES = {path.stem: path for folder in FOLDERS for path in folder.glob("*.skcl")}
EXPECTED = {
    name: facts
    for folder in FOLDERS
    for name, facts in json.loads((folder / "expected.json").read_text()).items()
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("released_photos"))


@pytest.fixture
def encoders(vit, siglip, clip):
    return {"vit": vit, "siglip": siglip, "clip": clip}


@pytest.fixture(scope="module")
def saved_again(tmp_path_factory):
    """Gives what loading and saving a released file makes of it."""

    @cache
    def saved_again(name):
        path = Path(shutil.copy(FILES[name], tmp_path_factory.mktemp("saved_again")))
        assert format_of(path) == (1 if name in FORMAT_1 else 3)
        save(load(path), path)
        assert format_of(path) == 4
        return path

    return saved_again


@pytest.fixture(params=["as released", "saved again"])
def file_of(request, saved_again, tmp_path):
    """Gives a copy of a released file, before or after it was saved again."""

    def file_of(name):
        original = FILES[name] if request.param == "as released" else saved_again(name)
        return Path(shutil.copy(original, tmp_path))

    return file_of


@pytest.fixture
def assert_as_recorded(photos, encoders, tmp_path):
    """Checks a model's probabilities and the count of each class."""

    def check(model, recorded):
        pointed_at(model, encoders[recorded["encoder"]])
        probabilities = model.predict_proba(photos_in(photos / "new")[0][::2])
        np.testing.assert_allclose(probabilities, recorded["probabilities"], atol=2e-3)
        # Most are near 0 or 1, where a change shows only in the ratio.
        np.testing.assert_allclose(probabilities, recorded["probabilities"], rtol=0.02, atol=1e-9)
        save(model, tmp_path / "checked.skcl")
        classes = read_summary(tmp_path / "checked.skcl")["classes"]
        assert {entry["label"]: entry["count"] for entry in classes} == recorded["counts"]

    return check


def assert_listed(name, images, recorded):
    if name in FROM_FILES:  # that release did not list the others
        images = [image for image in images if image["path"]]
    assert [{key: image[key] for key in recorded[0]} for image in images] == recorded


def test_every_file_is_tested():
    assert sorted(FILES) == sorted(EXPECTED) == sorted(FORMAT_1 + FORMAT_3)


@pytest.mark.parametrize("name", FORMAT_1 + FORMAT_3)
def test_it_answers_and_goes_on_learning_as_it_did(name, file_of, assert_as_recorded, photos):
    model = load(file_of(name))
    assert_as_recorded(model, EXPECTED[name]["now"])
    if name == "scaled_pipeline":  # its green images would need the new name
        return
    if isinstance(model, ImageClassifier):
        model.learn(photos / "new")
    else:
        model.partial_fit(*photos_in(photos / "new"))
    assert_as_recorded(model, EXPECTED[name]["after_new_images"])


@pytest.mark.parametrize("name", WITH_HISTORY + PIPELINES)
def test_every_image_is_listed(name, file_of, skcl):
    listed, recorded = json.loads(skcl("list", file_of(name), "--json")), EXPECTED[name]["images"]
    assert_listed(name, listed, recorded)


@pytest.mark.parametrize("name", WITH_HISTORY)
def test_every_image_and_change_is_there_in_python(name, file_of):
    model, recorded = load(file_of(name)), EXPECTED[name]
    assert_listed(name, model.images(), recorded["images"])
    keys = recorded["history"][0]
    history = [{key: getattr(entry, key) for key in keys} for entry in model.history()]
    assert history == recorded["history"]


@pytest.mark.parametrize("name", WITH_HISTORY)
def test_undo_goes_back_as_far_as_it_did(name, file_of, assert_as_recorded):
    model = load(file_of(name))
    for recorded in EXPECTED[name]["undo"]:
        model.undo()
        if recorded is None:  # the model had learned nothing
            assert model.images() == model.history() == []
        else:
            assert_as_recorded(model, recorded)
    with pytest.raises(ValueError, match=r"nothing to undo|cannot be undone"):
        model.undo()


@pytest.mark.parametrize("name", FORMAT_1 + CLASSIFIERS + PIPELINES + FROM_FILES)
def test_the_command_learns_no_image_twice(
    name, file_of, assert_as_recorded, skcl, photos, encoders, tmp_path
):
    """Nor does it reverse a correction, a rename or the forgetting of an image."""
    path, recorded = file_of(name), EXPECTED[name]["now"]
    prefix = "vlm:" if recorded["encoder"] == "siglip" else ""
    options = ["--encoder", prefix + encoders[recorded["encoder"]]]
    if name == "cached":
        options += ["--cache-dir", tmp_path / "cache"]
    for _ in range(2):
        printed = skcl("learn", path, photos / "monday", photos / "tuesday", *options)
        assert "Learned 0 new images" in printed
        assert_as_recorded(load(path), recorded)


@pytest.mark.parametrize("name", FROM_ARRAYS)
def test_python_learns_no_image_twice(name, file_of, assert_as_recorded, encoders):
    recorded = EXPECTED[name]["now"]
    model = pointed_at(load(file_of(name)), encoders[recorded["encoder"]])
    report = model.learn(IMAGES, LABELS)
    assert (report.n_new, report.n_known) == (0, 24)
    assert_as_recorded(model, recorded)


@pytest.mark.parametrize("by_id", [False, True])
def test_each_image_of_a_partly_folded_primal_can_be_forgotten(by_id, file_of, photos, vit):
    model = pointed_at(load(file_of("partly_folded")), vit)
    paths, labels = photos_in(photos / "monday")
    model.learn(photos / "tuesday")
    seen = [image["id" if by_id else "path"] for image in model.images() if image["path"]]
    model.forget_images(seen)
    expected = make_pipeline(model.encoder_, clone(model.head_)).fit(paths, labels)
    assert_same_model(model, expected, paths, atol=2e-3)
    assert len(model.images()) == len(paths)


def test_a_forgotten_image_and_a_corrected_label_last(file_of, photos, siglip):
    model = pointed_at(load(file_of("lived")), siglip)
    report = model.learn(photos / "monday")
    assert (report.n_new, report.forgotten) == (0, [str(photos / "monday/green/0.ppm")])
    assert str(photos / "tuesday/blue/0.ppm") in model.learn(photos / "tuesday").corrected
    assert model.learn(photos / "monday", relearn=True).n_new == 1


def test_the_holdout_and_the_groups_are_there(file_of, photos, siglip):
    model, recorded = pointed_at(load(file_of("lived")), siglip), EXPECTED["lived"]
    holdout = asdict(model.calibration_)
    for key in ("n_images", "n_right", "n_left_out", "max_error"):
        assert holdout[key] == recorded["holdout"][key]
    assert holdout["threshold"] == pytest.approx(recorded["holdout"]["threshold"], abs=2e-3)
    assert leave_one_out(model).n_groups == recorded["n_groups"]
    assert model.learn(photos / "holdout").n_new == 0


def test_a_confirmed_label_is_no_suspect(file_of):
    model, stray = load(file_of("lived")), "/tmp/photos/monday/red/stray.ppm"
    while model.history()[-1].action != "confirm":
        assert stray not in label_issues(model).paths
        model.undo()
    assert stray in label_issues(model.undo()).paths


def test_the_cache_and_the_prompts_are_remembered(file_of, skcl):
    assert load(file_of("cached")).cache_dir == "/tmp/embeddings"
    facts = json.loads(skcl("info", file_of("auto"), "--json"))
    assert (facts["method"], facts["templates"]) == ("auto", ["a {} thing"])
