import gc
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from skcl import ImageClassifier, load, save
from skcl._images import Picture
from skcl._linalg import cholesky, moments
from skcl._store import _blocks
from skcl.cli import main
from skcl.embedding import ViTEmbedder
from skcl.rail import _settings
from tests import helpers
from tests.pretend_gpu import HAS_REAL_GPU, pretending

gc.set_threshold(100_000)  # a full collection is slow once all the libraries are imported
os.environ["MPLBACKEND"] = "Agg"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def conversions(tmp_path_factory):
    """Keep converted encoders and unpacked images out of the user's own cache."""
    os.environ["SKCL_UNPACKED"] = str(tmp_path_factory.mktemp("unpacked"))
    os.environ["SKCL_CONVERSIONS"] = str(tmp_path_factory.mktemp("conversions"))


@pytest.fixture
def gpu():
    """CUDA, or where there is none a device that pretends to be it."""
    with nullcontext() if HAS_REAL_GPU else pretending():
        yield "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(params=list(helpers.ADAPTERS))
def make(request, device):
    """Makes each adapter, with the primal's buffer folding never, always and sometimes."""
    return lambda **params: helpers.ADAPTERS[request.param](**{"device": device} | params)


@pytest.fixture
def small_strips(monkeypatch):
    """Make a few dozen rows span several strips and blocks."""
    monkeypatch.setattr(_blocks, "BLOCK_ROWS", 8)
    monkeypatch.setattr(cholesky, "STRIP_ROWS", 8)
    monkeypatch.setattr(moments, "GRAM_ROWS", 16)
    monkeypatch.setattr(moments, "CHUNK_ROWS", 11)


@pytest.fixture
def small_auto(monkeypatch):
    """Make "auto" cross at 60 rows, to 16 landmarks."""
    monkeypatch.setattr(_settings, "_AUTO_ROWS_EACH", 60 / 16)
    monkeypatch.setattr(_settings, "_AUTO_LANDMARKS", 16)
    monkeypatch.setattr(_settings, "_AUTO_PER_CLASS", 1)


@pytest.fixture
def vnni(monkeypatch):
    """The CPU's extensions, which say that OpenVINO gains by rounding, whatever this machine is."""
    extensions = {"avx2": True, "avx_vnni": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: extensions, raising=False)
    return extensions


@pytest.fixture
def decoded(monkeypatch):
    """The source of each image that is decoded."""
    sources, pixels = [], Picture.pixels
    monkeypatch.setattr(Picture, "pixels", lambda p, *a: sources.append(p.source) or pixels(p, *a))
    return sources


@pytest.fixture(scope="session")
def data():
    if "SKCL_TEST_DATA" not in os.environ:
        pytest.skip("SKCL_TEST_DATA does not name real data (see examples/README.md)")
    return Path(os.environ["SKCL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    return helpers.build_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="session")
def other_vit(tmp_path_factory):
    return helpers.build_vit(tmp_path_factory.mktemp("other_vit"), seed=1)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return helpers.build_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return helpers.build_two_towers(tmp_path_factory.mktemp("siglip"), "Siglip")


@pytest.fixture(scope="session")
def hub_clip(tmp_path_factory):
    return helpers.build_two_towers(tmp_path_factory.mktemp("hub_clip"), "CLIP")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """<domain>/<class>/<image>: two domains of three colours, eight images each."""
    root = tmp_path_factory.mktemp("photos")
    for d, domain in enumerate(("day", "night")):
        for colour in helpers.COLOURS:
            for i in range(8):
                helpers.write_picture(
                    root / domain / colour / f"{i}.png", colour, 8 * d + i, dark=d
                )
    return root


@pytest.fixture(scope="session")
def fine_vit(tmp_path_factory):
    """A ViT with 8 by 8 patches."""
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 24, "image_size": 32, "patch_size": 4}
    config = transformers.ViTConfig(num_hidden_layers=4, num_attention_heads=2, **sizes)
    return helpers.save_tiny(transformers.ViTModel(config), tmp_path_factory.mktemp("fine"), 32)


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """The images of each folder, with the centres of their spots."""
    root = tmp_path_factory.mktemp("parts")
    kinds = {
        "train/good": (40, None),
        "train/red": (16, "red"),
        "new/good": (60, None),
        "new/red": (8, "red"),
        "new/blue": (8, "blue"),
    }
    return {
        name: helpers.write_parts(root / name, n, colour, seed)
        for seed, (name, (n, colour)) in enumerate(kinds.items())
    }


@pytest.fixture(scope="session")
def spotted(tmp_path_factory):
    """train/ has 300 images, later/ 60 and test/ 200."""
    root = tmp_path_factory.mktemp("spotted")
    for name, n, seed in (("train", 300, 2), ("later", 60, 3), ("test", 200, 4)):
        helpers.write_spotted(root / name, n, seed)
    return root


@pytest.fixture(scope="session")
def adapted_file(spotted, vit):
    model = ImageClassifier(ViTEmbedder(vit), device="cpu")
    model.learn(spotted / "train", batch="first")
    save(model, spotted / "frozen.skcl")
    assert model.adapt().kept
    save(model, spotted / "adapted.skcl")
    return spotted / "adapted.skcl"


@pytest.fixture
def adapted(adapted_file, model):
    """`model` has learned the spotted train/, and is adapted to it."""
    return load(shutil.copy(adapted_file, model), "cpu")


@pytest.fixture
def skcl(capsys):
    """Run a command and return its output, or with ``fails=`` check its one message."""

    def run(*arguments, fails=None):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        run.out, run.err = capsys.readouterr()
        assert status == (0 if fails is None else 1), run.err
        if fails is not None:
            assert not run.out
            assert run.err.count("skcl: error") == 1
            assert fails in run.err
        return run.out

    return run


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.skcl"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser):
    """Open a file or a URL, which may load nothing from elsewhere and raise no error."""
    page, trouble, allowed = browser.new_page(), [], ["data:", "blob:"]
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith(tuple(allowed)) or trouble.append(r.url))

    def go(place):
        url = place.as_uri() if isinstance(place, Path) else str(place)
        allowed.append(url if isinstance(place, Path) else "/".join(url.split("/")[:3]) + "/")
        page.goto(url)
        return page

    yield go
    page.close()
    assert not trouble


@pytest.fixture
def misfiled(skcl, model, photos, vit, tmp_path):
    """The folder of `model`, which has a blue and a green image among the reds, and a near copy."""
    root = shutil.copytree(photos / "day", tmp_path / "day")
    for colour in ("blue", "green"):
        (root / colour / "0.png").rename(root / f"red/<b>{colour}.png")
    helpers.picture("blue", 7).save(root / "blue/copy.bmp")
    skcl("learn", model, root, "--encoder", vit)
    skcl("rename", model, "red", helpers.MARKUP)
    return root
