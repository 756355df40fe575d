"""What a script needs: JSON, silence, gates, a window of time and sorted copies."""

import datetime
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skcl import ImageClassifier, load, save
from skcl._core import _progress
from skcl.classifier import Answers, BatchRefused, rows_of
from skcl.cli import _main, main
from tests.helpers import ROOT, counts_in, write_picture


@pytest.fixture
def learned(model, photos, vit):
    save(ImageClassifier(vit).fit(photos / "day"), model)
    return Path(model)


def write_batch(folder, colours_by_label):
    for label, colour in colours_by_label.items():
        for seed in range(100, 104):
            write_picture(folder / label / f"{seed}.png", colour, seed)
    return folder


@pytest.fixture
def right(tmp_path):
    return write_batch(tmp_path / "right", {"red": "red", "blue": "blue"})


@pytest.fixture
def swapped(tmp_path):
    return write_batch(tmp_path / "swapped", {"red": "green", "green": "red"})


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("command", _main._COMMANDS)
def test_every_command_has_json_and_quiet(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert {"--json", "--quiet"} <= set(capsys.readouterr().out.split())


def test_a_bad_batch_changes_no_byte(skcl, learned, right, swapped, capsys):
    before = learned.read_bytes()
    arguments = ["learn", str(learned), str(swapped), "--min-accuracy", "0.5", "--json", "--quiet"]
    assert main(arguments) == 3
    out, err = capsys.readouterr()
    assert json.loads(out) == {"status": "refused", "n_new": 0, "n_scored": 8, "n_right": 0}
    assert "agrees with 0 of 8 new labels" in err
    assert learned.read_bytes() == before
    assert not list(learned.parent.glob(".*.cache"))

    report = json.loads(skcl("learn", learned, right, "--min-accuracy", 1, "--json"))
    assert (report["status"], report["n_new"], report["accuracy_before"]) == ("learned", 8, 1)
    model = load(learned)
    with pytest.raises(BatchRefused):
        model.learn(write_batch(swapped.parent / "more", {"red": "green"}), min_accuracy=0.5)
    assert len(model.images()) == 32


def test_a_first_batch_is_learned_without_being_judged(skcl, model, right, vit):
    assert "was not judged" in skcl("learn", model, right, "--encoder", vit, "--min-accuracy", 0.9)
    report = json.loads(skcl("learn", model, right, "--dry-run", "--json"))
    assert report == {"status": "dry run", "n_images": 8, "counts": {"blue": 4, "red": 4}}


def test_quiet_leaves_results_warnings_and_errors(skcl, learned, right):
    assert (skcl("learn", learned, right, "--quiet"), skcl.err) == ("", "")
    assert (skcl("undo", learned, "--quiet"), skcl.err) == ("", "")
    (right / "red" / "torn.png").write_bytes(b"\x89PNG")
    assert len(skcl("predict", learned, right, "--quiet", "--skip-unreadable").splitlines()) == 9
    assert skcl.err.startswith("skcl: warning: skipped")
    skcl("predict", learned, right, "--quiet", fails="torn.png")


def test_an_empty_inbox_is_no_error(skcl, learned, tmp_path):
    (inbox := tmp_path / "inbox" / "red").mkdir(parents=True)
    (inbox / ".DS_Store").touch()
    before, page = learned.read_bytes(), tmp_path / "page.html"
    assert json.loads(skcl("learn", learned, inbox.parent, "--json"))["status"] == "empty"
    assert skcl("predict", learned, inbox, "--html", page) == "path,label,confidence\n"
    assert "All (0)" in page.read_text()
    assert json.loads(skcl("suggest", learned, inbox, "--json")) == []
    assert learned.read_bytes() == before
    skcl("predict", learned, tmp_path / "typo", fails="typo")


def test_an_empty_inbox_gives_the_header_of_a_full_one(skcl, learned, photos, tmp_path):
    (tmp_path / "inbox").mkdir()
    options = "--top-k", "2", "--unknown", "0.05", "--explain", "1"
    header = skcl("predict", learned, photos / "day" / "red", *options).splitlines()[0]
    assert "familiarity,nearest_1" in header
    assert skcl("predict", learned, tmp_path / "inbox", *options) == f"{header}\n"


def test_two_images_with_the_longest_name_are_both_copied(tmp_path):
    paths = [tmp_path / folder / f"{'n' * 251}.png" for folder in ("a", "b")]
    for path in paths:
        path.parent.mkdir()
        path.write_text(path.parent.name)
    answers = Answers({"path": path, "label": "elm", "sure": None} for path in paths)
    answers.copy_to(tmp_path / "sorted")
    assert sorted(copy.read_text() for copy in (tmp_path / "sorted/elm").iterdir()) == ["a", "b"]


def test_a_log_gets_lines_and_a_terminal_a_bar(capsys, monkeypatch):
    def shown():
        with _progress.progress_bar(True, "Embedding", 5, "image") as bar:
            bar.update(2)
            bar.refresh()
        return capsys.readouterr().err

    lines = shown().split("\n")
    assert [line.partition(",")[0] for line in lines] == [
        "skcl: Embedding: 0 of 5 images",
        "skcl: Embedding: 2 of 5 images",
        "",
    ]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\rEmbedding:  40%" in shown()


def test_old_images_are_forgotten_and_stay_out(skcl, learned, photos, right):
    model = load(learned)
    model.head_.describe_rows(
        rows_of(model).updated({row.id: {"date": "2020-02-29"} for row in rows_of(model)})
    )
    save(model, learned)
    skcl("forget", learned, "--before", "2020-03-01", fails="none would be left")
    skcl("forget", learned, "--before", "1/3/2020", fails="is written as 2026-03-01")
    skcl("learn", learned, right)
    assert "Forgot 0 images" in skcl("forget", learned, "--before", "2020-02-29")
    assert "Forgot 24 images" in skcl("forget", learned, "--before", "2020-03-01")
    skcl("learn", learned, photos / "day")
    assert {label: n for label, n in counts_in(learned).items() if n} == {"blue": 4, "red": 4}
    assert not load(learned).forget_before(datetime.datetime(2021, 1, 1)).report_.n_images


def test_a_quiet_refit_warns_that_the_adapted_part_goes(skcl, adapted, model):
    assert not skcl("refit", model, "--layers", "1", "--quiet")
    assert load(model).encoder_.adaptation_ is None
    assert "warning: This removes the encoder's adapted part" in skcl.err


def test_copies_are_sorted_once_and_overwrite_nothing(skcl, learned, right, tmp_path):
    (folder := tmp_path / "sorted" / "red").mkdir(parents=True)
    (folder / "100.png").write_text("mine")
    for _ in range(2):
        skcl("predict", learned, right, "--copy-to", folder.parent)
    assert files_in(folder.parent) == sorted([*files_in(right), "red/100-2.png"])
    assert (folder / "100.png").read_text() == "mine"
    assert (folder / "100-2.png").read_bytes() == (right / "red/100.png").read_bytes()
    skcl("predict", learned, right, "--copy-to", right / "sorted", fails="must be outside")


def test_the_folder_for_copies_is_taken_as_typed(skcl, learned, right, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skcl("predict", learned, right, "--copy-to", " sorted ")
    assert files_in(tmp_path / " sorted ") == files_in(right)
    assert not (tmp_path / "sorted").exists()


@pytest.mark.parametrize("folder", ["", " "])
def test_the_folder_for_copies_needs_a_name(folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "model.skcl", "inbox", "--copy-to", folder])
    assert "--copy-to: a name cannot be empty" in capsys.readouterr().err


def test_no_label_leads_out_of_the_folder(tmp_path):
    image, root = str(write_picture(tmp_path / "a.png")), tmp_path / "deep" / "sorted"
    labels = ["..", "../up", "/top", "a\\b", "_unsure", "NUL", "50%", 7, "é" * 200]
    answers = [{"label": label, "sure": True} for label in labels]
    answers += [{"label": "oak", "sure": False}, {"label": None, "sure": False}]
    answers += [{"labels": ["rust", "miner"], "sure": None}, {"labels": [], "sure": None}]
    Answers({"path": image, **answer} for answer in answers).copy_to(root)
    folders = {str(Path(file).parent) for file in files_in(root)}
    [long] = [name for name in folders if name.startswith("é")]
    escaped = {"%2E%2E", "%2E.%2Fup", "%2Ftop", "a%5Cb", "%5Funsure", "%4EUL", "50%25", "7", long}
    assert folders == escaped | {"_unsure/oak", "_unknown", "rust", "miner", "none"}
    assert len(files_in(tmp_path)) == 1 + len(folders)

    (root / "elm").symlink_to(tmp_path / "deep")
    with pytest.raises(ValueError, match="leads out"):
        Answers([{"path": image, "label": "elm", "sure": None}]).copy_to(root)


@pytest.mark.skipif(sys.platform != "linux", reason="the job uses sh and GNU date")
def test_the_nightly_job_of_the_manual(learned, right, swapped, tmp_path):
    [job] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "scripts.md").read_text(), re.DOTALL)
    shutil.copy(learned, tmp_path / "line.skcl")
    shutil.copytree(right, tmp_path / "inbox")

    def night(batch):
        shutil.copytree(batch, tmp_path / "labelled", dirs_exist_ok=True)
        script = f'skcl() {{ {shlex.quote(sys.executable)} -m skcl "$@"; }}\n{job}'
        return subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    good = night(right)
    assert (good.returncode, good.stdout, good.stderr) == (0, "", "")
    assert files_in(tmp_path / "sorted") == files_in(right)
    assert night(write_batch(tmp_path / "bad", {"red": "green"})).returncode == 3
    log = (tmp_path / "learned.jsonl").read_text().splitlines()
    assert [json.loads(line)["status"] for line in log] == ["learned", "refused"]
