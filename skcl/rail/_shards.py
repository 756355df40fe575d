"""Summing a large batch on several workers."""

import math
from dataclasses import replace
from functools import partial

from joblib import effective_n_jobs

from skcl._compute import CPU, full_precision, has_workers, resolve_device, run_tasks, to_tensor
from skcl._core import spans, to_numpy
from skcl._linalg import Layer, Moments
from skcl.rail._batch import Batch

_SHARD_BYTES = 1 << 28


def _shard_moments(batch: Batch, layer: object, n_targets: int, device: str) -> Moments:
    # Resolved here, so that a worker with a GPU of its own uses that one.
    batch = replace(batch, format=replace(batch.format, device=resolve_device(device)))
    like = batch[:0].rows().x
    weights = None if layer is None else to_tensor(layer, like.device, like.dtype)
    moments = Moments.zeros(like, like.shape[1] if weights is None else len(weights), n_targets)
    with full_precision():
        return moments.add_rows_(batch.parts(), weights).to(CPU)


def add_batch_(
    moments: Moments, batch: Batch, layer: Layer, n_jobs: int | None, device: str
) -> None:
    """Add `batch` to `moments`, in shards if there are workers for them."""
    if not batch or not has_workers(n_jobs):
        moments.add_rows_(batch.parts("Learning"), layer)
        return
    rows_a_worker = math.ceil(len(batch) / effective_n_jobs(n_jobs))
    size = min(rows_a_worker, max(1, _SHARD_BYTES // batch.X[:1].nbytes))
    tasks = (
        partial(_shard_moments, batch[span], to_numpy(layer), len(moments.counts), device)
        for span in spans(len(batch), size)
    )
    for shard in run_tasks(tasks, n_jobs):
        moments.add_(shard.to(moments.counts.device))
