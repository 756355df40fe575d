import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from skcl import ImageClassifier, RAILDual, RAILFusion
from skcl.datasets import load_digit_domains, load_images
from skcl.embedding import CLIPEmbedder
from skcl.model_selection import SequentialDomainSplit, evaluate_sequential
from tests.helpers import python, write_picture

KEYS = [
    "domains",
    "scores",
    "transfer",
    "average",
    "last",
    "backward_transfer",
    "forgetting",
    "a_bar",
    "a_b",
]


def test_digits_from_another_folder(tmp_path):
    printed = python("-m", "skcl", "evaluate", "--plot", "matrix.png", cwd=tmp_path)
    ours, sgd = (float(line.split()[-1]) for line in printed.splitlines() if "Forgetting" in line)
    assert "SGDClassifier" in printed
    assert ours < 2 < 30 < sgd
    with Image.open(tmp_path / "matrix.png") as image:
        assert image.width > 500


@pytest.mark.parametrize("method", ["dual", "primal", "duct"])
def test_methods_on_a_folder(skcl, photos, vit, method):
    result = json.loads(skcl("evaluate", photos, "--encoder", vit, "--method", method, "--json"))
    assert list(result) == KEYS
    assert result["domains"] == ["day", "night"]
    assert result["last"] > 0.9


@pytest.mark.parametrize("shots", [None, 3])
def test_same_split_as_in_python(skcl, vit, tmp_path, shots):
    for i in range(96):  # labels that say nothing about the pictures, so the rows chosen matter
        colour = ["red", "green", "blue"][i % 3]
        write_picture(tmp_path / "abcd"[i // 24] / "xy"[i % 2] / f"{i}.png", colour, i)
    options = () if shots is None else ("--shots", shots)
    result = json.loads(skcl("evaluate", tmp_path, "--encoder", vit, "--json", *options))
    assert f"{24 if shots else 72} training and 24 test images" in skcl.err

    images, model = load_images(tmp_path), ImageClassifier(vit)
    cv = SequentialDomainSplit(n_shots=shots)
    expected = evaluate_sequential(model, images.paths, images.labels, images.domains, cv)
    np.testing.assert_allclose(result["scores"], expected.scores)


def test_fine_tuning(skcl, photos, vit):
    options = "--method", "duct", "--trainable-blocks", 1, "--epochs", 1, "--order", "night,day"
    result = json.loads(skcl("evaluate", photos, "--encoder", vit, "--json", *options))
    assert result["domains"] == ["night", "day"]
    assert result["last"] > 0.9


def test_clip_runs_with_fusion_on_the_folders_own_split(skcl, clip, tmp_path):
    for d, (domain, colour) in enumerate([("a", "red"), ("b", "green"), ("c", "blue")]):
        for i, split in enumerate(["train", "train", "test", "test", "val"]):
            write_picture(tmp_path / domain / split / colour / f"{i}.png", colour, 5 * d + i)
    options = "--encoder", f"clip:{clip}", "--method", "dual", "--json"
    result = json.loads(skcl("evaluate", tmp_path, *options))
    assert "3 validation images" in skcl.err

    images, embedder = load_images(tmp_path), CLIPEmbedder(clip)
    X, y = embedder.transform(images.paths), images.labels
    model, expected = RAILFusion(RAILDual(), embedder.embed_classes(set(y))), []
    for domain in "abc":
        train = (images.domains == domain) & (images.splits == "train")
        right = model.partial_fit(X[train], y[train]).predict(X) == y
        expected.append(right[images.splits == "test"].reshape(3, 2).mean(axis=1))
    np.testing.assert_allclose(result["scores"], expected)
    assert "zero-shot fusion" in skcl("evaluate", tmp_path, "--encoder", f"clip:{clip}")


def test_protocols(skcl, photos, clip):
    def run(protocol):
        options = "--encoder", f"clip:{clip}", "--protocol", protocol, "--shots", 2, "--json"
        return json.loads(skcl("evaluate", photos, *options))

    assert run("mtil")["forgetting"] == 0
    assert run("xtail")["scores"][0][1] == 0  # the other domain's "red" is another class
    assert [order["domains"] for order in run("dil")["orders"]] == [
        ["day", "night"],
        ["night", "day"],
    ]
    assert "A-bar" in skcl("evaluate", "--protocol", "dil", "--shots", 2)


def test_errors_are_one_message(skcl, photos, vit, tmp_path):
    skcl("evaluate", tmp_path / "nowhere", fails="nowhere")
    skcl("evaluate", photos, "--encoder", "clip:ViT-B-16", fails="clip:ARCH/PRETRAINED")
    skcl("evaluate", photos, "--encoder", f"clip:local-dir:{tmp_path}", fails="Cannot load")
    skcl("evaluate", "--device", "cuda:9", fails="not available")
    skcl("evaluate", "--epochs", 1, fails="--method duct")
    skcl("evaluate", "--plot", tmp_path / "a.doc", fails=".png")
    folder = shutil.copytree(photos, tmp_path / "photos")
    (folder / "day" / "red" / "0.png").write_bytes(b"")
    skcl("evaluate", folder, "--encoder", vit, fails="0.png")
    skcl("evaluate", folder, "--encoder", vit, "--skip-unreadable")
    assert "0.png" in skcl.err


def test_baselines_on_images_embed_each_image_once(skcl, photos, vit, decoded):
    result = json.loads(skcl("evaluate", photos, "--encoder", vit, "--baselines", "--json"))
    assert len(decoded) == 48
    assert {name: found["last"] for name, found in result["baselines"].items()} == dict.fromkeys(
        ("logistic_regression", "class_means", "nearest_neighbours"), 1
    )


def test_baseline_equals_scikit_learn(skcl):
    X, y, groups = load_digit_domains()
    *_, (train, test) = SequentialDomainSplit().split(X, y, groups)
    peer = KNeighborsClassifier(weights="distance").fit(normalize(X[train]), y[train])
    hits = peer.predict(normalize(X[test])) == y[test]
    last = np.mean([hits[groups[test] == name].mean() for name in set(groups)])
    printed = skcl("evaluate", "--method", "auto", "--baselines")
    assert re.search(rf"nearest neighbours +{100 * last:.1f} ", printed)
    assert "RAILDualCV on digits" in printed
