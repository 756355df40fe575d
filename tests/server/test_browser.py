"""Each page of a real server, in a real browser."""

from playwright.sync_api import expect

from skcl import load
from tests.helpers import MARKUP, assert_usable, counts_in, write_picture

expect.set_options(timeout=20_000)


def labelled(page, number):
    expect(page.locator("#counts")).to_contain_text(f"{number} labelled")
    expect(page.locator("#said")).not_to_have_text("Saving…")


def test_an_inbox_becomes_a_model_by_keys_alone(model, serve, inbox, vit, visit):
    page = visit(serve("--inbox", inbox, "--edit", "--encoder", vit).base_url.join("/"))
    expect(page.locator("#choices")).to_contain_text("no classes yet")
    names, given = {"red": MARKUP, "green": "green", "blue": "blue"}, {}
    for number in range(1, 8):
        name = page.text_content("#name")
        label, guesses = names[name.split()[0]], page.locator("#choices span").all_text_contents()
        assert page.evaluate("document.querySelector('#picture img').naturalWidth") == 40
        if label not in guesses:
            page.keyboard.press("+")
            page.keyboard.insert_text(f" {label} ")
            page.keyboard.press("Enter")
        elif number == 7:
            page.keyboard.type(f"{label[-3:].upper()}\n" if label.isalpha() else "/img\n")
        else:
            page.keyboard.press(str(1 + guesses.index(label)))
        labelled(page, number)
        given[str(inbox / name)] = label
    assert {row["path"]: row["label"] for row in load(model).images()} == given
    expect(page.locator("#checks")).to_contain_text("latest 1 random image")

    page.keyboard.press("ArrowLeft")
    labelled(page, 6)
    expect(page.locator("#name")).to_have_text(name)
    for key, counts in (
        ("Right", "17 left, 1 skipped"),
        ("Left", "18 left"),
        ("Right", "1 skipped"),
    ):
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("#counts")).to_contain_text(counts)
        labelled(page, 6)
        assert (page.text_content("#name") == name) == (key == "Left")
    assert len(load(model).images()) == 6
    page.get_by_text("Bring back skipped").click()
    expect(page.locator("#counts")).to_have_text("6 labelled, 18 left")
    assert_usable(page)


def test_a_typo_is_asked_about_and_a_refusal_is_shown(skcl, learned, serve, inbox, visit):
    page = visit(serve("--inbox", inbox, "--edit").base_url.join("/label"))
    page.get_by_label("Search").fill("gren")
    page.keyboard.press("Enter")
    page.get_by_text("Use “green”").click()
    labelled(page, 1)
    skcl("rename", learned, "blue", "navy")
    page.get_by_role("button", name="blue").click()
    expect(page.get_by_role("alert")).to_contain_text("no class 'blue'")
    labelled(page, 1)
    page.get_by_role("button", name="navy").click()
    labelled(page, 2)
    assert counts_in(learned) == {"red": 8, "green": 9, "navy": 9}


def test_hasty_input_changes_no_more_than_was_meant(model, misfiled, serve, inbox, visit):
    client = serve("--inbox", inbox, "--edit")
    page, before = visit(client.base_url.join("/label")), len(load(model).history())
    expect(page.locator("#counts")).to_contain_text("24 left")
    page.keyboard.type("1sun flower", delay=40)  # through the answer, and past it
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


def test_review_mends_in_place(model, misfiled, serve, visit):
    page = visit(serve("--edit").base_url.join("/review"))
    assert_usable(page)
    page.locator(".suspect", has_text="<b>blue.png").get_by_text("Relabel").click()
    page.locator(".suspect", has_text="<b>green.png").get_by_text("It is right").click()
    page.locator(".example", has_text="copy.bmp").get_by_text("Forget").click()
    page.get_by_text("Forget it").click()
    expect(page.locator(".decided")).to_have_count(3)
    assert counts_in(model) == {MARKUP: 9, "blue": 8, "green": 7}
    page.reload()
    assert page.locator(".finding").count() == 0
    page.get_by_role("link", name="History").click()
    expect(page.locator("main")).to_contain_text("cannot be undone")


def test_classes_are_renamed_and_merged_and_history_undoes_it(
    skcl, model, misfiled, photos, serve, visit
):
    skcl("learn", model, photos / "night", "--batch", "<i>$night$")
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
    page.get_by_role("dialog").get_by_text("Merge").click()
    expect(page.locator(".class")).to_have_count(2)
    assert counts_in(model) == {MARKUP: 34, "lime & leaf": 15}

    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("cell", name="<i>$night$")).to_be_visible()
    expect(page.locator(".curve")).to_have_js_property("naturalWidth", 1400)
    assert_usable(page)
    page.get_by_text("Undo the last change: rename").click()
    expect(page.locator("tr")).to_have_count(5)
    assert counts_in(model) == {MARKUP: 18, "blue": 16, "lime & leaf": 15}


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
        assert page.locator("button:enabled").count() == 0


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
