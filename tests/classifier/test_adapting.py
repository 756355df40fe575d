"""`adapt`: when it keeps the part, which rows may judge, and the model's life afterwards."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import silhouette_score

from skcl import ImageClassifier, RAILDualCV, load, save
from skcl._similarity import LearnedRows
from skcl._store import Row
from skcl.classifier import _adapting, _splitting, figures_of, rows_of
from skcl.datasets import load_images
from skcl.embedding import ViTEmbedder, _fine_tuning, make_embedder
from skcl.export import export_onnx
from skcl.inspection import audit, familiarity, leave_one_out, score_report
from skcl.rail import left_out_tally
from skcl.runtime import onnx_session
from tests.helpers import assert_same_model, blobs, picture, ridge_scores, write_spotted


@pytest.fixture
def frozen(adapted_file):
    return load(adapted_file.with_name("frozen.skcl"), "cpu")


@pytest.fixture
def unseen(spotted):
    return sorted((spotted / "test").glob("*/*"))[::8]


@pytest.fixture
def always_kept(monkeypatch):
    """For tests on so few images that a gain would not show."""
    monkeypatch.setattr(_adapting._Checks, "are_better_than", lambda *_: True)
    monkeypatch.setattr("skcl.rail._parts._ADAPTED_RATIOS", (0.1,))


def paths_of(model, trained):
    return [row.path for row in rows_of(model) if row.trained_encoder == trained]


def assert_equals_direct_solve(model, images):
    """The head is a kernel ridge on what the encoder now gives for the images' files."""
    learned, embed = model.images(), model.encoder_.transform
    X, y = embed([row["path"] for row in learned]), [row["label"] for row in learned]
    expected = ridge_scores(model.head_, X.astype(float), y, embed(images).astype(float))
    np.testing.assert_allclose(model.decision_function(images), expected, atol=2e-3)


def test_it_gains_on_new_images_and_says_how_much(frozen, adapted, spotted, unseen):
    before, parameters, seed = frozen.score(spotted / "test"), repr(frozen), torch.get_rng_state()
    with torch.inference_mode():
        report = frozen.adapt()
    assert (report.kept, report.reason, report.n_trained, report.n_checked) == (True, None, 240, 60)
    assert report.accuracy_after > report.accuracy_before
    assert frozen.score(spotted / "test") > before + 0.05
    assert (frozen.history()[-1].action, frozen.history()[-1].n_images) == ("adapt", 240)
    assert repr(frozen) == parameters
    assert torch.get_rng_state().equal(seed)
    assert_equals_direct_solve(frozen, unseen)
    assert_same_model(frozen, adapted, unseen, atol=1e-6)  # as saved, and on another run
    assert_same_model(pickle.loads(pickle.dumps(adapted)), adapted, unseen)


def test_training_sets_the_classes_apart(frozen, adapted, spotted, monkeypatch, always_kept):
    images = load_images(spotted / "test")

    def separation(model):
        part = model.encoder_.transform(images.paths)[:, 16:]
        return silhouette_score(part, images.labels, metric="cosine")

    monkeypatch.setattr(_fine_tuning, "_RATE_TIMES_WIDTH", 0)
    frozen.adapt()
    assert separation(adapted) > separation(frozen) + 0.05


def test_labels_that_mean_nothing_leave_the_file_alone(skcl, model, spotted, vit):
    paths = sorted((spotted / "train").glob("*/*"))
    labels = np.random.default_rng(0).choice(["heads", "tails"], len(paths))
    save(ImageClassifier(ViTEmbedder(vit)).fit(paths, labels), model)
    before = model.read_bytes()
    assert "The model is unchanged: it showed no clear gain" in skcl("adapt", model)
    assert "Trained on 240 images" in skcl.out
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    ("source", "groups", "reason"),
    [("day", None, "too few"), ("", "visit", "too few"), ("", None, "right already")],
)
def test_it_does_not_train_if_no_gain_could_show(vit, photos, source, groups, reason):
    model = ImageClassifier(vit)
    model.learn(photos / source, groups=groups)
    report = model.adapt()
    assert (report.kept, report.n_trained, report.accuracy_after) == (False, 0, None)
    assert reason in report.reason
    assert len(model.history()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "duct", "epochs": 1}, "--trainable-blocks"),
        ({"method": "primal", "keep_rows": False, "width": 20}, "needs the rows"),
    ],
)
def test_a_model_without_rows_is_refused(vit, photos, options, message):
    with pytest.raises(ValueError, match=message):
        ImageClassifier(vit, **options).fit(photos / "day").adapt()


def test_files_that_are_gone_are_named_before_any_is_read(skcl, model, vit, tmp_path, decoded):
    paths, held_out = write_spotted(tmp_path / "a", 6), write_spotted(tmp_path / "b", 20, seed=1)
    skcl("learn", model, tmp_path / "a", "--encoder", vit)
    skcl("calibrate", model, tmp_path / "b")
    paths[0].unlink()
    shutil.copy(paths[2], paths[1])
    held_out[0].unlink()
    decoded.clear()
    skcl("adapt", model, fails="3 of the model's images are gone or have changed")
    assert all(str(path) in skcl.err for path in (*paths[:2], held_out[0]))
    assert not decoded


def test_an_interrupt_leaves_the_model_as_it_was(frozen, unseen, monkeypatch):
    expected, history = frozen.decision_function(unseen), frozen.history()

    def interrupt(done):
        if done > 0.5:
            raise KeyboardInterrupt
        return 1.0

    monkeypatch.setattr(_fine_tuning, "_one_cycle", interrupt)
    with pytest.raises(KeyboardInterrupt):
        frozen.adapt()
    np.testing.assert_array_equal(frozen.decision_function(unseen), expected)
    assert frozen.history() == history


def test_groups_and_near_copies_stay_on_one_side():
    X, y = blobs(200, width=30)
    X[100:120] = X[120:140] + 1e-3
    y[100:120] = y[120:140]
    groups = [f"visit {at // 5}" if at < 100 else None for at in range(200)]
    rows = [Row(str(at), int(y[at]), group=groups[at], digest=str(at)) for at in range(200)]
    head = RAILDualCV().learn_rows(X, rows)
    learned = LearnedRows.of(head, "A test")
    trained, kept_back = _splitting.split_rows(learned, learned.labels, np.empty(0))
    is_trained = np.isin(np.arange(200), trained)
    assert sorted([*trained, *kept_back]) == list(range(200))
    assert set(is_trained[:100].reshape(20, 5).sum(axis=1)) == {0, 5}
    assert is_trained[100:120].tolist() == is_trained[120:140].tolist()
    assert np.bincount(y[trained]) / np.bincount(y) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("groups", "rare", "n_trained"),
    [
        (["big"] * 280 + ["small"] * 20, [], 280),
        ([None] * 30 + ["big"] * 270, [], 270),
        *[([f"{name}{at // 50}" for at in range(300)], range(35, 65), 200) for name in "abc"],
    ],
)
def test_most_rows_train_and_each_class_keeps_a_group_back(groups, rare, n_trained):
    X, y = blobs(300, width=30)
    y[list(rare)] = 3
    rows = [Row(str(at), int(y[at]), group=groups[at], digest=str(at)) for at in range(300)]
    learned = LearnedRows.of(RAILDualCV().learn_rows(X, rows), "A test")
    trained, kept_back = _splitting.split_rows(learned, learned.labels, np.empty(0))
    assert len(trained) >= n_trained
    assert set(y[kept_back]) == set(y)


def test_the_rows_kept_back_are_as_hard_as_all_the_rows(adapted, frozen):
    result = leave_one_out(frozen)
    is_kept_back = np.isin(result.paths, paths_of(adapted, trained=False))
    is_right = result.predicted == result.labels
    assert is_right[is_kept_back].mean() == pytest.approx(result.accuracy, abs=0.015)


def test_very_many_images_are_sampled_evenly(frozen, monkeypatch, always_kept):
    monkeypatch.setattr(_splitting, "_MOST_TRAINED", 40)
    frozen.forget_images([row["path"] for row in frozen.images()[:100]])
    report = frozen.adapt()
    assert (report.n_trained, report.n_checked) == (40, 160)
    assert sum("/clean/" in path for path in paths_of(frozen, trained=True)) == 20


def test_figures_rest_only_on_rows_that_did_not_train_it(adapted, frozen, spotted, skcl, model):
    result, learned = leave_one_out(adapted), adapted.images()
    assert result.paths.tolist() == paths_of(adapted, trained=False)
    assert not result.unscored
    X = adapted.encoder_.transform([row["path"] for row in learned]).astype(float)
    y, at = np.array([row["label"] for row in learned]), adapted.ids_.tolist().index(result.ids[0])
    without_it = ridge_scores(adapted.head_, np.delete(X, at, 0), np.delete(y, at), X[[at]])
    assert np.diff(result.scores[0]) == pytest.approx(without_it, abs=2e-3)

    [figure] = figures_of(adapted)
    assert (figure["count"], figure["accuracy"]) == (60, result.accuracy)
    assert "did not train the encoder" in figure["measured_on"]
    assert "did not train the encoder" in skcl("score", model)
    assert "blocks=1, images=240" in skcl("info", model)
    assert score_report(adapted, against=frozen).comparison.accuracy_before < result.accuracy

    first = load(model)
    adapted.learn(spotted / "later")
    assert len(score_report(adapted, against=first).images) == 120


def test_a_later_copy_or_group_of_a_trained_image_is_not_scored(adapted, spotted):
    trained, later = paths_of(adapted, trained=True), sorted((spotted / "later").glob("clean/*"))
    adapted.partial_fit(trained[:1], ["clean"])
    assert len(leave_one_out(adapted).ids) == 60
    adapted.learn([trained[1], *later[:5]], "clean", groups="one visit")
    adapted.learn(later[5:8], "clean", groups="another")
    assert len(leave_one_out(adapted).ids) == figures_of(adapted)[0]["count"] == 63


def test_no_gate_passes_on_the_rows_that_trained_it(adapted, spotted):
    adapted.learn(spotted / "train", groups=[f"visit {at}" for at in range(300)])
    report = score_report(adapted)
    assert report.why_below(report.accuracy) is None
    assert "below the minimum" in report.why_below(report.accuracy + 0.01)


def test_groups_that_all_trained_the_part_remove_it_and_it_can_be_made_again(
    skcl, adapted, frozen, model, spotted, unseen
):
    groups = [f"visit {at % 15}" for at in range(300)]
    assert adapted.learn(spotted / "train", groups=groups).removed_adapted_part
    frozen.learn(spotted / "train", groups=groups)
    np.testing.assert_allclose(adapted.predict_proba(unseen), frozen.predict_proba(unseen))
    assert adapted.adapt().kept
    assert "removes the encoder's adapted part" in skcl(
        "learn", model, spotted / "train", "--group", "one"
    )


def test_a_class_with_no_image_left_to_check_is_named(adapted):
    adapted.forget_images([path for path in paths_of(adapted, trained=False) if "/clean/" in path])
    assert figures_of(adapted)[0]["measured_on"].endswith("there are no such images of 'clean'")
    assert leave_one_out(adapted).unscored == {"clean": adapted.head_.class_count_[0]}
    assert adapted.forget_images(paths_of(adapted, trained=False)).report_.removed_adapted_part


def test_on_landmarks_every_row_that_was_kept_back_calibrates(adapted):
    assert figures_of(adapted.refit(width=60))[0]["count"] == 60


@pytest.mark.parametrize("landmarks", [None, 60])
def test_a_part_that_only_knows_its_own_rows_gets_no_weight(landmarks):
    """The part gives away the label of each row that trained it, and is noise for the others."""
    X, y = blobs(300, noise=2.0)
    is_trained = np.arange(300) < 240
    given_away = np.where(is_trained, y, np.random.default_rng(0).integers(3, size=300))
    both = np.hstack([X, np.eye(3)[given_away] + 0.1])

    def fitted(marks):
        rows = [Row(str(at), int(y[at]), trained_encoder=bool(marks[at])) for at in range(300)]
        return RAILDualCV(parts=(6, 3), n_landmarks=landmarks).learn_rows(both, rows)

    assert fitted(np.zeros(300)).part_weights_[1] > 0
    marked, alone = fitted(is_trained), RAILDualCV().fit(X, y)
    assert (marked.part_weights_, marked.gamma_) == ((1, 0), alone.gamma_)
    assert left_out_tally(marked)[1] == len(leave_one_out(marked).ids) == 60


def test_the_audit_and_familiarity_are_those_of_the_frozen_features(adapted, frozen, unseen):
    suspects = audit(adapted).issues
    assert suspects.ids.tolist() == audit(frozen).issues.ids.tolist()
    assert set(suspects.paths) & set(paths_of(adapted, trained=True))
    np.testing.assert_allclose(familiarity(adapted, unseen), familiarity(frozen, unseen), atol=1e-3)


def test_later_changes_are_exact_and_keep_the_part(adapted, spotted, unseen, tmp_path):
    part, trained = adapted.encoder_.adaptation_, paths_of(adapted, trained=True)
    adapted.learn(spotted / "later")
    picture("blue", 0).save(tmp_path / "blue.png")
    adapted.learn([tmp_path / "blue.png"], "blue")
    adapted.relabel(trained[:2], ["spotted", "blue"]).rename_classes({"clean": "plain"})
    assert not adapted.forget_images(paths_of(adapted, False)[:3]).report_.removed_adapted_part
    assert_equals_direct_solve(adapted, unseen)
    assert adapted.retune().encoder_.adaptation_ is part
    assert_equals_direct_solve(adapted, unseen)


def test_it_is_run_again_from_the_pretrained_weights_and_undone(
    adapted, frozen, spotted, unseen, model, always_kept
):
    later = sorted((spotted / "later").glob("*/*"))
    labels = ["spotted"] * 10 + [path.parent.name for path in later[10:]]  # so some checks fail
    adapted.learn(later, labels)
    frozen.learn(later, labels)
    expected = adapted.decision_function(unseen)
    assert 50 < adapted.adapt().n_checked <= 72  # those that trained neither part
    frozen.retune().adapt()
    assert_same_model(adapted, frozen, unseen, atol=1e-6)

    save(adapted, model)
    reloaded = load(model, "cpu")
    np.testing.assert_allclose(reloaded.undo().decision_function(unseen), expected, atol=1e-6)
    assert_same_model(reloaded.undo().undo(), frozen.undo().undo().undo(), unseen, atol=1e-6)
    assert reloaded.encoder_.adaptation_ is None


def test_the_same_images_again_change_nothing(adapted):
    assert not adapted.adapt().kept
    assert [entry.action for entry in adapted.history()] == ["learn", "adapt"]


def notes_in(*folders):
    return [note for folder in folders for note in Path(folder).glob("*/adapted.json")]


def test_forgetting_an_image_that_trained_it_leaves_nothing_of_the_part(
    skcl, adapted, frozen, model, spotted, unseen, tmp_path, monkeypatch
):
    folders = tmp_path / "cache", tmp_path / "conversions"
    monkeypatch.setenv("SKCL_CONVERSIONS", str(folders[1]))
    skcl("learn", model, spotted / "later", "--cache-dir", folders[0], "--backend", "onnxruntime")
    skcl("calibrate", model, spotted / "test")
    arrays = [a.tobytes() for a in adapted.encoder_.adaptation_.arrays.value.values()]
    traces = [array[:64] for array in arrays if len(array) >= 64]
    traces.append(adapted.encoder_.transform(unseen[:1])[0, 16:].tobytes()[: 3 * 4])
    image, before = paths_of(adapted, trained=True)[0], model.read_bytes()
    assert sum(trace in before for trace in traces) > len(traces) / 2

    assert "removes the encoder's adapted part" in skcl(
        "forget", model, "--image", image, "--dry-run"
    )
    assert model.read_bytes() == before
    notes = notes_in(*folders)
    assert len(notes) == 2
    assert json.loads(skcl("forget", model, "--image", image, "--json"))["removed_adapted_part"]
    assert not any(trace in model.read_bytes() for trace in traces)
    assert not any(note.parent.exists() for note in notes)

    frozen.learn(spotted / "later")
    frozen.forget_images([image]).retune().calibrate(spotted / "test")
    after = load(model, "cpu")
    np.testing.assert_allclose(after.predict_proba(unseen), frozen.predict_proba(unseen), atol=1e-3)
    assert not paths_of(after, trained=True)


def test_forgetting_finds_what_a_model_that_was_never_saved_has_left(
    adapted, frozen, unseen, tmp_path
):
    for model in (adapted, frozen):
        model.set_params(cache_dir=tmp_path / "cache").predict(unseen)
    frozen.forget_images(paths_of(adapted, trained=False)[:1])
    assert notes_in(tmp_path / "cache")
    frozen.forget_images(paths_of(adapted, trained=True)[:1])
    assert not notes_in(tmp_path / "cache")
    adapted.predict(unseen)
    adapted.undo()
    assert not notes_in(tmp_path / "cache")


@pytest.mark.parametrize(
    "forget",
    [
        lambda model: model.forget_classes(["clean"]),
        lambda model: model.forget_batch("first"),
        lambda model: model.forget_ids(model.ids_[:20]),
        lambda model: model.head_.forget_ids(model.ids_[:20]),
    ],
)
def test_every_way_to_forget_removes_the_part(adapted, forget, spotted, unseen, model):
    forget(adapted)
    assert adapted.encoder_.adaptation_ is None
    save(adapted, model)
    reloaded = load(model)
    reloaded.learn(spotted / "later")
    assert_equals_direct_solve(reloaded, unseen)


@pytest.mark.parametrize("method", ["auto", "dual"])
def test_forgetting_every_image_keeps_the_holdout_and_declared_classes(
    adapted, spotted, model, method
):
    adapted.partial_fit(paths_of(adapted, trained=False)[:1], ["clean"], classes=["owl"])
    if method != "auto":
        adapted.refit(method=method)
    adapted.calibrate(spotted / "later").forget_ids(adapted.ids_)
    save(adapted, model)
    reloaded = load(model)
    assert reloaded.classes_.tolist() == ["owl"]
    reloaded.learn(spotted / "test")
    assert (reloaded.calibration_.n_images, reloaded.head_.n_features_in_) == (60, 16)


def test_models_merge_with_a_shared_part_and_else_on_frozen_features(
    skcl, adapted, frozen, model, spotted, unseen, vit, tmp_path, always_kept
):
    twin = load(model, "cpu")
    twin.learn(spotted / "later")
    assert not adapted.merge(twin).report_.removed_adapted_part
    assert_same_model(adapted, twin, unseen, atol=1e-6)
    assert len(leave_one_out(adapted).ids) == 120

    other = ImageClassifier(ViTEmbedder(vit)).fit(spotted / "later")
    assert other.adapt().kept
    save(other, tmp_path / "other.skcl")
    assert "removes the encoder's adapted part" in skcl("merge", model, tmp_path / "other.skcl")
    frozen.learn(spotted / "later")
    assert_same_model(load(model), frozen, unseen, atol=1e-4)
    skcl("undo", model)
    assert_same_model(load(model), adapted.undo(), unseen, atol=1e-6)


def test_a_merge_with_a_model_that_forgot_a_trained_image_drops_the_part(adapted, model):
    other = load(model, "cpu").forget_images(paths_of(adapted, trained=True)[:1])
    assert adapted.merge(other).report_.removed_adapted_part
    assert len(adapted.images()) == 299
    with pytest.raises(ValueError, match="cannot be undone"):
        adapted.undo()


def test_another_method_keeps_the_part_and_another_view_drops_it(adapted, unseen):
    assert adapted.refit(resize="published").encoder_.adaptation_  # this encoder never cropped
    for change in ({"method": "dual"}, {"method": "primal", "width": 200}):
        assert len(leave_one_out(adapted.refit(**change)).ids) == 60
        assert_equals_direct_solve(adapted, unseen)
    with pytest.raises(ValueError, match="must keep its rows"):
        adapted.refit(keep_rows=False)
    report = adapted.refit(method="auto").report_  # which wants the inner layers
    assert (report.before["adapted_on_images"], report.after.get("adapted_on_images")) == (
        240,
        None,
    )
    assert len(leave_one_out(adapted).ids) == 300


@pytest.mark.parametrize("options", [{"method": "dual"}, {"method": "primal", "width": 200}])
def test_the_papers_methods_can_be_adapted(vit, spotted, unseen, options):
    model = ImageClassifier(vit, **options).fit(spotted / "train")
    expected, before = model.decision_function(unseen), model.score(spotted / "test")
    assert model.adapt().kept
    assert model.score(spotted / "test") > before
    assert_equals_direct_solve(model, unseen)
    path, label = paths_of(model, trained=True)[0], "clean"
    model.forget_ids([path]).learn([path], label)
    np.testing.assert_allclose(model.decision_function(unseen), expected, atol=1e-4)


def test_zero_shot_keeps_the_frozen_tower_and_the_holdout_follows(
    clip, spotted, unseen, always_kept
):
    model = ImageClassifier(make_embedder(f"clip:{clip}"), classes=["owl"])
    model.learn(spotted / "train")
    model.calibrate(spotted / "later", max_error=0.3)
    names, features = dict(model.head_.class_embeddings), model.encoder_.transform(unseen)
    assert model.adapt().kept
    np.testing.assert_array_equal(model.encoder_.transform(unseen)[:, :12], features)
    np.testing.assert_equal(model.head_.class_embeddings, names)
    assert model.calibration_.max_error == 0.3
    assert model.calibration_.accuracy == pytest.approx(model.score(spotted / "later"), abs=0.04)


def test_the_exported_graph_has_the_part(adapted, unseen, tmp_path):
    export_onnx(adapted, tmp_path / "model.onnx", with_features=True)
    pixels = np.stack([np.asarray(Image.open(path)) for path in unseen])
    [probabilities] = onnx_session(tmp_path / "model.onnx", 1).run(None, {"pixels": pixels})
    np.testing.assert_allclose(probabilities, adapted.predict_proba(unseen), atol=1e-3)


def test_the_command_reports_and_a_dry_run_saves_nothing(skcl, adapted_file, model):
    shutil.copy(adapted_file.with_name("frozen.skcl"), model)
    before = model.read_bytes()
    facts = json.loads(skcl("adapt", model, "--dry-run", "--json"))
    assert model.read_bytes() == before
    lines = skcl("adapt", model).splitlines()
    assert f"{100 * facts['accuracy_before']:.1f} (" in lines[1]
    assert f"{100 * facts['accuracy_after']:.1f} (" in lines[2]
    assert lines[3] == "Kept the adapted part."
    assert skcl("undo", model) == "Undid the adapt of 240 images.\n"
