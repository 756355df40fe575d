"""From the record of format version 2 to that of version 3, which has one store of rows.

Version 2 had the rows' ids, labels and weights in the adapter, and again in a pipeline's table of
images. An id that began with ``row-`` was made up, and one of an image began with its digest.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skcl._core import Record, spans
from skcl.persistence._files import as_array
from skcl.persistence._old_files import OldFile

_BLOCK_ROWS = 4096
_ADAPTERS = ("RAILDual", "RAILPrimal", "RAILDualCV", "RAILPrimalCV")
_EMBEDDERS = ("CLIPEmbedder", "ViTEmbedder", "VisionLanguageEmbedder")
_NO_IMAGE: Record = {"filed_under": []} | dict.fromkeys(("digest", "path", "date", "rounded_by"))


def _array(file: OldFile, array: np.ndarray) -> str:
    name = f"migrated {len(file.arrays)}"
    file.arrays[name] = array
    return name


def _json(file: OldFile, value: object) -> str:
    return _array(file, as_array(value))


def _table(file: OldFile, name: str) -> list[Any]:
    return json.loads(file[name].tobytes())


def _blocks(file: OldFile, rows: Sequence[Record], features: np.ndarray | None = None) -> list:
    blocks = []
    for span in spans(len(rows), _BLOCK_ROWS):
        some = rows[span]
        parts = {name: _json(file, [row[name] for row in some]) for name in some[0]}
        if features is not None:
            parts["features"] = _json(file, _array(file, features[span].copy()))
        blocks.append([_json(file, parts), len(some), features is not None])
    return blocks


def _adapter(state: Record, file: OldFile, images: Mapping[str, Record]) -> None:
    def row(row_id: str, label: object, weight: float) -> Record:
        own = {"id": row_id, "label": label, "weight": weight}
        image = images.get(row_id, _NO_IMAGE if images else {})
        return image | own | {"named": not row_id.startswith("row-")}

    ids, labels = state.pop("ids"), state["labels"]["values"]
    targets, weights = (file[state.pop(name)] for name in ("targets", "weights"))
    columns = _table(file, ids["held"]), [labels[t] for t in targets.tolist()], weights.tolist()
    held = [row(*cells) for cells in zip(*columns, strict=True)]
    summed = [row(*cells) for cells in _table(file, ids["summed"])]
    counts = np.bincount(targets, weights, len(labels)).astype(float)
    if state.get("folded") is not None:
        folded = file[state["folded"]["counts"]]
        counts[: len(folded)] += folded
    state["rows"] = _blocks(file, summed) + _blocks(file, held, file[state["rows"]])
    state.update(n_held=len(held), counts=_array(file, counts), origins=ids["origins"], asleep=None)


def _reads_images(steps: list) -> bool:
    """Say whether these are steps that the command line makes."""
    kinds = [step["kind"] if isinstance(step, dict) else None for _, step in steps]
    if kinds == ["DUCTClassifier"]:
        return steps[0][1]["params"].get("backbone") is not None
    classifiers = (*_ADAPTERS, "RAILFusion", "DUCTClassifier")
    return len(kinds) == 2 and kinds[0] in _EMBEDDERS and kinds[1] in classifiers


def _allow_landmarks(node: Record) -> None:
    """Let a model of ``--method auto`` move to landmarks as it grows, as a new one does."""
    if node["kind"] == "RAILDualCV" and node["params"]["dtype"] == "float64":
        node["params"]["n_landmarks"] = "auto"
    elif node["kind"] == "RAILFusion":
        for part in filter(None, (node["params"], node["state"])):
            _allow_landmarks(part["estimator"])


def _pipeline(node: Record, file: OldFile) -> None:
    state, steps, images, unplaced = node["state"], node["params"]["steps"]["steps"], {}, []
    for row_id, label, weight, folder, path, date, tied, *rest in _table(file, state.pop("images")):
        image = {"id": row_id, "label": label, "weight": weight, "filed_under": [folder]}
        image |= {"digest": row_id.partition("~")[0], "path": path, "date": date}
        image["rounded_by"] = rest[0] if rest else None
        if tied:
            images[row_id] = image
        else:
            unplaced.append(image)
    for number, (_, step) in enumerate(steps, 1):
        from_version_2(step, file, images if number == len(steps) else {})
    state.update(unplaced=_blocks(file, unplaced), renames=_json(file, []), unasked=_json(file, []))
    if _reads_images(steps):
        node.update(kind="ImageClassifier", history=None)
        _allow_landmarks(steps[-1][1])


def from_version_2(node: object, file: OldFile, images: Mapping[str, Record] = {}) -> None:
    """Change a record in place. `images` are those of the pipeline that it is the last step of."""
    if not isinstance(node, dict) or (state := node.get("state")) is None:
        return
    if node["kind"] == "IncrementalPipeline":
        _pipeline(node, file)
    elif node["kind"] == "RAILFusion":
        from_version_2(state["estimator"], file, images)
        from_version_2(node["params"]["estimator"], file)
    elif node["kind"] == "DUCTClassifier":
        state["rows"] = _blocks(file, list(images.values()))
    elif node["kind"] in _ADAPTERS:
        _adapter(state, file, images)
