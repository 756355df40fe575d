"""Class names and prompts on the command line."""

import json

import numpy as np
import pytest

from skcl import RAILDual, RAILDualCV, RAILFusion, load
from skcl.datasets import load_images, read_classes
from skcl.embedding import VisionLanguageEmbedder
from tests.cli.test_model_commands import counts

DUAL = "--method", "dual"  # whose prompts are the templates alone


def assert_vocabulary(path, expected):
    found = load(path).head_.class_embeddings
    assert found.keys() == expected.keys()
    for label, vector in expected.items():
        np.testing.assert_allclose(found[label], vector, atol=1e-5)


def test_model_from_names_alone_and_then_images(skcl, model, siglip, photos, tmp_path):
    names, embedder = tmp_path / "names.csv", VisionLanguageEmbedder(siglip)
    names.write_text("label,text\nred,crimson\nred,scarlet\nsea_green,\n")
    skcl(
        "learn",
        model,
        "--classes",
        names,
        "--encoder",
        f"vlm:{siglip}",
        *DUAL,
        "--template",
        "so {}",
    )
    expected = embedder.embed_classes(
        {"red": ["crimson", "scarlet"], "sea_green": "sea green"}, "so {}"
    )
    assert_vocabulary(model, expected)
    day = load_images(photos / "day")
    zero_shot = RAILFusion(RAILDual(), expected).predict(embedder.transform(day.paths))
    predicted = json.loads(skcl("predict", model, photos / "day", "--json"))
    assert [row["label"] for row in predicted] == zero_shot.tolist()

    skcl("learn", model, "--device", "cpu", photos / "day")
    (tmp_path / "more.txt").write_text("teal, dark\n\nred\n")
    assert "zero-shot: 'teal, dark'" in skcl("learn", model, "--classes", tmp_path / "more.txt")
    assert_vocabulary(
        model, expected | embedder.embed_classes(["blue", "green", "teal, dark"], "so {}")
    )
    assert counts(skcl, model) == {"blue": 8, "green": 8, "red": 8, "sea_green": 0, "teal, dark": 0}


def test_templates_by_domain_are_remembered(skcl, model, siglip, photos, tmp_path):
    file, embed = tmp_path / "templates.csv", VisionLanguageEmbedder(siglip).embed_classes
    file.write_text('domain,template\nday,"{}, by day"\nnight,dark {}\n')
    skcl("learn", model, photos / "day", "--encoder", f"vlm:{siglip}", *DUAL, "--templates", file)
    assert_vocabulary(model, embed(["blue", "green", "red"], "{}, by day"))
    skcl("learn", model, photos / "night")
    assert_vocabulary(model, embed(["blue", "green", "red"], ["{}, by day", "dark {}"]))


@pytest.mark.parametrize("protocol", ["sequential", "xtail", "mtil"])
def test_evaluate_reports_zero_shot(skcl, siglip, photos, tmp_path, protocol):
    file, embedder = tmp_path / "templates.csv", VisionLanguageEmbedder(siglip)
    file.write_text("domain,template\nday,{} by day\nnight,dark {}\n")
    images = load_images(photos)
    lines = (
        f"{p},{y},{d},{'test' if i % 2 else 'train'}\n"
        for i, (p, y, d) in enumerate(zip(images.paths, images.labels, images.domains, strict=True))
    )
    (tmp_path / "list.csv").write_text("path,label,domain,split\n" + "".join(lines))
    command = "evaluate", tmp_path / "list.csv", "--encoder", f"vlm:{siglip}", "--templates", file
    result = json.loads(skcl(*command, *DUAL, "--protocol", protocol, "--json"))

    groups = [["{} by day", "dark {}"]] if protocol == "sequential" else ["{} by day", "dark {}"]
    texts = np.concatenate(
        [list(embedder.embed_classes(["blue", "green", "red"], g).values()) for g in groups]
    )
    scores, truth = (
        embedder.transform(images.paths[1::2]) @ texts.T,
        np.arange(24) // 4 % len(texts),
    )
    if protocol == "mtil":
        scores[truth[:, None] // 3 != np.arange(6) // 3] = -np.inf
    assert result["zero_shot"] == pytest.approx((scores.argmax(1) == truth).reshape(2, -1).mean(1))
    assert "\nzero-shot " in skcl(*command, "--protocol", protocol)


def test_two_towers_without_the_prefix_get_a_hint(skcl, model, siglip, photos):
    skcl("learn", model, photos / "day", "--encoder", siglip)
    assert f"--encoder vlm:{siglip}" in skcl.err
    assert isinstance(load(model).head_, RAILDualCV)
    skcl("learn", model, "--template", "a {}", fails="--template needs")


def test_refusals(skcl, model, siglip, tmp_path):
    (tmp_path / "names.txt").write_text("cat\n")
    (tmp_path / "bad.csv").write_text("domain,template\nday,no place\n")
    learn = "learn", model, "--encoder", f"vlm:{siglip}"
    skcl(*learn, fails="--classes FILE")
    skcl(*learn, "--classes", tmp_path / "names.txt", "--template", "cat", fails="must contain {}")
    skcl(
        *learn,
        "--classes",
        tmp_path / "names.txt",
        "--templates",
        tmp_path / "bad.csv",
        fails="line 2",
    )
    skcl(*learn, "--classes", tmp_path / "names.txt", "--method", "duct", fails="--classes needs")
    assert not model.exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "cat\tpet\tfeline\r\n007\r\n"),
        ("a.txt", "Label\tPrompt text\ncat\tpet\ncat\tfeline\n007\t\n"),
        ("a.csv", "\ufeffdescription 1;Class;description 2\npet;cat;feline\n;007;\n"),
        ("a.csv", 'cat,"pet"\ncat, feline\n007\n'),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_classes(tmp_path / name) == {"cat": ("pet", "feline"), "007": ()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[\n  "oak",\n  "sea lion"\n]'),
        ("a.json", '{"classes": ["oak", "sea lion"]}'),
        ("a.json", '{"0": "oak", "1": "sea lion"}'),
        ("a.json", '[{"id": 1, "name": "oak"}, {"id": 2, "name": "sea lion"}]'),
        ("a.txt", "['oak', 'sea lion']"),
        ("a.txt", 'Here they are:\n```json\n["oak", "sea lion"]\n```\nAnything else?'),
        ("a.csv", "```csv\nlabel,text\noak,\nsea lion,\n```\n"),
        ("a.csv", "labels\noak\nsea lion\n"),
        ("a.csv", ",class_name\n0,oak\n1,sea lion\n"),
        ("a.txt", "Classes:\n- oak\n- sea lion\n"),
        ("a.txt", "Here is the list you wanted.\n- oak\n- sea lion\n"),
        ("a.txt", "# Things\noak\nsea lion\n"),
        ("a.txt", '```python\nclasses = ["oak", "sea lion"]\n```'),
        ("a.json", '{"nc": 2, "names": ["oak", "sea lion"]}'),
        ("a.md", "| Class |\n|---|\n| oak |\n| sea lion |\n"),
        ("a.txt", 'Classes\n-------\n"oak",\n"sea lion"\n'),
        ("a.txt", '```["oak", "sea lion"]```'),
        ("a.txt", "1. oak\n2. sea lion\n"),
    ],
)
def test_only_the_names_are_classes(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_classes(tmp_path / name) == {"oak": (), "sea lion": ()}


@pytest.mark.parametrize("text", ['["oak", "elm"', '[["oak"], 3]', '{"oak": {"a": 1}}', "3"])
def test_other_json_is_no_list_of_classes(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match="JSON"):
        read_classes(tmp_path / "a.json")


def test_method_auto_is_remembered_and_shown(skcl, model, siglip, photos):
    learn = "learn", model, "--encoder", f"vlm:{siglip}"
    skcl(*learn, photos / "day", "--method", "auto", "--template", "so {}")
    skcl(*learn, photos / "night")
    templates = ["so {}"] * 3 + ["{}", "an image of {}", "a photo of a {}."]
    assert_vocabulary(
        model, VisionLanguageEmbedder(siglip).embed_classes(["blue", "green", "red"], templates)
    )
    facts, tuned = json.loads(skcl("info", model, "--json")), load(model).head_.estimator_
    assert (facts["method"], facts["adapter_weight"], facts["tuned_on_rows"]) == (
        "auto",
        "auto",
        48,
    )
    assert facts["chosen"] == {
        "alpha": tuned.alpha_,
        "gamma": tuned.gamma_,
        "balance": 0.5,
        "part_weights": list(tuned.part_weights_),
    }
