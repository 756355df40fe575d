"""A scikit-learn pipeline that can be updated and corrected."""

from skcl.pipeline._encoders import completed_fingerprint, require_same_encoder
from skcl.pipeline._pipeline import (
    DIFFERENT_FEATURES,
    IncrementalPipeline,
    last_steps_input,
    make_pipeline,
)
from skcl.pipeline._state import PipelineState, renames_after
from skcl.pipeline._steps import needs_fit, same_transformers, steps_of, tell_parts, transformed

__all__ = ["IncrementalPipeline", "make_pipeline"]
