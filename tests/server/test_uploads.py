"""The way from a connection to the encoder: limits, the queue, and clients that misbehave."""

import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import torch

from skcl import load
from skcl.embedding import ViTEmbedder
from skcl.server import _batching, _intake
from tests.helpers import eventually


def upload(client, sent, length=None, path="/predict"):
    """Return a connection that has promised `length` bytes, and sent some."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(sent)}"
    connection.sendall(f"{head}\r\n\r\n".encode() + sent)
    return connection


def last_words(connection):
    with connection, connection.makefile("rb") as reply:
        return reply.read().decode()


class Encoder:
    """Stands in front of the real one: it notes each batch, and waits while it is not `ready`."""

    def __init__(self):
        self.batches = []
        self.n_queued = 0
        self.ready = threading.Event()
        self.most_images = 100  # that fit in its memory
        self.error = MemoryError


@pytest.fixture
def serve_slowly(learned, serve, monkeypatch):
    transform, answer, encoder = ViTEmbedder.transform, _batching.Batcher.answer, Encoder()

    def slow_transform(embedder, pictures):
        encoder.batches.append(len(pictures))
        encoder.ready.wait(60)
        if len(pictures) > encoder.most_images:
            raise encoder.error("No room.")
        return transform(embedder, pictures)

    def counted_answer(*arguments):
        encoder.n_queued += 1
        return answer(*arguments)

    def start(*options):
        client = serve(*options)
        monkeypatch.setattr(ViTEmbedder, "transform", slow_transform)
        monkeypatch.setattr(_batching.Batcher, "answer", counted_answer)
        return client, encoder

    yield start
    encoder.ready.set()


def test_stalled_uploads_keep_nobody_out_and_time_out(learned, serve, red, monkeypatch):
    client = serve("--max-queue", 1, "--edit")
    with upload(client, b"ab", 99), upload(client, b"ab", 99):
        client.get("/health")
        assert client.post("/predict", content=red).status_code == 200

    for limit, path in (("_SECONDS_OF_SILENCE", "/predict"), ("_SECONDS_IN_ALL", "/rename")):
        with monkeypatch.context() as patch:
            patch.setattr(_intake, limit, 0.05)
            assert last_words(upload(client, b"ab", 99, path)).startswith("HTTP/1.1 408")


def test_unfinished_uploads_cannot_fill_the_memory(learned, serve):
    client = serve("--max-queue", 1, "--max-upload", 1)

    def status():
        return client.post("/predict", content=bytes(1000)).status_code

    with upload(client, bytes(999_500), 1_000_000):
        eventually(lambda: status() == 503)
    eventually(lambda: status() == 400)


def test_requests_that_wait_are_one_batch_and_no_more_are_let_in(serve_slowly, red):
    client, encoder = serve_slowly("--max-queue", 4)
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(client.post, "/predict", content=red)]
        eventually(lambda: encoder.batches)
        sent += [pool.submit(client.post, "/predict", content=c) for c in (red, b"bad", red)]
        eventually(lambda: encoder.n_queued == 4)
        refused = client.post("/predict", content=red)
        assert client.get("/health").status_code == 200
        encoder.ready.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [request.result().status_code for request in sent] == [200, 200, 400, 200]
    assert encoder.batches[:2] == [1, 3]


@pytest.mark.parametrize("error", [MemoryError, torch.OutOfMemoryError])
def test_what_does_not_fit_in_memory_is_answered_in_parts(serve_slowly, photos, error):
    client, encoder = serve_slowly()
    encoder.most_images, encoder.error = 2, error

    def labels_for(*colours):
        files = [("images", (photos / f"day/{colour}/0.png").read_bytes()) for colour in colours]
        return [answer["label"] for answer in client.post("/predict", files=files).json()]

    requests = [["red"], ["green", "blue"], ["blue", "red", "red", "green", "blue"]]
    with ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(labels_for, *requests[0])]
        eventually(lambda: encoder.batches)
        sent += [pool.submit(labels_for, *colours) for colours in requests[1:]]
        eventually(lambda: encoder.n_queued == 3)
        encoder.ready.set()
    assert [request.result() for request in sent] == requests
    assert encoder.batches[:2] == [1, 7]

    encoder.most_images = 0
    refused = client.post("/predict", content=(photos / "day/red/0.png").read_bytes())
    assert (refused.status_code, "out of memory" in refused.json()["detail"]) == (503, True)


def test_a_client_that_leaves_gives_up_its_place(serve_slowly, red):
    client, encoder = serve_slowly("--max-queue", 2)

    def is_let_in():
        try:
            return client.post("/predict", content=red, timeout=0.2).status_code != 503
        except httpx.ReadTimeout:
            return True

    with upload(client, red):
        eventually(lambda: encoder.batches)
        with upload(client, red):
            eventually(lambda: encoder.n_queued == 2)
            assert client.post("/predict", content=red).status_code == 503
        eventually(is_let_in)


def test_a_form_has_the_stated_limits_and_no_others(learned, serve, red):
    client = serve("--max-queue", 1001)
    files = [("images", (f"é{number}.png", red)) for number in range(1002)]
    refused = client.post("/predict", files=files)
    assert (refused.status_code, "at most 1001 images" in refused.text) == (413, True)
    answers = client.post("/predict", files=files[:1001]).json()
    assert (len(answers), answers[-1]["path"]) == (1001, "é1000.png")
    long_text = client.post("/predict", files=files[:1], data={"image": "x" * 2_000_000})
    assert "'image' is text" in long_text.text

    form = client.build_request("POST", "/predict", files=files[:2])
    for cause, content_type, body in (
        ("cut short", form.headers["Content-Type"], form.read()[:-100]),
        ("boundary", "multipart/form-data", form.read()),
    ):
        refused = client.post("/predict", content=body, headers={"Content-Type": content_type})
        assert (refused.status_code, cause in refused.text) == (400, True)


def test_nothing_of_an_upload_reaches_the_disk(learned, serve, red, tmp_path, monkeypatch):
    client = serve("--cache-dir", tmp_path / "cache")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    large = red + bytes(3_000_000)
    assert client.post("/predict", files={"image": large}).json()[0]["label"] == "red"
    assert not list((tmp_path / "cache").rglob("*"))


# The command, with short waits, and an encoder that hangs on two images.
_HANGING_SERVER = """
import sys, time
from skcl.cli import main
from skcl.embedding import ViTEmbedder
from skcl.server import _app

def hanging(embedder, pictures, transform=ViTEmbedder.transform):
    if len(pictures) == 2:
        print("hanging", flush=True)
        time.sleep(3600)
    return transform(embedder, pictures)

ViTEmbedder.transform = hanging
_app.SECONDS_FOR_REQUESTS = 0.1
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a child cannot be sent Ctrl+C alone")
def test_ctrl_c_waits_for_no_client_or_encoder_and_loses_no_change(learned, red):
    command = [sys.executable, "-c", _HANGING_SERVER, "serve", learned, "--edit", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server, ThreadPoolExecutor(1) as pool:
        try:
            url = server.stdout.readline().split()[-1]
            client = httpx.Client(base_url=url, timeout=60, trust_env=False)
            stalled = upload(client, b"ab", 99)
            image = load(learned).images()[0]
            client.post("/forget", json={"images": [image]}).raise_for_status()
            waiting = pool.submit(client.post, "/predict", files=[("images", red)] * 2)
            assert server.stdout.readline() == "hanging\n"
            server.send_signal(signal.SIGINT)
            _, log = server.communicate(timeout=60)
        finally:
            server.kill()
    assert "Traceback" not in log
    assert waiting.result().status_code == 503
    assert "The server is stopping" in last_words(stalled)
    assert len(load(learned).images()) == 23
