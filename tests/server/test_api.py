"""The routes for programs, over real connections."""

import base64
import io
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from skcl import load, save
from skcl.persistence import _files, version_of
from tests.helpers import COLOURS, eventually, write_picture


def rounded(answers):
    text = json.dumps(
        [{k: v for k, v in a.items() if k not in ("path", "version")} for a in answers]
    )
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=1e-4))


def test_answers_equal_those_of_the_command(skcl, learned, serve, photos, red, tmp_path):
    for colour in COLOURS:
        for seed in range(50, 58):
            write_picture(tmp_path / "holdout" / colour / f"{seed}.png", colour, seed)
    skcl("calibrate", learned, tmp_path / "holdout", "--max-error", 0.3)
    options = ["--top-k", 2, "--explain", 1, "--unknown", 0.02]
    expected = json.loads(skcl("predict", learned, photos, "--json", *options))
    client, paths = serve(), sorted(photos.glob("*/*/*"))
    files = [("images", (path.name, path.read_bytes())) for path in paths]
    answers = client.post("/predict?top_k=2&explain=1&unknown=0.02", files=files).json()
    version = client.get("/health").json()["version"]
    assert [a.pop("path") for a in answers] == [path.name for path in paths]
    assert {a.pop("version") for a in answers} == {version}
    assert answers == rounded(expected)
    assert {a["sure"] for a in answers} == {True, False}

    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what curl --data-binary says
    [answer] = client.post("/predict", content=red, headers=form).json()
    assert (answer["path"], answer["label"]) == (None, "red")
    assert client.get("/model").json() == json.loads(skcl("info", learned, "--json")) | {
        "version": version
    }
    described = client.get("/openapi.json").json()
    assert set(described["paths"]) == {"/predict", "/health", "/model"}
    assert set(described["components"]["schemas"]["Answer"]["properties"]) == {
        *expected[0],
        "version",
        "hottest",
        "heat_map",
    }


def test_duct_with_its_own_backbone_is_served(skcl, model, serve, photos, vit, red):
    options = ["--method", "duct", "--trainable-blocks", 1, "--epochs", 1]
    skcl("learn", model, photos / "day", "--encoder", vit, *options)
    expected = json.loads(skcl("predict", model, photos / "night/red/0.png", "--json"))
    client = serve()
    assert client.post("/predict", content=red).json()[0]["top"] == rounded(expected)[0]["top"]
    assert "needs the rows" in client.post("/predict?explain=1", content=red).json()["detail"]
    assert "needs the rows" in client.get("/review").text
    assert client.get("/classes").text.count('class="card class"') == 3
    skcl("serve", model, "--port", 0, "--inbox", photos, fails="whole domain")


def test_bad_requests_are_told_the_cause(learned, serve, red):
    client = serve("--max-upload", 1, "--max-queue", 2)
    two = [("a", ("good.png", red)), ("b", ("cut.png", red[:200]))]
    for status, cause, url, request in [
        (400, "There is no image", "/predict", {}),
        (400, "Cannot read the image: it is empty, damaged", "/predict", {"content": b"no image"}),
        (400, "image 2, cut.png: image file is truncated", "/predict", {"files": two}),
        (400, "'top_k' is text", "/predict", {"files": two[:1], "data": {"top_k": "2"}}),
        (400, "no option 'top-k'", "/predict?top-k=2", {"content": red}),
        (422, "top_k", "/predict?top_k=0", {"content": red}),
        (413, "at most 2 images", "/predict", {"files": two[:1] * 3}),
        (413, "at most 1 MB", "/predict", {"content": bytes(1_000_001)}),
        (413, "at most 1 MB", "/predict", {"content": iter([bytes(600_000)] * 2)}),
    ]:
        response = client.post(url, **request)
        assert response.status_code == status
        assert cause in response.json()["detail"]
    assert client.post("/predict", files=two[:1] * 2).status_code == 200


@pytest.mark.parametrize("read_whole", [0, 1 << 23])
def test_it_follows_the_file_with_no_failed_request(
    skcl, learned, serve, red, other_vit, monkeypatch, read_whole
):
    monkeypatch.setattr(_files, "READ_WHOLE", read_whole)
    first = shutil.copy(learned, learned.with_name("first.skcl"))
    client, seen, stop = serve(), [], threading.Event()

    def ask():
        while not stop.is_set():
            [answer] = client.post("/predict", content=red).raise_for_status().json()
            seen.append((answer["label"], answer["version"]))

    def health():
        return client.get("/health").json()

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            eventually(lambda: seen)
            skcl("rename", learned, "red", "rose")
            eventually(lambda: seen[-1][0] == "rose")
            skcl("refit", learned, "--encoder", other_vit)
            eventually(lambda: len(set(seen)) == 3)
            learned.write_bytes(b"cut short")
            assert "not a skcl model" in eventually(lambda: health()["problem"])
            assert (health()["status"], health()["version"]) == ("stale", seen[-1][1])
            so_far = len(seen)
            eventually(lambda: len(seen) > so_far + 1)
            shutil.copy(first, learned)
            eventually(lambda: seen[-1] == seen[0] and health()["status"] == "ok")
        finally:
            stop.set()
    asking.result()
    assert [label for label, _ in dict.fromkeys(seen)] == ["red", "rose", "rose"]


def deleted_but_open(folder):
    names = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [name for name in names if name.startswith(str(folder)) and name.endswith("(deleted)")]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_file_that_was_replaced_is_closed(skcl, learned, serve, inbox, monkeypatch):
    image = load(learned).images()[0]
    monkeypatch.setattr(_files, "READ_WHOLE", 0)  # as for a large model
    client = serve("--inbox", inbox, "--edit")
    for old, new in (("red", "rose"), ("rose", "red")):
        assert client.get("/review").is_success
        assert client.post("/predict", content=b"no image").status_code == 400
        skcl("rename", learned, old, new)
        eventually(lambda: client.get("/health").json()["version"] == version_of(learned))
    eventually(lambda: not deleted_but_open(learned.parent))

    for change in ("/confirm", "/forget"):
        client.post(change, json={"images": [image]}).raise_for_status()
        eventually(lambda: not deleted_but_open(learned.parent))


def test_an_image_in_a_wrapping_is_refused_with_that_cause(learned, serve, red):
    client, text = serve(), base64.b64encode(red).decode()
    form = {"files": {"image": ("red.png", red)}, "headers": {"Content-Type": "image/png"}}
    requests = [
        ("base64", {"content": text}),
        ("base64", {"data": {"image": text}}),
        ("base64", {"files": {"image": (None, text)}}),
        ("JSON", {"json": {"image": text}}),
        ("data URL", {"content": f"data:image/png;base64,{text}"}),
        ("multipart/form-data", form),
    ]
    for cause, request in requests:
        response = client.post("/predict", **request)
        assert (response.is_client_error, cause in response.text) == (True, True), response.text


def test_the_server_and_its_pictures_take_the_models_bands(skcl, model, serve, photos, vit, red):
    skcl("learn", model, photos / "day", "--encoder", vit, "--bands", "3,2,1")
    client = serve()
    assert client.post("/predict", content=red).json()[0]["label"] == "red"
    image = next(image for image in load(model).images() if image["label"] == "red")
    shown = Image.open(io.BytesIO(client.get(f"/images/{image['id']}").content))
    assert shown.resize((1, 1)).getpixel((0, 0))[::-1] == pytest.approx(COLOURS["red"], abs=5)


def test_answers_follow_a_limit_on_misses(adapted, model, spotted, serve):
    paths = sorted((spotted / "later").glob("*/*"))
    plain = adapted.predict(paths).tolist()
    save(adapted.calibrate(spotted / "test", max_miss={"spotted": 0.03}), model)
    files = [("image", (path.name, path.read_bytes())) for path in paths]
    answers = [answer["label"] for answer in serve().post("/predict", files=files).json()]
    assert answers == adapted.predict(paths).tolist() != plain
