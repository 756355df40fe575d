"""From the record of format version 1 to that of version 2."""

import hashlib
import os
from collections import Counter

from skcl._core import Record
from skcl.persistence._new_arrays import Arrays, objects_in


def _settings_as_params(params: Record, settings: Record) -> None:
    """Version 1 stored the settings in use beside parameters that might have changed since."""
    off = settings.get("method", "duct") != "duct"  # the baselines stored every switch as off
    for name, value in settings.items():
        derived = name == "random_state" and value is None
        if not (derived or name == "backbone" or (off and name.startswith("use_"))):
            params[name] = value


def _adapter(params: Record, state: Record, arrays: Arrays, origin: str) -> None:
    _settings_as_params(params, state.pop("settings"))
    # From the content, so that two copies of one model give a row the same id.
    labels = state["labels"]["values"]
    seen: Counter[str] = Counter()
    ids = []
    for row, target in zip(arrays[state["rows"]], arrays[state["targets"]].tolist(), strict=True):
        digest = hashlib.sha256(row.tobytes() + repr(labels[target]).encode()).hexdigest()[:16]
        ids.append(f"row-{digest}-{seen[digest]}")
        seen[digest] += 1
    state["ids"] = {
        "held": arrays.add_json(ids),
        "summed": arrays.add_json([]),
        "origins": [origin],
    }
    state.update(coefficients=None, calibrations={})


def _duct(params: Record, state: Record) -> None:
    _settings_as_params(params, state.pop("settings"))
    columns = {name: state.pop(name) for name in ("n_features", "feature_names")}
    state["columns"] = None if columns["n_features"] is None else columns
    identity = state["encoder"]
    state["encoder"] = None if identity is None else {"identity": identity, "probes": None}


def _pipeline(params: Record, state: Record, arrays: Arrays) -> None:
    last = params["steps"]["steps"][-1][1]
    tied = isinstance(last, dict) and last["kind"] == "DUCTClassifier"  # it has no rows to tie
    images = []
    copies: Counter[str] = Counter()
    for label, digests, weights in state["images"]:
        for row, weight in zip(arrays[digests], arrays[weights].tolist(), strict=True):
            digest = row.tobytes().hex()
            copies[digest] += 1
            row_id = digest if copies[digest] == 1 else f"{digest}~{copies[digest]}"
            images.append([row_id, label, weight, label, None, None, tied])
    encoders = [{"identity": identity, "probes": None} for identity in state["encoders"]]
    state.update(images=arrays.add_json(images), banned=arrays.add_json([]))
    state.update(encoders=encoders, prompts=None)


def _estimator(node: Record, arrays: Arrays, origin: str) -> None:
    kind = node["kind"]
    params = node["params"]
    state = node["state"]
    if kind == "ViTEmbedder":
        params["pooling"] = "first"
    elif kind == "CLIPEmbedder" and os.path.isabs(params["pretrained"] or ""):
        params["trained_as"] = "defaults"
    elif state is None:
        return
    elif kind in ("RAILDual", "RAILPrimal"):
        _adapter(params, state, arrays, origin)
    elif kind == "RAILFusion":
        params["estimator"] = state["estimator"] | {"state": None}
    elif kind == "DUCTClassifier":
        _duct(params, state)
    elif kind == "IncrementalPipeline":
        _pipeline(params, state, arrays)


def from_version_1(record: Record, arrays: Arrays, origin: str) -> None:
    """Change a whole record in place. `origin` is the same for every copy of the file."""
    for node in objects_in(record):
        if "kind" in node:
            _estimator(node, arrays, origin)
