"""Running work in parts: in slices, and in threads."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

S = TypeVar("S")
T = TypeVar("T")


def indices_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """Return where each of some whole numbers stands, with the numbers and their places sorted."""
    order = np.argsort(values, kind="stable")
    distinct, firsts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts)[1:], strict=True))


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of `items`, at even steps."""
    return items[np.arange(count) * len(items) // count] if count < len(items) else items


def spans(size: int, step: int) -> Iterator[slice]:
    """Cut ``range(size)`` into slices of at most `step`."""
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def map_ahead(function: Callable[[S], T], batches: Iterable[Sequence[S]]) -> Iterator[list[T]]:
    """Apply `function` to each item in threads, one batch ahead of the consumer."""
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        started = ([pool.submit(function, item) for item in batch] for batch in batches)
        # Taking them in pairs starts the next batch before this one is waited for.
        for futures, _ in pairwise(chain(started, [[]])):
            yield [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_threads(function: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """Apply `function` to each item in threads, and stop soon after one fails."""
    batches = map_ahead(function, (items[span] for span in spans(len(items), 64)))
    return [result for batch in batches for result in batch]
