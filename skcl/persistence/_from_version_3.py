"""From the record of format version 3 to that of version 4.

An `ImageClassifier` was a pipeline then, and a pipeline knew of images. Embedders always kept the
published crop and the counts as stored, and some counted their inner layers from another start.
A holdout's fit did not know which images are unlike it, so it is made again.
"""

import os
from collections import Counter

from skcl._core import Record
from skcl._images import AS_STORED
from skcl.persistence._new_arrays import Arrays, objects_in
from skcl.runtime import is_cache

_ADAPTER: Record = {"parts": None, "part_weights": None, "ordered": False}
_EMBEDDER: Record = {"layers": None, "resize": "published", "bands": None, "value_range": AS_STORED}
_ON_A_HUB: Record = {"revision": None, "backend": "auto", "precision": "exact"}
# What older files meant by leaving a parameter out.
_FORMER_DEFAULTS: dict[str, Record] = {
    "RAILDual": _ADAPTER | {"n_landmarks": None, "balance": 0.0},
    "RAILDualCV": _ADAPTER | {"n_landmarks": None},
    "RAILPrimal": _ADAPTER | {"keep_rows": False, "balance": 0.0},
    "RAILPrimalCV": _ADAPTER | {"keep_rows": False},
    "RAILFusion": {"gate": "zero-shot"},
    "DUCTClassifier": {"patch_dropout": 0.0},
    "CLIPEmbedder": _EMBEDDER | _ON_A_HUB | {"trained_as": None},
    "ViTEmbedder": _EMBEDDER | _ON_A_HUB | {"pooling": "auto", "layer_offset": 0},
    "VisionLanguageEmbedder": _EMBEDDER,
    "PairEmbedder": _EMBEDDER | {"layer_offset": 0},
}


def _rows_in(blocks: list, arrays: Arrays) -> list[Record]:
    rows = []
    for name, *_ in blocks:
        parts = arrays.json(name)
        columns = {key: arrays.json(part) for key, part in parts.items() if key != "features"}
        rows += [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    return rows


def _list_summed_images(adapter: Record, images: list[Record], arrays: Arrays) -> None:
    """Give a row to each of `images` that may be only in the adapter's sums or prototypes.

    Version 1 knew which images it had learned, and not which row was whose. A row that is still
    held finds its image by its features, when the model next sees that.
    """
    state = adapter["state"]
    counts = arrays[state["counts"]].tolist()
    unlisted = Counter(dict(zip(state["labels"]["values"], counts, strict=True)))
    if adapter["params"].get("prototypes") is None:
        for row in _rows_in(state["rows"], arrays):
            unlisted[row["label"]] -= row.get("weight", 1)
    summed = [image for image in images if unlisted[image["label"]] > image.get("weight", 1) / 2]
    state["rows"] = arrays.blocks(summed) + state["rows"]


def _classifier_state(pipeline: Record, arrays: Arrays) -> Record:
    """Return the state of an `ImageClassifier` that has all that a pipeline's record has."""
    old = pipeline["state"]
    steps = [step for _, step in pipeline["params"]["steps"]["steps"] if isinstance(step, dict)]
    empty = arrays.add_json([])
    usual = {"templates": ["a photo of a {}."], "by_domain": {}, "ensemble": False}
    return {
        "steps": steps,
        "adaptation": None,
        "patches": {"of_image": {}, "label": None},
        "encoder": next(iter(old["encoders"]), None),
        "prompts": old["prompts"] or usual | {"descriptions": empty, "domains": empty},
        "unasked": old["unasked"],
        "renames": old["renames"],
        "forgotten": old["banned"],
        "caches": [],
    }


def _earlier_state(name: str, arrays: Arrays) -> str:
    """Migrate a model that `undo` can go back to, and return its new name."""
    pipeline = arrays.json(name)
    _migrate([pipeline["params"], pipeline["state"]], arrays)
    _place_images(pipeline, arrays)
    return arrays.add_json(_classifier_state(pipeline, arrays))


def _place_images(pipeline: Record, arrays: Arrays) -> None:
    images = _rows_in(pipeline["state"]["unplaced"], arrays)
    if not images:
        return
    _, head = pipeline["params"]["steps"]["steps"][-1]
    if head["kind"] == "RAILFusion" and head["state"] is not None:
        head = head["state"]["estimator"]
    if head["kind"].startswith("RAIL") and head["state"] is not None:
        _list_summed_images(head, images, arrays)


def _pipeline(record: Record, arrays: Arrays) -> None:
    """A pipeline that has forgotten images becomes a classifier, which alone remembers that."""
    _place_images(record, arrays)
    if record["kind"] == "IncrementalPipeline" and not arrays.json(record["state"]["banned"]):
        return
    history = record.get("history")
    if history is not None:
        history["before"] = [_earlier_state(name, arrays) for name in history["before"]]
    state = _classifier_state(record, arrays)
    record.update(kind="ImageClassifier", params={}, state=state, history=history)


def _estimator(record: Record, arrays: Arrays) -> None:
    kind = record["kind"]
    params = record["params"] = _FORMER_DEFAULTS.get(kind, {}) | record["params"]
    if kind in ("ViTEmbedder", "PairEmbedder") and params["layers"] is not None:
        params["layer_offset"] = 1
    if isinstance(params.get("cache_dir"), str):
        params["cache_dir"] = _cache_now(params["cache_dir"], arrays.home)
    if "holdout" in record:
        record["holdout"] |= {"fits": {}, "max_miss": []}
    if kind in ("IncrementalPipeline", "ImageClassifier"):
        _pipeline(record, arrays)


def _cache_now(folder: str, home: str) -> str:
    """A cache was stored as it was given, with no word of where it lay from the file."""
    folder = os.path.expanduser(folder)
    if os.path.isabs(folder):
        places = [folder, os.path.join(home, os.path.basename(folder))]
    else:
        places = [os.path.abspath(os.path.join(home, folder)), os.path.abspath(folder)]
    return next(filter(is_cache, places), places[0])


def _migrate(records: object, arrays: Arrays) -> None:
    """Change every estimator inside `records`, the innermost first."""
    for node in objects_in(records):
        if "kind" in node and "params" in node:
            _estimator(node, arrays)
        elif node.keys() == {"identity", "probes"}:  # an encoder's fingerprint
            node["reading"] = [None, AS_STORED]


def from_version_3(record: Record, arrays: Arrays) -> None:
    """Change a whole record in place."""
    _migrate(record, arrays)
    record.update(home=None, nearby_caches={})
