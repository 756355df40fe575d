"""Answering with a model that has been solved, which needs neither torch nor scikit-learn.

Its arithmetic takes NumPy's arrays and torch's tensors alike. So the estimators, an exported graph
and a saved model that is read without them all answer by the same lines.
"""

from skcl.runtime._answerer import Answerer, Embedded
from skcl.runtime._answers import Answers
from skcl.runtime._cache import (
    EmbeddingCache,
    absolute_folder,
    clear_from_cache,
    in_cache,
    is_cache,
    keeping_out,
)
from skcl.runtime._conversions import (
    GRAPH,
    conversions_folder,
    files_in,
    identity_of,
    is_installed,
    stamp_of,
    version_of,
)
from skcl.runtime._drift import Drift
from skcl.runtime._embedding import Run, embedded_batches
from skcl.runtime._familiarity import TooFewRows, judge_of
from skcl.runtime._fusion import Fuser, columns_for
from skcl.runtime._known_rows import (
    JUDGE_ALPHA,
    JUDGE_GAMMA,
    KnownRows,
    LeftOutFit,
    group_numbers,
    without_lone_groups,
)
from skcl.runtime._likeness import Likeness, Space, distances_to, mean_of_nearest
from skcl.runtime._onnxruntime import ONNXRuntime, onnx_session
from skcl.runtime._openvino import (
    BFLOAT16,
    OpenVINO,
    has_bfloat16,
    rounds_unasked,
    started_before_fork,
)
from skcl.runtime._patches import (
    IMAGES_KEPT,
    IMAGES_USED,
    PatchJudge,
    combined_signs,
    patch_signs,
    unit_distances,
)
from skcl.runtime._probabilities import (
    LARGEST_EXPONENT,
    Calibration,
    Scored,
    TagCalibration,
    margins,
    tempered,
)
from skcl.runtime._probes import EXACT_COSINE, FAST_COSINE, least_cosine, probe_images
from skcl.runtime._provenance import Provenance, delete_adapted
from skcl.runtime._resizing import Preparation, Resizing, stacked
from skcl.runtime._results import Results
from skcl.runtime._ridge import (
    KernelValues,
    RandomLayer,
    Ridge,
    Scaling,
    balance_factors,
    by_class,
    drawn_layer,
    joined_ridges,
    require_width,
    weighted,
)
from skcl.runtime._rules import (
    N_SIGNS,
    ClassRules,
    Promise,
    Rules,
    TagRules,
    Threshold,
    Verdicts,
    answer_columns,
    confidence_in,
    leads_of,
    signs_of,
)
from skcl.runtime._saved_heads import read_coefficients
from skcl.runtime._saved_model import SavedModel
from skcl.runtime._shortcut import FEW_IMAGES, Shortcut, conversion_stamp, name_in_a_model

__all__: list[str] = []
