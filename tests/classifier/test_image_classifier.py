"""The one class: beside the command line, as a scikit-learn estimator, and its history."""

import copy
import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

from skcl import ImageClassifier, RAILDual, RAILFusion, RAILPrimal, load, save
from skcl._images import Picture
from skcl.classifier import as_classifier, warn_of_look_alikes
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import VisionLanguageEmbedder, ViTEmbedder
from skcl.pipeline import make_pipeline
from skcl.rail import _snapshots
from tests.helpers import assert_same_model, picture, write_picture


@pytest.fixture
def day(photos, tmp_path):
    return shutil.copytree(photos / "day", tmp_path / "day")


@pytest.fixture(scope="module")
def images(photos):
    return load_images(photos)


def counts(model):
    return dict(zip(model.classes_.tolist(), model.head_.class_count_.tolist(), strict=True))


@pytest.mark.parametrize("method", ["auto", "dual", "primal", "duct"])
def test_python_and_the_shell_make_the_same_model(method, siglip, photos, images, tmp_path):
    model, file = ImageClassifier(f"vlm:{siglip}", method), tmp_path / "model.skcl"
    for name in ("day", "night", "day"):
        report = model.learn(photos / name, batch=name)
        options = "--encoder", f"vlm:{siglip}", "--method", method, "--batch", name
        assert main(["learn", str(file), str(photos / name), *options]) == 0
    assert (report.n_new, report.n_known) == (0, 24)
    loaded = load(file)
    assert_same_model(loaded, model, images.paths, atol=1e-4)
    assert loaded.images() == model.images()
    entries = [[(e.action, e.batch, e.n_images) for e in m.history()] for m in (loaded, model)]
    assert entries[0] == entries[1] == [("learn", "day", 24), ("learn", "night", 24)]


def test_names_alone_predict_and_are_saved(siglip, images, tmp_path):
    embedder = VisionLanguageEmbedder(siglip)
    model = ImageClassifier(embedder, "dual", {"red": "crimson", "teal": []}, templates="so {}")
    names = embedder.embed_classes({"red": "crimson", "teal": "teal"}, "so {}")
    expected = make_pipeline(embedder, RAILFusion(RAILDual(), names))
    save(clone(model), tmp_path / "model")
    for found in (model, load(tmp_path / "model")):
        assert_same_model(found, expected, images.paths, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, day: m.learn([day / "red/0.png"]), "needs labels"),
        (lambda m, day: m.learn(day, ["red"]), "inconsistent"),
        (lambda m, day: m.learn(day, batch=" "), "must be a name"),
        (lambda m, day: m.learn(day, classes=["ash"]), "embeds text"),
        (
            lambda m, day: m.learn([write_picture(day / "9.png", seed=99)], [3]),
            "labels are strings",
        ),
        (lambda m, day: m.forget_batch("thursday"), "Its batches are 'monday'"),
        (lambda m, day: m.forget_images([day / "red/0.png", "lost.png"]), "no image 'lost.png'"),
        (lambda m, day: m.refit(method="primal", gamma=1), "has no gamma"),
        (lambda m, day: m.refit(method="best"), "method must be"),
        (lambda m, day: m.merge(RAILDual()), "Cannot merge"),
    ],
)
def test_a_refusal_changes_nothing(vit, day, images, call, message):
    model = ImageClassifier(vit)
    model.learn(day, batch="monday")
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        call(model, day)
    assert (model.history(), model.images()) == (before.history(), before.images())
    assert_same_model(model, before, images.paths[:4])


@pytest.mark.parametrize("method", ["auto", "primal"])
def test_undo_goes_back_through_every_kind_of_change(
    method, siglip, vit, photos, day, images, tmp_path
):
    model, other = (ImageClassifier(f"vlm:{siglip}", method, ["teal"]) for _ in "ab")
    other.learn(photos / "night/red", "rust")
    earlier = []
    for change in (
        lambda m: m.learn(day),
        lambda m: m.relabel([day / "red/0.png"], ["rose"]),
        lambda m: m.merge(other),
        lambda m: m.rename_classes({"green": "lime"}),
        lambda m: m.learn(photos / "night/blue", "blue", templates="so {}"),
        lambda m: m.refit(alpha=3),
        lambda m: m.refit(method="dual"),
        lambda m: m.refit(encoder=vit),
    ):
        earlier.append(copy.deepcopy(model))
        change(model)
        save(model, tmp_path / "model")
        model = load(tmp_path / "model")
    for expected in reversed(earlier):
        model.undo()
        assert (model.images(), model.history()) == (expected.images(), expected.history())
        assert (model.method_, repr(model.head_.estimator)) == (
            expected.method_,
            repr(expected.head_.estimator),
        )
        found, wanted = (m.predict_proba(images.paths[::5]) for m in (model, expected))
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    with pytest.raises(ValueError, match="nothing to undo"):
        model.undo()


@pytest.mark.parametrize("change", ["one more", "a fold", "relabel"])
def test_undo_gives_a_folded_primal_its_very_probabilities(change, vit, day, photos, images):
    primal = RAILPrimal(n_components=20, buffer_size=4, keep_rows=True)
    model = as_classifier(make_pipeline(ViTEmbedder(vit), primal))
    for source, label in ((day, None), (photos / "night/red/0.png", "blue")):
        model.learn(source, label)
    expected = model.predict_proba(images.paths)
    if change == "relabel":
        model.relabel([day / "red/0.png"], ["rose"])
    else:
        model.learn(photos / ("night/blue" if change == "a fold" else "night/blue/0.png"), "navy")
    np.testing.assert_allclose(model.undo().predict_proba(images.paths), expected, atol=1e-6)


def test_undo_brings_back_the_landmarks_of_the_time(small_auto, vit, images, tmp_path):
    model, earlier, seeds = ImageClassifier(vit), [], iter(range(100, 999))
    for colour, count in (
        ("red", 30),
        ("blue", 30),
        ("red", 9),
        ("red", 2),
        ("red", 9),
        ("green", 9),
    ):
        model.learn([picture(colour, next(seeds)) for _ in range(count)], colour)
        save(model, tmp_path / "model")
        earlier.append(copy.deepcopy(model := load(tmp_path / "model")))
    assert [len(m.head_.landmarks_) for m in earlier] == [30, 60, 16, 16, 16, 16]
    model.relabel(model.ids_[:20], ["rose"] * 20).refit(gamma=4).undo()
    for expected in reversed(earlier):
        np.testing.assert_array_equal(model.undo().head_.landmarks_, expected.head_.landmarks_)
        found, wanted = (m.predict_proba(images.paths[::5]) for m in (model, expected))
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_model_without_rows_undoes_its_last_few_changes(vit, photos, images, monkeypatch):
    monkeypatch.setattr(_snapshots, "_UNDO_STEPS_WITHOUT_ROWS", 1)
    model = ImageClassifier(vit, "duct", epochs=1)
    model.learn(photos / "day")
    before = copy.deepcopy(model)
    model.learn(photos / "night")
    assert_same_model(model.undo(), before, images.paths[:4])
    with pytest.raises(ValueError, match="keeps no rows"):
        model.undo()


def test_a_primal_without_rows_keeps_no_earlier_sums(vit, photos, day, tmp_path):
    model, sizes = ImageClassifier(vit, "primal", keep_rows=False, width=200), []
    for source, label in ((day, None), (photos / "night/red", "red")):
        model.learn(source, label)
        save(model, tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    model = load(tmp_path / "model")
    assert not model.keep_rows
    assert counts(model.rename_classes({"red": "rot"}).undo())["red"] == 16
    with pytest.raises(ValueError, match="sums of a primal"):
        model.undo()


def test_a_folder_stands_for_all_that_was_or_is_in_it(vit, day, photos, tmp_path):
    model = ImageClassifier(vit, "dual")
    model.learn(day)
    write_picture(day / "red/0.png", seed=99)
    model.learn(day)
    shutil.copy(day / "blue/0.png", day / "red/copy.png")
    assert counts(model.forget_images(day / "red")) == {"blue": 7, "green": 8}
    shutil.rmtree(day / "green")
    assert counts(model.forget_images(day / "green")) == {"blue": 7}

    model.learn(photos / "night")
    (day / "blue/1.png").unlink()
    lines = "../day/blue/1.png", "../day/red/1.png", "../day/blue", photos / "night/red"
    (file := tmp_path / "lists/list.txt").parent.mkdir()
    file.write_text("\n".join(map(str, lines)))
    with pytest.warns(UserWarning, match="no image '../day/red/1.png', so"):
        assert counts(model.forget_from(file)) == {"blue": 8, "green": 8}


def test_an_entry_counts_images_and_a_merge_of_several_is_one(vit, day, images):
    model, *others = (ImageClassifier(vit, "dual") for _ in "abc")
    model.partial_fit(images.paths[:9], images.labels[:9], sample_weight=[0.01] * 9)
    for other, rows in zip(others, (slice(5, 20), slice(30, 34)), strict=True):
        other.fit(images.paths[rows], images.labels[rows])
    model.merge(*others).rename_classes({"blue": "blue"})
    assert [entry.n_images for entry in model.history()] == [9, 15]
    assert len(model.undo().images()) == 9


def test_a_very_long_label_takes_little_memory():
    tracemalloc.start()
    warn_of_look_alikes(["x" * 20_000], ["y" * 20_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("how", ["forget", "directly", "merge"])
def test_nothing_keeps_a_forgotten_image(how, vit, day, tmp_path):
    model, secret = ImageClassifier(vit, cache_dir=tmp_path / "cache"), day / "red/0.png"
    secret = secret.rename(secret.with_name("secret.png"))
    model.learn(day)
    save(model.relabel([secret], ["blue"]), file := tmp_path / "model")
    traces = model.encoder_.transform([secret]).tobytes()[:24], b"secret.png"
    assert all(trace in file.read_bytes() for trace in traces)
    if how == "directly":
        model.head_.forget_ids([Picture(secret).digest])
    elif how == "merge":
        model.merge(copy.deepcopy(model).set_params(cache_dir=None).forget_images(secret))
    else:
        model.forget_images(secret)
    save(model, file)
    assert not any(trace in file.read_bytes() + pickle.dumps(model) for trace in traces)
    assert len(list(tmp_path.glob("cache/*/*/*"))) == (24 if how == "directly" else 23)
    with pytest.raises(ValueError, match="cannot be undone"):
        load(file).undo()


def test_two_labels_that_become_one_stay_one(vit, day):
    shutil.copy(day / "red/0.png", day / "blue/copy.png")
    model = ImageClassifier(vit)
    images = load_images(day)
    model.fit(images.paths, images.labels)
    model.relabel([day / "blue/copy.png"], ["red"]).learn(day)
    assert counts(model) == {"blue": 8, "green": 8, "red": 8}
    assert counts(model.undo().rename_classes({"blue": "red"})) == {"green": 8, "red": 16}
    digest = Picture(day / "red/0.png").digest
    model.undo().forget_images([f"{digest}~2"]).learn(day)
    assert sum(counts(model).values()) == 24
    assert sum(counts(model.forget_images([digest])).values()) == 23


def test_a_mistyped_label_is_pointed_out_and_leaves_the_vocabulary(siglip, day):
    model = ImageClassifier(f"vlm:{siglip}", classes=["teal"])
    model.learn(day)
    for slip in ("Green", "gren", "gr een"):
        with pytest.warns(UserWarning, match=f"{slip!r} looks like 'green'"):
            model.relabel([day / "red/0.png"], [slip])
    model.relabel([day / "red/0.png"], ["teal"]).relabel([day / "red/0.png"], ["red"])
    assert counts(model) == {"blue": 8, "green": 8, "red": 8, "teal": 0}


def test_merged_models_agree_on_what_is_forgotten(vit, day):
    whole = ImageClassifier(vit)
    whole.learn(day)
    less = copy.deepcopy(whole).forget_images(day / "red")
    for model in (copy.deepcopy(whole).merge(less), less.merge(whole)):
        assert (counts(model), len(model.learn(day).forgotten)) == ({"blue": 8, "green": 8}, 8)


def test_a_confirmed_label_stays_confirmed_under_another_encoder(vit, other_vit, day):
    model = ImageClassifier(vit)
    model.learn(day)
    model.confirm([day / "red/0.png"]).refit(encoder=other_vit)
    rows = model.head_.learned_rows()
    assert [row.path for row in rows if row.confirmed] == [str(day / "red/0.png")]


def test_an_overwritten_file_does_not_block_another_encoder(vit, other_vit, day):
    model = ImageClassifier(vit)
    model.learn(day)
    write_picture(day / "red/0.png", seed=99)
    with pytest.raises(ValueError, match="forget --missing"):
        model.refit(encoder=other_vit)
    model.learn(day)
    assert counts(model.forget_missing().refit(encoder=other_vit)) == {
        "blue": 8,
        "green": 8,
        "red": 8,
    }


def test_refit_keeps_fusions_settings_and_the_tuning(siglip, hub_clip, day):
    model = ImageClassifier(f"vlm:{siglip}")
    model.learn(day, batch="monday")
    model.refit(logit_scale=50).refit(method="primal").refit(encoder=f"vlm:{hub_clip}")
    assert (model.head_.logit_scale, model.head_.adapter_weight) == (50, "auto")
    assert repr(model.head_.estimator) == "RAILPrimalCV(keep_rows=True)"
    assert {image["batch"] for image in model.images()} == {"monday"}


def test_history_and_lists_on_the_command_line(vit, day, photos, tmp_path, capsys):
    def skcl(command, *arguments):
        capsys.readouterr()
        assert main([command, str(tmp_path / "model"), *map(str, arguments)]) == 0
        return capsys.readouterr()

    skcl("learn", day, "--encoder", vit, "--batch", "monday")
    skcl("learn", photos / "night", "--batch", "tuesday")
    assert "the batch 'tuesday'" in skcl("undo", "--dry-run").out
    assert "Forgot 24 images" in skcl("forget", "--batch", "tuesday").out
    (tmp_path / "list.txt").write_text(f'day/red/0.png\r\n\r\n"{day / "red/1.png"}"\r\n')
    assert "Forgot 2 images" in skcl("forget", "--from", tmp_path / "list.txt").out
    (tmp_path / "list.csv").write_text(skcl("list", "--label", "green").out)
    assert "Forgot 8 images" in skcl("forget", "--from", tmp_path / "list.csv").out
    (tmp_path / "fix.csv").write_text("path,label\nday/red/0.png,blue\nday/red/2.png,blue\n")
    said = skcl("relabel", "--from", tmp_path / "fix.csv")
    assert ("Relabelled 1 image" in said.out, "red/0.png" in said.err) == (True, True)
    entries = json.loads(skcl("history", "--json").out)
    assert list(entries[0])[:5] == ["action", "batch", "time", "n_images", "accuracy_before"]
    assert [entry["n_images"] for entry in entries] == [24, 24, 24, 2, 8, 1]
    cells = skcl("history").out.splitlines()[2].split()
    assert [*cells[2:5], cells[-1]] == ["learn", "24", "100.0", "tuesday"]
