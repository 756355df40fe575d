"""What the commands make of a source, and that no work is lost on the way."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys

import pytest

from skcl import load
from skcl._linalg import memory
from tests.helpers import counts_in, write_picture


@pytest.fixture
def folder(photos, tmp_path):
    return shutil.copytree(photos / "day", tmp_path / "in")


def test_dry_run_shows_the_classes_without_an_encoder(skcl, model, folder):
    out = skcl("learn", model, folder, "--dry-run", "--encoder", "no/such-model")
    assert out.split()[:6] == ["8", "blue", "8", "green", "8", "red"]
    assert "as folders of class: 24 images in 3 classes" in skcl.err
    assert not model.exists()


def test_learn_says_how_it_read_before_it_embeds(skcl, model, folder):
    rows = "red/0.png,apple,train\nblue/0.png,plum,train\nblue/1.png,?,train\nred/1.png,apple,test"
    (folder / "x.csv").write_text(f"photo,fruit,set\n{rows}")
    options = "--path-column", "photo", "--label-column", "fruit", "--no-label", "?"
    skcl("learn", model, folder / "x.csv", *options, "--encoder", "./gone", fails="gone")
    assert "images in 'photo', labels in 'fruit', splits in 'set'" in skcl.err
    assert "3 images in 2 classes: 'apple', 'plum'" in skcl.err
    assert f"Left out 1 row of {folder}/x.csv with no label: '{folder}/blue/1.png'" in skcl.err
    assert "1 image marked val or test is not learned" in skcl.err


@pytest.mark.parametrize(("first", "then"), [("1", "1.0"), ("1.0", "1")])
def test_a_whole_number_is_one_class_however_it_is_written(skcl, model, folder, vit, first, then):
    for name, label in (("red/0", first), ("red/1", then)):
        (folder / "x.csv").write_text(f"path,label\n{name}.png,{label}\nblue/0.png,2.5\n")
        skcl("learn", model, folder / "x.csv", "--encoder", vit)
    assert counts_in(model) == {first: 2, "2.5": 1}


def test_a_model_that_learned_numbers_keeps_them_when_names_appear(skcl, model, folder, vit):
    (folder / "x.csv").write_text("path,label\nred/0.png,0\nblue/0.png,1\n")
    skcl("learn", model, folder / "x.csv", "--encoder", vit)
    (folder / "classes.txt").write_text("apple\nplum\n")
    assert "passed over 2" in skcl("learn", model, folder / "x.csv")
    assert counts_in(model) == {"0": 1, "1": 1}


def test_corrections_are_applied_or_refused(skcl, model, folder, vit):
    def relabel(text, *options, fails=None):
        (folder / "fixes.csv").write_text(text)
        skcl("relabel", model, "--from", folder / "fixes.csv", *options, fails=fails)
        return counts_in(model)["red"]

    skcl("learn", model, folder, "--encoder", vit)
    assert relabel('path,label\nred/0.png,"blue\ncheck"\n', fails="line 3") == 8
    assert relabel("path,label,Corrected\nred/0.png,red,blue\n") == 7
    assert relabel("filename,class\nred/1.png,blue\n") == 6
    assert relabel("path,label,corrected\nred/1.png,green,yes\n") == 6
    assert counts_in(model)["green"] == 9
    own = "path,label,really\nred/2.png,red,blue\n"
    assert relabel(own, fails="'really', say so with --label-column") == 6
    assert relabel(own, "--label-column", "really") == 5
    assert (
        relabel("path,label,suggested,corrected\nred/3.png,red,blue,green\n", fails="--label") == 5
    )


def test_a_moved_image_takes_its_new_label(skcl, model, folder, vit):
    skcl("learn", model, folder, "--encoder", vit)
    (folder / "red/0.png").rename(folder / "blue/moved.png")
    assert "moved from 'red' to 'blue'" in skcl("learn", model, folder)
    assert load(model).head_.class_count_.tolist() == [9, 8, 7]


def test_embeddings_outlast_a_bad_file(skcl, model, folder, vit, decoded):
    (folder / "red/z.png").write_bytes(b"\x89PNG damaged")
    skcl("learn", model, folder, "--encoder", vit, fails="z.png")
    (folder / "red/z.png").unlink()
    decoded.clear()
    assert "Learned 24 new images" in skcl("learn", model, folder, "--encoder", vit)
    assert decoded == []
    assert sorted(path.name for path in model.parent.glob("*model*") if path.is_dir()) == []


@pytest.mark.parametrize("command", ["learn", "evaluate"])
def test_too_many_rows_are_refused_before_embedding(
    skcl, model, photos, vit, decoded, monkeypatch, command
):
    monkeypatch.setattr(memory, "_LARGE", 1)
    monkeypatch.setattr(memory, "available_bytes", lambda device: 100)
    target = [model] if command == "learn" else []
    skcl(command, *target, photos, "--encoder", vit, fails="Free some memory")
    assert decoded == []


def test_a_name_that_is_not_utf8_is_learned_and_printed(skcl, model, folder, vit):
    name = os.fsdecode(b"caf\xe9")
    image = write_picture(folder / name / f"{name}.png", "red", 77, dark=True)
    with contextlib.redirect_stdout(io.StringIO()):
        skcl("learn", model, folder, "--encoder", vit)
        skcl("predict", model, image)
    command = [sys.executable, "-m", "skcl", "list", model]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii:strict"}
    )
    assert done.returncode == 0, done.stderr
    assert b"caf\xe9/caf\xe9.png," in done.stdout
    assert name in [row["label"] for row in json.loads(skcl("list", model, "--json"))]


def test_test_labels_that_were_never_trained(skcl, tmp_path, vit):
    for i, name in enumerate(["train/oak", "train/elm", "test/Oak", "test/Elm"]):
        write_picture(tmp_path / "park" / name / "1.png", seed=i)
    skcl("evaluate", tmp_path, "--encoder", vit)
    assert "No test label" in skcl.err


def test_a_model_in_place_of_images(skcl, model, folder, vit):
    skcl("learn", model, folder, "--encoder", vit)
    skcl("evaluate", model, fails="skcl score MODEL")
    skcl("predict", folder, model, fails="model")


def test_a_full_temporary_disk_under_duct(skcl, model, folder, vit, monkeypatch):
    if not os.path.exists("/dev/full"):
        pytest.skip("no device that is always full")
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    options = "--encoder", vit, "--method", "duct", "--trainable-blocks", 1
    skcl("learn", model, folder, *options, fails="TMPDIR")
    everything = *options[:-1], "all", "--cache-dir", model.parent
    skcl("learn", model, folder, *everything, fails="--cache-dir")
    assert not model.exists()


def test_a_list_file_keeps_the_names_that_a_model_has(skcl, model, folder, vit):
    skcl("learn", model, folder, "--encoder", vit)
    (folder / "list.txt").write_text("red/0.png 0\nblue/0.png 1\n")
    assert "passed over 2" in skcl("learn", model, folder / "list.txt")
    for colour in ("red", "blue"):
        write_picture(folder / colour / "0.png", colour, 99)
    assert json.loads(skcl("score", model, folder / "list.txt", "--json"))["accuracy"] == 1


def test_a_forgotten_image_outlasts_a_merge(skcl, model, folder, vit):
    skcl("learn", model, folder, "--encoder", vit)
    older = shutil.copy(model, model.with_name("older.skcl"))
    shutil.copy(folder / "blue/0.png", folder / "red/0.png")  # the path still names the red row
    skcl("forget", model, "--image", folder / "red/0.png")
    assert "Left out 1 forgotten image" in skcl("merge", model, older)
    assert load(model).head_.class_count_.tolist() == [8, 8, 7]


def test_method_auto_frees_a_fixed_setting(skcl, model, folder, vit):
    skcl("learn", model, folder, "--encoder", vit, "--method", "auto")
    chosen = load(model).head_.alpha_
    skcl("refit", model, "--alpha", 7)
    assert load(model).head_.alpha_ == 7
    skcl("refit", model, "--method", "auto")
    assert load(model).head_.alpha_ == chosen
