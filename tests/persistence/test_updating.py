"""A large file is changed in place, at a cost that follows the change."""

import errno
import itertools
import os
import re
import shutil
import signal
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import numpy as np
import psutil
import pytest

from skcl import RAILPrimal, load, save
from skcl.persistence import ModelFileError, _files, editing
from skcl.persistence._database import Array, uri_of
from skcl.persistence._saving import Target
from tests.helpers import ROOT, assert_same_model, blobs
from tests.persistence.processes import exit_status_of, start

X, Y = blobs(20_000, width=64)
X = X.astype(np.float32)
IDS = [f"image {i}" for i in range(len(X))]


def fitted(rows=slice(None)):
    model = RAILPrimal(n_components=40, keep_rows=True)
    return model.fit(X[rows], Y[rows], ids=IDS[rows])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "model.skcl"
    save(fitted(), path)
    return path


@pytest.fixture
def path(original, tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "READ_WHOLE", 0)
    return shutil.copy(original, tmp_path / "model.skcl")


def files_beside(path):
    return sorted(file.name for file in path.parent.iterdir() if file.suffix != ".lock")


def bytes_moved(action):
    before = psutil.Process().io_counters()
    action()
    after = psutil.Process().io_counters()
    return after.read_chars - before.read_chars, after.write_chars - before.write_chars


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes as Linux does")
def test_a_small_update_and_a_prediction_leave_the_rows_alone(path):
    def add():
        with editing(path) as model:
            model.partial_fit(X[:1], [7])

    add()  # the imports
    assert max(bytes_moved(add)) < X.nbytes / 10
    assert max(bytes_moved(lambda: load(path).predict_proba(X[:1]))) < X.nbytes / 20
    model = fitted()
    save(model, path)
    assert max(bytes_moved(lambda: save(model.partial_fit(X[:2], [7, 7]), path))) < X.nbytes / 10
    assert_same_model(
        load(path),
        fitted().partial_fit(X[:1], [7], sample_weight=[1]).partial_fit(X[1:2], [7]),
        X[:9],
    )


def test_no_byte_of_a_forgotten_row_stays(path):
    inode = path.stat().st_ino
    with editing(path) as model:
        model.forget_ids(IDS[:1])
    content = path.read_bytes()
    assert (path.stat().st_ino, files_beside(path)) == (inode, ["model.skcl"])
    halves = [[half.tobytes() in content for half in np.split(row, 2)] for row in X[:2]]
    assert (any(halves[0]), any(halves[1]), b'"image 0"' in content) == (False, True, False)
    assert_same_model(load(path), fitted(slice(1, None)), X[:9], atol=1e-6)


def test_a_loaded_model_keeps_its_version_while_the_file_changes(path):
    reader = load(path)
    with editing(path) as model:
        model.forget_ids(IDS[:2])
    assert load(path).ids_.tolist() == IDS[2:]
    assert_same_model(reader.forget_ids(IDS[1:2]), fitted().forget_ids(IDS[1:2]), X[:9])


def test_a_model_goes_on_reading_the_file_that_it_saved_to(path):
    model, inode = load(path), path.stat().st_ino
    for row in (0, 10_000):
        save(model.forget_ids([IDS[row]]), path)
    assert path.stat().st_ino == inode
    assert model.ids_.tolist() == load(path).ids_.tolist() == IDS[1:10_000] + IDS[10_001:]


def test_a_hard_link_stays_a_copy(path):
    os.link(path, backup := path.with_name("backup"))
    with editing(path) as model:
        model.partial_fit(X[:1], [7])
    assert (load(backup).classes_.tolist(), load(path).classes_.tolist()) == (
        [0, 1, 2],
        [0, 1, 2, 7],
    )


def test_saving_again_mends_a_damaged_file(path):
    save(model := fitted(), path)
    path.write_bytes(path.read_bytes().replace(X[0, :8].tobytes(), bytes(32)))
    save(model, path)
    assert len(load(path).forget_ids(IDS[:1]).ids_) == len(X) - 1


@pytest.fixture(scope="module")
def killed(original, tmp_path_factory):
    """A file and its journal, after the kernel ended a writer that was making the file longer."""
    path = shutil.copy(original, tmp_path_factory.mktemp("killed") / "model.skcl")
    code = """
import os, resource, signal, numpy
from skcl.persistence import editing
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with editing(path) as model:
    model.partial_fit(numpy.random.default_rng(0).random((3000, 64)), [9] * 3000)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) + 500_000,) * 2)
"""
    before = path.read_bytes()
    assert exit_status_of(code, path=path) == -signal.SIGXFSZ
    assert path.read_bytes() != before
    return path.parent


@pytest.mark.parametrize("then", ["load", "save", "delete and save"])
def test_kill_during_an_update_in_place(killed, tmp_path, then):
    path, expected = shutil.copytree(killed, tmp_path / "copy") / "model.skcl", fitted()
    assert files_beside(path) == ["model.skcl", "model.skcl-journal"]
    if then == "delete and save":
        path.unlink()
    if then != "load":
        save(expected := fitted(slice(5000)), path)
    assert_same_model(load(path).forget_ids(IDS[:1]), expected.forget_ids(IDS[:1]), X[:9])
    assert files_beside(path) == ["model.skcl"]


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_journal_is_not_applied_to_another_model(killed, tmp_path, put, version):
    path, other = shutil.copytree(killed, tmp_path / "copy") / "model.skcl", tmp_path / "other"
    if version == 4:
        save(fitted(slice(5000)), other)
    else:
        shutil.copy(ROOT / f"tests/persistence/v{version}/dual.skcl", other)
    content, ids = other.read_bytes(), load(other).ids_.tolist()
    put(other, path)
    assert load(path).ids_.tolist() == ids
    assert (path.read_bytes() == content, files_beside(path)) == (True, ["model.skcl"])


def test_a_journal_is_not_applied_to_another_model_that_is_damaged(killed, tmp_path):
    """One that is still being copied there, for example."""
    path = shutil.copytree(killed, tmp_path / "copy") / "model.skcl"
    save(fitted(slice(5000)), tmp_path / "other")
    beginning = (tmp_path / "other").read_bytes()[:500_000]
    path.write_bytes(beginning)
    with pytest.raises(ModelFileError, match="truncated"):
        load(path)
    assert path.read_bytes() == beginning


def test_a_reader_that_waited_for_a_killed_writer_mends_the_file(killed, path, monkeypatch):
    import fcntl

    def wait_for_the_writer(*arguments):
        shutil.copytree(killed, path.parent, dirs_exist_ok=True)
        monkeypatch.undo()
        fcntl.flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", wait_for_the_writer)
    assert load(path).ids_.tolist() == IDS


def test_a_mount_without_steady_inode_numbers_is_read(path, monkeypatch):
    stamp = _files.Stamp((0, 0), path.stat().st_size, 0)
    monkeypatch.setattr(_files, "stamp_of", lambda path: stamp)
    assert load(path).ids_.tolist() == IDS


def test_a_half_written_file_that_cannot_be_mended_says_why(killed, tmp_path):
    path = shutil.copytree(killed, tmp_path / "copy") / "model.skcl"
    path.chmod(0o444)
    with pytest.raises(OSError, match=r"was killed.*read-only"):
        load(path)
    path.chmod(0o644)
    assert len(load(path).ids_) == len(X)


def test_a_backup_made_by_the_same_process_leaves_a_loaded_model_whole(path):
    reader = load(path)
    shutil.copy(path, path.with_name("backup"))
    code = "import skcl; skcl.save(skcl.load(path).forget_ids(['image 0']), path)"
    assert exit_status_of(code, path=path) == 0
    assert (reader.ids_.tolist(), load(path).ids_.tolist()) == (IDS, IDS[1:])


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_a_model_is_read_and_writing_says_why_not(path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    before = path.read_bytes()
    monkeypatch.setattr("fcntl.flock", refuse)
    model = load(path).partial_fit(X[:1], [7])
    with pytest.raises(OSError, match="has no locks"):
        save(model, path)
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux how a file is open")
def test_reading_opens_nothing_for_writing(path):
    reader = load(path)
    assert {file.mode for file in psutil.Process().open_files() if file.path == str(path)} == {"r"}
    assert len(reader.ids_) == len(X)


def test_a_windows_share_has_no_host_in_its_uri():
    assert uri_of(PureWindowsPath(r"\\host\share\a b.skcl")) == "file:////host/share/a%20b.skcl"
    assert uri_of(PureWindowsPath(r"C:\a#b.skcl")) == "file:///C:/a%23b.skcl"


def test_what_a_killed_save_left_goes_with_a_save_in_place(path):
    for name in (".model.skcl.1234.saving", ".model.skcl.old.1234.saving"):
        path.with_name(name).mkdir()
        shutil.copy(path, path.with_name(name) / "model")
    with editing(path) as model:
        model.forget_ids(IDS[:1])
    assert files_beside(path) == [".model.skcl.old.1234.saving", "model.skcl"]


def test_no_gap_of_a_page_keeps_a_forgotten_row(tmp_path, monkeypatch):
    """As small arrays come and go, SQLite moves them about and leaves copies behind.

    Few sequences show that. Without the arrays' padding, this one leaves the id of a row.
    """
    monkeypatch.setattr("skcl._store._blocks.BLOCK_ROWS", 1)  # so each row has arrays of its own
    random, path = np.random.default_rng(6), tmp_path / "model.skcl"
    model, rows = RAILPrimal(n_components=2100).fit(X[:1], ["kept"], ids=["kept"]), {}
    save(model, path)
    inode = path.stat().st_ino
    for step in range(3):
        new = {f"<{step} {i:2}>" * random.integers(1, 60): random.random(64) for i in range(40)}
        first, *others = new  # the first has a label of its own, which the header names
        model.partial_fit(list(new.values()), [first] + ["kept"] * len(others), ids=list(new))
        rows |= new
        save(model, path)
        forgotten = {i: rows.pop(i) for i in list(rows) if i == first or random.random() < 0.4}
        save(model.forget_ids(list(forgotten)), path)
        content = path.read_bytes()
        assert path.stat().st_ino == inode
        assert not [name[:6] for name in forgotten if name[:6].encode() in content]
        assert not [row for row in forgotten.values() if row[30:32].tobytes() in content]


def test_no_gap_of_a_page_keeps_a_deleted_array(tmp_path):
    """As the last, for a sequence that does not depend on how this machine rounds."""
    random, path = np.random.default_rng(1), tmp_path / "model.skcl"
    texts, numbers = {0: bytes(1 << 20)}, itertools.count(1)
    for step in range(5):
        texts = {k: text for k, text in texts.items() if k == 0 or random.random() >= 0.3}
        for number in itertools.islice(numbers, 10 if step else 40):
            texts[number] = b"<%05d>" % number * random.integers(1, 30)
        arrays = [Array(np.frombuffer(text, np.uint8)) for text in texts.values()]
        named = {array.name: array for array in arrays}
        with closing(Target(path)) as target:
            target.write({"model": "{}", "summary": "{}"}, list(named), named, [])
        assert {int(k) for k in re.findall(rb"<(\d{5})>", path.read_bytes())} < texts.keys()


def test_a_full_disk_keeps_the_old_model(path):
    resource = pytest.importorskip("resource")
    model, limits = (
        load(path).partial_fit(X[:3000] + 1, [9] * 3000),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 9000, limits[1]))
    try:
        with pytest.raises(OSError, match="unchanged"):
            save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load(path).classes_.tolist() == [0, 1, 2]
    save(model, path)
    assert load(path).classes_.tolist() == [0, 1, 2, 9]


def test_two_processes_lose_no_update_under_a_reader(path):
    code = """
import time
from skcl.persistence import editing
path.with_name(f"ready{label}").touch()
while len(list(path.parent.glob("ready*"))) < 2:
    time.sleep(0.01)
for i in range(8):
    with editing(path) as model:
        model.partial_fit([[i] * 63 + [1]], [label])
        time.sleep(0.02)
"""
    writers = [start(code, path=path, label=label) for label in (7, 8)]
    for writer in writers:
        while writer.is_alive():
            model = load(path)
            assert len(model.ids_) == model.class_count_.sum()
            del model
            writer.join(0.1)
        assert writer.exitcode == 0
    assert load(path).class_count_.tolist()[3:] == [8, 8]
