"""Every example script in a small mode, and the Python in the README and the manual."""

import json
import re
import runpy
import shutil
import struct
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from skcl import load
from skcl.embedding import CLIPEmbedder, ViTEmbedder
from tests.helpers import ROOT, python, write_picture

EXAMPLES = ROOT / "examples"
SMALL = {
    "compare_methods.py": "| SGDClassifier |",
    "calibration.py": "| RAILFusion",
    "rail_studies.py": "| Domain given",
    "duct_studies.py": "small updates",
    "benchmarks/refit.py": "against himalaya",
    "benchmarks/growth.py": "x the time",
    "benchmarks/sizes.py": "| `DUCTClassifier` |",
}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend((EXAMPLES / script).parent)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    yield run
    plt.close("all")


def test_every_script_is_run_here():
    source = (ROOT / "tests" / "test_examples.py").read_text()
    for script in EXAMPLES.rglob("[!_]*.py"):
        assert f'"{script.relative_to(EXAMPLES).as_posix()}"' in source


@pytest.mark.parametrize("script", SMALL)
def test_small_mode(run, script):
    assert SMALL[script] in run(script, "--small")


def test_update_and_correct(run):
    assert float(run("update_and_correct.py").splitlines()[0].split()[-1]) < 1e-6


def test_scripts_on_images(run, photos, vit, tmp_path):
    assert "Fine-tuned, sequentially" in run(
        "fine_tune_vit.py", photos, "--encoder", vit, "--epochs", 1
    )
    assert "2 blocks" in run("benchmarks/images.py", photos, "--encoder", vit, "--small")
    python(
        EXAMPLES / "dask_cluster.py", photos, tmp_path / "model", "--encoder", vit, "--width", 50
    )
    assert load(tmp_path / "model").predict([photos / "day/red/0.png"]).tolist() == ["red"]


def pictures(folder, colour, count=2):
    return [write_picture(folder / f"{i}.jpg", colour, i) for i in range(count)]


def test_rail_paper_on_a_miniature_tree(run, clip, tmp_path, monkeypatch):
    root = tmp_path / "data"
    split = {"train": [], "val": [], "test": []}
    for number, colour in enumerate(("red", "blue")):
        for part, path in zip(
            split, pictures(root / "dtd" / "images" / colour, colour, 3), strict=True
        ):
            split[part].append([f"{colour}/{path.name}", number, colour])
    (root / "dtd" / "split_zhou_DescribableTextures.json").write_text(json.dumps(split))
    pictures(root / "fgvc_aircraft" / "images", "green")
    (root / "MNIST" / "raw").mkdir(parents=True)
    for i, (part, prefix) in enumerate((("train", "train"), ("test", "t10k"))):
        (root / "fgvc_aircraft" / f"images_variant_{part}.txt").write_text(f"{i} Falcon 900\n")
        pictures(root / "cifar100" / part / "apple", "red")
        digits = np.repeat(np.uint8([0, 255]), 28 * 28).tobytes()
        raw = root / "MNIST" / "raw"
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, 2, 28, 28) + digits
        )
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 2) + b"\0\1")

    arguments = "reproduce_rail.py", root, "--encoder", f"clip:{clip}", "--runs", 1, "--width", 50
    printed = run(*arguments)
    assert re.findall(r"Missing: (\w+)", printed) == [
        "caltech101",
        "eurosat",
        "flowers",
        "food101",
        "pets",
        "cars",
        "sun397",
    ]
    assert re.search(r"MTIL dual .* 100\.0 \(77\.9\)", printed)
    monkeypatch.setattr("skcl._images.Picture.pixels", lambda *_: pytest.fail("embedded again"))
    assert run(*arguments) == printed


def test_duct_paper_on_a_miniature_tree(run, vit, photos, tmp_path, monkeypatch):
    root = tmp_path / "data"
    shutil.copytree(photos, root / "officehome")
    for label, colour in (("0_real", "red"), ("1_fake", "blue")):
        for domain in ("gaugan", "biggan", "wild", "whichfaceisreal", "san"):
            for part in ("train", "val"):
                pictures(root / "cddb" / domain / part / label, colour, 5)
        for session in ("s1", "s2", "s3"):
            pictures(root / "core50" / session / f"o{label[0]}", colour, 5)
    arguments = "reproduce_duct.py", root, "--encoder", vit, "--orders", 2, "--epochs", 1
    assert "Missing: domainnet" in run(*arguments, "--frozen")

    shutil.copytree(photos, root / "domainnet")
    for domain in ("day", "night"):
        for part, numbers in (("train", range(6)), ("test", (6, 7))):
            lines = (
                f"{domain}/{c}/{i}.png {n}\n"
                for n, c in enumerate(("red", "blue"))
                for i in numbers
            )
            (root / "domainnet" / f"{domain}_{part}.txt").write_text("".join(lines))
    printed = run(*arguments)
    assert len(re.findall(r"duct .* 100\.00 \+-  0\.00 \(\S+\)\n", printed)) == 4
    monkeypatch.delattr("skcl.DUCTClassifier.partial_fit")
    assert run(*arguments) == printed


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_python_in_the_docs(page, photos, clip, vit, tmp_path, monkeypatch):
    """The blocks of a page run in order, with tiny encoders in place of the default ones."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CLIPEmbedder.__init__, "__defaults__", (clip, "openai"))
    monkeypatch.setattr(ViTEmbedder.__init__, "__defaults__", (vit,))
    for name, source in (
        ("photos", photos),
        ("monday", photos / "day"),
        ("tuesday", photos / "night"),
    ):
        shutil.copytree(source, name)
    exec("\n".join(blocks), {})
    plt.close("all")
