"""The table of the formats of label files, and the one place that chooses among them.

To add one, write a function from a file's content to a `Listing`, and give it an entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from skcl.datasets._annotations import (
    is_cvat,
    parse_xml,
    read_coco,
    read_cvat,
    read_fiftyone,
    read_label_studio,
)
from skcl.datasets._collecting import collected
from skcl.datasets._imageset import ImageSet
from skcl.datasets._json_files import (
    are_labels_by_path,
    are_objects,
    are_paths_by_label,
    are_paths_by_split,
    are_tasks,
    is_by_split,
    is_coco,
    is_fiftyone,
    parse_json,
    read_labels_by_path,
    read_objects,
    read_paths_by_label,
    read_paths_by_split,
)
from skcl.datasets._labels import with_whole_numbers
from skcl.datasets._manifest import read_manifest
from skcl.datasets._names import suffix_of
from skcl.datasets._parquet import read_parquet
from skcl.datasets._rows import Listing, NoLabels, Options
from skcl.datasets._splitfiles import is_list_file, read_coop_split, read_list_file
from skcl.datasets._text import read_lines


@dataclass(frozen=True)
class Format:
    suffix: str  # that the file has, or that `_READ_AS` gives for it
    read: Callable[[Path, Any, Options], Listing]  # from the file and its content
    applies: Callable[[Any], bool] = lambda content: True
    is_a_guess: bool = False  # a file with this content may be about anything


# The first that applies is taken.
_FORMATS = (
    Format(".json", read_paths_by_split, are_paths_by_split),
    Format(".json", read_coop_split, is_by_split),
    Format(".json", read_coco, is_coco),
    Format(".json", read_fiftyone, is_fiftyone),
    Format(".json", read_label_studio, are_tasks),
    Format(".json", read_labels_by_path, are_labels_by_path, is_a_guess=True),
    Format(".json", read_paths_by_label, are_paths_by_label, is_a_guess=True),
    Format(".json", read_objects, are_objects),
    Format(".xml", read_cvat, is_cvat),
    Format(".parquet", read_parquet),
    Format(".txt", read_list_file, is_list_file, is_a_guess=True),
    Format(".txt", read_manifest),
    Format(".csv", read_manifest),
)
_READ_AS = {".jsonl": ".json", ".ndjson": ".json", ".tsv": ".csv", ".xlsx": ".csv"}
# How the content of a file is got. Other readers open the file themselves.
_PARSERS = {
    ".json": parse_json,
    ".xml": parse_xml,
    ".txt": read_lines,
    ".csv": read_lines,
}
# Formats that hold labels and are not read, with the way out.
_UNREAD = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as CSV or .xlsx"),
    **dict.fromkeys(
        (".mat", ".npy", ".pkl", ".h5", ".yaml", ".yml"),
        "Write its labels as a CSV file: path,label",
    ),
    ".arrow": "Write the data set with to_parquet",
}
SUFFIXES = {*(entry.suffix for entry in _FORMATS), *_READ_AS, *_UNREAD}


def _listing(path: Path, options: Options) -> Listing:
    suffix = suffix_of(path)
    if suffix in _UNREAD:
        raise NoLabels(f"{path} is in a format that skcl does not read. {_UNREAD[suffix]}.")
    suffix = _READ_AS.get(suffix, suffix) if suffix in SUFFIXES else ".csv"
    content = _PARSERS[suffix](path, options.encoding) if suffix in _PARSERS else None
    try:
        for entry in _FORMATS:
            is_allowed = entry.suffix == suffix and (options.guessing or not entry.is_a_guess)
            if is_allowed and entry.applies(content):
                return entry.read(path, content, options)
    except (LookupError, TypeError, AttributeError, JSONDecodeError) as error:
        problem = f"an entry has a form that its tool does not write ({error!r})"
        raise ValueError(f"In {path}, {problem}.") from error
    raise NoLabels(
        f"{path} is not a list of objects with a path and a label, a CoOp split, or an export "
        "of Label Studio, FiftyOne, CVAT or COCO. Write the labels as a CSV file: path,label."
    )


def read_label_file(path: Path, options: Options) -> ImageSet:
    """Return every image that the file lists. Some may have no label."""
    return with_whole_numbers(collected(_listing(path, options), path, options))
