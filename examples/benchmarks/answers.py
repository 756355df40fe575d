"""The time to one answer: through fusion, zero-shot, and from a cold start."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from _harness import make_rows, options

from skcl import ImageClassifier, RAILDual, RAILFusion, export_onnx, save
from skcl.datasets import load_images

FROM_THE_GRAPH = """
import runpy, sys
from PIL import Image
print(runpy.run_path(sys.argv[1])["Classifier"](sys.argv[2]).answer(Image.open(sys.argv[3])))
"""


Work = Callable[[], object]


def side_by_side(title: str, ours: Work, peer: str, theirs: Work, rounds: int, calls: int) -> None:
    """Print median times. The two take turns, after a round that lets any caches fill."""
    times = np.empty((rounds + 1, 2, calls))
    for index in np.ndindex(times.shape):
        start = time.perf_counter()
        (ours, theirs)[index[1]]()
        times[index] = time.perf_counter() - start
    a, b = np.median(times[1:], axis=(0, 2))
    print(f"{title}: {a:.5f} s; {peer}: {b:.5f} s; {a / b:.2f} times as long")


def one_row(n_classes: int, device: str) -> None:
    y = np.arange(8 * n_classes) % n_classes
    X, names = make_rows(y, 0), dict(enumerate(make_rows(np.arange(n_classes), 1)))
    fusion = RAILFusion(RAILDual(device=device), names).fit(X, y)
    fused, bare = (partial(model.predict, X[:1]) for model in (fusion, fusion.estimator_))
    side_by_side(f"Fusion, {n_classes:,} classes", fused, "its adapter", bare, 5, 200)


def zero_shot(n_labels: int, device: str) -> None:
    E = make_rows(np.arange(n_labels), 1)
    fusion, row = RAILFusion(RAILDual(device=device), dict(enumerate(E))), 3 * E[:1] + E[1:2]

    def with_numpy() -> np.ndarray:
        logits = 100 * (row / np.linalg.norm(row)) @ E.T
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()

    ours = partial(fusion.predict_proba, row)
    np.testing.assert_allclose(ours(), with_numpy(), atol=1e-9)
    side_by_side(f"Zero-shot, {n_labels:,} labels", ours, "NumPy", with_numpy, 5, 200)


def cold_start(folder: str, encoder: str, repeats: int) -> None:
    images = load_images(folder)
    images = images[:: -(-len(images) // 100)]
    model = ImageClassifier(encoder, device="cpu")
    model.learn(images)

    def running(*arguments: object) -> Work:
        command = [sys.executable, *map(str, arguments), images.paths[0]]
        return partial(subprocess.run, command, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as scratch:
        file, graph = Path(scratch, "model.skcl"), Path(scratch, "model.onnx")
        save(model, file)
        export_onnx(model, graph, with_features=True)
        running("-m", "skcl", "predict", "--backend", "onnxruntime", file)()  # converts it
        exported = running("-c", FROM_THE_GRAPH, Path(__file__).parents[1] / "exported.py", graph)
        command = running("-m", "skcl", "predict", file)
        side_by_side("Start to answer, skcl predict", command, "exported", exported, repeats, 1)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("folder", nargs="?", help="labelled images, for the cold start")
    parser.add_argument("--encoder", default="clip")
    args = parser.parse_args()
    one_row(10 if args.small else 1000, args.device)
    zero_shot(100 if args.small else 10_000, args.device)
    if args.folder is not None:
        cold_start(args.folder, args.encoder, 1 if args.small else 5)


if __name__ == "__main__":
    main()
