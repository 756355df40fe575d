"""What one more row costs: in time with many rows, and in writing with many classes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from _harness import make_rows, options

from skcl import RAILDual, RAILPrimal, load, save
from skcl.persistence import editing

N_CLASSES, REPEATS = 100, 21


def megabytes(counter: str) -> float:
    """Return how much this process has read or written so far. Only Linux counts that."""
    return getattr(psutil.Process().io_counters(), counter, 0) / 1e6


def cost(work: Callable[[], object]) -> tuple[float, float]:
    """Return the median seconds, and the median megabytes read."""
    runs = []
    for _ in range(REPEATS):
        before, start = megabytes("read_chars"), time.perf_counter()
        work()
        runs.append((time.perf_counter() - start, megabytes("read_chars") - before))
    return tuple(np.median(runs, axis=0))


def report(n_rows: int, width: int, device: str, path: Path) -> None:
    y = np.arange(n_rows) % N_CLASSES
    X, ids = make_rows(y, 0).astype(np.float32), (f"row {i}" for i in range(2 * n_rows))
    model = RAILPrimal(n_components=width, keep_rows=True, device=device)
    save(model.fit(X, y, ids=[next(ids) for _ in y]), path)

    def add(model: RAILPrimal) -> RAILPrimal:
        return model.partial_fit(X[:1], y[:1], ids=[next(ids)])

    def edit() -> None:
        with editing(path, device) as loaded:
            add(loaded)

    size, memory = path.stat().st_size / 1e6, cost(lambda: add(model))
    saving, editing_cost = cost(lambda: save(add(model), path)), cost(edit)
    answer = cost(lambda: load(path, device).predict_proba(X[:1]))
    print(
        f"| {n_rows:,} | {size:.0f} MB | {memory[0]:.4f} s "
        f"| {saving[0]:.3f} s "
        f"| {editing_cost[0]:.3f} s, {editing_cost[1]:.0f} MB read "
        f"| {answer[0]:.3f} s, {answer[1]:.0f} MB read |",
        flush=True,
    )


def report_writing(model: RAILDual | RAILPrimal, n_classes: int, path: Path) -> None:
    """Learn two rows of each class, and then save after each of a fifth as many rows as classes."""
    y = np.arange(2 * n_classes + n_classes // 5) % n_classes
    X, n_first = make_rows(y, 0), 2 * n_classes
    save(model.fit(X[:n_first], y[:n_first]), path)
    written = []
    for row in range(n_first, len(y)):
        before = megabytes("write_chars")
        save(model.partial_fit(X[[row]], y[[row]]), path)
        written.append(megabytes("write_chars") - before)
    print(
        f"| `{type(model).__name__}` | {path.stat().st_size / 1e6:.0f} MB "
        f"| {np.median(written):.2f} MB | {np.mean(written):.2f} MB | {max(written):.0f} MB |",
        flush=True,
    )


def main() -> None:
    args = options(__doc__).parse_args()
    print("| Rows | File | Add one | Add and save | Load, add and save | Load and answer |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (200,) if args.small else (2000, 200_000):
            report(n_rows, 40 if args.small else 1000, args.device, Path(folder, f"{n_rows}.skcl"))
        print("\n| Model | File | Written: median | Mean | Most |")
        print("|---|--:|--:|--:|--:|")
        width, n_classes = (40, 10) if args.small else (4000, 1000)
        for model in (RAILDual(), RAILPrimal(n_components=width)):
            model.set_params(device=args.device)
            report_writing(model, n_classes, Path(folder, "classes.skcl"))


if __name__ == "__main__":
    main()
