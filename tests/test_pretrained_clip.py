"""The RAIL paper's encoder, on its pretrained weights, against open_clip itself."""

import csv
import json
import os
import shutil

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import make_embedder

CLASSES = 3  # of each of two domains, with one training image and two test images


@pytest.fixture(scope="module")
def sample(data, tmp_path_factory):
    try:
        make_embedder("clip").identity()
    except OSError as error:
        pytest.skip(f"the pretrained weights are not available: {error}")
    root = tmp_path_factory.mktemp("xtail")
    for domain in ("dtd", "eurosat"):
        for split, count in (("train", 1), ("test", 2)):
            for folder in sorted((data / "xtail_mini" / domain / split).iterdir())[:CLASSES]:
                (root / domain / split / folder.name).mkdir(parents=True)
                for path in sorted(folder.iterdir())[:count]:
                    shutil.copy(path, root / domain / split / folder.name)
    return root


@pytest.fixture(scope="module")
def reference(data, sample):
    """The images and each one's prompt, with their unit vectors as open_clip computes them."""
    images = load_images(sample)
    with (data / "xtail_mini_templates.csv").open(newline="") as file:
        templates = dict(csv.reader(file))
    pairs = zip(images.domains, images.labels, strict=True)
    prompts = [templates[domain].format(label.replace("_", " ")) for domain, label in pairs]
    texts, y = np.unique(prompts, return_inverse=True)
    model, preprocess = open_clip.create_model_from_pretrained("ViT-B-16-quickgelu", "openai")
    pixels = torch.stack([preprocess(Image.open(path)) for path in images.paths])
    with torch.no_grad():
        X = model.eval().encode_image(pixels, normalize=True)
        text = model.encode_text(open_clip.get_tokenizer("ViT-B-16")(list(texts)), normalize=True)
    return images, X.double().numpy(), y, texts.tolist(), text.double().numpy()


def evaluate(data, folder, capsys, *options):
    templates = "--templates", data / "xtail_mini_templates.csv"
    arguments = "evaluate", folder, "--protocol", "xtail", *templates, "--json", *options
    assert main(list(map(str, arguments))) == 0
    return json.loads(capsys.readouterr().out)


def test_both_towers_and_the_command(data, sample, reference, capsys, subtests):
    """One test, so that parallel runs load the weights only once. Converting is opt-in."""
    images, X, y, texts, text = reference
    found = np.stack(list(make_embedder("clip").embed_classes(texts, "{}").values()))
    assert (found * text).sum(axis=1).min() > 0.99999

    slow = ("openvino", "onnxruntime") if "SKCL_TEST_CACHE" in os.environ else ()
    for backend in ("torch", *slow):
        for precision, cosine in (("exact", 0.99999), ("fast", 0.995)):
            with subtests.test(backend=backend, precision=precision):
                embedder = make_embedder("clip", backend=backend, precision=precision)
                found = normalize(embedder.transform(images.paths[::9]))
                assert (found * X[::9]).sum(axis=1).min() > cosine

    zero_shot, expected = torch.softmax(torch.tensor(100 * X @ text.T), 1).numpy(), []
    for learned in (["dtd"], ["dtd", "eurosat"]):
        train = (images.splits == "train") & np.isin(images.domains, learned)
        ridge = KernelRidge(1e-3, kernel="rbf", gamma=0.1)
        fused = 0.2 * zero_shot + 0.8 * ridge.fit(X[train], np.eye(len(text))[y[train]]).predict(X)
        gated = ~np.isin(zero_shot.argmax(axis=1), y[train])
        right = np.where(gated[:, None], zero_shot, fused).argmax(axis=1) == y
        tests = [(images.splits == "test") & (images.domains == d) for d in ("dtd", "eurosat")]
        expected.append([right[rows].mean() for rows in tests])
    np.testing.assert_allclose(
        evaluate(data, sample, capsys, "--method", "dual")["scores"], expected
    )


@pytest.mark.skipif(
    "SKCL_TEST_CACHE" not in os.environ,
    reason="it embeds 3,616 images; name a folder to keep them in with SKCL_TEST_CACHE",
)
@pytest.mark.usefixtures("sample")
def test_the_figures_on_all_the_images(data, capsys):
    options = data, data / "xtail_mini", capsys, "--cache-dir", os.environ["SKCL_TEST_CACHE"]
    plain, auto = (
        100 * np.array([result[name] for name in ("transfer", "average", "last")])
        for result in (evaluate(*options, "--method", "dual"), evaluate(*options))
    )
    assert plain == pytest.approx([56.01, 73.68, 88.17], abs=0.1)
    assert (auto - plain >= [2, 2.5, 3]).all()
