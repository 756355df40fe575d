"""From the record of format version 2 to that of version 3, which has one store of rows.

Version 2 had the rows' ids, labels and weights in the adapter, and again in a pipeline's table of
images. An id that began with ``row-`` was made up, and one of an image began with its digest.
"""

from collections.abc import Mapping

import numpy as np

from skcl._core import Record
from skcl.persistence._new_arrays import Arrays

_ADAPTERS = ("RAILDual", "RAILPrimal", "RAILDualCV", "RAILPrimalCV")
_EMBEDDERS = ("CLIPEmbedder", "ViTEmbedder", "VisionLanguageEmbedder")
_NO_IMAGE: Record = {"filed_under": []} | dict.fromkeys(("digest", "path", "date", "rounded_by"))


def _adapter(state: Record, arrays: Arrays, images: Mapping[str, Record]) -> None:
    def row(row_id: str, label: object, weight: float) -> Record:
        own = {"id": row_id, "label": label, "weight": weight}
        image = images.get(row_id, _NO_IMAGE if images else {})
        return image | own | {"named": not row_id.startswith("row-")}

    ids = state.pop("ids")
    labels = state["labels"]["values"]
    targets, weights = (arrays[state.pop(name)] for name in ("targets", "weights"))
    columns = arrays.json(ids["held"]), [labels[t] for t in targets.tolist()], weights.tolist()
    held = [row(*cells) for cells in zip(*columns, strict=True)]
    summed = [row(*cells) for cells in arrays.json(ids["summed"])]
    counts = np.bincount(targets, weights, len(labels)).astype(float)
    if state.get("folded") is not None:
        folded = arrays[state["folded"]["counts"]]
        counts[: len(folded)] += folded
    state["rows"] = arrays.blocks(summed) + arrays.blocks(held, arrays[state["rows"]])
    state.update(n_held=len(held), counts=arrays.add(counts), origins=ids["origins"], asleep=None)


def _reads_images(steps: list) -> bool:
    """Say whether these are steps that the command line makes."""
    kinds = [step["kind"] if isinstance(step, dict) else None for _, step in steps]
    if kinds == ["DUCTClassifier"]:
        return steps[0][1]["params"].get("backbone") is not None
    classifiers = (*_ADAPTERS, "RAILFusion", "DUCTClassifier")
    return len(kinds) == 2 and kinds[0] in _EMBEDDERS and kinds[1] in classifiers


def _allow_landmarks(node: Record) -> None:
    """Let a model of ``--method auto`` move to landmarks as it grows, as a new one does."""
    kind, params = node["kind"], node["params"]
    if kind == "RAILDualCV" and params["dtype"] == "float64":
        params["n_landmarks"] = "auto"
    elif kind == "RAILFusion":
        for part in filter(None, (params, node["state"])):
            _allow_landmarks(part["estimator"])


def _pipeline(node: Record, arrays: Arrays) -> None:
    state = node["state"]
    steps = node["params"]["steps"]["steps"]
    images = {}
    unplaced = []
    for row_id, label, weight, folder, path, date, tied, *rest in arrays.json(state.pop("images")):
        image = {"id": row_id, "label": label, "weight": weight, "filed_under": [folder]}
        image |= {"digest": row_id.partition("~")[0], "path": path, "date": date}
        image["rounded_by"] = rest[0] if rest else None
        if tied:
            images[row_id] = image
        else:
            unplaced.append(image)
    for number, (_, step) in enumerate(steps, 1):
        from_version_2(step, arrays, images if number == len(steps) else {})
    empty = arrays.add_json([])
    state.update(unplaced=arrays.blocks(unplaced), renames=empty, unasked=empty)
    if _reads_images(steps):
        node.update(kind="ImageClassifier", history=None)
        _allow_landmarks(steps[-1][1])


def from_version_2(node: object, arrays: Arrays, images: Mapping[str, Record] = {}) -> None:
    """Change a record in place. `images` are those of the pipeline that it is the last step of."""
    if not isinstance(node, dict) or node.get("state") is None:
        return
    state = node["state"]
    kind = node["kind"]
    if kind == "IncrementalPipeline":
        _pipeline(node, arrays)
    elif kind == "RAILFusion":
        from_version_2(state["estimator"], arrays, images)
        from_version_2(node["params"]["estimator"], arrays)
    elif kind == "DUCTClassifier":
        state["rows"] = arrays.blocks(list(images.values()))
    elif kind in _ADAPTERS:
        _adapter(state, arrays, images)
