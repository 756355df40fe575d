import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock

from skcl import RAILDual, load, save
from skcl.persistence import _atomic, editing
from tests.helpers import assert_same_model, blobs
from tests.persistence.processes import exit_status_of

X, Y = blobs()


@pytest.fixture
def path(tmp_path):
    save(RAILDual().fit(X, Y), tmp_path / "model.skcl")
    return tmp_path / "model.skcl"


def visible(path):
    return [file.name for file in path.parent.iterdir() if file.suffix != ".lock"]


@pytest.mark.parametrize(
    ("trap", "killer"),
    [
        # The kernel ends the process in the middle of a write.
        (
            "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
            "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))",
            signal.SIGXFSZ,
        ),
        ("os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)", signal.SIGKILL),
    ],
)
def test_kill_during_a_save(path, trap, killer):
    code = f"""
import os, resource, signal
from skcl.persistence import editing
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with editing(path) as model:
    model.partial_fit([[1] * 6], [9])
    {trap}
"""
    assert exit_status_of(code, path=path) == -killer
    assert len(visible(path)) == 2
    with editing(path) as model:
        assert_same_model(model, RAILDual().fit(X, Y), X)
    assert visible(path) == ["model.skcl"]


def test_failed_write_keeps_the_old_file(path):
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(OSError, match="unchanged"):
            save(RAILDual().fit(X, Y + 1), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert visible(path) == ["model.skcl"]


def test_two_threads_lose_no_update(path):
    def add(label):
        with editing(path) as model:
            model.partial_fit(X[:1], [label])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(3, 11)))
    assert load(path).classes_.tolist() == list(range(11))


def test_links_and_permissions_are_kept(path):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o640)
    save(RAILDual().fit(X, Y + 1), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert load(path).classes_.tolist() == [1, 2, 3]


def test_an_edit_inside_an_edit_is_refused(tmp_path):
    X, path = np.eye(3), tmp_path / "m.skcl"
    save(RAILDual().fit(X[:1], ["a"]), path)
    with editing(path) as outer:
        with pytest.raises(RuntimeError, match="already being edited"), editing(path):
            pass
        outer.partial_fit(X[1:2], ["b"])
    assert load(path).classes_.tolist() == ["a", "b"]


def test_a_read_only_model_is_refused(tmp_path):
    path = tmp_path / "m.skcl"
    save(RAILDual().fit(np.eye(2), ["a", "b"]), path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        save(RAILDual().fit(np.eye(2), ["c", "d"]), path)
    assert load(path).classes_.tolist() == ["a", "b"]


def test_a_read_only_file_system_is_read_and_named_to_a_writer(path, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda folder: SimpleNamespace(f_flag=os.ST_RDONLY))
    path.with_name(f"{path.name}-journal").write_bytes(b"stale")  # and it cannot be deleted
    model = load(path)
    assert_same_model(model, RAILDual().fit(X, Y), X)
    with pytest.raises(PermissionError, match="file system is read-only"):
        save(model, path)


@pytest.mark.skipif(getattr(os, "geteuid", lambda: 1)() != 0, reason="only root can give away")
def test_owner_and_group_are_kept(tmp_path):
    path, model = tmp_path / "m.skcl", RAILDual().fit(np.eye(2), ["a", "b"])
    save(model, path)
    os.chown(path, 1234, 5678)
    save(model, path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_lock_file_that_cannot_be_opened_is_named(tmp_path, monkeypatch):
    (tmp_path / ".m.skcl.lock").touch()
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith(".lock"))
    with pytest.raises(PermissionError, match=r"\.m\.skcl\.lock"):
        save(RAILDual(), tmp_path / "m.skcl")


def test_waiting_for_another_writer_is_said(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(_atomic, "_PATIENCE", 0.05)
    other = FileLock(tmp_path / ".m.skcl.lock", thread_local=False)
    other.acquire()
    writer = threading.Thread(target=save, args=(RAILDual(), tmp_path / "m.skcl"))
    writer.start()
    said = ""
    for _ in range(300):
        writer.join(0.1)
        if said := capsys.readouterr().err:
            break
    other.release()
    writer.join()
    assert "waiting for another writer" in said
    assert isinstance(load(tmp_path / "m.skcl"), RAILDual)


def test_a_file_that_would_not_load_never_replaces_a_good_one(tmp_path, monkeypatch):
    path = tmp_path / "m.skcl"
    save(RAILDual().fit(np.eye(2), ["a", "b"]), path)
    before = path.read_bytes()

    def unreadable(*arguments):
        raise ValueError("no such value")

    monkeypatch.setattr("skcl.rail._state.AdapterState.from_record", unreadable)
    with pytest.raises(ValueError, match="no such value"):
        save(RAILDual().fit(np.eye(2), ["c", "d"]), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("n_refusals", [3, 100])
def test_windows_retries_a_file_that_another_program_has_open(path, monkeypatch, n_refusals):
    def replace(new, target):
        if len(pauses) < n_refusals:
            raise PermissionError(13, "Access is denied")
        os.rename(new, target)

    pauses, before = [], path.read_bytes()
    monkeypatch.setattr(_atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(_atomic, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(os, "replace", replace)
    if n_refusals == 3:
        save(RAILDual().fit(X, Y == 0), path)
        assert load(path).classes_.tolist() == [False, True]
    else:
        with pytest.raises(OSError, match="unchanged: another program has it open"):
            save(RAILDual().fit(X, Y == 0), path)
        assert path.read_bytes() == before
        assert 2 < sum(pauses) < 10
    assert visible(path) == [path.name]
