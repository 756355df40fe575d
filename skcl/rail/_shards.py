"""Summing a large batch on several workers."""

from functools import partial

from joblib import effective_n_jobs
from torch import Tensor

from skcl._core import CPU, full_precision, run_tasks, spans, to_numpy, to_tensor
from skcl._linalg import Moments
from skcl.rail._batch import Batch

_SHARD_BYTES = 1 << 28


def _shard_moments(batch: Batch, layer: object, n_targets: int) -> Moments:
    like = batch[:0].rows().x
    weights = None if layer is None else to_tensor(layer, like.device, like.dtype)
    moments = Moments.zeros(like, like.shape[1] if weights is None else len(weights), n_targets)
    with full_precision():
        return moments.add_rows_(batch.parts(), weights).to(CPU)


def add_batch_(moments: Moments, batch: Batch, layer: Tensor | None, n_jobs: int | None) -> Moments:
    """Add `batch` to `moments`, in shards if joblib has more than one worker."""
    workers = effective_n_jobs(n_jobs)
    if workers == 1:
        return moments.add_rows_(batch.parts(), layer)
    size = min(-(-len(batch) // workers), max(1, _SHARD_BYTES // batch.X[0].nbytes))
    tasks = (
        partial(_shard_moments, batch[span], to_numpy(layer), len(moments.counts))
        for span in spans(len(batch), size)
    )
    for shard in run_tasks(tasks, n_jobs):
        moments.add_(shard.to(moments.counts.device))
    return moments
