"""`score` counts only what a model has not learned, and a minimum is met only on such a figure."""

import json
import shutil

import pytest
from PIL import Image

from skcl import load
from skcl.cli import main
from skcl.datasets import load_images
from skcl.inspection import compare
from tests.helpers import COLOURS, write_picture


def pictures(root, seeds, colours=COLOURS):
    for colour in colours:
        for seed in seeds:
            write_picture(root / colour / f"{seed}.png", colour, seed)
    return root


def status(model, *options):
    return main(["score", *map(str, (model, *options)), "--min-accuracy", "0.5"])


@pytest.fixture
def old(tmp_path):
    return pictures(tmp_path / "old", range(3))


@pytest.fixture
def new(tmp_path):
    return pictures(tmp_path / "new", range(10, 12))


@pytest.fixture
def learned(skcl, model, vit, old):
    skcl("learn", model, old, "--encoder", vit, "--method", "dual")
    return model


def test_leave_one_out_passes_only_with_a_group_for_every_image(skcl, learned, old, new, capsys):
    assert json.loads(skcl("score", learned, "--json"))["accuracy"] == 1
    assert status(learned) == 3
    assert "9 images have no group" in capsys.readouterr().err
    skcl("learn", learned, new, "--group", "tuesday")
    assert status(learned) == 3
    skcl("learn", learned, old, "--group", "monday")
    assert status(learned) == 0
    odd = write_picture(new.with_name("odd") / "0.png", "red", 50, dark=True)
    skcl("learn", learned, odd, "--label", "odd", "--group", "monday")
    assert status(learned) == 3
    assert "'odd', of which no group can be scored" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["dual", "primal --width 50 --keep-no-rows"])
def test_a_holdout_passes(skcl, model, vit, old, new, method):
    skcl("learn", model, old, "--encoder", vit, "--method", *method.split())
    assert status(model) == 3
    skcl("calibrate", model, new)
    assert status(model) == 0
    for name, to in (("red", "x"), ("blue", "red"), ("x", "blue")):
        (new / name).rename(new / to)
    skcl("calibrate", model, new)
    assert status(model) == 3


def test_learned_images_are_counted_and_not_scored(skcl, learned, old, new):
    assert (status(learned, old), status(learned, new)) == (3, 0)
    skcl("score", learned, old, fails="9 learned")
    shutil.copytree(old, new, dirs_exist_ok=True)
    Image.open(old / "red/0.png").save(new / "red/saved again.jpg", quality=100, subsampling=0)
    shutil.copy(new / "red/10.png", new / "red/again.png")
    shutil.copy(new / "red/11.png", new / "blue/disputed.png")
    write_picture(new / "blue/misfiled.png", "green", 20)
    facts = json.loads(skcl("score", learned, new, "--json"))
    assert (facts["count"], facts["n_learned"], facts["n_disputed"]) == (6, 10, 1)
    assert facts["accuracy"] == 5 / 6
    assert [mistake["path"] for mistake in facts["mistakes"]] == [str(new / "blue/misfiled.png")]


def test_neither_model_has_learned_what_they_are_compared_on(skcl, learned, new, tmp_path):
    other = shutil.copy(learned, tmp_path / "other.skcl")
    skcl("learn", other, new / "red", "--label", "red")
    assert json.loads(skcl("score", learned, new, "--against", other, "--json"))["count"] == 4


def test_images_of_a_learned_visit_are_neither_scored_nor_held_out(skcl, learned, old, new):
    skcl("learn", learned, old, "--group", "10")
    rows = [f"{path},{path.parent.name},{path.stem}" for path in new.glob("*/*")]
    (table := new.with_name("new.csv")).write_text("\n".join(["path,label,visit", *rows]))
    facts = json.loads(skcl("score", learned, table, "--group-by", "visit", "--json"))
    assert (facts["count"], facts["n_of_learned_groups"]) == (3, 3)
    skcl("calibrate", learned, table, "--group-by", "visit")
    assert load(learned).calibration_.n_images == 3


def test_a_model_is_not_scored_on_its_own_guesses(skcl, learned, new, tmp_path):
    (tmp_path / "guesses.csv").write_text(skcl("predict", learned, new))
    skcl("score", learned, tmp_path / "guesses.csv", fails="own guesses")


def test_scores_follow_a_rename(skcl, learned, new, tmp_path):
    before = shutil.copy(learned, tmp_path / "before.skcl")
    skcl("rename", learned, "red", "scarlet")
    for one, other in ((learned, before), (before, learned)):
        for source in ([new], []):
            facts = json.loads(skcl("score", one, *source, "--against", other, "--json"))
            assert (facts["accuracy"], facts["accuracy_before"], facts["fixed"]) == (1, 1, [])
    images, model = load_images(new), load(learned)
    assert model.score(images.paths, images.labels) == 1
    assert set(compare(model, images.paths, images.labels).class_accuracy) == set(model.classes_)


@pytest.mark.parametrize("renamed", ["first", "second"])
def test_a_rename_outlasts_a_merge(skcl, learned, new, tmp_path, renamed):
    other = shutil.copy(learned, tmp_path / "other.skcl")
    skcl("learn", other, pictures(tmp_path / "more", [20]))
    skcl("rename", learned if renamed == "first" else other, "red", "scarlet")
    skcl("merge", learned, other)
    assert load(learned).classes_.tolist() == ["blue", "green", "scarlet"]
    assert len(load(learned).images()) == 12
    assert json.loads(skcl("score", learned, new, "--json"))["accuracy"] == 1
