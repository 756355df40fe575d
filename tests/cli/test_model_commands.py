import csv
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from skcl import RAILDual, RAILPrimalCV, load, save
from skcl._images import read_rgb
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder
from skcl.persistence import editing
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model, python, write_picture


def counts(skcl, model):
    return {c["label"]: c["count"] for c in json.loads(skcl("info", model, "--json"))["classes"]}


def test_two_processes_at_once_equal_one_run(skcl, model, photos, vit, tmp_path):
    def learn(domain):
        return python("-m", "skcl", "learn", model, photos / domain, "--encoder", vit)

    with ThreadPoolExecutor() as pool:
        list(pool.map(learn, ["day", "night"]))
    skcl("learn", tmp_path / "both.skcl", photos, "--encoder", vit)
    assert_same_model(
        load(model), load(tmp_path / "both.skcl"), load_images(photos).paths, atol=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--method", "primal"),
        ("--method", "duct"),
        ("--method", "duct", "--trainable-blocks", 1, "--epochs", 1),
    ],
)
def test_learn_remembers_its_options_and_its_images(skcl, model, photos, vit, tmp_path, options):
    skcl("learn", model, photos / "day", "--encoder", vit, *options)
    moved = shutil.copytree(photos, tmp_path / "moved")
    shutil.copy(moved / "night/red/0.png", moved / "night/red/copy.png")
    assert "Learned 24 new images and passed over 24" in skcl("learn", model, moved)
    before = model.read_bytes()
    assert "Learned 0" in skcl("learn", model, photos, *options)
    assert model.read_bytes() == before
    assert counts(skcl, model) == {"blue": 16, "green": 16, "red": 16}
    rows = list(csv.DictReader(io.StringIO(skcl("predict", model, photos))))
    assert [row["label"] for row in rows] == load_images(photos).labels.tolist()


def test_a_primal_that_tunes_itself_at_a_chosen_width(skcl, model, photos, vit):
    learn, images = ("learn", model, photos, "--encoder", vit), load_images(photos)
    skcl(*learn, "--tune", fails="--method primal")
    skcl(*learn, "--method", "duct", "--width", 50, fails="DUCT has no width")
    skcl(*learn, "--method", "primal", "--tune", "--width", 50)
    skcl(*learn, "--width", 60, fails="with --width 50")
    assert "width: 50 -> 60" in skcl("refit", model, "--width", 60)
    expected = make_pipeline(ViTEmbedder(vit), RAILPrimalCV(n_components=60))
    assert_same_model(load(model), expected.fit(images.paths, images.labels), images.paths, 1e-4)
    assert load(model).head_.n_components == 60
    skcl("refit", model, "--method", "dual")
    skcl(*learn, "--tune", fails="does not tune itself")


@pytest.mark.parametrize("method", ["dual", "duct"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_typos_show(skcl, model, photos, vit, tmp_path, method):
    printed = skcl("learn", model, photos / "day", "--encoder", vit, "--method", method)
    assert f"creating {model} with the encoder {vit}" in skcl.err
    assert "New classes: 'blue', 'green', 'red'." in printed
    assert "New classes" not in skcl("learn", model, photos / "night")
    assert "creating" not in skcl.err
    write_picture(tmp_path / "typo/rde/new.png", "red", 99)
    assert "New classes: 'rde'." in skcl("learn", model, tmp_path / "typo")
    skcl("learn", photos, model, fails="model file first")


def test_record_follows_corrections(skcl, model, photos, vit):
    skcl("learn", model, photos, "--encoder", vit)
    skcl("forget", model, "--label", "gren", fails="nearest that it has is 'green'")
    skcl("forget", model, "--label", "red", "--label", "blue")
    assert counts(skcl, model) == {"green": 16}
    assert "Learned 32" in skcl("learn", model, photos)
    with editing(model) as pipeline:
        pipeline.forget([photos / "day/red/0.png"], ["red"]).rename_classes({"blue": "navy"})
    assert "Learned 1 new image " in skcl("learn", model, photos)
    assert counts(skcl, model) == {"green": 16, "navy": 16, "red": 16}


@pytest.mark.parametrize(
    "correct",
    [
        lambda m, X, y: m,
        lambda m, X, y: m[-1].forget_classes(["red"]),
        lambda m, X, y: m.forget(map(read_rgb, X[y == "red"]), y[y == "red"]),
        lambda m, X, y: m.forget(X, y, sample_weight=np.arange(24) % 2),
        lambda m, X, y: m.merge(clone(m).fit(X, y)).forget(X, y),
    ],
)
def test_learn_knows_what_python_learned_and_forgot(skcl, model, photos, vit, correct):
    day = load_images(photos / "day")
    pipeline = make_pipeline(ViTEmbedder(vit), RAILDual()).partial_fit(day.paths, day.labels)
    correct(pipeline, day.paths, day.labels)
    save(pipeline, model)
    skcl("learn", model, photos / "day")
    assert counts(skcl, model) == {"blue": 8, "green": 8, "red": 8}


def test_integer_labels_stay_integers(skcl, model, vit, tmp_path):
    paths = [write_picture(tmp_path / "new" / str(n) / "1.png", seed=n) for n in range(3)]
    save(make_pipeline(ViTEmbedder(vit), RAILDual()).fit(paths[:2], [0, 1]), model)
    skcl("learn", model, tmp_path / "new")
    assert counts(skcl, model) == {0: 1, 1: 1, 2: 1}
    skcl("forget", model, "--label", 0, "--label", 7, fails="no label 7")
    write_picture(tmp_path / "new" / "007" / "1.png")
    skcl("learn", model, tmp_path / "new", fails="'007' is not a plain integer")


def test_clip_model_grows_its_vocabulary(skcl, model, photos, clip, tmp_path):
    write_picture(tmp_path / "first" / "rose" / "1.png", seed=99)
    skcl("learn", model, tmp_path / "first", "--encoder", f"clip:{clip}")
    skcl("learn", model, photos / "day")
    assert "zero-shot" in skcl("forget", model, "--label", "red")
    assert counts(skcl, model) == {"blue": 8, "green": 8, "red": 0, "rose": 1}
    assert "red  (not learned)" in skcl("info", model)


def test_predict_formats(skcl, model, vit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, colour in (("=1.png", "red"), ("b.png", "blue")):
        write_picture(tmp_path / name, colour)
    (tmp_path / "list.csv").write_text(
        "path;label;split\n=1.png;@red;\nb.png;007;train\nb.png;x;test\n"
    )
    skcl("learn", model, "list.csv", "--encoder", vit)
    assert "1 image marked val or test is not learned" in skcl.err

    table = skcl("predict", model, ".", "--top-k", 5)
    header, first, second = csv.reader(io.StringIO(table))
    assert header == ["path", "label", "confidence", "label_2", "confidence_2"]
    assert (first[:2], second[:2]) == (["'=1.png", "'@red"], ["b.png", "007"])
    (one,) = json.loads(skcl("predict", model, "=1.png", "--json", "--top-k", 2))
    assert (one["path"], one["label"], one["top"][1]["label"]) == ("=1.png", "@red", "007")
    assert one["confidence"] == pytest.approx(load(model).predict_proba(["=1.png"]).max())
    (tmp_path / "checked.csv").write_text(table)
    skcl("learn", model, "checked.csv", fails="own guesses")
    assert "Learned 0" in skcl("learn", model, "checked.csv", "--label-column", "label")


def test_encoder_may_move_but_not_change(skcl, model, photos, vit, other_vit, tmp_path):
    first = shutil.copytree(vit, tmp_path / "first")
    skcl("learn", model, photos / "day", "--encoder", first, "--cache-dir", tmp_path / "cache")
    skcl("learn", model, photos, "--encoder", other_vit, fails="another encoder")
    skcl("learn", model, photos / "day", "--encoder", first.rename(tmp_path / "second"))
    assert "Learned 24" in skcl("learn", model, photos)


def test_refusals_leave_the_file_alone(skcl, model, photos, vit, tmp_path):
    skcl("predict", model, photos, fails="no model file")
    skcl("learn", model, photos / "day", "--encoder", vit, "--method", "primal")
    before = model.read_bytes()
    broken = shutil.copytree(photos / "night", tmp_path / "broken")
    (broken / "red" / "9.png").write_bytes(b"")
    skcl("learn", model, broken, fails="9.png")
    skcl("predict", model, broken, fails="9.png")
    skcl("learn", model, photos, "--method", "dual", fails="--method primal")
    skcl("learn", model, photos, "--keep-no-rows", fails="keeps rows")
    assert model.read_bytes() == before

    model.write_bytes(before[:-1])
    skcl("learn", model, photos, fails="truncated")
    assert model.read_bytes() == before[:-1]


def test_model_made_in_python_on_features(skcl, model, photos):
    save(RAILDual().fit(np.eye(3), [1, 2, 30]), model)
    skcl("predict", model, photos, fails="takes features")
    skcl("forget", model, "--label", "4", fails="no label")
    skcl("forget", model, "--label", "30")
    assert counts(skcl, model) == {1: 1, 2: 1}
