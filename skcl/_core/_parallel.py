"""Running work in parts: in slices, in threads, and on whichever joblib back end is configured."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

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
        ready: list[Future[T]] = []
        for batch in batches:
            started = [pool.submit(function, item) for item in batch]
            if ready:
                yield [future.result() for future in ready]
            ready = started
        if ready:
            yield [future.result() for future in ready]
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_threads(function: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """Apply `function` to each item in threads, and stop soon after one fails."""
    batches = map_ahead(function, (items[span] for span in spans(len(items), 64)))
    return [result for batch in batches for result in batch]


def _in_a_fork(task: Callable[[], T], parent: int) -> T:
    if os.getpid() != parent:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and torch would wait
    return task()


def _run_in_rounds(tasks: Iterable[Callable[[], T]], n_jobs: int | None) -> Iterator[T]:
    waiting = iter(tasks)
    with Parallel(n_jobs=n_jobs) as parallel:
        while next_round := list(islice(waiting, effective_n_jobs(n_jobs))):
            yield from parallel(delayed(_in_a_fork)(task, os.getpid()) for task in next_round)


def _dask_client(n_jobs: int | None) -> Any:
    """Return the client of the cluster that joblib has been told to use, or None."""
    backend, _ = get_active_backend()
    return None if n_jobs == 1 else getattr(backend, "client", None)


def has_workers(n_jobs: int | None) -> bool:
    """Say whether `run_tasks` would run tasks anywhere but in this thread."""
    return effective_n_jobs(n_jobs) > 1 or _dask_client(n_jobs) is not None


def _run_on_cluster(tasks: Iterable[Callable[[], T]], client: Any) -> Iterator[T]:
    """Keep two tasks on their way for each thread, also of workers that join meanwhile."""
    started = deque[Any]()
    for task in tasks:
        started.append(client.submit(task, pure=False))
        if len(started) >= 2 * sum(client.nthreads().values()):
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def run_tasks(tasks: Iterable[Callable[[], T]], n_jobs: int | None) -> Iterator[T]:
    """Yield the result of each task, in order.

    Tasks carry their own data and take no arguments. joblib scatters large *arguments* to Dask
    workers, where they die with the worker; a task stays with the scheduler and is run again.
    """
    client = _dask_client(n_jobs)
    if client is not None and effective_n_jobs(n_jobs) == 1:  # joblib would do the work here
        return _run_on_cluster(tasks, client)
    try:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator", batch_size=1)
    except ValueError:  # the multiprocessing back end returns only lists
        return _run_in_rounds(tasks, n_jobs)
    return parallel(delayed(task)() for task in tasks)
