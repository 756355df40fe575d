"""JSON, and telling apart the shapes that label files have in it."""

import io
import json
from itertools import chain
from pathlib import Path
from typing import Any, cast

from skcl._core import Record
from skcl.datasets._columns import read_table
from skcl.datasets._names import SPLITS
from skcl.datasets._rows import Listing, Options
from skcl.datasets._tables import Table
from skcl.datasets._text import read_text
from skcl.datasets._walking import IMAGE_NAME


class _KeyTwice(Exception):
    """An object has two values for one key, of which a parser would keep the last."""


def _object(pairs: list[tuple[str, object]]) -> Record:
    content = dict(pairs)
    if len(content) < len(pairs):
        for key, value in pairs:
            if value != content[key]:
                raise _KeyTwice(f"{key!r} stands twice, with different values. Keep one")
    return content


class _Lines(list[tuple[int, Record]]):
    """The objects of a file that has one on each line, with the lines' numbers."""


def _objects_by_line(path: Path, text: str) -> _Lines:
    objects = _Lines()
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        if not line.strip():
            continue
        try:
            objects.append((number, dict(json.loads(line, object_pairs_hook=_object).items())))
        except _KeyTwice as error:
            raise ValueError(f"{path}, line {number}: {error}.") from error
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}, line {number}: expected one JSON object.") from error
    return objects


def parse_json(path: Path, encoding: str | None) -> Any:
    """Return the content, which for a lone list such as ``{"samples": [...]}`` is that list."""
    text = read_text(path, encoding)
    if path.suffix.lower() != ".json":
        return _objects_by_line(path, text)
    try:
        content = json.loads(text, object_pairs_hook=_object)
    except _KeyTwice as error:
        raise ValueError(f"In {path}, {error}.") from error
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            return _objects_by_line(path, text)
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    values = list(content.values()) if isinstance(content, dict) else []
    return (
        values[0]
        if len(values) == 1 and are_objects(values[0]) and not is_by_split(content)
        else content
    )


def are_objects(content: object) -> bool:
    if isinstance(content, _Lines):
        return True
    return isinstance(content, list) and bool(content) and all(isinstance(v, dict) for v in content)


def read_objects(path: Path, objects: list[Any], options: Options) -> Listing:
    """Read objects that have the keys of a manifest's columns."""
    if isinstance(objects, _Lines):
        return read_table(Table.of_objects(path, objects, "line"), options, "JSON lines")
    return read_table(Table.of_objects(path, list(enumerate(objects, 1)), "entry"), options, "JSON")


def are_tasks(content: object) -> bool:
    """As Label Studio exports them."""
    is_list = type(content) is list and are_objects(content)
    return is_list and all(isinstance(task.get("data"), dict) for task in cast(list, content))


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
