"""Stateless transformers that turn images into the features of a pretrained encoder."""

from skcl.embedding._adaptation import Adaptation
from skcl.embedding._base import (
    Embedder,
    convert_if_frozen_is,
    encoder_of,
    for_answers,
    giving_patches,
    note_for_models,
    outputs_of,
    rounding_as,
    shortcut_of,
    source_of,
    start_engine,
    with_adaptation,
)
from skcl.embedding._clip import CLIPEmbedder
from skcl.embedding._conversion import NotConverted, require_installed, to_onnx
from skcl.embedding._encoder import Encoder
from skcl.embedding._engines import engine_for
from skcl.embedding._fine_tuning import FineTuner, n_passes
from skcl.embedding._identity import OTHER_ENCODER, Fingerprint
from skcl.embedding._influence import Trace, Tracer
from skcl.embedding._layers import Layers
from skcl.embedding._pair import PairEmbedder, inner_parts, make_embedder
from skcl.embedding._patches import N_PATCHES, WithPatches
from skcl.embedding._prompts import Prompts
from skcl.embedding._resizing import RESIZES, black_and_white, find_resizing
from skcl.embedding._spec import name_of, rounds_at_no_cost
from skcl.embedding._text import TextEmbedder, check_templates, embeds_classes
from skcl.embedding._tokens import Box, Window, seen_box
from skcl.embedding._vit import ViTEmbedder
from skcl.embedding._vlm import VisionLanguageEmbedder

__all__ = ["CLIPEmbedder", "PairEmbedder", "ViTEmbedder", "VisionLanguageEmbedder", "make_embedder"]
