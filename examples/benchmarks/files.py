"""The size of a saved model, and the time to describe it and to get a first answer from it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from _harness import make_rows, measure, options

from skcl import RAILDual, RAILPrimal, load, save


def command_seconds(*arguments: object, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def first_answer(path: Path, row: np.ndarray, device: str) -> Callable[[], np.ndarray]:
    return lambda: load(path, device).predict_proba(row)


def main() -> None:
    args = options(__doc__).parse_args()
    n_rows, width, repeats = (300, 500, 1) if args.small else (10_000, 15_000, 5)
    y = np.arange(n_rows) % 100
    X = make_rows(y, 0, 768)
    torch = command_seconds("-c", "import torch", repeats=repeats)
    print(f"{n_rows:,} rows of 768 features, 100 classes. import torch: {torch:.2f} s\n")
    print("| Model | Fit | Save | File | `skcl info` | Load and one `predict_proba` |")
    print("|---|--:|--:|--:|--:|--:|")
    for model in (RAILDual(device=args.device), RAILPrimal(n_components=width, device=args.device)):
        start = time.perf_counter()
        model.fit(X, y)
        fit = time.perf_counter() - start
        for compact in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                path, start = Path(folder, "model.skcl"), time.perf_counter()
                save(model, path, compact=compact)
                saving = time.perf_counter() - start
                info = command_seconds("-m", "skcl", "info", path, repeats=repeats)
                first = measure(first_answer, path, X[:1], args.device, small=args.small)
                np.testing.assert_allclose(first.result, model.predict_proba(X[:1]), atol=1e-6)
                print(
                    f"| `{type(model).__name__}`{', compact' * compact} | {fit:.1f} s "
                    f"| {saving:.1f} s | {path.stat().st_size / 1e6:.0f} MB "
                    f"| {info:.2f} s, {info / torch:.2f} of the import "
                    f"| {first.seconds:.2f} s, {first.seconds / fit:.3f} of the fit |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
