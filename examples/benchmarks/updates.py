"""What one more row costs a primal that keeps its rows: in memory, and in its file."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from _harness import make_rows, options

from skcl import RAILPrimal, load, save
from skcl.persistence import editing

N_CLASSES, REPEATS = 100, 21


def cost(work: Callable[[], object]) -> tuple[float, float, float]:
    """Return the median seconds, and the median megabytes read and written (on Linux)."""
    runs, process = [], psutil.Process()
    for _ in range(REPEATS):
        before, start = process.io_counters(), time.perf_counter()
        work()
        seconds, after = time.perf_counter() - start, process.io_counters()
        moved = (
            getattr(after, k, 0) - getattr(before, k, 0) for k in ("read_chars", "write_chars")
        )
        runs.append((seconds, *(count / 1e6 for count in moved)))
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
        f"| {saving[0]:.3f} s, {saving[2]:.1f} MB written "
        f"| {editing_cost[0]:.3f} s, {editing_cost[1]:.0f} MB read "
        f"| {answer[0]:.3f} s, {answer[1]:.0f} MB read |",
        flush=True,
    )


def main() -> None:
    args = options(__doc__).parse_args()
    print("| Rows | File | Add one | Add and save | Load, add and save | Load and answer |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (200,) if args.small else (2000, 200_000):
            report(n_rows, 40 if args.small else 1000, args.device, Path(folder, f"{n_rows}.skcl"))


if __name__ == "__main__":
    main()
