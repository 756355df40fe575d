"""What every other package builds on: labels, checks, records and progress. It needs no torch."""

from skcl._core._arrays import (
    SAME_COSINE,
    SAME_ROW,
    Array,
    as_float64,
    largest,
    like,
    namespace,
    softmax,
    split_columns,
    to_numpy,
    unit_rows,
)
from skcl._core._checks import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    some_of,
    take,
)
from skcl._core._files import write_whole
from skcl._core._grades import (
    Ordered,
    check_ordered,
    closeness,
    grade_numbers,
    order_after_renaming,
)
from skcl._core._immutable import Immutable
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
from skcl._core._parallel import (
    evenly,
    indices_by_value,
    map_ahead,
    map_in_threads,
    spans,
)
from skcl._core._progress import progress_bar
from skcl._core._records import Part, PartGone, Reader, SavedState, Shape, Writer, require
from skcl._core._tags import (
    NO_TAGS,
    Tagging,
    TagSet,
    all_known_are_right,
    cells_of,
    check_tag,
    check_tags,
    labels_of,
    tags_by_known_rows,
    tags_in,
    with_columns,
)
from skcl._core._types import ByLabel, Data, FilePath, Label, Params, Record, Seed
