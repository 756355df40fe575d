"""Scoring a batch before learning it, groups, calibrate, and the warning that images changed."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest

from skcl import ImageClassifier, load, save
from skcl.cli import main
from skcl.datasets import load_images
from skcl.inspection import familiarity, leave_one_out
from tests.helpers import COLOURS, write_picture


def pictures(root, seeds, wrong=0, **options):
    """A folder for each colour. The first few green ones are filed as red."""
    for colour in COLOURS:
        for i, seed in enumerate(seeds):
            folder = "red" if colour == "green" and i < wrong else colour
            write_picture(root / folder / f"{colour}{seed}.png", colour, seed, **options)
    return root


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def learned(skcl, model, vit, tmp_path):
    skcl(
        "learn", model, pictures(tmp_path / "one", range(20)), "--encoder", vit, "--method", "auto"
    )
    return model


@pytest.fixture
def holdout(tmp_path):
    return pictures(tmp_path / "holdout", range(100, 110), wrong=1)


@pytest.mark.parametrize("method", ["auto", "primal --keep-no-rows --width 99", "duct --epochs 2"])
def test_a_batch_is_scored_before_it_is_learned(skcl, model, vit, tmp_path, decoded, method):
    first, second = (
        pictures(tmp_path / "one", range(6)),
        pictures(tmp_path / "two", range(6, 12), 3),
    )
    shutil.rmtree(first / "blue")
    assert "Accuracy" not in skcl(
        "learn", model, first, "--encoder", vit, "--method", *method.split()
    )
    new = load_images(second)
    new = new[new.labels != "blue"]
    assert (len(new), load(model).score(new.paths, new.labels)) == (12, 0.75)
    shutil.copy(first / "red" / "red0.png", second / "red")  # which is not new, and so not scored
    decoded.clear()
    assert "Accuracy before learning them: 75.0%" in skcl("learn", model, second, "--batch", "two")
    assert len(decoded) == len(set(decoded)) == 18

    one, two = json.loads(skcl("history", model, "--json", "--plot", tmp_path / "curve.png"))
    assert (one["accuracy_before"], one["interval"]) == (None, None)
    assert (two["accuracy_before"], two["n_scored"], two["n_learned_before"]) == (0.75, 12, 12)
    assert two["interval"] == pytest.approx(binomtest(9, 12).proportion_ci())
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert "75.0 (42.8 to 94.5) of 12" in skcl("history", model)
    assert "of 12      on the batch 'two', before it was learned" in skcl("info", model)


def test_names_count_as_known_classes(hub_clip, photos):
    model, images = ImageClassifier(f"vlm:{hub_clip}", classes=["red", "blue"]), load_images(photos)
    known = images[images.labels != "green"]
    expected = model.score(known.paths, known.labels)
    report = model.learn(photos)
    assert (report.n_scored, report.accuracy_before) == (32, expected)


def test_info_and_score_set_the_figures_side_by_side(skcl, learned, holdout, tmp_path, capsys):
    skcl("learn", learned, pictures(tmp_path / "two", range(20, 24), wrong=1))
    skcl("calibrate", learned, holdout)
    figures = json.loads(skcl("info", learned, "--json"))["figures"]
    assert [(f["name"], f["count"], f["accuracy"]) for f in figures] == [
        ("leave_one_out", 72, leave_one_out(load(learned)).accuracy),
        ("batch", 12, 11 / 12),
        ("holdout", 30, 29 / 30),
    ]
    assert json.loads(skcl("score", learned, "--json"))["figures"] == figures[1:]
    text = skcl("score", learned, "--html", tmp_path / "score.html")
    for words in ("each left out alone", "before it was learned", "which is never learned"):
        assert words in text
        assert words in (tmp_path / "score.html").read_text()
    assert main(["score", str(learned), "--min-accuracy", "0.98"]) == 3
    assert "on the holdout the accuracy, 0.9667, is below" in capsys.readouterr().err


def test_groups_from_a_manifest_also_for_learned_images(skcl, learned, tmp_path):
    images = load_images(tmp_path / "one")
    visits = np.where(images.labels == "blue", "=x", np.arange(60) % 4)
    rows = [
        "path;Visit ID;label",
        *map(";".join, zip(images.paths, visits, images.labels, strict=True)),
    ]
    manifest = tmp_path / "all.csv"
    manifest.write_text("\n".join(rows))
    skcl("learn", learned, manifest, "--group-by", "day", fails="no column 'day' to group by")
    skcl("learn", learned, tmp_path / "one", "--group-by", "day", fails="--group NAME")
    assert "Put 60 learned images into groups" in skcl(
        "learn", learned, manifest, "--group-by", "visit_id"
    )
    facts = json.loads(skcl("score", learned, "--json"))
    assert (facts["count"], facts["n_groups"]) == (40, 5)
    assert facts["unscored"] == [{"label": "blue", "count": 20}]
    assert "of 40" in skcl("info", learned).partition("each left out with its group")[0]

    fresh = ImageClassifier(load(learned).encoder_)
    fresh.learn(manifest, group_by="Visit ID")
    np.testing.assert_allclose(
        load(learned).predict_proba(images.paths), fresh.predict_proba(images.paths), atol=1e-6
    )
    skcl("undo", learned)
    assert json.loads(skcl("score", learned, "--json"))["count"] == 60


def test_groups_from_folders_or_a_name(skcl, model, vit, other_vit, photos, tmp_path):
    skcl("learn", model, photos, "--encoder", vit, "--group-by", "domain")
    skcl("learn", model, pictures(tmp_path / "more", [50]), "--group", "dusk")
    skcl("refit", model, "--encoder", other_vit, "--method", "auto")
    assert leave_one_out(load(model)).n_groups == 3
    options = "--encoder", vit, "--method", "duct", "--group", "a"
    skcl("learn", tmp_path / "duct.skcl", photos, *options, fails="DUCT")


def test_predict_marks_what_is_not_sure(skcl, learned, holdout, tmp_path):
    inbox = pictures(tmp_path / "inbox", [200])
    pictures(inbox, [201], dark=True)
    assert list(table(skcl("predict", learned, inbox))[0]) == ["path", "label", "confidence"]
    assert {answer["sure"] for answer in json.loads(skcl("predict", learned, inbox, "--json"))} == {
        None
    }
    before = learned.read_bytes()
    skcl("calibrate", learned, fails="has no holdout")
    skcl("calibrate", learned, holdout, "--max-error", "0.05", fails="at least 45 images")
    skcl("calibrate", learned, holdout, "--max-error", "0.2", "--dry-run")
    assert learned.read_bytes() == before
    assert "at most 20% of those are wrong" in skcl(
        "calibrate", learned, holdout, "--max-error", "0.2"
    )
    shutil.rmtree(holdout)

    answers = json.loads(skcl("predict", learned, inbox, "--json"))
    sure = load(learned).is_sure([answer["path"] for answer in answers]).tolist()
    assert [answer["sure"] for answer in answers] == sure
    assert set(sure) == {True, False}
    rows = table(skcl("predict", learned, inbox, "--html", tmp_path / "p.html"))
    assert [(row["label"], row["sure"]) for row in rows] == [
        (answer["label"], "yes" if answer["sure"] else "no") for answer in answers
    ]
    assert (tmp_path / "p.html").read_text().count("<b>Not sure") == sure.count(False)
    for row, plain in zip(
        table(skcl("predict", learned, inbox, "--unknown", "1")), rows, strict=True
    ):
        assert (row["label"], row["confidence"], row["sure"]) == ("", "", "no")
        assert (row["guess"], row["guess_confidence"]) == (plain["label"], plain["confidence"])

    assert (
        json.loads(skcl("calibrate", learned, "--max-error", "0.3", "--json"))["max_error"] == 0.3
    )
    skcl("undo", learned)
    assert load(learned).calibration_.max_error == 0.2


def test_the_confidence_of_a_model_of_one_class_is_its_familiarity(skcl, model, vit, tmp_path):
    reds, inbox = pictures(tmp_path / "one", range(12)) / "red", pictures(tmp_path / "inbox", [50])
    skcl("learn", model, reds, "--label", "red", "--encoder", vit)
    answers = json.loads(skcl("predict", model, inbox, "--json"))
    shares = familiarity(load(model), [answer["path"] for answer in answers])
    np.testing.assert_allclose([answer["confidence"] for answer in answers], shares)
    assert max(shares[:2]) < 0.05 < shares[2]

    model.unlink()
    options = "--label", "red", "--encoder", vit, "--method", "primal", "--width", 50
    skcl("learn", model, reds, *options, "--keep-no-rows")
    assert {row["confidence"] for row in table(skcl("predict", model, inbox))} == {""}


def test_the_holdout_follows_the_models_life(skcl, learned, holdout, other_vit, tmp_path):
    def report():
        return load(learned).calibration_

    skcl("calibrate", learned, holdout, "--max-error", "0.3")
    skcl("rename", learned, "red", "scarlet")
    assert "calibrated again on 30 images" in skcl.err
    skcl("calibrate", learned, holdout, "--max-error", "0.3")
    skcl("refit", learned, "--method", "dual")
    assert (report().n_right, report().unchecked_classes) == (29, [])

    skcl("learn", learned, holdout / "blue" / "blue100.png", "--label", "blue", "--relearn")
    assert "learned 1 of the holdout's 30 images" in skcl.err
    assert "blue100.png" in skcl.err
    assert "as they were learned: 1" in skcl("info", learned)
    skcl("undo", learned)
    assert report().n_images == 30

    private = holdout / "red" / "red101.png"
    features = load(learned).encoder_.transform([private])[0]
    assert b"red101.png" in learned.read_bytes()
    assert "Forgot 1 image of the holdout" in skcl("forget", learned, "--image", private)
    assert b"red101.png" not in learned.read_bytes()
    assert np.abs(load(learned).head_._holdout.inputs.value - features).max(axis=1).min() > 1e-4

    skcl("refit", learned, "--encoder", other_vit)
    assert (report().n_images, report().n_right) == (29, 28)
    shutil.rmtree(holdout)
    skcl("refit", learned, "--encoder", other_vit, fails="skcl forget --holdout")
    skcl("forget", learned, "--holdout")
    assert not hasattr(load(learned), "calibration_")
    assert b"blue100.png" not in learned.read_bytes()


def test_duct_knows_its_learned_images_by_their_digests(vit, photos, holdout, tmp_path):
    model = ImageClassifier(vit, "duct", epochs=1, trainable_blocks=1)
    model.learn(photos / "day")
    shutil.copy(photos / "day" / "red" / "0.png", holdout / "red")
    shutil.copy(holdout / "red" / "red101.png", holdout / "red" / "copy.png")
    with pytest.warns(UserWarning, match="learned 1 of the holdout's 31"):
        save(model.calibrate(holdout), tmp_path / "m.skcl")
    model = load(tmp_path / "m.skcl").forget_images([holdout / "blue"])
    shutil.rmtree(holdout)
    model.learn(photos / "night")
    assert (model.calibration_.n_images, model.calibration_.unchecked_classes) == (20, ["blue"])


def test_a_list_of_images_is_forgotten_from_ducts_holdout(vit, photos, holdout, tmp_path):
    model = ImageClassifier(vit, "duct", epochs=1)
    model.learn(photos / "day")
    (tmp_path / "list.txt").write_text(str(holdout / "red/red100.png"))
    assert model.calibrate(holdout).forget_from(tmp_path / "list.txt").calibration_.n_images == 29


def test_the_warning_that_images_have_changed(skcl, learned, tmp_path):
    same = pictures(tmp_path / "same", range(100, 115))
    dark, more_dark = (
        pictures(tmp_path / f"dark{n}", range(n, n + 15), dark=True) for n in (200, 300)
    )
    for command in ("predict", "score"):
        skcl(command, learned, same)
        assert "unfamiliar" not in skcl.err
        skcl(command, learned, dark, "--html", tmp_path / "page.html")
        assert "100% of these images are unfamiliar, where about 5% should be" in skcl.err
        assert "skcl calibrate" in skcl.err
        assert "do not apply" in (tmp_path / "page.html").read_text()
    skcl("calibrate", learned, dark)
    skcl("predict", learned, more_dark)
    assert "unfamiliar" not in skcl.err


def test_figures_say_what_groups_leave_out(skcl, learned, tmp_path, vit):
    skcl("learn", learned, pictures(tmp_path / "two", [30]), "--group", "two")
    assert "60 of 63 have none, so too high" in skcl("score", learned)
    assert "Accuracy" not in skcl(
        "learn", learned, pictures(tmp_path / "b", [31]), "--group", "two"
    )
    other = tmp_path / "other.skcl"
    skcl("learn", other, tmp_path / "one", "--encoder", vit, "--method", "auto", "--group", "one")
    skcl("learn", other, tmp_path / "two/red", "--label", "red", "--group", "two")
    assert "without 2 of 3 classes" in skcl("info", other)
    skcl("merge", learned, other)
    assert "each left out with its group.\n" in skcl("score", learned)


def test_forgetting_reaches_every_holdout(skcl, learned, holdout, tmp_path):
    def is_in_file(path):
        return str(path).encode() in learned.read_bytes()

    other, newer = tmp_path / "other.skcl", pictures(tmp_path / "newer", range(200, 210))
    skcl("calibrate", learned, holdout, "--max-error", 0.3)
    assert "at most 30%" in skcl("calibrate", learned, newer)
    shutil.copy(learned, other)
    first = holdout / "red/red100.png"
    assert is_in_file(first)
    skcl("forget", learned, "--image", first)
    assert not is_in_file(first)

    skcl("relabel", learned, second := newer / "red/red200.png", "--to", "blue", fails="holdout")
    skcl("forget", other, "--image", second)
    skcl("merge", learned, other)
    assert not is_in_file(second)
    assert "no longer promised" in skcl("calibrate", learned)
    skcl("forget", learned, "--image", newer)
    skcl("calibrate", learned, fails="has no holdout")
    skcl("calibrate", learned, newer, fails="were forgotten")
