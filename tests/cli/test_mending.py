"""The commands that look into a model and correct it."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from skcl import RAILDual, RAILPrimal, load, save
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import VisionLanguageEmbedder, ViTEmbedder
from skcl.inspection import leave_one_out
from skcl.pipeline import make_pipeline
from tests.cli.test_model_commands import counts
from tests.helpers import assert_same_model, pointed_at, write_picture
from tests.persistence.test_round_trip import V1


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def day(photos, tmp_path):
    """One blue image lies among the red."""
    root = shutil.copytree(photos / "day", tmp_path / "day")
    (root / "blue/0.png").rename(root / "red/stray.png")
    return root


@pytest.fixture
def learned(skcl, model, day, vit):
    skcl("learn", model, day, "--encoder", vit, "--method", "dual")
    return model


def test_audit_edit_relabel_and_learn_again(skcl, learned, day, tmp_path):
    printed = skcl("audit", learned)
    assert [(r["path"], r["label"], r["suggested"]) for r in table(printed) if r["suggested"]] == [
        (str(day / "red/stray.png"), "red", "blue")
    ]
    (file := tmp_path / "fix.csv").write_text(printed.replace(",red,blue,", ",green,blue,"))
    skcl("relabel", learned, "--from", file, fails="line 2: the model's label is 'red'")
    file.write_text(printed.replace(",red,blue,", ",red,navy,"))
    assert "red -> navy" in skcl("relabel", learned, "--from", file)
    assert "Relabelled 0" in skcl("relabel", learned, "--from", file)
    stray = str(day / "red/stray.png")
    assert f"Kept the corrected label of 1 image: {stray!r}" in skcl("learn", learned, day)
    assert counts(skcl, learned) == {"blue": 7, "green": 8, "navy": 1, "red": 8}
    assert "from 'navy' to 'red'" in skcl("learn", learned, day, "--relearn")


def test_forgotten_image_stays_forgotten(skcl, learned, day, vit):
    stray, (row, *_) = day / "red/stray.png", table(skcl("list", learned, "--label", "green"))
    assert "Forgot 2 images" in skcl("forget", learned, "--image", stray, row["id"])
    assert "Left out 2 forgotten images" in skcl("learn", learned, day)
    images = load_images(day)
    rest = images[~np.isin(images.paths, [str(stray), row["path"]])]
    expected = make_pipeline(ViTEmbedder(vit), RAILDual()).fit(rest.paths, rest.labels)
    assert_same_model(load(learned), expected, images.paths, atol=1e-4)
    skcl("forget", learned, "--image", stray, fails="has no image")
    assert "Learned 2 new" in skcl("learn", learned, day, "--relearn")


def test_deleted_files(skcl, learned, day):
    for name in ("red/1.png", "red/2.png"):
        (day / name).unlink()
    assert [row["exists"] for row in table(skcl("list", learned))].count("no") == 2
    skcl("relabel", learned, day / "red/1.png", "--to", "rose")
    forgotten = json.loads(skcl("forget", learned, "--missing", "--json"))["forgotten"]
    assert [row["label"] for row in forgotten] == ["rose", "red"]
    moved = day.rename(day.with_name("moved"))
    skcl("forget", learned, "--missing", fails="Nothing was forgotten")
    skcl("learn", learned, moved)
    assert all(row["exists"] for row in json.loads(skcl("list", learned, "--json")))


def test_dry_runs_change_nothing(skcl, learned, day, photos, vit, tmp_path):
    skcl("learn", tmp_path / "other", photos / "night", "--encoder", vit, "--method", "dual")
    before = learned.read_bytes()
    for said, *command in (
        ("red -> blue", "relabel", day / "red/stray.png", "--to", "blue"),
        ("Forgot 1 image", "forget", "--image", day / "red/stray.png"),
        ("Forgot red", "forget", "--label", "red"),
        ("Joined 'red' (9 images) to 'blue'", "rename", "red", "blue"),
        ("Added 24 images", "merge", tmp_path / "other"),
        ("alpha: 0.001 -> 0.5", "refit", "--alpha", 0.5),
        ("24 images in 3 classes", "learn", photos / "night"),
    ):
        assert said in skcl(command[0], learned, *command[1:], "--dry-run")
    assert learned.read_bytes() == before


def test_merge_of_two_copies(skcl, learned, photos, tmp_path):
    copy, night = shutil.copy(learned, tmp_path / "copy"), photos / "night"
    skcl("learn", learned, night / "red", "--label", "red")
    skcl("learn", copy, night / "blue/0.png", night / "blue/1.png", "--label", "navy")
    assert "Added 2 images and passed over 24" in skcl("merge", learned, copy)
    assert counts(skcl, learned) == {"blue": 7, "green": 8, "navy": 2, "red": 17}


@pytest.mark.parametrize("method", ["auto", "primal"])
def test_refit_equals_learning_afresh(skcl, learned, day, vit, siglip, tmp_path, method):
    paths, away = load_images(day).paths, day.with_name("away")
    day.rename(away)
    skcl("refit", learned, "--method", "primal")
    skcl("refit", learned, "--encoder", f"vlm:{siglip}", fails="blue/1.png")
    away.rename(day)
    skcl("refit", learned, "--method", method)
    for name, encoder in (("same", vit), ("other", f"vlm:{siglip}")):
        if name == "other":
            skcl("refit", learned, "--encoder", encoder)
        skcl("learn", tmp_path / name, day, "--encoder", encoder, "--method", method)
        assert_same_model(load(learned), load(tmp_path / name), paths, atol=1e-4)
    assert "Learned 0" in skcl("learn", learned, day)
    skcl("refit", learned, "--method", "dual", "--balance", 1)
    assert "RAILDual(balance=1.0" in skcl("info", learned)


def test_new_labels_get_embeddings_under_fusion(skcl, model, day, siglip):
    skcl("learn", model, day, "--encoder", f"vlm:{siglip}", "--method", "dual")
    skcl("relabel", model, day / "red/stray.png", "--to", "navy")
    skcl("rename", model, "green", "lime")
    found = load(model).head_.class_embeddings
    for label, vector in VisionLanguageEmbedder(siglip).embed_classes(["navy", "lime"]).items():
        np.testing.assert_allclose(found[label], vector, atol=1e-5)


def test_folded_primal_forgets_and_moves_images_that_it_can_read(skcl, model, day, vit):
    save(make_pipeline(ViTEmbedder(vit), RAILPrimal(n_components=30, buffer_size=0)), model)
    skcl("learn", model, day)
    skcl("forget", model, "--image", day / "green/0.png")
    (day / "red/stray.png").rename(day / "blue/0.png")
    assert "moved from 'red' to 'blue'" in skcl("learn", model, day)
    assert counts(skcl, model) == {"blue": 8, "green": 7, "red": 8}
    skcl("audit", model, fails="buffer_size")


def test_score(skcl, learned, day, photos, tmp_path):
    old = shutil.copy(learned, tmp_path / "old")
    result = json.loads(skcl("score", old, "--json"))
    assert result["accuracy"] == leave_one_out(load(old)).accuracy < 1
    assert (
        main(["score", str(old), "--min-accuracy", "0.99"]),
        result["classes"][0]["accuracy"] < 1,
    ) == (3, True)
    skcl("relabel", learned, day / "red/stray.png", "--to", "blue")
    skcl("forget", without_green := shutil.copy(old, tmp_path / "other"), "--label", "green")
    result = json.loads(
        skcl("score", learned, photos / "night", "--against", without_green, "--json")
    )
    assert ([row["path"] for row in result["fixed"]], result["broken"]) == (
        sorted(map(str, photos.glob("night/green/*"))),
        [],
    )
    skcl("learn", learned, photos / "night")
    assert "100.0 (92.6 to 100.0) of 48, was" in skcl("score", learned, "--against", old)


def test_explain_and_unknown(skcl, learned, day, tmp_path):
    write_picture(tmp_path / "inbox/known.png", "green", 77)
    Image.new("RGB", (9, 9), "yellow").save(tmp_path / "inbox/strange.png")
    known, strange = table(
        skcl("predict", learned, tmp_path / "inbox", "--unknown", 0.04, "--explain", 2)
    )
    assert (known["label"], known["nearest_label_2"], strange["label"]) == ("green", "green", "")
    assert known["nearest_1"].startswith(str(day / "green"))
    assert float(strange["familiarity"]) < 0.04 < float(known["familiarity"])


def test_version_1_model_says_what_it_lacks(skcl, model, vit, photos):
    save(pointed_at(load(V1 / "vit.skcl"), vit), model)
    rows = table(skcl("list", model))
    assert (len(rows), rows[0]["path"], "no path" in skcl.err) == (24, "", True)
    skcl("relabel", model, rows[0]["id"], "--to", "blue")
    assert table(skcl("audit", model))[0]["id"] == rows[0]["id"]
    skcl("refit", model, "--encoder", vit, fails="no path for 24")


def test_the_cache_folder_is_remembered(skcl, model, photos, vit, tmp_path, decoded):
    skcl("learn", model, photos, "--encoder", vit, "--cache-dir", tmp_path / "cache")
    skcl("predict", model, photos)
    assert len(decoded) == 48


def test_a_confirmed_label_stays_out_of_the_audit_until_it_changes(skcl, model, misfiled):
    def suspects():
        found = json.loads(skcl("audit", model, "--json"))["suspects"]
        return {row["path"] for row in found}

    blue, green = (str(misfiled / f"red/<b>{colour}.png") for colour in ("blue", "green"))
    assert suspects() == {blue, green}
    save(load(model).confirm(blue).confirm([blue]), model)
    skcl("learn", model, misfiled)
    skcl("refit", model, "--method", "auto")
    assert suspects() == {green}
    assert [entry.action for entry in load(model).history()][-3:] == ["rename", "confirm", "refit"]
    skcl("relabel", model, blue, "--to", "green")
    assert suspects() == {blue, green}
    for _ in range(3):
        skcl("undo", model)
    assert suspects() == {blue, green}
