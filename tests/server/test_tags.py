"""A model of tags in the server, with its pages in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from skcl import ImageClassifier, load, save
from tests.helpers import assert_usable, write_tagged

expect.set_options(timeout=20_000)


@pytest.fixture
def tags(model, vit, tmp_path):
    tags = write_tagged(tmp_path / "learned", 40)
    save(ImageClassifier(vit, multilabel=True).fit(list(tags), list(tags.values())), model)
    return tags


def labels_in(model):
    return {Path(image["path"]).name: image["label"] for image in load(model).images()}


def save_tags(page, number):
    name = page.text_content("#name")
    expect(page.locator("#marked")).to_contain_text("Save: ")
    page.keyboard.press("Enter")
    expect(page.locator("#counts")).to_contain_text(f"{number} labelled")
    expect(page.locator("#said")).not_to_have_text("Saving…")
    return name


def test_programs_get_each_tag(model, tags, serve):
    client, path = serve(), list(tags)[3]
    [answer] = client.post("/predict", content=path.read_bytes()).json()
    [expected] = load(model).answer([path])
    assert answer["labels"] == ["green", "red"]
    assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)
    assert answer["thresholds"] == expected["thresholds"]
    assert "TagAnswer" in client.get("/openapi.json").json()["components"]["schemas"]


def test_an_inbox_becomes_a_model_of_tags_by_keys_alone(model, serve, vit, visit, tmp_path):
    write_tagged(tmp_path / "inbox", 8)
    client = serve("--inbox", tmp_path / "inbox", "--edit", "--encoder", vit, "--multilabel")
    page = visit(client.base_url.join("/"))
    expect(page.locator("#marked")).to_contain_text("Save: no tag")
    first = save_tags(page, 1)
    for name in ("<b>rust", "leaf miner"):
        page.keyboard.type(f"{name}\n")
        page.keyboard.press("Enter")  # as a new tag is asked about
        expect(page.locator("#marked")).to_contain_text(name)
    second = save_tags(page, 2)
    page.keyboard.type("MIN\n")
    expect(page.locator("#marked")).to_contain_text("Save: leaf miner")
    for key in ("ArrowDown", "Enter", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.locator("[aria-checked=true]").all_text_contents() == ["<b>rust0%Enter"]
    third = save_tags(page, 3)
    assert labels_in(model) == {
        first: "<b>rust?;leaf miner?",
        second: "<b>rust;leaf miner",
        third: "<b>rust",
    }
    page.keyboard.press("Control+z")
    expect(page.locator("#counts")).to_contain_text("2 labelled")
    assert_usable(page)


def test_the_models_tags_are_ticked_and_one_that_was_not_shown_is_unknown(
    model, tags, serve, visit, tmp_path, skcl
):
    inbox = {path.name: some for path, some in write_tagged(tmp_path / "inbox", 8, 1).items()}
    page = visit(serve("--inbox", tmp_path / "inbox", "--edit").base_url.join("/"))
    expect(page.locator("#marked")).to_be_visible()
    skcl("relabel", model, next(iter(tags)), "--to", "hail")
    name = save_tags(page, 1)
    assert labels_in(model)[name] == ";".join([*inbox[name], "hail?"])


def test_review_mends_a_cell_and_the_other_pages_go_by_tags(model, tags, serve, visit, skcl):
    wrong = list(tags)[3]
    skcl("relabel", model, wrong, "--to", "red")
    url = serve("--edit").base_url
    page = visit(url.join("/review"))
    field = page.locator(".suspect input").first
    expect(field).to_have_value("green;red")
    field.fill("red; green; blue?")
    field.press("Enter")
    expect(page.locator(".suspect output").first).to_have_text("Relabelled “green;red;blue?”.")
    assert labels_in(model)[wrong.name] == "green;red;blue?"

    page = visit(url.join("/classes"))
    expect(page.locator(".class").first).to_contain_text("20 images")
    expect(page.locator(".class").first).to_contain_text("Recall")
    page.get_by_role("link", name="red").click()
    expect(page.locator(".card")).to_have_count(20)
    page = visit(url.join("/history"))
    expect(page.locator("body")).to_contain_text("relabel")
