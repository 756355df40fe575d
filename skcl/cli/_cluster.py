"""Embedding on a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from skcl.cli._output import counted, say

if TYPE_CHECKING:
    from skcl.embedding import Embedder


@contextmanager
def on_cluster(embedder: Embedder, address: str | None) -> Iterator[None]:
    """Let `embedder` share its images among the workers of the scheduler at `address`, if any."""
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise ValueError('--scheduler needs Dask. Install it with: pip install "skcl[dask]"')
    from distributed import Client
    from joblib import parallel_config

    with Client(address) as client, parallel_config(backend="dask"):
        if not client.nthreads():
            say(f"waiting for a worker to join {address}")
            client.wait_for_workers(1)
        say(f"embedding on {counted(len(client.nthreads()), 'worker')}")
        stored, embedder.n_jobs = embedder.n_jobs, -1
        try:
            yield
        finally:
            embedder.n_jobs = stored
