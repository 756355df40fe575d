"""Forgetting takes what it is asked to and nothing else, and leaves no trace of it."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from skcl import ImageClassifier, RAILDual, load, save
from skcl.embedding import ViTEmbedder
from skcl.pipeline import make_pipeline
from tests.helpers import write_picture

pytestmark = pytest.mark.filterwarnings("ignore:The model has no label")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("SKCL_UNPACKED", str(tmp_path / "unpacked"))


def pictures(folder, *seeds):
    """Write <folder>/<class>/<seed>.png for the classes red and blue."""
    return [
        write_picture(Path(folder, colour, f"{seed}.png").absolute(), colour, seed)
        for colour in ("red", "blue")
        for seed in seeds
    ]


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]


def digests(paths):
    return set(map(digest, paths))


def in_cache(folder):
    return {entry.parent.name + entry.name for entry in Path(folder).glob("*/*/*")}


def learned(file="m.skcl"):
    return {row["id"] for row in load(file).images()}


@pytest.fixture
def start(vit):
    """Save m.skcl with what it has learned from some sources."""

    def start(*sources, file="m.skcl", **options):
        model = ImageClassifier(vit, "dual", **options)
        for source in sources:
            model.learn(source)
        save(model, file)
        return model

    return start


# Missing files


def test_missing_spares_a_source_that_is_gone_and_takes_deleted_files(skcl, start):
    old, new, aside = pictures("old", 0, 1), pictures("new", 2, 3, 6), pictures("aside", 4, 5)
    staying, others = digests(old + new[::2]), digests(new[::2])
    save(start("old", "new").calibrate("aside").rename_classes({"blue": "navy"}), "m.skcl")
    os.rename("old", "moved")
    for path in (*new[1::2], *aside[1::2]):
        path.unlink()

    assert load("m.skcl").forget_missing().report_.spared == 4
    report = skcl("forget", "m.skcl", "--missing")
    assert "Forgot 2 images of the holdout.\nForgot 3 images.\nKept 4 images" in report
    assert "Kept" not in skcl.err
    assert learned() == staying
    assert load("m.skcl").calibration_.n_images == 2
    assert os.fsencode(aside[-1]) not in Path("m.skcl").read_bytes()
    skcl("forget", "m.skcl", "--image", "old")
    assert learned() == others


def test_missing_takes_neither_a_class_folder_that_moved_nor_a_renamed_file(skcl, start):
    first, second, *_ = paths = pictures("data", 0, 1, 2)
    staying = digests(paths) - {digest(second)}
    start("data")
    os.rename("data/blue", "elsewhere")
    skcl("forget", "m.skcl", "--missing", fails="data/blue with --image")
    os.rename("elsewhere", "data/blue")
    first.rename("data/blue/misfiled.png")
    second.unlink()
    assert "Kept 1 image with a new name or place" in skcl("forget", "m.skcl", "--missing")
    assert learned() == staying


def test_a_folder_far_above_is_not_a_class_folder_for_having_the_name(skcl, start):
    pictures("here", 0)
    flat = [write_picture(Path(f"red/flat/{seed}.png"), seed=seed) for seed in (1, 2)]
    model = start("here")
    model.learn([*flat, write_picture(Path("red/other/3.png"), seed=3)], ["red", "red", "blue"])
    save(model, "m.skcl")
    os.rename("red/flat", "moved")
    report = json.loads(skcl("forget", "m.skcl", "--missing", "--json"))
    assert (report["forgotten"], report["spared"]) == ([], 2)


@pytest.mark.parametrize("cause", ["is empty", "has none of", "leads nowhere", "cannot be read"])
def test_missing_is_refused_where_it_is_unclear(skcl, start, cause):
    pictures("disk", 0)
    deleted, *_ = pictures("here", 1, 2)
    start("disk", "here")
    before = Path("m.skcl").read_bytes()
    deleted.unlink()
    shutil.rmtree("disk")
    if cause == "is empty":
        os.makedirs("disk/lost+found")
    elif cause == "has none of":
        pictures("disk", 9)
    else:
        os.symlink("unmounted" if cause == "leads nowhere" else "disk", "disk")
    skcl("forget", "m.skcl", "--missing", fails=cause)
    assert Path("m.skcl").read_bytes() == before
    skcl("forget", "m.skcl", "--image", "disk")
    assert "Forgot 1 image." in skcl("forget", "m.skcl", "--missing")


# Paths, labels and counts


def test_each_image_that_was_learned_at_a_path_can_be_forgotten(skcl, start):
    path, other = pictures("photos", 0)
    model, versions = start("photos"), [digest(path)]
    for seed in (1, 2):
        versions.append(digest(write_picture(path, seed=seed)))
        model.learn("photos")
    save(model, "m.skcl")
    while versions:
        report = skcl("forget", "m.skcl", "--image", path)
        versions.pop()
        assert learned() == {*versions, digest(other)}
        assert ("An earlier image" in report) == bool(versions)
    skcl("forget", "m.skcl", "--image", path, fails="has no image")


def test_a_label_takes_its_images_from_every_holdout(skcl, start):
    own, first, second = pictures("photos", 0), pictures("first", 1), pictures("second", 2, 3)
    model = start("photos", cache_dir="cache").calibrate("first").calibrate("second")
    features = model.encoder_.transform([first[0], second[0]])
    save(model.rename_classes({"red": "rose"}), "m.skcl")
    traces = [b"/red/", *(row.tobytes() for row in features)]
    assert all(trace in Path("m.skcl").read_bytes() for trace in traces)

    assert "Forgot 2 images of the holdout" in skcl("forget", "m.skcl", "--label", "rose")
    assert not any(trace in Path("m.skcl").read_bytes() for trace in traces)
    assert in_cache("cache") == digests(own[1:] + first[1:] + second[2:])
    assert load("m.skcl").calibration_.n_images == 2


def test_a_label_that_only_a_former_holdout_has_can_be_forgotten(skcl, start):
    pictures("photos", 0), pictures("second", 1)
    write_picture(Path("first/green/secret.png"), "green")
    save(start("photos").calibrate("first").calibrate("second"), "m.skcl")
    skcl("forget", "m.skcl", "--label", "green")
    assert b"secret.png" not in Path("m.skcl").read_bytes()
    skcl("forget", "m.skcl", "--label", "green", fails="green")


def test_a_path_of_a_former_holdout_names_its_image_after_that_is_learned(start):
    own, (aside, _) = pictures("photos", 0), pictures("first", 1)
    pictures("second", 2)
    model = start("photos").calibrate("first").calibrate("second")
    model.learn([aside.rename("moved.png")], "red")
    assert {row["id"] for row in model.forget_images(aside).images()} == digests(own)


def test_an_image_with_two_rows_counts_once(skcl, vit):
    twice, once = pictures("photos", 0)
    other, _ = pictures("others", 1)
    for file, paths in (("m.skcl", [twice, once]), ("other.skcl", [other, once])):
        model = ImageClassifier(vit, "dual")
        save(model.fit([paths[0], *paths], ["red", "rose", "blue"]), file)
    assert "Added 1 image and passed over 1" in skcl("merge", "m.skcl", "other.skcl")
    assert "Relabelled 1 image." in skcl("relabel", "m.skcl", twice, "--to", "pink")
    assert "relabel of 1 image" in skcl("undo", "m.skcl")
    assert "Forgot 1 image." in skcl("forget", "m.skcl", "--image", twice)
    save(load("m.skcl").partial_fit([once, twice, twice], ["blue"] * 3), "m.skcl")
    assert "'blue' (2 images)" in skcl("rename", "m.skcl", "blue", "navy")
    model = load("m.skcl").rename_classes({"red": "ruby", "rose": "pink"})
    assert [entry.n_images for entry in model.history()] == [2, 1, 1, 2, 2, 1]


# Caches


@pytest.mark.parametrize("kind", ["constructor", "set_params", "pipeline"])
def test_a_relative_cache_stays_where_it_was_given(skcl, vit, kind, monkeypatch):
    gone, kept = pictures("photos", 0)
    if kind == "pipeline":
        model = make_pipeline(ViTEmbedder(vit, cache_dir="cache"), RAILDual())
    elif kind == "constructor":
        model = ImageClassifier(vit, "dual", cache_dir="cache")
    else:
        model = ImageClassifier(vit, "dual").fit([kept], ["blue"]).set_params(cache_dir="cache")
    os.makedirs("far/away/models")
    save(model.partial_fit([gone, kept], ["red", "blue"]), "far/away/models/m.skcl")
    monkeypatch.chdir("far")
    skcl("predict", "away/models/m.skcl", kept)
    skcl("forget", "away/models/m.skcl", "--image", gone)
    assert in_cache("../cache") == digests([kept])
    assert os.listdir() == ["away"]


@pytest.mark.parametrize("file", ["m.skcl", "models/m.skcl"])
def test_a_cache_is_followed_when_it_moves_with_the_model(skcl, start, file, tmp_path, monkeypatch):
    gone, kept, new, _ = *pictures(tmp_path / "photos", 0), *pictures(tmp_path / "inbox", 1)
    os.mkdir("models")
    start(tmp_path / "photos", file=file, cache_dir="work/cache")
    monkeypatch.chdir(tmp_path)
    os.rename("project", "moved")
    shutil.copytree("moved", "copied")
    skcl("predict", f"moved/{file}", new)
    skcl("forget", f"moved/{file}", "--image", gone)
    assert in_cache("moved/work/cache") == digests([kept, new])

    shutil.rmtree("copied/work")
    skcl("predict", f"copied/{file}", new)
    assert not os.path.exists("project")


def test_every_cache_that_was_used_is_cleared(skcl, start):
    gone, kept = pictures("photos", 0)
    model = start("photos", cache_dir="first").set_params(cache_dir="second")
    save(model.fit([gone, kept], ["red", "blue"]).set_params(cache_dir=None), "m.skcl")
    before = Path("m.skcl").read_bytes()
    skcl("predict", "m.skcl", "photos", "--cache-dir", "once")
    assert Path("m.skcl").read_bytes() == before
    caches = "first", "second", "once"
    skcl("forget", "m.skcl", "--image", gone, "--dry-run")
    assert [in_cache(cache) for cache in caches] == [digests([gone, kept])] * 3
    skcl("forget", "m.skcl", "--image", gone)
    assert [in_cache(cache) for cache in caches] == [digests([kept])] * 3
    skcl("forget", "m.skcl", "--image", kept)
    assert not any(map(in_cache, caches))


def test_images_that_the_model_does_not_have_leave_the_cache(skcl, start):
    own, undone, (predicted, banned) = pictures("a", 0), pictures("b", 1), pictures("inbox", 2)
    start("a", "b", cache_dir="cache")
    skcl("undo", "m.skcl", "--dry-run")
    assert in_cache("cache") == digests(own + undone)
    skcl("undo", "m.skcl")
    assert in_cache("cache") == digests(own)

    skcl("predict", "m.skcl", "inbox")
    assert "left of 1 image" in skcl("forget", "m.skcl", "--image", predicted)
    assert in_cache("cache") == digests([*own, banned])
    skcl("predict", "m.skcl", "inbox")
    assert in_cache("cache") == digests([*own, banned])
    load("m.skcl").merge(start("inbox", file="other.skcl").forget_images("inbox/blue"))
    assert in_cache("cache") == digests(own)


# Copies that were unpacked from Parquet


@pytest.fixture
def parquet():
    """The images of the folder hub: four to learn, the first again, and two to validate on."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    train, validation = pictures("originals", 0, 1), pictures("originals", 2)
    os.makedirs("hub/data")
    for split, paths in (("train", [*train, train[0]]), ("validation", validation)):
        columns = {
            "image": [p.read_bytes() for p in paths],
            "label": [p.parent.name for p in paths],
        }
        pq.write_table(pa.table(columns), f"hub/data/{split}-00000-of-00001.parquet")
    return train + validation


def unpacked():
    return digests(Path("../unpacked").glob("*/[!.]*"))


def test_a_forgotten_copy_is_deleted_once_the_model_is_saved(skcl, start, parquet, monkeypatch):
    model = start("hub").calibrate("hub")
    save(model, "m.skcl")
    skcl("forget", "m.skcl", "--image", parquet[0], "--dry-run")
    model.forget_images([parquet[0], parquet[-1]])
    with pytest.raises(FileNotFoundError):
        save(model, "nowhere/m.skcl")
    assert unpacked() == digests(parquet)
    save(model, "m.skcl")
    staying = digests(parquet[1:-1])
    assert unpacked() == staying

    model.learn("hub")
    assert unpacked() == staying
    for command in (["learn"], ["learn", "--dry-run"], ["predict"]):
        skcl(*command, "m.skcl", "hub")
        assert unpacked() == staying
    monkeypatch.setenv("SKCL_UNPACKED", os.path.abspath("elsewhere"))
    skcl("forget", "m.skcl", "--label", "blue")
    assert unpacked() == digests([parquet[1], parquet[4]])


def test_a_copy_goes_wherever_it_was_unpacked(skcl, start, parquet):
    start("originals")
    skcl("predict", "m.skcl", "hub/data/train-00000-of-00001.parquet")
    skcl("forget", "m.skcl", "--image", parquet[0])
    assert unpacked() == digests(parquet[1:4])


def test_another_model_keeps_an_image_whose_copy_was_deleted(skcl, start, parquet):
    start("hub"), start("hub", file="other.skcl")
    skcl("forget", "m.skcl", "--image", parquet[1])
    assert "Kept 1 image that skcl had unpacked" in skcl("forget", "other.skcl", "--missing")
    skcl("learn", "other.skcl", "hub")
    assert (learned("other.skcl"), unpacked()) == (digests(parquet[:4]), digests(parquet))


def test_a_users_own_copy_of_an_unpacked_folder_stays(skcl, start, parquet):
    start("hub", file="other.skcl")
    folder = Path(load("other.skcl").images()[0]["path"]).parent
    mine = sorted(Path(shutil.copytree(folder, folder.name)).glob("[!.]*"))
    save(start().fit(mine, ["red"] * len(mine)), "m.skcl")
    skcl("forget", "m.skcl", "--image", mine[0])
    assert all(path.exists() for path in mine)


def test_a_cache_that_only_predict_used_is_cleared_after_a_move(skcl, start):
    os.mkdir("old")
    paths = pictures("photos", 0, 1)
    start("photos", file="old/m.skcl")
    skcl("predict", "old/m.skcl", "photos", "--cache-dir", "old/cache")
    os.rename("old", "new")
    skcl("forget", "new/m.skcl", "--image", paths[0])
    assert in_cache("new/cache") == digests(paths[1:])
    skcl("predict", "new/m.skcl", "photos", "--cache-dir", "new/cache")
    assert in_cache("new/cache") == digests(paths[1:])
