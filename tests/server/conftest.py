import shutil
import threading
from contextlib import ExitStack

import httpx
import pytest

from skcl import ImageClassifier, save
from skcl.cli import _main, _serve
from skcl.server import _inbox, _served


@pytest.fixture
def serve(model, monkeypatch, caplog):
    """Run ``skcl serve MODEL`` in a thread, and return a client. It may log no traceback."""
    monkeypatch.setattr(_served, "_SECONDS_BETWEEN_LOOKS", 0.02)
    monkeypatch.setattr(_inbox, "_SECONDS_BETWEEN_LOOKS", 0.1)
    monkeypatch.delenv("SKCL_TOKEN", raising=False)

    def start(*options):
        args = _main._parse(["serve", str(model), "--port", "0", *map(str, options)])
        server, listener = _serve.make_server(args)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        # It is plain HTTP, so the certificates, which are slow to load, are not needed.
        client = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield start
    assert not [record.exc_info for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture(scope="session")
def day_model(photos, vit, tmp_path_factory):
    path = tmp_path_factory.mktemp("day") / "model.skcl"
    model = ImageClassifier(vit, "auto")
    model.learn(photos / "day")
    save(model, path)
    return path


@pytest.fixture
def learned(day_model, model):
    return shutil.copy(day_model, model)


@pytest.fixture
def red(photos):
    return (photos / "night/red/0.png").read_bytes()


@pytest.fixture
def inbox(photos, tmp_path):
    """The 24 night images in one folder, each named for its colour."""
    (folder := tmp_path / "inbox").mkdir()
    for path in photos.glob("night/*/*"):
        shutil.copy(path, folder / f"{path.parent.name} <b>{path.name}")
    return folder
