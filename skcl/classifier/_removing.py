"""Taking rows out of a head and its holdout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from skcl._images import as_pictures, digest_at
from skcl._store import Row
from skcl.classifier._image_rows import by_digest, digests_of
from skcl.classifier._recognising import with_files_recognised
from skcl.classifier._state import ModelState
from skcl.embedding import rounding_as
from skcl.runtime import BFLOAT16


def without_rows(
    state: ModelState, rows: Sequence[Row], files: Mapping[str, object] | None = None
) -> ModelState:
    """Take rows out. One that is only in the sums needs its image, which `files` has by digest.

    Its features are subtracted from the sums, so they are rounded as they were when it was learned.
    """
    ids = [row.id for row in rows]
    paths = filter(None, (row.path for row in state.rows.dropped.having("id", ids)))
    state = with_files_recognised(state, paths)
    images, by_engine = dict(files or {}), defaultdict(list)
    for row in state.rows.dropped.having("id", ids):
        if row.digest and row.digest not in images and digest_at(row.path) == row.digest:
            images[row.digest] = row.path
        if row.digest in images:
            by_engine[row.rounded_by].append(row)

    head, remaining = state.head_copy(), dict.fromkeys(ids)
    for engine, summed in by_engine.items():
        assert state.encoder is not None
        as_then = state.with_encoder(rounding_as(state.encoder, engine))
        pictures = as_pictures([images[str(row.digest)] for row in summed])
        features = as_then.features(pictures)
        if engine == BFLOAT16 and pictures[0].rounded_by != BFLOAT16:
            raise ValueError(
                "The model learned these images in bfloat16 and has dropped their features. To "
                "forget them it needs OpenVINO and a CPU with bfloat16. Nothing was forgotten."
            )
        labels, weights = [row.label for row in summed], [row.weight for row in summed]
        head.forget(features, labels, weights, ids=[row.id for row in summed])
        for row in summed:
            del remaining[row.id]
    if remaining:
        head.forget_ids(list(remaining))
    return state.with_head(head)


def without_copies(state: ModelState, copies: Sequence[Row]) -> ModelState:
    """Remove rows of images that have another row, which then stands for their folders too."""
    state = without_rows(state, copies)
    staying = by_digest(state.rows, digests_of(copies))
    folders: dict[str, list] = {}
    for copy in copies:
        rows = staying[copy.digest]
        if rows:
            heir = next((row for row in rows if row.label == copy.label), rows[0])
            folders.setdefault(heir.id, list(heir.filed_under)).extend(copy.filed_under)
    return state.with_cells(
        {row_id: {"filed_under": list(dict.fromkeys(labels))} for row_id, labels in folders.items()}
    )


def without_held_out(state: ModelState, rows: Sequence[Row]) -> ModelState:
    """Take rows out of the holdout."""
    if state.holdout is None or not rows:
        return state
    return state.with_holdout(state.holdout.without([row.id for row in rows]))
