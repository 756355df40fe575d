"""JSON: a list of objects, one object a line, or what a known tool writes."""

import json
from pathlib import Path

from skcl._core import Record
from skcl.datasets._annotations import read_coco, read_fiftyone, read_label_studio
from skcl.datasets._columns import read_table
from skcl.datasets._imageset import ImageSet
from skcl.datasets._names import SPLITS
from skcl.datasets._rows import NoLabels, Options
from skcl.datasets._splitfiles import load_coop_split
from skcl.datasets._tables import Table
from skcl.datasets._text import read_lines, read_text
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


def read_json_lines(path: Path, options: Options) -> ImageSet:
    """Read objects that have the keys of a manifest's columns, as in ``metadata.jsonl``."""
    objects = []
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if not line.strip():
            continue
        try:
            objects.append((number, dict(json.loads(line, object_pairs_hook=_object).items())))
        except _KeyTwice as error:
            raise ValueError(f"{path}, line {number}: {error}.") from error
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}, line {number}: expected one JSON object.") from error
    return read_table(Table.of_objects(path, objects, "line"), options, "JSON lines")


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _are_classes_with_paths(content: Record) -> bool:
    """As in Food-101, where each class has the paths in its own folder."""
    return len(content) > 1 and all(
        isinstance(paths, list) and all(str(path).startswith(f"{name}/") for path in paths)
        for name, paths in content.items()
    )


def _read_content(content: object, path: Path, options: Options) -> ImageSet | None:
    if isinstance(content, dict):
        if content and content.keys() <= SPLITS.keys():
            listed = [(split, one) for split, some in content.items() for one in some]
            if not all(isinstance(one, str) for _, one in listed):
                return load_coop_split(path, root=options.root, encoding=options.encoding)
            content = {"all": [{"path": file, "split": split} for split, file in listed]}
        if {"images", "annotations", "categories"} <= content.keys():
            return read_coco(content, path, options)
        if isinstance(content.get("labels"), dict):
            return read_fiftyone(content, path, options)
        if content and options.guessing and all(map(IMAGE_NAME.fullmatch, content)):
            content = [{"path": file, "label": label} for file, label in content.items()]
        elif options.guessing and _are_classes_with_paths(content):
            content = [{"path": f, "label": label} for label, some in content.items() for f in some]
        elif len(content) == 1:  # as FiftyOne's {"samples": [...]}
            (content,) = content.values()
    if not isinstance(content, list) or not _are_objects(content):
        return None
    if all(isinstance(task.get("data"), dict) for task in content):
        return read_label_studio(content, path, options)
    return read_table(Table.of_objects(path, list(enumerate(content, 1)), "entry"), options, "JSON")


def read_json(path: Path, options: Options) -> ImageSet:
    text = read_text(path, options.encoding)
    try:
        content = json.loads(text, object_pairs_hook=_object)
    except _KeyTwice as error:
        raise ValueError(f"In {path}, {error}.") from error
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            return read_json_lines(path, options)
        raise ValueError(f"{path} is not valid JSON: {error}.") from error
    try:
        images = _read_content(content, path, options)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        problem = f"an entry has a form that its tool does not write ({error!r})"
        raise ValueError(f"In {path}, {problem}.") from error
    if images is None:
        raise NoLabels(
            f"{path} is not a list of objects with a path and a label, a CoOp split, or an export "
            "of Label Studio, FiftyOne or COCO. Write the labels as a CSV file: path,label."
        )
    return images
