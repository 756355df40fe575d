"""A scikit-learn pipeline that can be updated and corrected."""

from skcl.pipeline._image_rows import by_digest, names_of, rows_named, with_paths_seen
from skcl.pipeline._parts import (
    as_pipeline,
    caches_of,
    capabilities_of,
    classifier_of,
    computes_alike,
    copy_of,
    embedder_of,
    features_of,
    fingerprint_of,
    learn_batch,
    place_images,
    remember_caches,
    remember_encoders,
    rows_called,
)
from skcl.pipeline._pipeline import IncrementalPipeline, make_pipeline
from skcl.pipeline._state import PipelineState
from skcl.pipeline._steps import Steps, restored_on_failure, tell_parts, transformers_in

__all__ = ["IncrementalPipeline", "make_pipeline"]
