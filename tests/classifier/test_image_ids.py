"""A row's id is its image's digest. A row that has no image gets it when that is seen again."""

import builtins
import copy
import datetime
import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image

from skcl import ImageClassifier, RAILDual, load, save
from skcl.classifier import as_classifier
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
    return lambda X, y: ImageClassifier(vit, "dual").fit(X, y)


def test_id_is_the_digest_and_a_path_stands_for_it(fit, day, tmp_path):
    save(fit(day.paths, day.labels), tmp_path / "model")
    model, files = load(tmp_path / "model"), [tmp_path / path for path in day.paths]
    assert model.ids_.tolist() == [hashlib.sha256(f.read_bytes()).hexdigest()[:32] for f in files]
    entry = model.images()[0]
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
    assert sorted(row["path"] for row in ours.images()) == sorted(day.paths)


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


def test_folded_primal_knows_its_images(vit, day):
    model = ImageClassifier(vit, "primal", keep_rows=False, width=30)
    model.fit(day.paths, day.labels).forget(day.paths[:3], day.labels[:3])
    assert (model.learn(day).n_new, model.head_.class_count_.tolist()) == (3, [8, 8, 8])


@pytest.fixture
def without_images(vit):
    model = as_classifier(load(V1 / "vit.skcl"))
    model.encoder_.set_params(model=vit)
    return model


def test_rows_get_their_images_and_keep_their_ids(without_images, drift):
    ids = load(V1 / "vit.skcl").ids_.tolist()
    drift()
    report = without_images.learn([Image.fromarray(image) for image in IMAGES], LABELS)
    assert (report.n_known, without_images.ids_.tolist()) == (24, ids)


def test_an_image_that_has_not_been_seen_again_can_be_forgotten(without_images, drift):
    drift()
    assert without_images.forget(IMAGES[:1], LABELS[:1]).head_.class_count_.tolist() == [8, 8, 7]
    assert without_images.learn(IMAGES, LABELS).n_new == 1


def test_a_fork_that_has_seen_the_images_again_adds_none(without_images):
    fork = copy.deepcopy(without_images)
    fork.learn(IMAGES, LABELS)
    assert without_images.merge(fork).head_.class_count_.tolist() == [8, 8, 8]


def test_a_pipeline_that_the_shell_takes_over_counts_no_image_twice(vit, day, skcl, model):
    save(make_pipeline(ViTEmbedder(vit), RAILDual()).fit(day.paths[:20], day.labels[:20]), model)
    assert "Learned 4 new images and passed over 20" in skcl("learn", model, day.source)
    assert sorted(image["path"] for image in load(model).images()) == sorted(day.paths)
