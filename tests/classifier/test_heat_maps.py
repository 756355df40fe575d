"""Heat maps of a classifier."""

import csv
import io
import json
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from sklearn.preprocessing import Normalizer

from skcl import ImageClassifier, RAILDual, save
from skcl._training import blocks_of
from skcl.embedding import Tracer, ViTEmbedder, encoder_of, make_embedder
from skcl.inspection import heat_maps
from skcl.pipeline import make_pipeline
from skcl.plotting import HeatMapDisplay
from tests.helpers import COLOURS, assert_usable, save_tiny, write_parts

STAGES = {"hidden_sizes": [8, 8, 8, 16], "depths": [1] * 4}
OTHER_FAMILIES = {
    "ResNet": STAGES | {"embedding_size": 8},
    "ConvNext": STAGES,
    "Swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4},
}


def build(family, folder, side=128):
    config = getattr(tf, f"{family}Config")(**OTHER_FAMILIES[family], image_size=side)
    return save_tiny(getattr(tf, f"{family}Model")(config), folder, side)


def learned_on(parts, encoder, **options):
    paths = [*parts["train/good"], *parts["train/red"]]
    return ImageClassifier(encoder, **options).fit(paths, [path.parent.name for path in paths])


@pytest.fixture(scope="module")
def classifier(parts, fine_vit):
    return learned_on(parts, fine_vit)


@pytest.fixture(scope="module")
def cropping_vit(fine_vit, tmp_path_factory):
    folder = shutil.copytree(fine_vit, tmp_path_factory.mktemp("crop") / "vit")
    tf.BitImageProcessor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(folder)
    return str(folder)


def share_on_the_spot(model, centres, **options):
    answers = model.answer(list(centres), heat_maps=True, **options)
    spots = np.array([[one["hottest"]["x"], one["hottest"]["y"]] for one in answers])
    return np.mean((np.abs(spots - list(centres.values())) <= (14, 7)).all(axis=1))


def test_the_hottest_spot_is_the_defect_and_a_good_part_is_cold(classifier, parts):
    defective, good = parts["new/red"], list(parts["new/good"])[:8]
    assert share_on_the_spot(classifier, defective) == 1
    least_on_a_defect = heat_maps(classifier, list(defective)).max(axis=(1, 2)).min()
    assert least_on_a_defect > 1
    assert heat_maps(classifier, good, "red").max() < 0.3
    assert np.median(heat_maps(classifier, good).max(axis=(1, 2))) < 0.6


def test_asking_where_changes_no_answer(classifier, parts):
    paths = [*parts["new/red"], *parts["new/blue"], *list(parts["new/good"])[:5]]
    options = {"top_k": 2, "explain": 1, "unknown": 0.05}
    with torch.inference_mode():
        answers = classifier.answer(paths, heat_maps=True, **options)
    for ours, plain in zip(answers, classifier.answer(paths, **options), strict=True):
        assert (ours["label"], ours["nearest"][0]["id"]) == (
            plain["label"],
            plain["nearest"][0]["id"],
        )
        assert ours["top"][0]["confidence"] == pytest.approx(
            plain["top"][0]["confidence"], abs=1e-4
        )
    np.testing.assert_allclose(
        answers.heat_maps[9], heat_maps(classifier, paths[9:10])[0], atol=1e-3
    )


def test_covering_the_hottest_cells_lowers_the_score_most(classifier, parts):
    paths, grain = list(parts["new/red"]), Image.open(next(iter(parts["new/good"])))
    scores = []
    for shift in (0, 24):
        images = []
        for path, heat in zip(paths, heat_maps(classifier, paths), strict=True):
            cells = np.roll(heat > np.quantile(heat, 0.9), (shift, shift), axis=(0, 1))
            images.append(
                Image.composite(grain, Image.open(path), Image.fromarray(cells).resize(grain.size))
            )
        scores.append(classifier.predict_proba(images)[:, 1])
    assert (scores[0] < scores[1] - 0.2).all()


@pytest.mark.parametrize("kind", ["layers", "pair", "adapted", "clip", "siglip"])
def test_every_column_of_the_features_leads_back_to_some_tokens(kind, request, fine_vit, vit):
    if kind == "adapted":
        embedder = request.getfixturevalue("adapted").encoder_
    else:
        name = {"layers": fine_vit, "pair": f"{vit}+{fine_vit}"}.get(kind)
        name = name or {"clip": "clip:", "siglip": "vlm:"}[kind] + request.getfixturevalue(kind)
        embedder = make_embedder(name, layers="auto")
    encoder = encoder_of(embedder)
    tracer, ends = Tracer(encoder, encoder.network), np.cumsum(encoder.parts)
    for start, end in zip([0, *ends], ends, strict=False):
        with tracer.tracing(encoder.probe_pixels) as trace:
            np.testing.assert_allclose(trace.features.detach(), encoder.probes, atol=1e-5)
            influences = trace.influences(trace.features[:, start:end:3].sum(dim=1))
        assert max(np.abs(grid).max() for grid, _ in influences) > 1e-4


@pytest.mark.parametrize("family", OTHER_FAMILIES)
def test_other_families(family, parts, tmp_path):
    assert share_on_the_spot(learned_on(parts, build(family, tmp_path)), parts["new/red"]) >= 0.75


def test_a_class_tokens_influence_is_what_a_small_step_towards_the_mean_loses(fine_vit):
    encoder, network = encoder_of(ViTEmbedder(fine_vit)), tf.AutoModel.from_pretrained(fine_vit)
    pixels, step = encoder.probe_pixels[:1], 1e-4
    with Tracer(encoder, encoder.network).tracing(pixels) as trace:
        [(influence, _)] = trace.influences(trace.features[:, 0])

    def score(moved_patch):
        def move(block, inputs):
            tokens = inputs[0].clone()
            tokens[0, 1 + moved_patch] -= step * (
                tokens[0, 1 + moved_patch] - tokens[0, 1:].mean(0)
            )
            return tokens, *inputs[1:]

        with blocks_of(network)[3].register_forward_pre_hook(move), torch.no_grad():
            return network(pixels.double()).last_hidden_state[0, 0, 0].item()

    plain = network.double()(pixels.double()).last_hidden_state[0, 0, 0].item()
    expected = [(plain - score(patch)) / step for patch in range(64)]
    np.testing.assert_allclose(influence.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "primal", "width": 200, "keep_rows": False},
        {"method": "duct", "epochs": 2},
        {"method": "duct", "epochs": 2, "trainable_blocks": "all"},
        {"ordered": ["good", "red"]},
    ],
    ids=str,
)
def test_other_methods(options, parts, tmp_path):
    model = learned_on(parts, build("ResNet", tmp_path, side=256), **options)
    assert share_on_the_spot(model, parts["new/red"], heat_label="red") >= 0.75


def test_a_class_that_has_only_a_name(clip, parts):
    model = ImageClassifier(f"clip:{clip}", classes=["good", "red"])
    maps = [heat_maps(model, list(parts["new/red"]), label) for label in ("good", "red")]
    assert not np.allclose(*maps)
    assert np.minimum(*maps).max() < 1e-6  # what speaks for one of two speaks against the other


def test_each_tag_has_its_own_place(parts, fine_vit):
    tags = {path: [] for path in parts["train/good"]} | {
        path: ["red"] for path in parts["train/red"]
    }
    tags |= {path: ["blue"] for path in parts["new/blue"]}
    model = ImageClassifier(fine_vit, multilabel=True).fit(list(tags), list(tags.values()))
    both = Image.open(next(iter(parts["new/good"])))
    both.paste(COLOURS["red"], (0, 0, 24, 12))
    both.paste(COLOURS["blue"], (72, 36, 96, 48))
    spots = [
        model.answer([both], heat_maps=True, heat_label=t)[0]["hottest"] for t in ("red", "blue")
    ]
    assert [(spot["x"] < 24, spot["y"] >= 36) for spot in spots] == [(True, False), (False, True)]
    assert share_on_the_spot(model, parts["new/red"]) == 1


def test_what_a_crop_hid_is_marked(parts, cropping_vit, fine_vit):
    model = learned_on(parts, cropping_vit, resize="published")
    image = Image.open(next(iter(parts["new/good"])))
    image.paste(COLOURS["red"], (54, 6, 72, 18))
    answers = model.answer([image], heat_maps=True, heat_label="red")
    is_seen = ~np.isnan(answers.heat_maps[0])
    assert (is_seen == ((np.arange(48) >= 12) & (np.arange(48) < 36))).all()
    assert 54 <= answers[0]["hottest"]["x"] < 72
    assert 6 <= answers[0]["hottest"]["y"] < 18
    pair = learned_on(parts, f"{cropping_vit}+{fine_vit}", resize="published")
    assert not np.isnan(heat_maps(pair, [image, image.resize((3000, 30))])).any()


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_large_photo_that_its_camera_turned_is_measured_as_it_is_shown(
    kind, classifier, tmp_path, monkeypatch
):
    for module in ("_rgb", "_formats"):
        monkeypatch.setattr(f"skcl._images.{module}.LARGE", 10_000)
    [(path, (x, y))] = write_parts(tmp_path, 1, "red", size=(400, 200)).items()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).rotate(90, expand=True).save(path, kind, exif=exif)
    spot = classifier.answer([path], heat_maps=True)[0]["hottest"]
    assert abs(spot["x"] - x) <= 56
    assert abs(spot["y"] - y) <= 28


def test_refusals(classifier, parts, fine_vit):
    paths = list(parts["new/red"])
    with pytest.raises(ValueError, match=r"no label 'crack'\. It has 'good'"):
        heat_maps(classifier, paths, "crack")
    with pytest.raises(ValueError, match="needs heat_maps"):
        classifier.answer(paths, heat_label="red")
    pipeline = make_pipeline(ViTEmbedder(fine_vit), Normalizer(), RAILDual()).fit(paths, [0, 1] * 4)
    with pytest.raises(ValueError, match="with no other step"):
        heat_maps(pipeline, paths)
    with pytest.raises(ValueError, match="refit --method auto"):
        heat_maps(ImageClassifier(fine_vit, "dual").fit(paths, ["red"] * 8), paths)


def test_the_command_and_its_page(skcl, classifier, model, parts, tmp_path, visit):
    save(classifier, model)
    path, page = next(iter(parts["new/red"])), tmp_path / "why.html"
    expected = classifier.answer([path], heat_maps=True)[0]["hottest"]
    [answer] = json.loads(skcl("predict", model, path, "--heat-maps", "--json"))
    assert answer["hottest"] == expected | {"heat": pytest.approx(expected["heat"], rel=1e-3)}
    table = skcl("predict", model, path.parent, "--heat-maps", "red", "--html", page)
    assert int(next(csv.DictReader(io.StringIO(table)))["x"]) == expected["x"]
    shown = visit(page)
    assert shown.get_by_alt_text("Heat map of red").count() == 8
    assert_usable(shown)
    skcl("predict", model, path, "--heat-maps", "rde", fails="no label 'rde'")


def test_the_display_is_red_on_the_defect(classifier, parts):
    path, (x, y) = next(iter(parts["new/red"].items()))
    display = HeatMapDisplay.from_estimator(classifier, path.parent, limit=2)
    drawn = display.ax_[0].images[0].get_array().data.astype(int)
    redness = drawn[..., 0] - drawn[..., 1]
    assert redness[y * 320 // 96, x * 320 // 96] > 100
    assert np.median(redness) < 25
    plt.close(display.figure_)
