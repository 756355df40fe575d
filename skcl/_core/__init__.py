"""What every other package builds on: labels, checks, tensors, records and progress."""

from skcl._core._calibration import (
    Answers,
    Calibration,
    Prior,
    accuracy_interval,
    margins,
    most_wrong_labels,
    outcomes,
    tempered,
)
from skcl._core._checks import (
    MERGE_SETTINGS,
    SETTINGS_CHANGED,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_weights,
    refuse_differences,
    some_of,
    take,
)
from skcl._core._classifier import PREDICT_ROWS, ContinualClassifier, class_scores, collect
from skcl._core._columns import Columns, check_features, first_features
from skcl._core._devices import CPU, check_device, resolve_device
from skcl._core._files import write_whole
from skcl._core._frozen import Frozen, Memo
from skcl._core._grades import (
    Ordered,
    check_ordered,
    closeness,
    grade_numbers,
    order_after_renaming,
)
from skcl._core._labels import (
    NO_LABELS,
    Labels,
    check_classes,
    check_labels,
    check_renames,
    check_row_labels,
    learned_labels,
    text_array,
)
from skcl._core._networks import running_exactly, running_network, tracing_network, view_of
from skcl._core._parallel import (
    evenly,
    has_workers,
    indices_by_value,
    map_ahead,
    map_in_threads,
    run_tasks,
    spans,
)
from skcl._core._precision import cpu_capabilities, cpu_has, full_precision, half_type
from skcl._core._progress import progress_bar
from skcl._core._records import Part, PartGone, Reader, SavedState, Shape, Writer, require
from skcl._core._tag_calibration import TagCalibration
from skcl._core._tags import (
    NO_TAGS,
    Tagging,
    TagSet,
    all_known_are_right,
    cells_of,
    check_tag,
    check_tags,
    labels_of,
    tags_in,
    with_columns,
)
from skcl._core._tensors import (
    dtype_name,
    from_host,
    resolve_dtype,
    tensor_digest,
    to_numpy,
    to_tensor,
)
from skcl._core._types import ByLabel, Data, FilePath, Label, Params, Record, Seed
from skcl._core._wrapper import Wrapper, inner_has, restored_on_failure
