"""Whole models, to and from their records: ``{"kind": ..., "params": ..., "state": ...}``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn  # it imports a subpackage on first use
import torch
from sklearn.base import BaseEstimator, clone
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from skcl._compute import dtype_name, from_host
from skcl._core import Params, Record, SavedState, Shape, require, spans, to_numpy
from skcl._holdout import CalibratedClassifier, holdout_record, restore_holdout
from skcl.classifier import (
    ImageClassifier,
    add_caches,
    classifier_from,
    embedder_of,
    learned_record,
    params_to_save,
)
from skcl.duct import DUCTClassifier, DUCTState
from skcl.embedding import (
    CLIPEmbedder,
    Embedder,
    PairEmbedder,
    VisionLanguageEmbedder,
    ViTEmbedder,
    source_of,
)
from skcl.persistence._caches import cache_to_use, other_caches
from skcl.persistence._files import ModelFile
from skcl.persistence._migrations import migrated
from skcl.persistence._new_arrays import Arrays
from skcl.persistence._values import ValueReader, ValueWriter
from skcl.pipeline import IncrementalPipeline, PipelineState
from skcl.rail import (
    DualState,
    FusionState,
    PrimalState,
    RAILDual,
    RAILDualCV,
    RAILFusion,
    RAILMultiLabel,
    RAILPrimal,
    RAILPrimalCV,
    TagState,
    read_vocabulary,
    vocabulary_labels,
)
from skcl.runtime import absolute_folder

# The only classes that a file can name, each with the class of its ``state_``.
_STATES: dict[type[BaseEstimator], type[SavedState] | None] = {
    RAILDual: DualState,
    RAILPrimal: PrimalState,
    RAILDualCV: DualState,
    RAILPrimalCV: PrimalState,
    RAILMultiLabel: TagState,
    RAILFusion: FusionState,
    DUCTClassifier: DUCTState,
    IncrementalPipeline: PipelineState,
    CLIPEmbedder: None,
    PairEmbedder: None,
    ViTEmbedder: None,
    VisionLanguageEmbedder: None,
}
_KINDS = {cls.__name__: cls for cls in _STATES}
# And these of scikit-learn's, each with its subpackage.
_BORROWED = {
    "PCA": "decomposition",
    "MaxAbsScaler": "preprocessing",
    "MinMaxScaler": "preprocessing",
    "Normalizer": "preprocessing",
    "RobustScaler": "preprocessing",
    "StandardScaler": "preprocessing",
}
_ONLY_IN_ITS_MODEL = (
    "An adapted encoder is saved only with its ImageClassifier, which knows the images that "
    "trained it. Save that, or a clone of the embedder, which is the frozen one."
)
_VECTORS_A_BLOCK = 64  # of a vocabulary, so that a new class changes only the last block
_LASTING_NAMES = WeakIdKeyDictionary()  # of each lasting tensor that was saved and is alive


def _class_named(kind: str) -> type[BaseEstimator]:
    if kind in _BORROWED:
        subpackage = _BORROWED[kind]
        return getattr(getattr(sklearn, subpackage), kind)
    return _KINDS[kind]


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _output_of(model: BaseEstimator) -> str | None:
    """Return what ``set_output`` was given. It has no getter, but a clone carries it."""
    if not hasattr(model, "set_output") or isinstance(model, IncrementalPipeline):
        return None
    params = model.get_params(deep=False)
    carried = (value for name, value in vars(clone(model)).items() if name not in params)
    return next((v.get("transform") for v in carried if isinstance(v, dict)), None)


class ModelWriter(ValueWriter):
    def lasting(self, tensor: Tensor) -> str:
        name = _LASTING_NAMES.get(tensor)
        if name in self._stored:
            return self._use(name)
        name = _LASTING_NAMES[tensor] = self.array(tensor)
        return name

    def _parameter(self, owner: str, name: str, value: object) -> object:
        if isinstance(value, BaseEstimator):
            return self.estimator(value)
        if name == "steps" and isinstance(value, list | tuple):
            return {"steps": [[k, self._parameter(owner, f"step {k!r}", v)] for k, v in value]}
        if name == "class_embeddings" and isinstance(value, Mapping):
            if len(vocabulary_labels(value)):
                read_vocabulary(value)
            vectors = np.array([np.asarray(to_numpy(v)) for v in value.values()])
            blocks = [self.array(vectors[span]) for span in spans(len(vectors), _VECTORS_A_BLOCK)]
            return {"vocabulary": [[self.value(label, name) for label in value], *blocks]}
        return dtype_name(value) if name == "dtype" else self.value(value, f"{owner}'s {name}")

    def _parameters(self, kind: str, params: Params) -> Record:
        return {k: self._parameter(kind, k, v) for k, v in params.items() if k != "device"}

    def estimator(self, estimator: BaseEstimator) -> Record:
        """Return the record of a model, or refuse by name the part that cannot be stored."""
        kind = type(estimator).__name__
        if type(estimator) is ImageClassifier:
            given = self._parameters(kind, params_to_save(estimator))
            return {"kind": kind, "params": given} | learned_record(estimator, self)
        kinds = [*_KINDS, *_BORROWED]
        if kind not in kinds or type(estimator) is not _class_named(kind):
            raise ValueError(f"Cannot save a {kind}. A model file holds only: {', '.join(kinds)}.")
        params: Any = estimator.get_params(deep=False)
        state: SavedState | None = getattr(estimator, "state_", None)
        if state is not None:
            params = state.params_in_use(params)
        elif isinstance(estimator, Embedder):
            require(estimator.adaptation_ is None, _ONLY_IN_ITS_MODEL)
            params |= source_of(estimator) | {"cache_dir": absolute_folder(estimator.cache_dir)}
        described = self._parameters(kind, params)
        record = {"kind": kind, "params": described, "output": _output_of(estimator)}
        record |= holdout_record(estimator, self)
        if state is not None:
            return record | {"state": state.to_record(self, params)}
        learned = {
            name: self.value(value, f"{kind}'s {name}")
            for name, value in vars(estimator).items()
            if _is_fitted_name(name)
        }
        return record | {"state": learned or None}


class ModelReader(ValueReader):
    def tensor(self, name: str, dtype: str, shape: Shape | None = None) -> Tensor:
        tensor = from_host(self.array(name, dtype, shape))
        extremes = torch.stack(tensor.aminmax()) if tensor.numel() else tensor
        require(extremes.isfinite().all(), f"array {name} is not finite")
        return tensor

    def indices(self, name: str, limit: int) -> Tensor:
        index = self.tensor(name, "int64", [None])
        require(((index >= 0) & (index < limit)).all(), f"array {name} points past the labels")
        return index

    def _parameter(self, described: Any) -> object:
        match described:
            case {"kind": _}:
                return self.estimator(described)
            case {"steps": steps}:
                return [(name, self._parameter(step)) for name, step in steps]
        return self.value(described)

    def estimator(self, record: Record) -> BaseEstimator:
        """Rebuild a model."""
        kind = record["kind"]
        params = {name: self._parameter(value) for name, value in record["params"].items()}
        if kind == ImageClassifier.__name__:
            return classifier_from(record, self, params and params | {"device": self.device})
        model = _class_named(kind)(**params)
        expected = model.get_params(deep=False)
        if "device" in expected:
            model.device = self.device
        # A default may change, so the migrations write in any that an older file relied on.
        is_whole = kind in _BORROWED or expected.keys() - {"device"} <= params.keys()
        require(is_whole, f"a parameter of {kind} is missing")
        if record.get("output") is not None:
            model.set_output(transform=record["output"])
        state = record["state"]
        state_type = _STATES.get(type(model))
        if state is not None and state_type is not None:
            model.state_ = state_type.from_record(state, self, model.get_params(deep=False))
        elif state is not None:
            require(all(map(_is_fitted_name, state)), "an attribute is not a fitted one")
            vars(model).update({name: self.value(value) for name, value in state.items()})
        if "holdout" in record:
            require(isinstance(model, CalibratedClassifier), "only a classifier has a holdout")
            restore_holdout(model, record["holdout"], self)
        return model


def read_model(file: ModelFile, device: str) -> BaseEstimator:
    """Return the model in a file of any version. Its state moves to `device` when first used."""
    arrays = Arrays(file)
    reader = ModelReader(arrays.__getitem__, str(file.path), device, file)

    def read() -> BaseEstimator:
        file.read_whole_if_due()
        record = migrated(file, arrays)
        reader.home = record["home"]
        reader.new_home = None if reader.home == arrays.home else arrays.home
        model = reader.estimator(record)
        embedder = embedder_of(model)
        if embedder is not None:
            ways = record["nearby_caches"]
            add_caches(model, other_caches(file.path.resolve(), ways))
            embedder.cache_dir = cache_to_use(embedder.cache_dir, file.path, ways)
        return model

    return reader.checked(read)
