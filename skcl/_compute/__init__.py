"""What the estimators build on, and takes torch or scikit-learn: devices, tensors and workers."""

from skcl._compute._calibration import (
    Prior,
    accuracy_interval,
    fit_calibration,
    most_wrong_labels,
    outcomes,
)
from skcl._compute._checks import (
    MERGE_SETTINGS,
    SETTINGS_CHANGED,
    check_weights,
    refuse_differences,
)
from skcl._compute._classifier import PREDICT_ROWS, ContinualClassifier, class_scores, collect
from skcl._compute._columns import Columns, check_features, first_features
from skcl._compute._devices import CPU, check_device, resolve_device
from skcl._compute._frozen import Frozen, Memo
from skcl._compute._networks import running_exactly, running_network, tracing_network, view_of
from skcl._compute._precision import cpu_capabilities, cpu_has, full_precision, half_type
from skcl._compute._tag_calibration import corrected_on, fit_tag_calibration
from skcl._compute._tensors import dtype_name, from_host, resolve_dtype, tensor_digest, to_tensor
from skcl._compute._workers import has_workers, run_tasks
from skcl._compute._wrapper import Wrapper, inner_has, restored_on_failure
