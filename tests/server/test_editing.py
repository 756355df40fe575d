"""What the pages Classes and History are told, without a browser."""

import html
import re

from skcl import load
from skcl.persistence import version_of
from skcl.server import _views
from tests.helpers import eventually


def test_paging_shows_each_image_once_while_they_are_corrected(learned, serve, monkeypatch):
    monkeypatch.setattr(_views, "_ON_A_PAGE", 3)
    reds = [row["id"] for row in load(learned).images() if row["label"] == "red"]
    client, links, seen = serve("--edit"), ["/class?label=red"], []
    while links:
        page = client.get(html.unescape(links[0])).text
        ids = re.findall(r'data-id="(.*?)"', page)
        seen += ids
        for action, image in (("/relabel", ids[0]), ("/forget", ids[-1])):
            body = {"images": [{"id": image, "label": "red"}], "label": "blue", "may_be_new": False}
            client.post(action, json=body).raise_for_status()
        links = re.findall(r'href="(.*?)">More images', page)
    assert sorted(seen) == sorted(reds)


def test_undo_says_what_it_would_do_and_does_nothing_yet(skcl, learned, serve, photos):
    client = serve("--edit")

    def effects_after(command, *arguments):
        skcl(command, learned, *arguments)
        version = version_of(learned)
        eventually(lambda: client.get("/health").json()["version"] == version)
        effects = client.get("/undo/effects", params={"version": version}).json()
        assert client.get("/health").json()["version"] == version_of(learned) == version
        return effects

    assert effects_after("learn", photos / "night/red", "--label", "rose") == [
        "Unlearns 8 images as 'rose'.",
        "Removes from the classes: 'rose'.",
    ]
    assert effects_after("relabel", photos / "day/red/3.png", "--to", "blue") == [
        "Moves 3.png from 'blue' back to 'red'."
    ]
    assert client.get("/undo/effects?version=earlier").status_code == 409
