"""The inbox and the answers, through the routes that the Label page uses."""

import os
import shutil
import threading

import numpy as np
import pytest
from scipy.stats import binomtest

from skcl import ImageClassifier, RAILDualCV, load, save
from skcl.embedding import ViTEmbedder
from skcl.server import _inbox, _tabs
from tests.helpers import counts_in, eventually, write_picture


def state_of(client, tab="first"):
    return client.get(f"/label/state?tab={tab}").raise_for_status().json()


def once_read(client):
    eventually(lambda: not state_of(client)["inbox"]["reading"])
    return state_of(client)


def post(client, action, tab="first", **body):
    return client.post(f"/label/{action}?tab={tab}", json=body)


def answer(client, state, label=None, may_be_new=True, tab="first"):
    label = label or state["image"]["name"].split()[0]
    image = state["image"]["id"]
    return post(client, "answer", tab, image=image, label=label, may_be_new=may_be_new)


def test_answers_make_the_model_that_learning_them_would(skcl, model, serve, inbox, vit, decoded):
    client = serve("--inbox", inbox, "--edit", "--encoder", vit, "--batch", "week 1")
    state, shown = once_read(client), []
    decoded.clear()
    while state["image"]:
        shown.append(state["image"])
        # One random image gets a label that the model cannot have guessed.
        state = answer(client, state, "plum" if len(shown) == 10 else None).json()
    assert not decoded
    assert [i for i, image in enumerate(shown) if image["random"]] == [4, 9, 14, 19]
    assert (state["n_labelled"], state["n_waiting"]) == (24, 0)
    labels = ["plum" if i == 9 else image["name"].split()[0] for i, image in enumerate(shown)]
    n_right = sum(shown[i]["guesses"][0]["label"] == labels[i] for i in (4, 9, 14, 19))
    assert (state["checks"]["count"], state["checks"]["accuracy"]) == (4, n_right / 4)
    assert 0 < n_right < 4

    saved, X = (
        load(model),
        ViTEmbedder(vit, layers="auto").transform([inbox / i["name"] for i in shown]),
    )
    expected = RAILDualCV(parts=(16, 64)).fit(X, labels).decision_function(X)
    np.testing.assert_allclose(saved.retune().head_.decision_function(X), expected, atol=1e-4)
    assert {row["batch"] for row in saved.images()} == {"week 1"}
    [line] = skcl("history", model).splitlines()[1:]
    assert line.split()[2:5] == ["label", "24", f"{25 * n_right}.0"]
    skcl("forget", model, "--batch", "week 1")
    eventually(lambda: state_of(client)["n_labelled"] == 0)
    assert state_of(client)["checks"] is None


def test_undo_leaves_the_model_as_if_that_answer_alone_had_not_been_given(learned, serve, inbox):
    expected = load(learned)
    client = serve("--inbox", inbox, "--edit")
    mistake = answer(client, once_read(client), "plum").json()["to_undo"]
    for _ in range(2):
        image = (state := state_of(client, "second"))["image"]
        answer(client, state, tab="second").raise_for_status()
        expected.learn([inbox / image["name"]], image["name"].split()[0])
    assert post(client, "undo", "second", image=mistake["id"]).status_code == 409

    state = post(client, "undo", image=mistake["id"]).json()
    assert (state["image"]["id"], state["to_undo"]) == (mistake["id"], None)
    assert state_of(client, "second")["to_undo"]["name"] == image["name"]
    saved, paths = load(learned), sorted(inbox.iterdir())
    assert [entry.action for entry in saved.history()] == ["learn", "label", "label"]
    np.testing.assert_allclose(saved.predict_proba(paths), expected.predict_proba(paths), atol=1e-4)


def test_the_last_image_goes_to_another_tab_once_its_own_is_away(
    learned, serve, inbox, monkeypatch
):
    for path in sorted(inbox.iterdir())[1:]:
        path.unlink()
    client = serve("--inbox", inbox, "--edit")
    image, second = once_read(client)["image"], state_of(client, "second")
    assert (second["image"], second["n_in_other_tabs"]) == (None, 1)
    monkeypatch.setattr(_tabs, "_SECONDS_UNTIL_AWAY", -1)
    assert state_of(client, "second")["image"] == image


def test_skipping_a_random_image_does_not_flatter_the_figure(learned, serve, inbox):
    client = serve("--inbox", inbox, "--edit")
    state = once_read(client)
    for _ in range(9):
        state = answer(client, state).json()
    before, drawn = state["checks"], state["image"]
    assert (before["accuracy"], before["count"], drawn["random"]) == (1, 1, True)
    checks = post(client, "skip", image=drawn["id"]).json()["checks"]
    assert checks["interval"] == pytest.approx([binomtest(1, 2).proportion_ci().low, 1])
    state = post(client, "back").json()
    assert (state["image"], state["checks"]) == (drawn, before)


def test_work_starts_before_the_inbox_is_read(learned, serve, inbox, monkeypatch):
    go_on, read = threading.Semaphore(1), _inbox.Inbox._read
    monkeypatch.setattr(_inbox.Inbox, "_read", lambda *a: go_on.acquire(timeout=60) and read(*a))
    client = serve("--inbox", inbox, "--edit")
    eventually(lambda: state_of(client)["inbox"]["n_read"])
    state = answer(client, state_of(client)).json()
    go_on.release(100)
    assert (state["n_waiting"], state["inbox"]["n_read"], state["inbox"]["n_files"]) == (7, 8, 24)
    assert once_read(client)["n_waiting"] == 23


def test_the_inbox_follows_its_folder(skcl, learned, serve, inbox, photos, capsys):
    shutil.copytree(photos / "day/red", inbox / "learned")
    shutil.copy(inbox / "red <b>0.png", inbox / "red copy.png")
    (inbox / "cut.png").write_bytes((inbox / "red copy.png").read_bytes()[:200])
    skcl("forget", learned, "--image", photos / "day/red/0.png")
    client = serve("--inbox", inbox, "--edit")
    state = once_read(client)
    assert (state["n_waiting"], state["inbox"]["n_unreadable"]) == (24, 1)
    assert "cut.png" in capsys.readouterr().err

    write_picture(inbox / state["image"]["name"], "red", 99)
    assert answer(client, state).status_code == 409
    for path in inbox.rglob("*.png"):
        path.unlink()
    eventually(lambda: state_of(client)["inbox"]["n_files"] == 0)
    state = state_of(client)
    assert (state["image"], state["n_waiting"], state["inbox"]["n_unreadable"]) == (None, 0, 0)
    write_picture(inbox / os.fsdecode(b"blue \xff.png"), "blue", 98)
    eventually(lambda: (state_of(client)["image"] or {}).get("name") == "blue \udcff.png")
    assert answer(client, state_of(client)).json()["n_waiting"] == 0
    assert client.get("/class?label=blue").text.count("<figure") == 9


def test_a_command_in_between_loses_nothing(skcl, learned, serve, inbox, other_vit):
    client = serve("--inbox", inbox, "--edit")
    state = answer(client, once_read(client), "red").json()
    skcl("rename", learned, "blue", "navy")
    assert post(client, "undo", image=state["to_undo"]["id"]).status_code == 409
    assert state_of(client)["to_undo"] is None
    assert answer(client, state, "blue", may_be_new=False).status_code == 409
    assert answer(client, state, " blue ").is_success
    assert answer(client, state, "green").status_code == 409  # as from a second page
    assert counts_in(learned) == {"red": 9, "green": 8, "navy": 8, "blue": 1}

    skcl("refit", learned, "--encoder", other_vit)
    eventually(lambda: client.get("/model").json()["encoder"] == other_vit)
    answer(client, state := once_read(client), "plum").raise_for_status()
    saved = load(learned)
    X = ViTEmbedder(other_vit, layers="auto").transform([row["path"] for row in saved.images()])
    expected = (
        RAILDualCV(parts=(16, 64))
        .fit(X, [row["label"] for row in saved.images()])
        .decision_function(X)
    )
    np.testing.assert_allclose(saved.retune().head_.decision_function(X), expected, atol=1e-4)


def test_nothing_of_a_forgotten_image_stays_or_comes_back(skcl, learned, serve, inbox, tmp_path):
    client = serve("--inbox", inbox, "--edit", "--cache-dir", tmp_path / "cache")
    image = (state := once_read(client))["image"]["id"]
    for label in ("", "\u200b", "two\nlines"):
        assert "visible text" in answer(client, state, f" {label} ").text
    answer(client, state, "red")
    assert len(list(tmp_path.glob(f"cache/*/*/{image[2:]}"))) == 1
    forgotten = client.post("/forget", json={"images": [{"id": image, "label": "red"}]})
    assert forgotten.json() == {"gone": [image]}
    assert len(skcl("suggest", learned, inbox).splitlines()) == 1 + 23
    assert not list(tmp_path.glob(f"cache/*/*/{image[2:]}"))
    assert client.get(f"/images/{image}").status_code == 404


def test_a_damaged_file_is_not_written_over(learned, serve, inbox):
    client = serve("--inbox", inbox, "--edit")
    state = once_read(client)
    learned.write_bytes(b"being copied")
    assert answer(client, state).status_code == 503
    assert learned.read_bytes() == b"being copied"
    assert state_of(client)["n_labelled"] == 0


@pytest.mark.parametrize("method", ["dual", "primal"])
def test_labels_that_are_numbers(model, serve, inbox, vit, photos, method):
    paths = sorted(photos.glob("day/*/*"))
    options = {"width": 50, "keep_rows": False} if method == "primal" else {}
    save(ImageClassifier(vit, method, **options).fit(paths, np.arange(24) // 8), model)
    client = serve("--inbox", inbox, "--edit")
    assert "labels are numbers" in answer(client, once_read(client), "red").text
    assert answer(client, state_of(client), "2", may_be_new=False).is_success
    assert counts_in(model) == {0: 8, 1: 8, 2: 9}
    assert all(client.get(page).is_success for page in ("/classes", "/review", "/class?label=2"))
