"""From the record of format version 3 to that of version 4.

Embedders of that time always kept the published crop, and some counted their inner layers from
another start. A holdout's fit did not know which images are unlike it, so it is made again.
"""

import json

import numpy as np

from skcl._core import Record
from skcl.persistence._files import ModelFile, as_array

_EMBEDDERS = ("CLIPEmbedder", "ViTEmbedder", "VisionLanguageEmbedder", "PairEmbedder")
_WITH_LAYER_OFFSET = ("ViTEmbedder", "PairEmbedder")


Arrays = dict[str, np.ndarray]


def _earlier_model(name: str, file: ModelFile, made: Arrays) -> str:
    """Migrate a model that `undo` can go back to, and return its new name."""
    record = json.loads(file[name].tobytes())
    from_version_3(record, file, made)
    made[f"migrated {name}"] = as_array(record)
    return f"migrated {name}"


def _estimator(record: Record, file: ModelFile, made: Arrays) -> None:
    params = record["params"]
    if record["kind"] in _EMBEDDERS:
        params["resize"] = "published"
    if record["kind"] in _WITH_LAYER_OFFSET and params.get("layers") is not None:
        params["layer_offset"] = 1
    if "holdout" in record:
        record["holdout"]["fits"] = {}
    if history := record.get("history"):
        history["before"] = [_earlier_model(name, file, made) for name in history["before"]]


def from_version_3(node: object, file: ModelFile, made: Arrays) -> None:
    """Change a record in place, with every estimator inside it. New arrays go into `made`."""
    if isinstance(node, list):
        for item in node:
            from_version_3(item, file, made)
    elif isinstance(node, dict):
        for item in node.values():
            from_version_3(item, file, made)
        if "kind" in node and "params" in node:
            _estimator(node, file, made)
