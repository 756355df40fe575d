"""A model of tags, through each command and in Python."""

import csv
import io
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import average_precision_score, f1_score, precision_score
from sklearn.model_selection import cross_val_score

from skcl import ImageClassifier, RAILMultiLabel, load, save
from skcl.classifier import _adapting, rows_of
from skcl.inspection import leave_one_out
from skcl.model_selection import evaluate_tags
from tests.helpers import MARKUP, ROOT, assert_usable, write_tag_list, write_tagged


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    root = tmp_path_factory.mktemp("tagged")
    return [write_tagged(root / f"week{n}", size, n) for n, size in enumerate((48, 24, 64))]


@pytest.fixture(scope="module")
def first_model(weeks, vit, tmp_path_factory):
    model = ImageClassifier(vit, multilabel=True)
    model.learn(list(weeks[0]), list(weeks[0].values()), batch="first")
    save(model, path := tmp_path_factory.mktemp("model") / "model.skcl")
    return path


@pytest.fixture
def learned(first_model, model):
    return shutil.copy(first_model, model)


@pytest.fixture
def unseen(weeks, tmp_path):
    return write_tag_list(tmp_path / "unseen.csv", weeks[2])


def labels_in(model):
    return {Path(image["path"]): image["label"] for image in load(model).images()}


def as_labels(tags):
    return {path: ";".join(some) or "none" for path, some in tags.items()}


def as_frame(tags, names=("blue", "green", "red")):
    return pd.DataFrame([{name: int(name in some) for name in names} for some in tags.values()])


def assert_equals_one_fit(path, images):
    model = load(path)
    rows, head = model.images(), model.head_
    fixed = {"alphas": [head.alpha_], "gammas": [head.gamma_], "part_weights": head.part_weights_}
    embed = model.encoder_.transform
    fresh = clone(head).set_params(**fixed)
    fresh.fit(embed([row["path"] for row in rows]), [row["label"] for row in rows])
    expected = pd.DataFrame(fresh.decision_function(embed(images)), columns=fresh.classes_)
    np.testing.assert_allclose(model.decision_function(images), expected[model.classes_], atol=2e-3)


def test_every_kind_of_source_gives_the_same_model(skcl, model, weeks, vit, tmp_path, learned):
    tags = weeks[0]
    as_frame(tags).assign(path=list(tags)).to_csv(tmp_path / "columns.csv", index=False)
    pairs = [(path, tag) for path, some in tags.items() for tag in some or ["none"]]
    pd.DataFrame(pairs, columns=["path", "label"]).to_csv(tmp_path / "rows.csv", index=False)
    for path, tag in pairs:
        (tmp_path / "folders" / tag).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "folders" / tag)

    expected = load(learned).predict_proba(list(weeks[1]))
    for source in ("columns.csv", "rows.csv", "folders"):
        new = tmp_path / f"{source}.skcl"
        skcl("learn", new, tmp_path / source, "--multilabel", "--encoder", vit)
        assert "Learned 48 new images" in skcl.out
        np.testing.assert_allclose(load(new).predict_proba(list(weeks[1])), expected, atol=1e-3)
        before = new.read_bytes()
        assert "Learned 0 new images and passed over 48" in skcl("learn", new, tmp_path / source)
        assert new.read_bytes() == before
    assert "48 images in 3 classes" in skcl("learn", new, tmp_path / "rows.csv", "--dry-run")


def test_a_late_tag_is_unknown_for_earlier_images_until_a_source_says(
    skcl, model, weeks, vit, tmp_path
):
    first, second, _ = weeks
    table = write_tag_list(tmp_path / "all.csv", first, without=["blue"])
    skcl("learn", model, table, "--multilabel", "--encoder", vit)
    earlier = labels_in(model)
    table.write_text(
        table.read_text() + write_tag_list(tmp_path / "x.csv", second).read_text()[10:]
    )
    skcl("learn", model, table)
    assert "New tags: 'blue'" in skcl.out
    assert "Unknown among these images: 'blue' for 48" in skcl.out
    assert "corrected" not in skcl.out
    unknown = {path: f"{label};blue?".removeprefix("none;") for path, label in earlier.items()}
    assert labels_in(model) == unknown | as_labels(second)
    assert_equals_one_fit(model, list(weeks[2]))

    # A column says so for its own tag, and nothing of the others.
    some = dict(list(first.items())[:20])
    as_frame(some, ["blue"]).assign(path=list(some)).to_csv(tmp_path / "blue.csv", index=False)
    skcl("learn", model, tmp_path / "blue.csv")
    assert labels_in(model) == unknown | as_labels(some | second)
    skcl("learn", model, table)
    assert labels_in(model) == unknown | as_labels(some | second)

    skcl("learn", model, write_tag_list(table, first | second), "--relearn")
    assert labels_in(model) == as_labels(first | second)
    assert_equals_one_fit(model, list(weeks[2]))
    for _ in range(3):
        skcl("undo", model)
    assert labels_in(model) == earlier
    assert_equals_one_fit(model, list(weeks[2]))


def test_a_correction_lasts_until_the_source_changes_that_tag(skcl, learned, weeks, tmp_path):
    tags, path = dict(weeks[0]), list(weeks[0])[1]
    table = write_tag_list(tmp_path / "all.csv", tags)
    skcl("relabel", learned, path, "--to", " red; green ")
    assert "Kept the corrected label of 1 image" in skcl("learn", learned, table)
    assert labels_in(learned)[path] == "green;red"
    skcl("learn", learned, write_tag_list(table, tags | {path: ["blue"]}))
    assert labels_in(learned)[path] == "blue;green"
    assert_equals_one_fit(learned, list(weeks[2]))


def test_a_table_of_columns_changes_only_the_cells_that_it_changes(skcl, learned, weeks, tmp_path):
    path = list(weeks[0])[1]

    def after_learning(red, green):
        (tmp_path / "columns.csv").write_text(f"path,red,green,blue\n{path},{red},{green},0\n")
        skcl("learn", learned, tmp_path / "columns.csv")
        return labels_in(learned)[path]

    skcl("relabel", learned, path, "--to", "none")
    assert after_learning(1, 0) == "none"
    skcl("relabel", learned, path, "--to", "red?;green?")
    assert after_learning(1, 0) == "green?;red?"
    assert after_learning(0, 1) == "green"
    assert after_learning("?", 1) == "green;red?"
    assert after_learning(1, "?") == "red;green?"


def test_a_list_takes_away_no_tag_that_it_never_names(skcl, learned, weeks, tmp_path):
    path = list(weeks[0])[1]
    for source in (
        write_tag_list(tmp_path / "hail.csv", {path: ["hail"]}),
        write_tag_list(tmp_path / "all.csv", weeks[0]),
    ):
        assert "corrected" not in skcl("learn", learned, source)
        assert labels_in(learned)[path] == "hail;red"


def test_relabel_reads_lists_as_learn_does(skcl, learned, weeks, tmp_path):
    paths, table = list(weeks[0])[1:4], tmp_path / "fixes.csv"
    for text in ("red, green", "red|green", "green red"):
        skcl("relabel", learned, paths[0], "--to", text)
        assert labels_in(learned)[paths[0]] == "green;red"
    pd.DataFrame({"path": paths, "tags": ['["red", "blue"]', "", "?"]}).to_csv(table, index=False)
    skcl("relabel", learned, "--from", table)
    assert [labels_in(learned)[path] for path in paths] == ["blue;red", "none", "green;red"]
    assert len(json.loads(skcl("list", learned, "--label", "none", "--json"))) == 7

    table.write_text(f"path,red,green\n{paths[0]},0,1\n")
    for options in ([], ["--label-column", "red"]):
        skcl("relabel", learned, "--from", table, *options, fails="use skcl learn --relearn")


def test_a_late_tag_is_unknown_in_the_holdout(skcl, model, weeks, vit, tmp_path):
    first, holdout = (write_tag_list(tmp_path / f"{n}.csv", weeks[n], ["blue"]) for n in (0, 2))
    skcl("learn", model, first, "--multilabel", "--encoder", vit)
    skcl("calibrate", model, holdout, "--max-error", 0.3)
    skcl("learn", model, write_tag_list(tmp_path / "second.csv", weeks[1]))
    assert "needs a holdout that says which images have 'blue'" in skcl.err
    assert load(model).calibration_.accuracy > 0.9


def test_a_model_that_has_forgotten_all_is_tuned_again(skcl, learned):
    skcl("forget", learned, "--batch", "first")
    assert load(learned).head_.part_weights is None


def test_a_copy_under_another_tag_adds_that_tag(skcl, learned, weeks, tmp_path):
    path = list(weeks[0])[1]
    skcl("learn", learned, shutil.copy(path, tmp_path), "--label", "hail")
    assert "Never given, until it has learned images with and without each: 'hail'" in skcl.out
    assert labels_in(learned)[path] == "hail;red"
    assert "not learned" in skcl("info", learned)
    skcl("learn", learned, write_tag_list(tmp_path / "all.csv", weeks[0]))
    assert labels_in(learned)[path] == "hail;red"


def test_renaming_forgetting_merging_and_refitting(skcl, learned, weeks, vit, other_vit, tmp_path):
    skcl("rename", learned, "red", "rust")
    skcl("learn", learned, write_tag_list(tmp_path / "second.csv", weeks[1]), "--batch", "second")
    assert "Took 'red' as 'rust'" in skcl.out
    assert len(json.loads(skcl("list", learned, "--label", "rust", "--json"))) == 36
    assert "Its images stay" in skcl("forget", learned, "--label", "green")
    assert set(labels_in(learned).values()) == {"none", "blue", "rust", "blue;rust"}
    skcl("undo", learned)
    skcl("forget", learned, "--batch", "second")
    skcl("forget", learned, "--image", next(iter(weeks[0])))
    assert len(labels_in(learned)) == 47

    table = write_tag_list(tmp_path / "second.csv", weeks[1], without=["blue"])
    skcl("learn", tmp_path / "other.skcl", table, "--multilabel", "--encoder", vit)
    skcl("merge", learned, tmp_path / "other.skcl")
    assert labels_in(learned)[list(weeks[1])[5]] == "rust;blue?"
    assert_equals_one_fit(learned, list(weeks[2]))

    before = labels_in(learned)
    skcl("refit", learned, "--encoder", other_vit, "--alpha", 0.5)
    assert (labels_in(learned), load(learned).head_.alpha_) == (before, 0.5)
    assert load(learned).classes_.tolist() == ["blue", "green", "rust"]
    assert_equals_one_fit(learned, list(weeks[2]))
    skcl("refit", learned, "--method", "auto")
    skcl("refit", learned, "--method", "primal", fails="A model of tags has the method auto")


def test_answers_have_each_tags_probability_and_threshold(skcl, learned, weeks, tmp_path, visit):
    folder = next(iter(weeks[2])).parent
    skcl("rename", learned, "red", "=1+1")
    answers = json.loads(skcl("predict", learned, folder, "--json", "--explain", 1))
    expected = {
        str(p): sorted(t.replace("red", "=1+1") for t in some) for p, some in weeks[2].items()
    }
    assert np.mean([sorted(one["labels"]) == expected[one["path"]] for one in answers]) > 0.9
    for one in answers:
        given = [tag for tag, p in one["probabilities"].items() if p >= one["thresholds"][tag]]
        assert one["labels"] == given

    skcl("predict", learned, folder, "--html", tmp_path / "page.html", "--unknown", 0.05)
    rows = list(csv.DictReader(io.StringIO(skcl.out)))
    assert "'=1+1" in {row["labels"] for row in rows}
    assert [float(row["probability_blue"]) for row in rows] == pytest.approx(
        [one["probabilities"]["blue"] for one in answers], abs=1e-4
    )
    (tmp_path / "guesses.csv").write_text(skcl.out)
    skcl("learn", learned, tmp_path / "guesses.csv", fails="a model's own guesses")
    assert visit(tmp_path / "page.html").get_by_text("No tag").count() > 0


def test_score_agrees_with_scikit_learn(skcl, learned, weeks, tmp_path, visit, monkeypatch):
    monkeypatch.setattr("skcl.classifier._scoring.near_copies", lambda *_: False)  # all are plain
    tags = dict(weeks[2])
    tags |= {path: ["blue", "red"] for path in list(tags)[:10]}  # so that there are mistakes
    table, truth = write_tag_list(tmp_path / "test.csv", tags), as_frame(tags)
    model = load(learned)
    answers, probabilities = model.predict(list(tags)), model.predict_proba(list(tags))
    shutil.copy(learned, tmp_path / "old.skcl")
    skcl("rename", learned, "green", MARKUP.replace(";", ""))
    options = "--against", tmp_path / "old.skcl", "--html", tmp_path / "page.html"
    facts = json.loads(skcl("score", learned, table, "--json", *options))
    assert facts["accuracy"] == facts["accuracy_before"] == (answers == truth).all(axis=1).mean()
    assert facts["accuracy"] == model.score(table) == model.score(list(tags), truth)
    assert facts["macro_f1"] == pytest.approx(f1_score(truth, answers, average="macro"))
    expected = average_precision_score(truth, probabilities)
    assert facts["mean_average_precision"] == pytest.approx(expected)
    [blue] = [entry for entry in facts["classes"] if entry["label"] == "blue"]
    assert blue["precision"] == precision_score(truth["blue"], answers[:, 0])
    page = visit(tmp_path / "page.html")
    assert page.get_by_role("heading", name=f"Missed ({blue['n_missed']})").count() > 0
    assert_usable(page)

    assert "Tags, worst first" in skcl("score", learned, "--against", tmp_path / "old.skcl")
    assert leave_one_out(model).macro_f1 > 0.9


def test_the_audit_finds_wrong_cells_and_its_table_mends_them(skcl, learned, weeks, tmp_path):
    paths = list(weeks[0])
    skcl("relabel", learned, paths[3], "--to", "red")
    skcl("relabel", learned, paths[8], "--to", "blue")
    (tmp_path / "audit.csv").write_text(skcl("audit", learned))
    skcl("relabel", learned, "--from", tmp_path / "audit.csv")
    assert labels_in(learned) == as_labels(weeks[0])


def test_a_suggestion_that_is_left_as_it_is_is_not_learned(skcl, learned, weeks, tmp_path):
    table = skcl("suggest", learned, next(iter(weeks[1])).parent, "-n", 5)
    (tmp_path / "todo.csv").write_text(
        table.replace(",?,", ",,", 1).replace(",?,", ",red;blue,", 1)
    )
    assert "Learned 2 new images" in skcl("learn", learned, tmp_path / "todo.csv")
    assert list(labels_in(learned).values())[-2:] == ["none", "blue;red"]


def test_a_limit_holds_in_the_exported_graph_and_follows_the_model(
    skcl, learned, weeks, tmp_path, visit
):
    tags = weeks[2] | {path: ["red"] for path in list(weeks[2])[:48:8]}  # which have no red
    holdout, paths = write_tag_list(tmp_path / "holdout.csv", tags), list(weeks[1])
    plain = load(learned).predict(paths)
    skcl("calibrate", learned, holdout, "--max-miss", "red=0.01", fails="at least 230 images")
    skcl("calibrate", learned, holdout, "--max-miss", "red=0.1", "--max-error", 0.3)
    assert "at most 10% of 'red' is missed" in skcl.out
    model = load(learned)
    answers = model.predict(paths)
    assert (answers[:, :2] == plain[:, :2]).all()
    assert answers[:, 2].sum() > plain[:, 2].sum()

    skcl("export", learned, tmp_path / "m.onnx", "--with-features", "--no-familiarity")
    program = runpy.run_path(str(ROOT / "examples/exported.py"))["Classifier"](tmp_path / "m.onnx")
    for path, expected in zip(paths, model.answer(paths), strict=True):
        answer = program.answer(Image.open(path))
        assert (answer["labels"], answer["sure"]) == (expected["labels"], expected["sure"])

    skcl("rename", learned, "red", "rust")
    skcl("learn", learned, write_tag_list(tmp_path / "second.csv", weeks[1]))
    assert "With 90% confidence, at most 10% of 'rust' is missed" in skcl.err
    skcl("score", learned, "--html", tmp_path / "page.html")
    assert visit(tmp_path / "page.html").locator("svg").count() == 1


def test_adapting_trains_on_the_known_cells(vit, weeks, model, monkeypatch):
    monkeypatch.setattr(_adapting._Checks, "are_better_than", lambda *_: True)
    monkeypatch.setattr("skcl.rail._parts._ADAPTED_RATIOS", (0.1,))
    tags, classifier = weeks[0] | weeks[2], ImageClassifier(vit, multilabel=True)
    cells = as_frame(tags).astype(float)
    cells.loc[:20, "red"], cells.loc[::9, "blue"] = np.nan, 1
    report = classifier.fit(list(tags), cells).adapt()
    assert report.kept
    assert len(leave_one_out(classifier).ids) == report.n_checked == 112 - report.n_trained
    assert classifier.score(list(weeks[1]), as_frame(weeks[1])) > 0.8
    save(classifier, model)
    assert_equals_one_fit(model, list(weeks[1]))
    trained = next(row.path for row in rows_of(classifier) if row.trained_encoder)
    assert classifier.forget_images([trained]).report_.removed_adapted_part


def test_arrays_and_cross_validation(vit, weeks):
    paths, cells = list(weeks[0]), as_frame(weeks[0]).to_numpy()
    model = ImageClassifier(vit, multilabel=True)
    assert cross_val_score(model, paths, cells, scoring="f1_macro", cv=2).min() > 0.8
    model.learn(paths, cells)
    assert model.classes_.tolist() == [0, 1, 2]
    model.relabel(paths[:1], pd.DataFrame({2: [1], 3: [0]}))
    assert [image["label"] for image in model.images()[:3]] == ["2", "2;3?", "1;3?"]


def test_evaluate_lets_tags_arrive_in_turn(skcl, weeks, vit, tmp_path):
    tags = weeks[0] | weeks[1]
    table = write_tag_list(tmp_path / "all.csv", tags)
    options = "--multilabel", "--encoder", vit, "--order", "red,blue,green", "--steps", 2
    result = json.loads(skcl("evaluate", table, *options, "--json"))
    assert result["domains"] == ["red;blue", "green"]
    assert result["scores"][0][1] is None
    assert result["last"] > 0.9

    random = np.random.default_rng(0)
    X, is_tested = random.normal(size=(90, 5)), np.arange(90) >= 60
    cells = (X[:, :2] + random.normal(size=(90, 2)) > 0).astype(int)
    ours = evaluate_tags(RAILMultiLabel(), X, cells, test_mask=is_tested, n_steps=1, scoring="f1")
    answers = RAILMultiLabel().fit(X[:60], cells[:60]).predict(X[60:])
    assert ours.last == pytest.approx(f1_score(cells[60:], answers, average="macro"))


def test_tags_and_classes_do_not_mix(skcl, learned, weeks, photos, vit, tmp_path, unseen):
    classes = tmp_path / "classes.skcl"
    skcl("learn", classes, unseen, "--encoder", vit, fails="--multilabel")
    skcl("learn", classes, unseen, "--multilabel", "--method", "dual", fails="is for --method auto")
    skcl("learn", classes, photos / "day", "--encoder", vit)
    skcl("learn", classes, unseen, "--multilabel", fails="has no tags")
    skcl("merge", learned, classes, fails="cannot be merged")
    skcl("score", learned, "--against", classes, fails="cannot be compared")
