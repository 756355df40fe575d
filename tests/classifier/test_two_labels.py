"""What `learn` passes over: an image that has two labels at once, and the holdout."""

import shutil

import pytest
from PIL import Image

from skcl import ImageClassifier, load
from tests.helpers import COLOURS, picture, write_picture


@pytest.fixture
def folder(tmp_path):
    for colour in COLOURS:
        for seed in range(3):
            write_picture(tmp_path / "a" / colour / f"{seed}.png", colour, seed)
    return tmp_path / "a"


@pytest.fixture
def classifier(vit):
    return ImageClassifier(vit, "dual")


def labels_at(model, path):
    return [image["label"] for image in model.images() if image["path"] == str(path)]


def test_an_image_in_two_folders_waits_until_it_is_settled(skcl, model, vit, folder):
    copy = shutil.copy(folder / "red/0.png", folder / "blue/copy.png")
    shutil.copy(folder / "red/1.png", folder / "red/twin.png")
    text = skcl("learn", model, folder, "--encoder", vit, "--method", "dual")
    assert "Learned 8 new images and passed over 0 already" in text
    assert f"'blue' as {copy}; 'red' as {folder / 'red/0.png'}" in text
    assert len(load(model).images()) == 8
    copy.unlink()
    assert "Learned 1 new image and passed over 8 already" in skcl("learn", model, folder)
    assert labels_at(load(model), folder / "red/0.png") == ["red"]


def test_two_rows_for_one_image(classifier):
    red, blue = picture("red", 0), picture("blue", 0)
    with pytest.raises(ValueError, match="Every image has two labels"):
        classifier.learn([red, red], ["red", "pink"])
    report = classifier.learn([red, blue, red], ["red", "blue", "pink"])
    assert [[label for _, label in claims] for claims in report.disputed] == [["red", "pink"]]
    assert (report.n_new, classifier.classes_.tolist()) == (1, ["blue"])


def test_two_labels_that_were_joined_are_one(classifier, folder):
    classifier.learn(folder)
    classifier.rename_classes({"blue": "red"})
    for colour in ("red", "blue"):
        write_picture(folder / colour / "new.png", "red", 9)
    report = classifier.learn(folder)
    assert (report.n_new, report.disputed) == (1, [])


@pytest.mark.parametrize("beside", [True, False])
def test_a_copy_is_no_move_while_the_original_is_there(classifier, folder, tmp_path, beside):
    classifier.learn(folder)
    original, source = folder / "red/0.png", folder if beside else tmp_path / "b"
    (source / "blue").mkdir(parents=True, exist_ok=True)
    copy = shutil.copy(original, source / "blue/copy.png")
    report = classifier.learn(source)
    assert sorted(report.disputed[0]) == sorted([(str(original), "red"), (str(copy), "blue")])
    assert (report.moved, labels_at(classifier, original)) == ([], ["red"])
    assert len(classifier.images()) == 9

    original.unlink()
    assert classifier.learn(source).moved == [(str(copy), "red", "blue")]
    assert labels_at(classifier, copy) == ["blue"]


def test_a_table_that_now_says_otherwise_of_the_same_file_is_followed(classifier, folder):
    classifier.learn(folder)
    classifier.learn([folder / "red/0.png"], "blue")
    assert labels_at(classifier, folder / "red/0.png") == ["blue"]


def test_a_model_that_has_both_labels_keeps_them(classifier, folder):
    copy = shutil.copy(folder / "red/0.png", folder / "blue/copy.png")
    classifier.partial_fit([folder / "red/0.png", copy], ["red", "blue"]).learn(folder)
    assert labels_at(classifier, folder / "red/0.png") + labels_at(classifier, copy) == [
        "red",
        "blue",
    ]


def test_the_holdout_is_passed_over_unless_it_is_relearned(classifier, folder, tmp_path):
    classifier.learn(folder)
    holdout = [write_picture(tmp_path / f"h/{c}/{i}.png", c, i) for c in COLOURS for i in (7, 8)]
    shutil.copy(holdout[0], holdout[-1].with_name("disputed.png"))
    with pytest.warns(UserWarning, match="two labels"):
        classifier.calibrate(tmp_path / "h")
    report = classifier.learn(tmp_path / "h")
    assert (report.n_new, sorted(report.in_holdout)) == (0, sorted(map(str, holdout[1:])))
    assert len(classifier.learn([Image.open(holdout[1])], "red").in_holdout) == 1
    assert classifier.calibration_.n_images == 5
    with pytest.warns(UserWarning, match="learned 1 of the holdout's 5"):
        assert classifier.learn([holdout[1]], holdout[1].parent.name, relearn=True).n_new == 1
    assert classifier.calibration_.n_images == 4
