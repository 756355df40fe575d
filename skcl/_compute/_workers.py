"""Running tasks on whichever joblib back end is configured."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import torch
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

T = TypeVar("T")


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
