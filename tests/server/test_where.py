"""Heat maps and good parts alone, in the server and its pages."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from skcl import ImageClassifier, load, save
from tests.helpers import assert_usable, eventually

expect.set_options(timeout=20_000)
DATA = re.compile("^data:image/jpeg")


@pytest.fixture
def line(parts, fine_vit, model):
    save(ImageClassifier(fine_vit).fit(list(parts["train/good"]), ["good"] * 40), model)
    return load(model)


def test_programs_get_the_map_on_request(line, parts, serve):
    client, path = serve(), next(iter(parts["new/red"]))
    expected = line.answer([path], unknown=0.05, heat_maps=True)
    [plain] = client.post("/predict?unknown=0.05", content=path.read_bytes()).json()
    assert plain["familiarity"] == pytest.approx(expected[0]["familiarity"], rel=0.01)
    assert "hottest" not in plain
    [answer] = client.post(
        "/predict?heat_maps=true", files={"images": ("a.png", path.read_bytes())}
    ).json()
    assert (answer["path"], answer["hottest"]["x"]) == ("a.png", expected[0]["hottest"]["x"])
    np.testing.assert_allclose(answer["heat_map"], expected.heat_maps[0], atol=0.02)
    refusal = client.post("/predict?heat_maps=true&heat_label=crack", content=path.read_bytes())
    assert (refusal.status_code, "no label 'crack'" in refusal.text) == (400, True)


def test_the_label_page_starts_with_a_defect_and_shows_where(line, parts, serve, visit, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    for path in [*parts["new/good"], *list(parts["new/red"])[:1]]:
        shutil.copy(path, inbox)
    client = serve("--inbox", inbox, "--edit")
    eventually(lambda: not client.get("/label/state?tab=first").json()["inbox"]["reading"])
    held = client.get("/label/state?tab=first").json()["image"]
    page = visit(client.base_url.join("/"))
    picture = page.locator("#picture img")
    expect(picture).to_be_visible()
    assert "red-3-0.png" in (held["name"], page.text_content("#name"))

    page.keyboard.press("F2")
    expect(picture).to_have_attribute("src", DATA)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#said")).to_contain_text("Skipped")
    expect(picture).to_have_attribute("src", DATA)
    page.keyboard.press("F2")
    expect(picture).not_to_have_attribute("src", DATA)
    assert_usable(page)


def test_the_review_page_shows_what_speaks_for_the_other_label(line, parts, model, serve, visit):
    line.learn(list(parts["train/red"]), "red")
    line.learn(list(parts["new/red"])[:1], "good")
    save(line, model)
    page = visit(serve().base_url.join("/review"))
    with page.expect_response("**/heat?label=red"):
        page.keyboard.press("F2")
    expect(page.locator(".suspect img").first).to_have_attribute("src", DATA)
