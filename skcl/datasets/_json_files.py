"""JSON, and telling apart the shapes that label files have in it."""

import io
import json
import re
from itertools import chain
from pathlib import Path
from typing import Any

from skcl._core import Record
from skcl.datasets._columns import read_table
from skcl.datasets._names import SPLITS, suffix_of
from skcl.datasets._rows import Listing, Options
from skcl.datasets._tables import table_of_objects
from skcl.datasets._text import read_text
from skcl.datasets._walking import IMAGE_NAME

_ONE_AFTER_ANOTHER = re.compile(r"}[ \t]*[\r\n]\s*{")  # which one JSON value never has


def _object(pairs: list[tuple[str, object]]) -> Record:
    """Refuse two values for one key, of which the parser would keep the last."""
    content = dict(pairs)
    if len(content) < len(pairs):
        for key, value in pairs:
            if value != content[key]:
                raise ValueError(f"{key!r} stands twice, with different values")
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _parsed(text: str, place: object) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place} is not valid JSON: {error}.") from error


def parse_json(path: Path, encoding: str | None) -> Any:
    """Return the content, which for a lone list such as ``{"samples": [...]}`` is that list.

    A file with an object on each line gives a list, in which a blank line is an empty object.
    """
    text = read_text(path, encoding)
    if suffix_of(path) != ".json" or _ONE_AFTER_ANOTHER.search(text):
        lines = enumerate(io.StringIO(text, newline=""), 1)
        return [_parsed(line.strip() or "{}", f"{path}, line {number}") for number, line in lines]
    content = _parsed(text, path)
    if isinstance(content, dict) and len(content) == 1 and not is_by_split(content):
        return next(filter(are_objects, content.values()), content)
    return content


def are_objects(content: object) -> bool:
    return isinstance(content, list) and bool(content) and all(isinstance(v, dict) for v in content)


def read_objects(path: Path, objects: list[Any], options: Options) -> Listing:
    """Read objects that have the keys of a manifest's columns."""
    unit = "entry" if suffix_of(path) == ".json" else "line"
    return read_table(table_of_objects(path, enumerate(objects, 1), unit), options, "JSON")


def are_tasks(content: Any) -> bool:
    """As Label Studio exports them."""
    return are_objects(content) and all(
        isinstance(task.get("data"), dict) and "label" not in task for task in content
    )


def is_coco(content: object) -> bool:
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def is_fiftyone(content: object) -> bool:
    return isinstance(content, dict) and isinstance(content.get("labels"), dict)


def is_by_split(content: object) -> bool:
    return isinstance(content, dict) and bool(content) and content.keys() <= SPLITS.keys()


def are_paths_by_split(content: Any) -> bool:
    return is_by_split(content) and all(isinstance(one, str) for one in chain(*content.values()))


def read_paths_by_split(path: Path, content: Record, options: Options) -> Listing:
    objects = [{"path": file, "split": split} for split, files in content.items() for file in files]
    return read_objects(path, objects, options)


def are_labels_by_path(content: object) -> bool:
    return isinstance(content, dict) and bool(content) and all(map(IMAGE_NAME.fullmatch, content))


def read_labels_by_path(path: Path, content: Record, options: Options) -> Listing:
    return read_objects(path, [{"path": k, "label": v} for k, v in content.items()], options)


def are_paths_by_label(content: object) -> bool:
    """As in Food-101, where each class has the paths in its own folder."""
    return (
        isinstance(content, dict)
        and len(content) > 1
        and all(
            isinstance(paths, list) and all(str(path).startswith(f"{name}/") for path in paths)
            for name, paths in content.items()
        )
    )


def read_paths_by_label(path: Path, content: Record, options: Options) -> Listing:
    objects = [{"path": file, "label": label} for label, files in content.items() for file in files]
    return read_objects(path, objects, options)
