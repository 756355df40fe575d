"""A project folder that is moved, copied or handed over."""

import shutil

import pytest

from skcl import ImageClassifier, load, save
from tests.helpers import write_picture


@pytest.fixture
def project(vit, photos, tmp_path):
    """A model beside its images, its holdout and its cache, with one label corrected."""
    folder = shutil.copytree(photos, tmp_path / "here" / "project")
    model = ImageClassifier(vit, cache_dir=folder / "cache").fit(folder / "day")
    model.calibrate(folder / "night").relabel([folder / "day/red/0.png"], ["blue"])
    save(model, folder / "model.skcl")
    return folder


def paths_of(model):
    return sorted(image["path"] for image in model.images())


def files_in(folder):
    return sorted(map(str, folder.glob("day/*/*")))


def n_cached(folder):
    return len(list(folder.glob("cache/*/*/*")))


@pytest.mark.parametrize("hand_over", [shutil.move, shutil.copytree])
def test_it_keeps_its_pictures_corrections_and_cache(hand_over, project, tmp_path, decoded):
    there = hand_over(project, tmp_path / "there")
    model = load(there / "model.skcl")
    assert paths_of(model) == files_in(there)
    assert model.learn(there / "day").corrected == [str(there / "day/red/0.png")]
    model.predict(there / "night")
    assert not decoded

    assert paths_of(model.undo()) == files_in(there)
    model.forget_images([there / "day/red/1.png", there / "night/red/1.png"])
    assert (model.report_.n_images, model.report_.from_holdout, n_cached(there)) == (1, 1, 46)
    assert project.exists() == (hand_over is shutil.copytree)


def test_it_can_be_updated_and_moved_again(project, other_vit, skcl, tmp_path):
    there = shutil.move(project, tmp_path / "there")
    write_picture(there / "day/red/new.png", seed=99)
    skcl("learn", there / "model.skcl", there / "day")
    elsewhere = shutil.move(there, tmp_path / "elsewhere")
    assert "Forgot 0 images" in skcl("forget", elsewhere / "model.skcl", "--missing")
    skcl("refit", elsewhere / "model.skcl", "--encoder", other_vit)
    assert paths_of(load(elsewhere / "model.skcl")) == files_in(elsewhere)
    assert not project.exists()


def test_a_model_that_moves_alone_finds_its_images_where_they_are(project, tmp_path):
    model = load(shutil.move(project / "model.skcl", tmp_path))
    assert paths_of(model) == files_in(project)
    model.forget_images([project / "day/red/1.png"])
    assert n_cached(project) == 47


def test_an_image_that_is_deleted_after_the_move_can_be_forgotten(project, skcl, tmp_path):
    write_picture(project / "day/teal/new.png", seed=99)
    skcl("learn", project / "model.skcl", project / "day")
    there = shutil.move(project, tmp_path / "there")
    shutil.rmtree(there / "day/teal")
    forgot = skcl("forget", there / "model.skcl", "--image", there / "day/teal/new.png")
    assert "Forgot 1 image" in forgot


def test_a_model_beside_a_sample_of_its_images_keeps_the_rest(project, tmp_path):
    demo = shutil.copytree(project, tmp_path / "demo", ignore=shutil.ignore_patterns("[1-7].png"))
    model = load(demo / "model.skcl").forget_missing()
    assert sum(path.startswith(str(demo)) for path in paths_of(model)) == 3
    assert len(model.images()) == 24


def test_fit_goes_on_with_the_cache_where_it_is_now(project, tmp_path):
    there = shutil.move(project, tmp_path / "there")
    load(there / "model.skcl").fit(there / "day")
    assert not project.exists()
