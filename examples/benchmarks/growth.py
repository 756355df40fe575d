"""How time and memory grow with the rows, and with the number of calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from _harness import make_rows, measure, options

CASES = ("stream", "primal-row", "one-row-calls")
N_CLASSES = 100


def batch(size: int, seed: int, n_classes: int = N_CLASSES) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(size) % n_classes
    return make_rows(y, seed), y


def stream(n_batches: int, size: int, width: int, device: str) -> Callable[[], Any]:
    from skcl import RAILPrimal

    model, batches = (
        RAILPrimal(n_components=width, device=device),
        [batch(size, i, size // 10) for i in (0, 1)],
    )

    def work() -> None:
        for i in range(n_batches):
            X, y = batches[i % 2]
            model.partial_fit(X, y).predict(X[:100])

    return work


def primal_row(width: int, device: str) -> Callable[[], Any]:
    """Add one row to a primal that has folded, and predict one."""
    from skcl import RAILPrimal

    X, y = batch(width * 5 // 4 + 1, 0)
    model, seeds = RAILPrimal(n_components=width, device=device).fit(X, y), iter(range(1, 100))
    return lambda: model.partial_fit(*batch(1, next(seeds))).predict(X[:1])


def factorisation(width: int, device: str) -> Callable[[], Any]:
    import torch

    matrix = torch.full((width, width), 1.0, dtype=torch.float64, device=device)
    matrix.diagonal().add_(1)
    return lambda: float(torch.linalg.cholesky(matrix)[0, 0])


def predict_after(n_rows: int, step: int, n_test: int, device: str) -> Callable[[], Any]:
    from skcl import RAILDual

    (X, y), model, test = batch(n_rows, 0), RAILDual(device=device), batch(n_test, 1)[0]
    for start in range(0, n_rows, step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    return lambda: model.decision_function(test)


def main() -> None:
    args = options(__doc__, CASES).parse_args()
    size, narrow, wide, calls = (200, 40, 80, 40) if args.small else (10_000, 4096, 15000, 5000)
    if "stream" in args.only:
        for n_batches in (10, 100):
            run = measure(stream, n_batches, size, narrow, args.device, small=args.small)
            print(f"primal, {narrow} wide, {n_batches * size:>9,} rows {run}", flush=True)
    if "primal-row" in args.only:
        row = measure(primal_row, wide, args.device, repeats=9, small=args.small)
        full = measure(factorisation, wide, args.device, small=args.small)
        print(f"primal, {wide} wide, one row after a fold {row}\none factorisation {full}")
        print(f"  1/{full.seconds / row.seconds:.0f} of a factorisation", flush=True)
    if "one-row-calls" in args.only:
        many, one = (
            measure(predict_after, calls, step, 1000, args.device, repeats=15, small=args.small)
            for step in (1, calls)
        )
        np.testing.assert_allclose(many.result, one.result, atol=1e-6)
        print(f"dual, 1,000 predictions after {calls} one-row calls {many}\nafter one fit {one}")
        print(f"  {many.seconds / one.seconds:.2f}x the time")


if __name__ == "__main__":
    main()
