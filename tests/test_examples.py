"""Every example script in a small mode, and the Python in the README and the manual."""

import json
import os
import re
import runpy
import shlex
import shutil
import struct
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torchvision.transforms import v2

from skcl import load
from skcl.cli import main
from skcl.datasets import load_images
from skcl.embedding import CLIPEmbedder, VisionLanguageEmbedder, ViTEmbedder, _spec, encoder_of
from tests.helpers import ROOT, picture, python, write_picture, write_tagged

EXAMPLES = ROOT / "examples"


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


def test_every_example_is_run_here():
    source = "".join((ROOT / "tests" / f"test_{n}.py").read_text() for n in ("examples", "export"))
    for script in EXAMPLES.glob("[!_]*.py"):
        assert f'"{script.name}"' in source


def table_rows(printed):
    """The cells of the first row under each name, in the Markdown tables that a script prints."""
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if line.startswith("| ")]
    return {name: cells for name, *cells in reversed(rows)}


@pytest.fixture
def synthetic():
    return runpy.run_path(str(EXAMPLES / "_data.py"))


@pytest.mark.parametrize(
    ("script", "name", "column"),
    [("compare_methods.py", "RAILDual", 2), ("rail_studies.py", "Dual", 0)],
)
def test_scripts_print_the_accuracy_of_kernel_ridge(run, synthetic, script, name, column):
    data = synthetic["seven_domains"](None)
    X, test = normalize(data.X), data.test
    peer = KernelRidge(1e-3, kernel="rbf", gamma=0.1).fit(X[~test], np.eye(6)[data.y[~test]])
    expected = 100 * np.mean(peer.predict(X[test]).argmax(axis=1) == data.y[test])
    assert float(table_rows(run(script, "--small"))[name][column]) == pytest.approx(
        expected, abs=0.05
    )


def test_what_to_label(run):
    random, margin, chosen = map(float, table_rows(run("what_to_label.py", "--small"))["Mean"])
    assert chosen > max(random, margin)


def test_against_refitting(run, synthetic):
    data = synthetic["pacs"](None)
    X, test = normalize(data.X), data.test
    peers = (
        LogisticRegression(C=10.0**power).fit(X[~test], data.y[~test]) for power in range(-1, 5)
    )
    expected = 100 * max(peer.score(X[test], data.y[test]) for peer in peers)
    printed = table_rows(run("against_refitting.py", "--small"))
    assert float(printed["PACS"][0]) == pytest.approx(expected, abs=0.05)


def test_inspection_studies_find_most_wrong_labels(run):
    ours, cleanlab, *_ = table_rows(run("inspection_studies.py", "--small"))["Mean"]
    assert min(float(ours), float(cleanlab)) > 70


def test_duct_studies_start_from_class_means(run, synthetic):
    data = synthetic["pacs"](None)
    groups = [
        (c, (data.y == c) & (data.groups == d) & ~data.test) for d in (0, 1) for c in range(3)
    ]
    means = normalize([data.X[rows].mean(axis=0) for _, rows in groups])
    expected = 100 * np.mean((data.X @ means.T).argmax(axis=1)[data.test] % 3 == data.y[data.test])
    printed = table_rows(run("duct_studies.py", "--small"))
    assert float(printed["Class means"][1]) == pytest.approx(expected, abs=0.05)


def test_calibration_beats_a_plain_softmax(run):
    *rows, _ = table_rows(run("calibration.py", "--small")).values()
    assert len(rows) == 6
    assert all(float(ours) < float(plain) / 2 for _, ours, plain in rows)


def test_honest_figures_start_from_the_models_own_accuracy(run, synthetic):
    data = synthetic["grocery"](None)
    X, test = normalize(data.X), data.test
    peer = KernelRidge(1e-3, kernel="rbf", gamma=0.1).fit(X[~test], np.eye(3)[data.y[~test]])
    expected = 100 * np.mean(peer.predict(X[test]).argmax(axis=1) == data.y[test])
    printed = table_rows(run("honest_figures.py", "--small"))
    assert float(printed["`RAILDual`"][0]) == pytest.approx(expected, abs=0.05)
    assert printed["grocery"][-1] == "no"


def test_refit_benchmark_agrees_with_its_peers(run):
    printed = run("benchmarks/refit.py", "--small")
    gaps = [float(gap) for gap in re.findall(r"scores within (\S+)", printed)]
    assert len(gaps) == printed.count("\n  peer ") >= 7
    assert np.median(gaps) < 1e-10


def test_update_and_correct(run):
    assert float(run("update_and_correct.py").splitlines()[0].split()[-1]) < 1e-6


def test_fine_tune_vit(run, photos, vit):
    table = run("fine_tune_vit.py", photos, photos, "--encoder", vit, "--epochs", 1, "--orders", 2)
    assert "| `RAILDual`, frozen encoder | 100.0 ± 0.0 |" in table  # on its training images
    assert len(table.splitlines()) == 10


def test_dask_cluster(photos, vit, tmp_path):
    model = tmp_path / "model"
    python(EXAMPLES / "dask_cluster.py", photos, model, "--encoder", vit, "--width", 50)
    assert load(model).predict([photos / "day/red/0.png"]).tolist() == ["red"]


def pictures(folder, colour, count=2):
    return [write_picture(folder / f"{i}.jpg", colour, i) for i in range(count)]


def test_inner_layers(run, siglip, vit, tmp_path):
    for domain, colour in (("dtd", "red"), ("flowers", "blue")):
        for part in ("train", "test"):
            pictures(tmp_path / "data" / domain / part / colour, colour, 4)
    rows = table_rows(run("inner_layers.py", "data", vit, f"vlm:{siglip}+{vit}"))
    assert [cells[2] for name, cells in rows.items() if name != "dtd"] == ["100.0"] * 4


def test_whole_image(run, hub_clip, tmp_path):
    """Only the left edge of a leaf or a part shows whether it is sound."""
    rows = ["path,stresses,split"]
    for seed in range(16):
        part, is_marked = ("train", "test")[seed // 8], seed % 2
        pixels = np.random.default_rng(seed // 2).integers(100, 156, (20, 60, 3), np.uint8)
        pixels[:, :15] = (255, 0, 0) if is_marked else 128
        path = tmp_path / f"data/parts/tiles/{part}/{is_marked}/{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        rows.append(f"{path},{'miner;rust' * is_marked},{part}")
    (tmp_path / "data/leaves").mkdir()
    (tmp_path / "data/leaves/labels.csv").write_text("\n".join(rows))
    printed = table_rows(run("whole_image.py", "data", hub_clip))
    assert printed["`leaves`: accuracy"] == ["50.0", "100.0"]
    assert printed["`parts/tiles`: right of 8"] == ["4", "8"]


def test_grades_and_misses(run, vit, tmp_path):
    """The colour of a leaf gives away both its severity and its stress."""
    rows = ["path,stresses,severity,split"]
    for seed in range(72):
        severity, split = seed % 3, "train" if seed < 12 else "test"
        write_picture(tmp_path / f"leaves/{seed}.png", ("green", "blue", "red")[severity], seed)
        rows.append(f"{seed}.png,{('none', 'miner', 'rust')[severity]},{severity},{split}")
    (tmp_path / "leaves/labels.csv").write_text("\n".join(rows))
    printed = table_rows(run("grades_and_misses.py", ".", vit, "--rates", 0.6))
    assert printed["`--ordered`"] == ["100.0", "0.00", "0.0"]
    assert printed["60.0"] == ["0.0", "0.0", "0.0"]


def test_tags(run, vit, tmp_path):
    tags = write_tagged(tmp_path / "colours", 96)
    rows = [
        f"{path},{';'.join(tags[path])},{'test' if at % 3 else 'train'}"
        for at, path in enumerate(tags)
    ]
    (tmp_path / "colours/labels.csv").write_text("\n".join(["path,tags,split", *rows]))
    printed = run("tags.py", ".", vit, "--sets", "colours", "--rate", 0.6)
    assert "| colours | skcl | 100.0 | 100.0 |" in printed
    assert "| colours | 60.0 | 0.0 | 0.0 | 0.0 |" in printed


def test_other_kinds(run, vit, photos, tmp_path):
    for colour in ("red", "blue"):
        for seed in range(100, 130):
            write_picture(tmp_path / f"test/day/{colour}/{seed}.png", colour, seed)
        write_picture(tmp_path / f"test/night/{colour}/0.png", colour, 200, dark=True)
    printed = table_rows(run("other_kinds.py", photos, "test", vit, "--style", "day"))
    assert int(printed["day"][3]) > 20
    assert (printed["night"][0], printed["night"][3]) == ("2", "0")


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


@pytest.mark.parametrize("text", [True, False])
def test_rail_paper_with_other_encoders_on_split_folders(run, siglip, vit, tmp_path, text):
    for domain, colour in (("dtd", "red"), ("flowers", "blue")):
        for part in ("train", "test"):
            pictures(tmp_path / "data" / domain / part / colour, colour)
    encoder = f"vlm:{siglip}" if text else vit
    printed = run("reproduce_rail.py", "data", "--encoder", encoder, "--runs", 1, "--width", 50)
    assert re.search(r"X-TAIL I dual .* 100\.0 \(82\.4\)", printed)
    assert re.search(r"dual +100\.0 \(69\.0\) +100\.0 \(97\.2\) +100\.0 \(83\.1\)", printed)


def test_duct_paper_uses_the_authors_preprocessing(tmp_path):
    script = runpy.run_path(str(EXAMPLES / "reproduce_duct.py"))
    try:
        folder = script["with_authors_preprocessing"]("timm/resnet18.a1_in1k", tmp_path)
    except OSError as error:
        pytest.skip(f"the pretrained weights are not available: {error}")
    image, steps = picture("red", 0, (300, 400)), script["PREPROCESSING"]
    cropped = v2.functional.center_crop(image.resize((256, 341), Image.Resampling.BICUBIC), 224)
    expected = (np.asarray(cropped) / 255 - steps["mean"]) / steps["std"]
    found = encoder_of(ViTEmbedder(folder)).preprocess(image).permute(1, 2, 0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_duct_paper_on_a_miniature_tree(run, vit, photos, tmp_path, monkeypatch):
    root = tmp_path / "data"
    shutil.copytree(photos, root / "Office-Home")
    (root / "Office-Home" / "night").rename(root / "Office-Home" / "Real World")
    for label, colour in (("0_real", "red"), ("1_fake", "blue")):
        for domain in ("gaugan", "biggan", "wild", "whichfaceisreal", "san"):
            for part in ("train", "val"):
                pictures(root / "cddb" / domain / part / label, colour, 5)
        for session in ("s1", "s2", "s3"):
            pictures(root / "CORe50" / session / f"o{label[0]}", colour, 5)
    arguments = "reproduce_duct.py", root, "--encoder", vit, "--orders", 2, "--epochs", 1
    printed = run(*arguments, "--frozen")
    assert "Missing: domainnet" in printed
    assert "officehome, first order: Real World, day" in printed
    assert "core50, first order: s2, s1" in printed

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
def test_python_in_the_docs(page, photos, clip, vit, siglip, tmp_path, monkeypatch):
    """The blocks of a page run in order, with tiny encoders in place of the default ones."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CLIPEmbedder.__init__, "__defaults__", (clip, "openai"))
    monkeypatch.setitem(_spec._SHORT_NAMES, "clip", f"clip:{clip}")
    monkeypatch.setattr(ViTEmbedder.__init__, "__defaults__", (vit,))
    monkeypatch.setattr(VisionLanguageEmbedder.__init__, "__defaults__", (siglip,))
    for name, source in (
        ("photos", photos),
        ("monday", photos / "day"),
        ("tuesday", photos / "night"),
    ):
        shutil.copytree(source, name)
    Path("names.csv").write_text("red\nteal\n")
    write_picture(tmp_path / "inbox/four.png")
    exec("\n".join(blocks), {})
    plt.close("all")


def test_sample_images(run, tmp_path):
    run("sample_images.py")
    sets = [load_images(tmp_path / name) for name in ("monday", "tuesday", "holdout")]
    assert [(len(images), len(set(images.labels))) for images in sets] == [
        (50, 5),
        (50, 5),
        (50, 10),
    ]
    assert (
        len({path.read_bytes() for path in tmp_path.rglob("*.png")}) == 160 + 46
    )  # digits and steel


def test_the_commands_of_a_models_life(run, clip, vit, capsys, monkeypatch):
    """With tiny encoders in place of the pretrained ones."""
    page = (ROOT / "docs" / "life.md").read_text()
    monkeypatch.setitem(_spec._SHORT_NAMES, "clip", f"clip:{clip}")
    page = page.replace("facebook/dinov2-small", vit)
    for line in re.findall(r"^\$ (.*)", page, re.MULTILINE):
        command, _, output = line.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "python":
            run(Path(arguments[0]).name)
        elif program == "skcl":
            assert main(arguments) == 0, line
            Path(output or "printed").write_text(capsys.readouterr().out)
        else:
            {"cp": shutil.copy, "rm": os.remove}[program](*arguments)
    model = load("digits.skcl")
    counts = dict(zip(model.classes_.tolist(), model.head_.class_count_.tolist(), strict=True))
    assert (counts["nought"], counts["one"], counts["four"], sum(counts.values())) == (
        10,
        10,
        11,
        101,
    )
