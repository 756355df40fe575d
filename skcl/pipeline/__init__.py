"""A scikit-learn pipeline that can be updated and corrected."""

from skcl.pipeline._mending import forget_images, rows_named, rows_of, with_classifier, with_encoder
from skcl.pipeline._parts import (
    as_pipeline,
    catalogue_of,
    classifier_of,
    computes_alike,
    embedder_of,
    features_of,
    fingerprint_of,
    learner_of,
    method_of,
)
from skcl.pipeline._pipeline import IncrementalPipeline, make_pipeline
from skcl.pipeline._state import PipelineState
from skcl.pipeline._steps import transformers_in
from skcl.pipeline._syncing import Changes, learn_images, use_prompts

__all__ = ["IncrementalPipeline", "make_pipeline"]
