"""In a pipeline of images, a row's id is the image's digest."""

import builtins
import copy
import datetime
import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image

from skcl import ImageClassifier, RAILDual, RAILPrimal, load, save
from skcl._images import Picture
from skcl.classifier import image_classifier
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder
from skcl.embedding._encoder import Encoder
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model
from tests.persistence.models import IMAGES, LABELS
from tests.persistence.test_round_trip import V1


@pytest.fixture
def day(photos, tmp_path):
    return load_images(shutil.copytree(photos / "day", tmp_path / "day"))


@pytest.fixture
def fit(vit):
    return lambda X, y: make_pipeline(ViTEmbedder(vit), RAILDual()).fit(X, y)


def test_id_is_the_digest_and_a_path_stands_for_it(fit, day, tmp_path):
    save(fit(day.paths, day.labels), tmp_path / "model")
    model, files = load(tmp_path / "model"), [tmp_path / path for path in day.paths]
    assert model.ids_.tolist() == [hashlib.sha256(f.read_bytes()).hexdigest()[:32] for f in files]
    entry = image_classifier(model).images()[0]
    assert (entry["path"], entry["date"]) == (str(files[0]), datetime.date.today().isoformat())
    files[0].unlink()
    model.forget_ids([files[0], model.ids_[1]]).relabel([shutil.copy(files[2], tmp_path)], ["sky"])
    assert_same_model(model, fit(files[2:], ["sky", *day.labels[3:]]), files[2:], atol=1e-4)


@pytest.mark.parametrize("how", ["fit", "partial_fit", "learn"])
def test_each_file_is_read_once(vit, day, how, monkeypatch, tmp_path):
    model = ImageClassifier(vit, cache_dir=tmp_path / "cache")
    opened, real = [], open
    monkeypatch.setattr(builtins, "open", lambda f, *a, **k: opened.append(f) or real(f, *a, **k))
    getattr(model, how)(day.paths, day.labels)
    assert sorted(f for f in opened if str(f).endswith(".png")) == sorted(day.paths)


def test_forks_of_an_image_model_merge(fit, day):
    ours = fit(day.paths[:10], day.labels[:10])
    theirs = copy.deepcopy(ours).partial_fit(day.paths[15:], day.labels[15:])
    ours.partial_fit(day.paths[10:20], day.labels[10:20]).merge(theirs)
    assert_same_model(ours, fit(day.paths, day.labels), day.paths, atol=1e-4)
    assert sorted(row["path"] for row in image_classifier(ours).images()) == sorted(day.paths)


@pytest.fixture
def drift(monkeypatch):
    """Call it to move all features by 1e-3, as another resampling does."""

    def moved(encoder, pixels, features=Encoder.features):
        values = features(encoder, pixels)
        return values * (1 + 1e-3 * np.cos(np.arange(values.shape[1], dtype=np.float32)))

    return lambda: monkeypatch.setattr(Encoder, "features", moved)


def test_forgetting_outlasts_a_drift_of_the_features(fit, day, drift):
    model, expected = fit(day.paths, day.labels), fit(day.paths[2:], day.labels[2:])
    drift()
    assert_same_model(model.forget(day.paths[:2], day.labels[:2]), expected, day.paths, atol=1e-4)


@pytest.fixture
def old(vit):
    return load(V1 / "vit.skcl").set_params(vitembedder__model=vit)


def test_version_1_rows_get_ids_and_are_tied_to_their_images(old, fit, drift):
    assert old.ids_.tolist() == load(V1 / "vit.skcl").ids_.tolist()
    expected = fit(IMAGES, LABELS).ids_.tolist()
    with pytest.raises(ValueError, match="saved before rows had ids"):
        old.forget_ids(expected[:1])
    drift()
    pictures = [Image.fromarray(image) for image in IMAGES]
    assert (old.learn(pictures, LABELS).n_known, old.ids_.tolist()) == (24, expected)


def test_version_1_model_forgets_an_image_after_a_drift(old, drift):
    drift()
    assert old.forget(IMAGES[:1], LABELS[:1])[-1].class_count_.tolist() == [8, 8, 7]
    assert old.learn(IMAGES, LABELS).n_new == 1


def test_folded_primal_knows_its_images(vit, day):
    model = make_pipeline(ViTEmbedder(vit), RAILPrimal(n_components=30, buffer_size=0))
    model.fit(day.paths, day.labels).forget(day.paths[:3], day.labels[:3])
    report = image_classifier(model).learn(day)
    assert (report.n_new, model[-1].class_count_.tolist()) == (3, [8, 8, 8])


def test_version_1_image_that_was_forgotten_by_its_rows_id(old):
    old.forget_ids(old.ids_[:1])
    assert old.learn(IMAGES, LABELS).forgotten == [Picture(IMAGES[0]).digest]
    assert old.learn(IMAGES, LABELS, relearn=True).n_new == 1
    assert old[-1].class_count_.tolist() == [8, 8, 8]


def test_version_1_forks_merge_only_if_tied_alike(old):
    fork = copy.deepcopy(old)
    old.learn(IMAGES, LABELS)
    with pytest.raises(ValueError, match="count twice"):
        old.merge(fork)
    fork.learn(IMAGES, LABELS)
    assert old.merge(fork)[-1].class_count_.tolist() == [8, 8, 8]
