"""skcl serve: its answers beside the bare model's, a click on the Label page, and suggest."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from _harness import make_rows, measure, options

from skcl import ImageClassifier, RAILDualCV, save
from skcl.datasets import ImageSet, load_images
from skcl.inspection import suggest

CASES = ("suggest", "predict", "label")
N_CLIENTS = 8


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def picks(choosing: bool, n_rows: int, device: str) -> Callable[[], object]:
    y = np.arange(n_rows) % 100
    parts = np.array_split(y, 10)
    X = np.concatenate([make_rows(part, i).astype(np.float32) for i, part in enumerate(parts)])
    learned = y[: n_rows // 100 + 100]
    model = RAILDualCV(device=device).fit(make_rows(learned, 99), learned)
    return partial(suggest, model, X, 100) if choosing else partial(model.predict, X)


def model_of(images: ImageSet, encoder: str, device: str, n_rows: int) -> ImageClassifier:
    """Learn 100 of `images`, and make up the rest of `n_rows` from their features and noise."""
    model, random = ImageClassifier(encoder, device=device), np.random.default_rng(0)
    images = images[random.permutation(len(images))[:100]]
    model.learn(images)
    features = model.encoder_.transform(images.paths)
    like = np.arange(n_rows - len(images)) % len(images)
    rows = features[like] + features.std(axis=0) * random.normal(size=features[like].shape)
    model.head_.partial_fit(rows.astype(np.float32), images.labels[like])
    return model


@contextmanager
def serving(model: ImageClassifier, *more: object) -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory() as folder:
        save(model, file := Path(folder, "model.skcl"))
        command = ["-m", "skcl", "serve", file, "--port", 0, "--device", model.device, *more]
        with subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=subprocess.PIPE
        ) as server:
            try:
                url = server.stdout.readline().decode().split()[-1]
                with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                    yield client
            finally:
                server.terminate()


def predicting(client: httpx.Client, model: ImageClassifier, paths: list[str]) -> None:
    """The two sides take turns. Neither's loading is counted."""

    def post(path: str) -> None:
        client.post("/predict", content=Path(path).read_bytes()).raise_for_status()

    def from_many() -> None:
        with ThreadPoolExecutor(N_CLIENTS) as clients:
            list(clients.map(post, paths))

    times = [(seconds(from_many), seconds(model.predict, paths)) for _ in range(3)]
    ours, bare = len(paths) / np.median(times, axis=0)
    print(
        f"  {N_CLIENTS} clients {ours:.2f} images a second, predict {bare:.2f}: {ours / bare:.2f}"
    )
    ours = np.median([seconds(post, path) for path in paths[:30]])
    bare = np.median([seconds(model.encoder_.transform, [path]) for path in paths[:30]])
    print(f"  one client {ours:.3f} s, the encoder {bare:.3f} s: {ours / bare:.2f}")


def labelling(client: httpx.Client, n_clicks: int) -> None:
    """Time from an answer to the next image and its guesses. A file's folder is its label."""

    def state() -> dict:
        return client.get("/label/state?tab=timed").json()

    def click(image: dict) -> None:
        body = {"image": image["id"], "label": Path(image["name"]).parent.name, "may_be_new": True}
        image = client.post("/label/answer?tab=timed", json=body).raise_for_status().json()["image"]
        client.get(f"/images/{image['id']}?large=1").raise_for_status()

    for when, ready in (
        ("from the start", lambda: state()["image"]),
        ("once the inbox is read", lambda: not state()["inbox"]["reading"]),
    ):
        while not ready():
            time.sleep(0.5)
        times = [seconds(click, state()["image"]) for _ in range(n_clicks)]
        print(f"  {when}: median {np.median(times):.2f} s, longest {max(times):.2f} s", flush=True)


def main() -> None:
    parser = options(__doc__, CASES)
    parser.add_argument("images", help="labelled images to learn")
    parser.add_argument("inbox", help="other images, in folders named for the same classes")
    parser.add_argument("--encoder", default="clip")
    args = parser.parse_args()
    if "suggest" in args.only:
        for name, choosing in (("100 picks", True), ("predict", False)):
            n_rows = 1000 if args.small else 100_000
            print(f"  {name:10}{measure(picks, choosing, n_rows, args.device, small=args.small)}")
    if args.only == ["suggest"]:
        return
    model = model_of(
        load_images(args.images), args.encoder, args.device, 120 if args.small else 5000
    )
    if "predict" in args.only:
        with serving(model) as client:
            predicting(client, model, load_images(args.inbox).paths[:120].tolist())
    if "label" in args.only:
        with serving(model, "--inbox", args.inbox, "--edit") as client:
            labelling(client, 2 if args.small else 25)


if __name__ == "__main__":
    main()
