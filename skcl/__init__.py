"""Continual learning on pretrained vision encoders, with the scikit-learn API."""

import importlib as _importlib
import typing as _typing

from skcl._version import VERSION as _VERSION

if _typing.TYPE_CHECKING:
    from skcl import (
        _compute,
        _core,
        _holdout,
        _images,
        _pages,
        classifier,
        datasets,
        duct,
        embedding,
        export,
        inspection,
        model_selection,
        persistence,
        pipeline,
        plotting,
        rail,
        runtime,
        server,
    )
    from skcl.classifier import ImageClassifier
    from skcl.duct import DUCTClassifier
    from skcl.export import export_onnx
    from skcl.persistence import load, save
    from skcl.rail import RAILDual, RAILDualCV, RAILFusion, RAILMultiLabel, RAILPrimal, RAILPrimalCV

__version__ = _VERSION
__all__ = [
    "DUCTClassifier",
    "ImageClassifier",
    "RAILDual",
    "RAILDualCV",
    "RAILFusion",
    "RAILMultiLabel",
    "RAILPrimal",
    "RAILPrimalCV",
    "export_onnx",
    "load",
    "save",
]

# Resolved on first use, so that `skcl --help` does not wait for torch.
_HOMES = {
    "DUCTClassifier": "duct",
    "ImageClassifier": "classifier",
    "RAILDual": "rail",
    "RAILDualCV": "rail",
    "RAILFusion": "rail",
    "RAILMultiLabel": "rail",
    "RAILPrimal": "rail",
    "RAILPrimalCV": "rail",
    "export_onnx": "export",
    "load": "persistence",
    "save": "persistence",
}
_MODULES = {
    *_HOMES.values(),
    *("datasets", "embedding", "inspection", "metrics", "model_selection", "pipeline", "plotting"),
}
_FOR_COMMANDS = ("_compute", "_core", "_holdout", "_images", "_pages", "runtime", "server")


def __getattr__(name: str) -> _typing.Any:
    if name in _HOMES:
        return getattr(_importlib.import_module(f"skcl.{_HOMES[name]}"), name)
    if name in _MODULES or name in _FOR_COMMANDS:
        return _importlib.import_module(f"skcl.{name}")
    raise AttributeError(f"module 'skcl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
