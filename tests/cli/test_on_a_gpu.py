"""The commands on CUDA, or on the pretend device of tests/pretend_gpu.py."""

import json

import numpy as np
import pytest
import torch

from skcl import ImageClassifier, load
from skcl.embedding import encoder_of
from tests.helpers import write_tag_list, write_tagged

pytestmark = pytest.mark.usefixtures("gpu")


def assert_same_on_both(skcl, model, source, *options):
    cpu, cuda = (
        json.loads(skcl("predict", model, source, "--json", "--device", device, *options))
        for device in ("cpu", "cuda")
    )
    for key in ("confidence", "familiarity"):
        expected = [one.get(key) or 0 for one in cpu]
        assert [one.get(key) or 0 for one in cuda] == pytest.approx(expected, abs=0.01)


def test_the_device_refuses_what_cuda_refuses():
    here, there = torch.ones(3), torch.ones(3, device="cuda")
    assert (there[:2].double() * torch.tensor(2.0)).device == torch.device("cuda:0")
    assert there[here.long()].is_cuda
    assert there.cpu().numpy().sum() == 3
    for mix in (lambda: here + there, lambda: torch.cat([here, there]), lambda: here[there.long()]):
        with pytest.raises(RuntimeError):
            mix()
    for convert in (torch.Tensor.numpy, np.asarray):
        with pytest.raises(TypeError, match="to numpy"):
            convert(there[1:])
    with pytest.raises(RuntimeError):
        torch.nn.Linear(3, 2).to("cuda")(here)


@pytest.mark.parametrize(
    "options",
    ["", "--method dual --width 6", "--method primal --width 40", "--ordered blue,green,red"],
)
def test_a_models_life(skcl, model, photos, clip, tmp_path, options):
    skcl("learn", model, photos / "day", "--encoder", f"clip:{clip}", *options.split())
    assert encoder_of(load(model).encoder_).device.type == "cuda"
    skcl("calibrate", model, photos / "night", "--max-error", 0.4, "--max-miss", "red=0.4")
    assert_same_on_both(
        skcl, model, photos / "night", "--heat-maps", "--explain", 1, "--unknown", 0.001
    )
    skcl("suggest", model, photos, "-n", 2)
    skcl("relabel", model, photos / "day/red/0.png", "--to", "blue")
    for command in ("audit", "score", "undo", "info"):
        skcl(command, model)
    skcl("refit", model, "--alpha", 0.1)
    skcl("forget", model, "--image", photos / "day/red/1.png")
    skcl("learn", model, photos / "night", "--relearn", "--precision", "fast")
    skcl("score", model, "--against", model)


@pytest.mark.parametrize("blocks", [[], ["--trainable-blocks", 1], ["--trainable-blocks", "all"]])
def test_duct(skcl, model, photos, vit, blocks):
    skcl("learn", model, photos, "--encoder", vit, "--method", "duct", "--epochs", 2, *blocks)
    assert_same_on_both(skcl, model, photos / "day", "--heat-maps")


def test_tags(skcl, model, vit, tmp_path):
    first, second, third = (write_tagged(tmp_path / f"week{n}", 32, n) for n in range(3))
    table = write_tag_list(tmp_path / "tags.csv", first, without=["blue"])
    skcl("learn", model, table, "--multilabel", "--encoder", vit)
    skcl("learn", model, write_tag_list(table, second))
    skcl("calibrate", model, write_tag_list(table, third), "--max-error", 0.4)
    assert_same_on_both(skcl, model, tmp_path / "week2", "--heat-maps")
    for command in ("audit", "score"):
        skcl(command, model)


def test_good_parts(skcl, model, parts, fine_vit):
    good, red = (next(iter(parts[name])).parent for name in ("train/good", "train/red"))
    skcl("learn", model, good, "--label", "good", "--encoder", fine_vit)
    assert_same_on_both(skcl, model, red, "--heat-maps")
    skcl("learn", model, red, "--label", "red")
    assert_same_on_both(skcl, model, good.parents[1] / "new/blue", "--heat-maps", "--unknown", 0)


def test_adapt(skcl, model, spotted, vit):
    skcl("learn", model, spotted / "train", "--encoder", vit)
    assert json.loads(skcl("adapt", model, "--json"))["kept"]
    assert_same_on_both(skcl, model, spotted / "later", "--heat-maps")
    assert load(model).score(spotted / "test") > ImageClassifier(vit).fit(spotted / "train").score(
        spotted / "test"
    )


def test_evaluate(skcl):
    cpu, cuda = (json.loads(skcl("evaluate", "--json", "--device", d)) for d in ("cpu", "cuda"))
    assert cuda["last"] == pytest.approx(cpu["last"], abs=0.01)
