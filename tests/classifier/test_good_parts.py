"""Finding defects from good parts alone."""

import csv
import io
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from skcl import ImageClassifier, load, save
from skcl.classifier._classifier import state_of
from skcl.inspection import familiarity, heat_maps, suggest
from tests.classifier.test_heat_maps import share_on_the_spot
from tests.helpers import ROOT


@pytest.fixture
def line(parts, fine_vit):
    return ImageClassifier(fine_vit).fit(list(parts["train/good"]), ["good"] * 40)


@pytest.fixture
def new(parts):
    return [*list(parts["new/good"])[:12], *list(parts["new/blue"])[:4]]


def patches_of(model):
    return {digest: part.value for digest, part in state_of(model).patches.of_image.items()}


def assert_same(model, expected, images):
    assert patches_of(model).keys() == patches_of(expected).keys()
    np.testing.assert_allclose(familiarity(model, images), familiarity(expected, images), atol=2e-3)


def test_familiarity_is_ranked_as_the_method_says(line, parts, fine_vit):
    def described(paths):
        inputs = tf.AutoImageProcessor.from_pretrained(fine_vit)
        pixels = inputs([Image.open(path) for path in paths], return_tensors="pt")
        with torch.no_grad():
            output = tf.AutoModel.from_pretrained(fine_vit)(**pixels, output_hidden_states=True)
        layers = [torch.layer_norm(output.hidden_states[at][:, 1:], [16]) for at in (1, 2, 3)]
        varied = []
        for patches in torch.cat(layers, dim=2).numpy():
            chosen = [cdist(patches, patches.mean(axis=0, keepdims=True)).argmax()]
            while len(chosen) < 32:
                chosen.append(cdist(patches, patches[chosen]).min(axis=1).argmax())
            varied.append(patches[chosen])
        final = output.last_hidden_state[:, 0].numpy()
        return np.array(varied), final / np.linalg.norm(final, axis=1, keepdims=True)

    def signs(patches, final, known):
        nearest = cdist(patches, np.vstack(good_patches[known])).min(axis=1)
        return np.sort(nearest)[-3:].mean(), cdist([final], good_finals[known]).min()

    good_patches, good_finals = described(parts["train/good"])
    left_out = np.array(
        [signs(good_patches[i], good_finals[i], np.arange(40) != i) for i in range(40)]
    )
    of_new = np.array(
        [signs(*one, slice(None)) for one in zip(*described(parts["new/good"]), strict=True)]
    )
    known, sums = ((one / left_out.std(axis=0)) @ [1, 0.5] for one in (left_out, of_new))
    ours = familiarity(line, list(parts["new/good"]))
    assert spearmanr(ours, -sums).statistic > 0.995  # the model keeps patches in float16
    np.testing.assert_allclose(ours, (known > sums[:, None]).mean(axis=1), atol=0.05)


def test_defects_fail_and_are_shown_and_good_parts_pass(line, parts):
    assert all(one["label"] is None for one in line.answer(list(parts["new/red"]), unknown=0.05))
    answers = line.answer(list(parts["new/good"]), unknown=0.05, heat_maps=True)
    assert np.mean([one["label"] == "good" for one in answers]) > 0.85
    expected = familiarity(line, list(parts["new/good"]))
    np.testing.assert_allclose([one["familiarity"] for one in answers], expected, atol=1e-3)
    assert np.median(answers.heat_maps.max(axis=(1, 2))) < 0.3
    assert heat_maps(line, list(parts["new/red"])).max(axis=(1, 2)).min() > 1
    assert share_on_the_spot(line, parts["new/red"]) == 1


@pytest.mark.parametrize("n_used", [10, 256])
def test_any_way_to_the_same_images_gives_the_same_model(
    n_used, parts, fine_vit, new, model, monkeypatch
):
    monkeypatch.setattr("skcl._similarity._patches.IMAGES_USED", n_used)
    monkeypatch.setattr("skcl.classifier._good_parts.IMAGES_KEPT", 2 * n_used)
    good, defect = list(parts["train/good"]), next(iter(parts["train/red"]))
    grown, other = ImageClassifier(fine_vit), ImageClassifier(fine_vit)
    for some in ([good[29].read_bytes()], good[:12], [defect], good[12:29]):
        grown.learn(some, "fine")
    grown.learn(list(parts["new/good"])[-5:], "fine")
    other.learn(good[25:], "good")
    save(grown.undo().rename_classes({"fine": "good"}).merge(other), model)
    grown = pickle.loads(pickle.dumps(load(model).forget_images([defect, *good[:5]])))

    expected = ImageClassifier(fine_vit).fit(good[5:], ["good"] * 35)
    assert len(patches_of(expected)) == min(35, 2 * n_used)
    np.testing.assert_allclose(familiarity(grown, new), familiarity(expected, new), atol=2e-3)


def test_a_forgotten_image_leaves_no_patch_in_the_file(line, model):
    row = line.images()[0]
    patch = patches_of(line)[state_of(line).rows.having("id", [row["id"]])[0].digest].tobytes()[:64]
    save(line, model)
    assert patch in Path(model).read_bytes()
    save(load(model).forget_images([row["path"]]), model)
    assert patch not in Path(model).read_bytes()
    save(load(model).refit(method="primal", width=50, keep_rows=False, buffer_size=0), model)
    assert not patches_of(load(model))


def test_groups_are_left_out_together(parts, fine_vit, tmp_path):
    """Twins that vouch for each other would make every new part look strange."""
    paths = list(parts["train/good"])[:20]
    noise = np.random.default_rng(0).integers(-2, 3, (20, 48, 96, 3))
    twins = list((np.array([Image.open(path) for path in paths]) + noise).astype(np.uint8))
    shares = []
    for groups in (None, [*range(20)] * 2):
        model = ImageClassifier(fine_vit).fit([*paths, *twins], ["good"] * 40, groups=groups)
        shares.append(np.mean(familiarity(model, list(parts["new/good"])) < 0.05))
    assert shares[1] < 0.2 < shares[0]


def test_it_goes_on_as_a_classifier_that_still_knows_its_good_parts(line, parts, new, other_vit):
    before = familiarity(line, new[:12])
    slip = next(iter(parts["train/red"]))
    line.learn([slip], "good")
    line.learn(list(parts["train/red"])[1:], "red")
    line.relabel([slip], ["red"])
    assert line.predict(list(parts["new/red"])).tolist() == ["red"] * 8
    np.testing.assert_allclose(familiarity(line, new[:12]), before, atol=2e-3)
    answers = line.answer([*parts["new/red"], *parts["new/blue"]], unknown=0.02, heat_maps=True)
    assert [one["label"] for one in answers[8:]] == [None] * 8
    assert sum(one["label"] == "red" for one in answers[:8]) >= 6
    assert {(*one["hottest"]["labels"],) for one in answers[:8]} == {("red",)}
    assert share_on_the_spot(line, parts["new/blue"], heat_label="good") >= 0.75
    assert line.answer(new[:1], heat_maps=True)[0]["hottest"]["labels"] == []

    line.refit(encoder=other_vit)
    fresh = ImageClassifier(other_vit).fit(list(parts["train/good"]), ["good"] * 40)
    assert_same(line.forget_classes(["red"]), fresh, new)


def test_the_good_class_stays_the_good_one(line, parts, fine_vit, new):
    good, red = list(parts["train/good"]), list(parts["train/red"])
    expected = ImageClassifier(fine_vit).fit(good[:9], ["good"] * 9)
    line.merge(ImageClassifier(fine_vit).fit(red, ["red"] * 16))
    line.relabel(good[9:], ["variant"] * 31).forget_images(good[2:9])
    line.rename_classes({"good": "fine"}).learn(good[2:9], "fine", relearn=True)
    assert patches_of(line).keys() == patches_of(expected).keys()


def test_forgetting_reads_images_again_once_the_spare_patches_are_gone(
    parts, fine_vit, new, monkeypatch
):
    monkeypatch.setattr("skcl.classifier._good_parts.IMAGES_KEPT", 20)
    good, red = list(parts["train/good"]), list(parts["train/red"])
    model = ImageClassifier(fine_vit).fit(good + red, ["good"] * 40 + ["red"] * 16)
    model.forget_classes(["red"]).forget_images(good[15:])
    assert_same(model, ImageClassifier(fine_vit).fit(good[:15], ["good"] * 15), new)


def test_answering_between_updates_changes_nothing_and_keeps_one_judge(line, parts, fine_vit, new):
    later = list(parts["new/good"])[-3:]
    for path in later:
        line.answer(new[:1])
        line.learn([path], "good")
    line.forget_images(later[:1]).answer(new[:1])
    line.learn(later[:1], "good", relearn=True)
    assert not any(
        vars(part.value.patches).get("_judges") for part in state_of(line).history.ways_back
    )
    assert_same(
        line, ImageClassifier(fine_vit).fit([*parts["train/good"], *later], ["good"] * 43), new
    )


def test_a_few_first_images_of_one_class_leave_no_trace(parts, fine_vit):
    model = ImageClassifier(fine_vit).fit(list(parts["train/good"])[:3], ["good"] * 3)
    model.learn(list(parts["train/red"]), "red")
    assert not patches_of(model)


def test_the_strangest_are_suggested_first(skcl, line, model, parts, new, tmp_path):
    assert sorted(suggest(line, [*new, new[-1]], 4)) == [12, 13, 14, 15]
    save(line, model)
    for path in new:
        shutil.copy(path, tmp_path)
    rows = list(csv.DictReader(io.StringIO(skcl("suggest", model, tmp_path, "-n", 5))))
    assert ["blue" in Path(row["path"]).name for row in rows] == [True] * 4 + [False]


def test_the_exported_graph_judges_by_patches_too(skcl, line, model, parts, new, tmp_path):
    line.learn(list(parts["train/red"]), "red")
    save(line, model)
    skcl("export", model, tmp_path / "line.onnx", "--with-features", "--familiarity")
    program = runpy.run_path(str(ROOT / "examples/exported.py"))["Classifier"](
        tmp_path / "line.onnx"
    )
    paths = [*new, *parts["new/red"]]
    ours = [program.answer(Image.open(path))["familiarity"] for path in paths]
    np.testing.assert_allclose(ours, familiarity(line, paths), atol=0.01)
