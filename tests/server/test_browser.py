"""Each page of a real server, in a real browser."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from skcl import ImageClassifier, load, save
from tests.helpers import MARKUP, assert_usable, counts_in, picture, write_picture

expect.set_options(timeout=20_000)
LONG = "Black-throated blue warbler, adult male in breeding plumage"


def labelled(page, number):
    expect(page.locator("#counts")).to_contain_text(f"{number} labelled")
    expect(page.locator("#said")).not_to_have_text("Saving…")


def press(page, key):
    """Press a key that asks the server, and return the name of the image that is then shown."""
    page.keyboard.press(key)
    expect(page.locator("#said")).not_to_have_text("Saving…")
    return page.text_content("#name")


def choices(page):
    return page.locator("#choices span").all_text_contents()


def answers_in(model):
    rows = [row for row in load(model).images() if row["batch"]]
    return {Path(row["path"]).name: row["label"] for row in rows}


def test_an_inbox_becomes_a_model_by_keys_alone(model, serve, inbox, vit, visit):
    page = visit(serve("--inbox", inbox, "--edit", "--encoder", vit).base_url.join("/"))
    expect(page.get_by_text("no classes yet")).to_be_visible()
    assert page.evaluate("document.querySelector('#picture img').naturalWidth") == 40
    given = {}

    def enter(label):
        given[page.text_content("#name")] = label
        page.keyboard.press("Enter")
        labelled(page, len(given))

    for name in ("12 eggs", "#1 crème", f"+{MARKUP}"):
        page.locator("#picture").click()  # which takes the focus from the field
        page.keyboard.type(f"{name}\n")
        enter(name)  # as a new class is asked about
    page.keyboard.type("1")
    assert choices(page) == ["12 eggs", "#1 crème", f"+{MARKUP}", "New class “1”"]
    page.keyboard.press("ArrowDown")
    enter("#1 crème")
    page.keyboard.type("CREME")
    enter("#1 crème")
    page.keyboard.press("ArrowUp")
    enter(choices(page)[2])
    assert answers_in(model) == given
    expect(page.locator("#checks")).to_contain_text("latest 1 random image")

    before = model.read_bytes()
    first = page.text_content("#name")
    second, third = press(page, "ArrowRight"), press(page, "ArrowRight")
    assert len({first, second, third}) == 3
    keys = "ArrowLeft", "ArrowLeft", "ArrowLeft", "ArrowRight"
    assert [press(page, key) for key in keys] == [second, first, first, second]
    assert model.read_bytes() == before
    page.get_by_text("Bring back skipped").press("Enter")
    expect(page.locator("#counts")).to_have_text("6 labelled, 18 left")
    assert_usable(page)


def test_two_tabs_share_the_inbox_and_each_undoes_its_own(learned, serve, inbox, visit):
    link = serve("--inbox", inbox, "--edit").base_url.join("/label")
    ours = visit(link)
    labelled(ours, 0)
    with ours.expect_popup() as popup:  # it gets a copy of the first one's storage
        ours.evaluate("void open(location)")
    theirs = popup.value
    expect(theirs.locator("#name")).to_contain_text(".png")
    expect(ours.locator("#name")).to_contain_text(".png")
    our_image, their_image = ours.text_content("#name"), theirs.text_content("#name")
    our_label, their_label = choices(ours)[0], choices(theirs)[0]
    assert our_image != their_image
    press(ours, "Enter")
    press(theirs, "Enter")
    ours.reload()
    labelled(ours, 2)
    assert press(ours, "Control+z") == our_image
    expect(ours.get_by_role("status")).to_have_text(f"Took back “{our_label}” for {our_image}.")
    expect(ours.get_by_role("button", name="Undo")).to_be_disabled()
    assert answers_in(learned) == {their_image: their_label}


def test_every_match_can_be_reached_with_the_picture_in_view(model, serve, inbox, vit, visit):
    names = [f"finch {number:02}" for number in range(70)]
    pictures = [picture("red", 100 + number) for number in range(70)]
    save(ImageClassifier(vit, "dual").fit(pictures, names), model)
    page = visit(serve("--inbox", inbox, "--edit").base_url.join("/label"))
    page.set_viewport_size({"width": 375, "height": 400})  # what a phone's keyboard leaves
    expect(page.locator("#choices button")).to_have_count(5)
    name = page.text_content("#name")
    page.keyboard.type("fin")
    assert choices(page) == [*names, "New class “fin”"]
    for _ in range(2):
        page.keyboard.press("ArrowUp")
    expect(page.locator("#marked")).to_be_in_viewport(ratio=0.9)
    page.locator("#counts").scroll_into_view_if_needed()
    expect(page.locator("#picture img")).to_be_in_viewport(ratio=0.99)
    press(page, "Enter")
    assert answers_in(model) == {name: "finch 69"}


def test_the_page_follows_refusals_errors_and_the_inbox(skcl, learned, serve, inbox, visit):
    page = visit(serve("--inbox", inbox, "--edit").base_url.join("/label"))
    expect(page.locator("#choices button")).to_have_count(3)
    page.keyboard.type("gren\n")
    page.get_by_text("Use “green”").click()
    labelled(page, 1)
    skcl("rename", learned, "blue", "navy")
    page.get_by_role("option", name="blue").click()
    expect(page.get_by_role("status")).to_contain_text("not learned. There is no class 'blue'")
    page.get_by_role("option", name="navy").click()
    labelled(page, 2)
    assert counts_in(learned) == {"red": 8, "green": 9, "navy": 9}

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    shutil.rmtree(inbox)
    page.context.set_offline(False)
    expect(page.locator("#counts")).to_have_text("2 labelled, 0 left")
    expect(page.locator("#picture")).to_have_text("Nothing is left to label.")
    expect(page.locator("#error")).to_be_empty()


def test_hasty_input_changes_no_more_than_was_meant(model, misfiled, serve, inbox, visit):
    client = serve("--inbox", inbox, "--edit")
    page, before = visit(client.base_url.join("/label")), len(load(model).history())
    expect(page.locator("#counts")).to_contain_text("24 left")
    page.keyboard.type("\nsun flower", delay=40)  # through the answer, and past it
    labelled(page, 1)
    expect(page.get_by_label("Search")).to_have_value("sun flower")
    page.keyboard.press("Escape")
    page.locator("#choices button").first.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        labelled(page, 2)
    assert len(load(model).history()) == before + 2

    visit(client.base_url.join("/review")).get_by_text("It is right").first.focus()
    page.keyboard.down("Enter")
    expect(page.locator(".decided")).to_have_count(1)
    page.locator(".suspect:not(.decided)").get_by_text("Relabel").first.focus()
    page.keyboard.down("Enter")  # it is still held
    page.get_by_role("link", name="History").click()
    assert len(load(model).history()) == before + 3


def test_review_mends_in_place(skcl, model, misfiled, serve, visit):
    skcl("rename", model, "blue", LONG)
    page = visit(serve("--edit").base_url.join("/review"))
    assert_usable(page)
    suspect = page.locator(".suspect", has_text="<b>blue.png")
    expect(suspect.get_by_text(f"Looks like {LONG}")).to_be_visible()
    suspect.get_by_text("Relabel").click()
    page.locator(".suspect", has_text="<b>green.png").get_by_text("It is right").click()
    page.locator(".example", has_text="copy.bmp").get_by_text("Forget").click()
    page.get_by_text("Forget it").click()
    expect(page.locator(".decided")).to_have_count(3)
    assert counts_in(model) == {MARKUP: 9, LONG: 8, "green": 7}
    page.reload()
    assert page.locator(".finding").count() == 0
    page.get_by_role("link", name="History").click()
    expect(page.locator("main")).to_contain_text("cannot be undone")


def test_forgetting_one_copy_leaves_the_other(learned, serve, photos, visit):
    original = photos / "day/red/0.png"
    save(load(learned).partial_fit([shutil.copy(original, learned.parent)], ["blue"]), learned)
    page = visit(serve("--edit").base_url.join("/review"))
    page.locator(".example[data-label=red]").get_by_text("Forget").press("Enter")
    question = "Forget 0.png, labelled “red”? The other, 0.png, labelled “blue”, stays."
    expect(page.get_by_role("dialog")).to_contain_text(question)
    page.keyboard.press("Enter")
    expect(page.locator(".pair")).to_contain_text("Forgotten")
    assert counts_in(learned) == {"red": 7, "green": 8, "blue": 9}


def test_forgetting_warns_if_it_takes_the_adapted_part(adapted, model, serve, visit):
    client, image = serve("--edit"), adapted.images()[0]["path"]

    def assert_answers_as(expected):
        [answer] = client.post("/predict?top_k=2", content=Path(image).read_bytes()).json()
        second = expected.answer([image], top_k=2)[0]["top"][1]["confidence"]
        assert answer["top"][1]["confidence"] == pytest.approx(second, rel=0.01, abs=0)

    assert_answers_as(adapted)
    page = visit(client.base_url.join("/review"))
    page.locator(".finding:not([data-trained])").first.get_by_text("Forget").click()
    expect(page.get_by_role("dialog")).not_to_contain_text("adapted part")
    page.keyboard.press("Escape")
    page.locator(".finding[data-trained]").first.get_by_text("Forget").click()
    expect(page.get_by_role("dialog")).to_contain_text("adapted part, which goes with it")
    page.keyboard.press("Enter")
    expect(page.locator(".decided")).to_contain_text("Forgotten")
    assert load(model).encoder_.adaptation_ is None
    assert_answers_as(load(model))


def test_classes_are_renamed_and_merged_and_history_undoes_it(
    skcl, model, misfiled, photos, serve, visit
):
    skcl("learn", model, photos / "night", "--batch", "<i>夜班")
    write_picture(misfiled / "green/1.png", "blue", 77)
    page = visit(serve("--edit").base_url.join("/"))
    green = page.locator(".class", has=page.get_by_role("link", name="green"))
    expect(green).to_contain_text("15 images")
    expect(green).to_contain_text("100.0%")
    expect(green.locator(".absent")).to_have_count(1)
    assert_usable(page)

    page.get_by_label("Rename green").click()
    page.keyboard.type("lime & leaf\n")
    page.get_by_role("link", name="lime & leaf").click()
    expect(page.locator(".finding")).to_have_count(15)
    page.get_by_role("link", name="Classes").click()
    page.get_by_label("Merge blue").click()
    page.keyboard.insert_text(MARKUP)
    page.get_by_text("Next").click()
    expect(page.get_by_role("dialog")).to_contain_text("the 16 images of “blue” with the 18 of")
    skcl("relabel", model, misfiled / "red/<b>blue.png", "--to", "blue")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("the 17 images of “blue” with the 17 of")
    assert counts_in(model)["blue"] == 17
    page.keyboard.press("Enter")
    expect(page.locator(".class")).to_have_count(2)
    assert counts_in(model) == {MARKUP: 34, "lime & leaf": 15}

    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("cell", name="<i>夜班")).to_be_visible()
    expect(page.locator(".curve .batch")).to_have_text("<i>夜班")
    assert_usable(page)
    for key, n_changes in (("Escape", 6), ("Enter", 5)):
        page.get_by_text("Undo the last change: rename").press("Enter")
        effect = re.compile("Moves 17 images from .* back to 'blue'")
        expect(page.get_by_role("dialog")).to_contain_text(effect)
        page.keyboard.press(key)
        expect(page.locator("tr:has(td)")).to_have_count(n_changes)
    assert counts_in(model) == {MARKUP: 17, "blue": 17, "lime & leaf": 15}


def test_read_only_pages_offer_no_change(model, misfiled, serve, inbox, visit):
    client = serve("--inbox", inbox)
    for name, shown in {
        "label": "24 left",
        "review": "Looks like blue",
        "classes": "10 images",
        "history": "rename",
    }.items():
        page = visit(client.base_url.join(f"/{name}"))
        expect(page.locator("main")).to_contain_text(shown)
        assert page.locator("button:enabled:not(#heat)").count() == 0


def test_the_tokens_page_keeps_the_link_and_trims_what_is_pasted(learned, serve, visit):
    link = serve("--token", "sécret+/=").base_url.join("/class?label=red#top")
    page, addresses = visit(link), []
    page.on("request", lambda request: addresses.append(request.url))
    for typed, shown in (("wrong", "not the token"), (" sécret+/=\u00a0", "8 images")):
        page.get_by_label("token").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(shown)
    assert page.url == link
    assert not any("cret" in address for address in addresses)
