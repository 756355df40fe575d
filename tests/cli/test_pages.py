"""The pages that ``--html`` writes, in a real browser."""

import json
import shlex
import shutil

import pytest
from playwright.sync_api import expect

from skcl import _pages
from tests.helpers import MARKUP, assert_usable, counts_in, write_picture


@pytest.fixture
def model(tmp_path):
    return tmp_path / "my $shop's model.skcl"


@pytest.fixture
def audited(skcl, model, visit, tmp_path):
    def audit():
        skcl("audit", model, "--html", tmp_path / "audit.html")
        return visit(tmp_path / "audit.html")

    return audit


def card(page, name):
    return page.locator(".suspect", has_text=f"<b>{name}.png")


def test_the_audit_is_a_report_whose_commands_work(
    skcl, model, misfiled, audited, tmp_path, monkeypatch
):
    page = audited()
    assert page.locator(".suspect p").all_text_contents().count(f"Labelled {MARKUP}") == 2
    expect(card(page, "blue")).to_contain_text("Looks like blue")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 40)")
    assert page.locator("button").count() == 0
    page.get_by_label("Filter").fill("GRÉEN")
    assert page.locator(".finding:visible figcaption").all_text_contents() == ["<b>green.png"]
    assert_usable(page)

    monkeypatch.chdir(tmp_path)
    lines = "\n".join(page.locator("pre").all_text_contents()).splitlines()
    serve, audit, relabel = (shlex.split(line)[1:] for line in lines)
    assert serve == ["serve", str(model), "--edit"]
    (tmp_path / audit[-1]).write_text(skcl(*audit[:-2]), "utf-8")
    skcl(*relabel)
    assert counts_in(model) == {MARKUP: 8, "blue": 9, "green": 8}


def test_a_replaced_file_is_not_shown(misfiled, audited):
    write_picture(misfiled / "red/<b>blue.png", "green", 77)
    page = audited()
    assert [card(page, name).locator("img").count() for name in ("blue", "green")] == [0, 1]
    expect(card(page, "blue")).to_contain_text("replaced")


def test_scores_tables_lead_to_pictures(skcl, model, misfiled, visit, tmp_path):
    old = shutil.copy(model, tmp_path / "old.skcl")
    skcl("score", model, "--against", old, "--html", tmp_path / "score.html")
    page = visit(tmp_path / "score.html")
    assert model.name in page.inner_text("main")
    assert "old.skcl" in page.inner_text("main")
    page.get_by_role("link", name=f"{MARKUP} taken for blue").click()
    expect(page.locator(":target img")).to_have_attribute("alt", "<b>blue.png")
    page.get_by_role("link", name="green", exact=True).click()
    expect(page.locator(":target img")).to_have_count(7)
    assert_usable(page)

    for label in ("blue", "plum"):
        write_picture(tmp_path / f"new/{label}/0.png", "blue", 70 + ord(label[0]))
    skcl("score", model, tmp_path / "new", "--html", tmp_path / "new.html")
    expect(visit(tmp_path / "new.html").locator(".warning").first).to_contain_text("label 'plum'")


def test_unknown_images_are_never_cut_off(skcl, model, misfiled, photos, visit, monkeypatch):
    monkeypatch.setattr(_pages._rendering, "MOST_ITEMS", 3)
    options = ["--unknown", 0.1, "--explain", 2, "--json", "--html", model.with_suffix(".html")]
    answers = json.loads(skcl("predict", model, photos, *options))
    n_unknown = sum(answer["label"] is None for answer in answers)
    page = visit(model.with_suffix(".html"))
    assert 3 < n_unknown < 45
    assert page.locator("img").count() == 3 * (n_unknown + 3)
    page.get_by_label("Which images").select_option(label=f"None of these ({n_unknown})")
    assert page.locator(".card:visible").count() == n_unknown
    assert "%" not in page.inner_text("section:visible")
    assert_usable(page)
    page.set_viewport_size({"width": 375, "height": 667})
    picture, words, example = (
        page.locator(f".card:visible {part}").first.bounding_box()
        for part in ("figure", ".side", ".example")
    )
    assert words["y"] == picture["y"] < example["y"]
    assert words["width"] > picture["width"]


def test_an_answer_needs_no_confidence():
    guess = {"label": "oak", "confidence": None}  # from a model of one class and few images
    answer = {"path": "a.png", **guess, "top": [guess], "sure": None}
    assert b"<b>oak</b>" in _pages.render("predict", lambda image: None, answers=[answer])
