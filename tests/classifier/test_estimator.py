"""`ImageClassifier` as a scikit-learn estimator, and its results in a notebook."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

from skcl import ImageClassifier, RAILDual, RAILPrimal, load, save
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder
from skcl.inspection import audit, label_issues, score_report
from skcl.model_selection import evaluate_sequential
from skcl.pipeline import make_pipeline
from tests.helpers import assert_same_model


@pytest.fixture(scope="module")
def images(photos):
    return load_images(photos)


@pytest.fixture
def learned(vit, photos):
    return ImageClassifier(vit, "dual").fit(photos / "day")


@pytest.mark.parametrize(
    "check",
    [
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimator_repr",
        "check_estimator_cloneable",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks_that_need_no_numbers(check):
    getattr(estimator_checks, check)("ImageClassifier", ImageClassifier())


def test_it_has_an_encoder_and_a_head(learned, vit, images):
    assert is_classifier(learned)
    assert not isinstance(learned, Pipeline)
    day = images[images.domains == "day"]
    expected = make_pipeline(ViTEmbedder(vit), RAILDual()).fit(day.paths, day.labels)
    assert_same_model(learned, expected, images.paths, atol=1e-5)
    assert_same_model(learned.head_, expected[-1], learned.encoder_.transform(images.paths), 1e-5)


def test_cross_validation_and_search_work_from_paths(siglip, images):
    model = ImageClassifier(f"vlm:{siglip}", classes=["blue", "green", "red"])
    X, y = images.paths, images.labels
    assert cross_val_score(model, X, y, cv=2).min() > 0.9
    assert cross_val_predict(model, X, y, cv=2, method="predict_proba").shape == (48, 3)
    search = GridSearchCV(clone(model).set_params(method="dual"), {"width": [1, 30]}, cv=2)
    assert search.fit(X, y).best_params_ == {"width": 30}
    assert evaluate_sequential(model, X, y, images.domains).last > 0.9
    assert not model.images()


def test_a_new_model_cannot_answer(vit, images):
    with pytest.raises(NotFittedError):
        ImageClassifier(vit).predict(images.paths[:1])


def test_parameters_stay_as_given(learned, other_vit, photos, tmp_path):
    given = learned.get_params()
    learned.refit(method="primal", width=50, encoder=other_vit)
    save(learned, tmp_path / "model")
    for model in (learned, load(tmp_path / "model"), pickle.loads(pickle.dumps(learned))):
        assert model.get_params() == given
        assert (model.method_, model.encoder_.model) == ("primal", other_vit)
        assert isinstance(clone(model).fit(photos / "day").head_, RAILDual)


def test_a_changed_parameter_waits_for_fit(learned, photos):
    with pytest.raises(ValueError, match="method was set after"):
        learned.set_params(method="primal", width=40).learn(photos / "day")
    assert learned.set_params(method="dual", width=None).learn(photos / "day").n_known == 24
    assert isinstance(learned.set_params(method="primal").fit(photos / "day").head_, RAILPrimal)


def test_showing_a_model_loads_no_weights():
    model = ImageClassifier("no/such-encoder", classes=["ash"])
    assert repr(model) == "ImageClassifier(classes=['ash'], encoder='no/such-encoder')"
    assert "no/such-encoder" in model._repr_html_()


def test_a_source_stands_for_its_images(learned, photos, images, tmp_path):
    night = images[images.domains == "night"]
    table = tmp_path / "labels.csv"
    pd.DataFrame({"path": night.paths, "label": night.labels}).to_csv(table, index=False)
    expected = learned.predict_proba(night.paths)
    accuracy = np.mean(learned.predict(night.paths) == night.labels)
    for source in (photos / "night", table):
        np.testing.assert_allclose(learned.predict_proba(source), expected, atol=1e-6)
        assert learned.score(source) == accuracy
    with pytest.raises(ValueError, match="24 learned"):
        learned.score(photos / "day")


def test_results_are_tables_that_fit_a_screen(learned, photos):
    learned.relabel([photos / "day/red/0.png"], ["blue"])
    results = {
        "confidence": learned.answer(photos / "night", explain=3, top_k=3),
        "batch": learned.images(),
        "action": learned.history(),
        "finding": audit(learned),
        "suggested": label_issues(learned),
        "accuracy": score_report(learned),
    }
    tables = {column: pd.DataFrame(result)[column].tolist() for column, result in results.items()}
    assert (len(tables["confidence"]), len(tables["batch"]), len(tables["accuracy"])) == (24, 24, 3)
    assert (tables["action"], tables["suggested"]) == (["learn", "relabel"], ["red"])
    assert "suspect" in tables["finding"]
    for result in (*results.values(), learned.report_, load_images(photos)):
        assert len(repr(result)) < 40 * 100


def test_a_dry_run_reports_and_changes_nothing(vit, photos, tmp_path):
    model = ImageClassifier(vit, cache_dir=tmp_path / "cache").fit(photos / "day")
    cached = sorted(tmp_path.glob("cache/*/*/*"))
    trial = model.dry_run()
    assert trial.forget_classes(["red"]).report_.n_images == 8
    assert trial.learn(photos / "night").n_new == 24
    assert (len(model.images()), sorted(tmp_path.glob("cache/*/*/*"))) == (24, cached)
    with pytest.raises(ValueError, match="dry run"):
        save(trial, tmp_path / "model")


def test_ids_may_be_integers():
    model = RAILDual().fit(np.eye(3), list("abc"), ids=np.array([7, 8, 9]))
    assert model.forget_ids([7]).relabel(["8"], ["c"]).ids_.tolist() == ["8", "9"]
    assert model.classes_.tolist() == ["c"]


def test_a_cache_that_was_used_only_to_predict_is_cleared(learned, photos, tmp_path):
    learned.encoder_.set_params(cache_dir=tmp_path)
    learned.predict(photos / "day")
    learned.encoder_.set_params(cache_dir=None)
    learned.forget_classes(["red"])
    assert len(list(tmp_path.glob("*/*/*"))) == 16


def test_a_dry_run_of_fit_writes_to_no_cache(vit, photos, tmp_path):
    ImageClassifier(ViTEmbedder(vit, cache_dir=tmp_path)).dry_run().fit(photos / "day")
    assert not list(tmp_path.iterdir())


def test_numbers_that_could_count_the_classes_in_two_ways_are_refused(siglip, images):
    model = ImageClassifier(f"vlm:{siglip}", classes=["red", "green", "blue"])
    with pytest.raises(ValueError, match="as they sort"):
        model.fit(images.paths[:3], [0, 1, 2])


def test_duct_takes_the_groups_of_a_cross_validation(vit, images):
    model = ImageClassifier(vit, "duct", epochs=1)
    assert len(model.fit(images.paths, images.labels, groups=images.domains).images()) == 48


@pytest.mark.parametrize("wrap", [str, ViTEmbedder])
def test_another_encoder_sees_the_images_in_the_same_way(wrap, vit, other_vit, photos):
    params = {"resize": "whole", "bands": (3, 2, 1), "value_range": (0, 99)}
    model = ImageClassifier(vit, "dual", **params).fit(photos / "day").set_params(bands=(3, 2, 1))
    assert model.refit(encoder=wrap(other_vit)).encoder_.get_params().items() >= params.items()
