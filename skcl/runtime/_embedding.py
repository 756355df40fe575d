"""From pictures to features: through a cache, and batch by batch through any engine."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from skcl._core import Array, map_ahead, namespace, spans
from skcl._images import Picture
from skcl.runtime._cache import EmbeddingCache

Run = Callable[[Array], np.ndarray]  # from a batch of preprocessed pixels to its features


def embedded_batches(
    pictures: Sequence[Picture],
    batch_size: int,
    pixels_of: Callable[[Picture], Array],
    start_engine: Callable[[int], Run],
    cache: EmbeddingCache | None,
) -> Iterator[np.ndarray]:
    """No engine starts until the cache misses. It is then told how many images to expect."""

    def prepare(picture: Picture) -> Array:
        """Return the image's cached vector, or else its pixels."""
        picture.read()
        vector = None if cache is None else cache.get(picture.digest)
        if vector is None:
            return pixels_of(picture)
        picture.release()
        return vector

    batches = [pictures[span] for span in spans(len(pictures), batch_size)]
    run, n_left = None, len(pictures)
    for batch, rows in zip(batches, map_ahead(prepare, batches), strict=True):
        missed = [at for at, row in enumerate(rows) if row.ndim > 1]
        if missed:
            # As many of the remaining images are expected to miss as did in this batch.
            run = run or start_engine(n_left * len(missed) // len(batch))
            vectors = run(namespace(rows[missed[0]]).stack([rows[at] for at in missed]))
            for at, vector in zip(missed, vectors, strict=True):
                rows[at] = vector
                if cache is not None:
                    cache.put(batch[at].digest, vector)
        n_left -= len(batch)
        yield np.stack(rows)
