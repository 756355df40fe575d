"""The HTML pages, in a real browser."""

import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from skcl import RAILDual, load, save
from tests.cli.test_model_commands import counts

MARKUP = '=1+"<img src=x onerror="document.title=1">, </script>é'


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser):
    """Open a file, which may load nothing else and raise no error."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda request: request.url.startswith("data:") or trouble.append(request.url)
    )

    def open_file(path):
        page.goto(path.as_uri())
        trouble.remove(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not trouble


@pytest.fixture
def day(skcl, model, photos, vit, tmp_path):
    root = shutil.copytree(photos / "day", tmp_path / "day")
    for colour in ("blue", "green"):
        (root / colour / "0.png").rename(root / f"red/<b>{colour}.png")
    skcl("learn", model, root, "--encoder", vit)
    skcl("rename", model, "red", MARKUP)
    return root


def saved_by(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_accept_one_suggestion_and_change_another(skcl, model, day, visit, tmp_path):
    skcl("audit", model, "--html", tmp_path / "audit.html")
    page = visit(tmp_path / "audit.html")
    assert page.locator(".suspect b").all_text_contents() == [MARKUP] * 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 40)")
    page.locator(".suspect", has_text="<b>blue.png").get_by_label("Accept").check()
    page.locator(".suspect", has_text="<b>green.png").get_by_label("Right label").fill(
        "@lime, pale"
    )
    assert page.text_content("#count") == "2 accepted"
    rows = saved_by(page, tmp_path / "corrections.csv")
    assert {row["suggested"] for row in rows} == {"blue", "'@lime, pale"}
    skcl("relabel", model, "--from", tmp_path / "corrections.csv")
    assert counts(skcl, model) == {MARKUP: 8, "@lime, pale": 1, "blue": 8, "green": 7}


def test_score_and_predict_pages(skcl, model, day, visit, tmp_path):
    skcl("score", model, "--against", model, "--html", tmp_path / "score.html")
    page = visit(tmp_path / "score.html")
    assert MARKUP in page.locator("td").all_text_contents()
    assert page.locator("img[alt='<b>blue.png']").count() == 1
    skcl("predict", model, day / "red", "--explain", 2, "--html", tmp_path / "predict.html")
    page = visit(tmp_path / "predict.html")
    assert (page.locator("img").count(), page.locator("b").first.text_content()) == (30, MARKUP)


def test_a_thousand_classes(skcl, model, visit, tmp_path):
    random, y = np.random.default_rng(0), np.arange(4000) % 1000
    X = random.normal(size=(1000, 64))[y] + 0.3 * random.normal(size=(4000, 64))
    y[:300] += 500
    save(RAILDual().fit(X, [f"class {label:03}" for label in y]), model)
    skcl("audit", model, "--html", tmp_path / "audit.html")
    page = visit(tmp_path / "audit.html")
    assert (page.locator("option").count(), page.locator(".suspect").count()) == (1000, 300)
    page.fill("#filter", "class 00")
    page.click("#all")
    assert len(saved_by(page, tmp_path / "corrections.csv")) == 10
    skcl("relabel", model, "--from", tmp_path / "corrections.csv")
    assert load(model).class_count_[:11].tolist() == [4] * 10 + [3]
