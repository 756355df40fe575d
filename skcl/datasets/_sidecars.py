"""Files that each belong to one image, as ``a.cls`` and ``a.png.json`` do beside ``a.png``.

WebDataset's ``.cls`` files have labels. Others are mostly captions, boxes or a camera's notes, and
are not read. But a few are looked at, since they may show that the folders are no classes.
"""

import json
import os
import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._class_numbers import with_class_names
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._names import split_in
from skcl.datasets._rows import Options
from skcl.datasets._text import read_text
from skcl.datasets._walking import Contents

_SAMPLE = 200
_SHARD = re.compile(r"(.*[-_])?0\d{3,5}")


def _sample_of(path: str | Path) -> tuple[str, str]:
    """In a shard, the files of one sample have the same name up to its first point."""
    folder, name = os.path.split(path)
    return folder, name.partition(".")[0]


def read_shards(contents: Contents, options: Options) -> ImageSet | None:
    """Take each image's label from the ``.cls`` file beside it, if there are any."""
    label_files = {_sample_of(file): file for file in contents.notes if file.suffix == ".cls"}
    if not label_files or label_files.keys().isdisjoint(map(_sample_of, contents.paths)):
        return None
    items, split_of = [], cache(split_in)
    for path, parts in zip(contents.paths, contents.images, strict=True):
        file = label_files.get(_sample_of(path))
        label = read_text(file, options.encoding).strip() if file else ""
        if len(label.splitlines()) > 1:
            raise ValueError(f"{file} has several lines, and must have one label.")
        items.append(Item(path, label, split=next(filter(None, map(split_of, parts[:-1])), "")))
    images = image_set(items, contents.root, "WebDataset shards, with labels in .cls files")
    return with_class_names(images, min(label_files.values()), options)


def not_read(sidecar: Path) -> str:
    return (
        f"skcl reads no file that is named after one image, as {sidecar} is. If such files have "
        "the labels, write those as one CSV file: path,label."
    )


def _label_in(file: Path) -> str:
    """Return the whole image's label: under ``label`` or ``class``, or LabelMe's one flag."""
    try:
        content = json.loads(read_text(file, errors="replace"))
        flags = [name for name, on in dict(content.get("flags") or {}).items() if on is True]
        label = content.get("class", content.get("label", flags[0] if len(flags) == 1 else ""))
    except (ValueError, OSError, AttributeError, TypeError, RecursionError):
        return ""
    return str(label) if isinstance(label, str | int) and label != "__ignore__" else ""


def why_no_classes(sidecars: list[Path], class_of: dict[str, str]) -> str:
    """Say what shows that the folders, which give each path its class, are no classes."""
    if 2 * len(sidecars) > len(class_of) and all(map(_SHARD.fullmatch, class_of.values())):
        return "The folders look like WebDataset shards, and have no labels in .cls files."
    files = [file for file in sidecars if file.suffix.lower() == ".json"]
    sample = random.Random(0).sample(files, min(len(files), _SAMPLE))
    label_in = {file: label for file in sample if (label := _label_in(file))}
    if 2 * len(label_in) <= len(sample):
        return ""
    classes_named: dict[str, dict[Path, str]] = defaultdict(dict)
    labels_of = defaultdict(set)
    for path, name in class_of.items():
        classes_named[Path(path).stem][Path(path).parent] = name
    for file, label in label_in.items():
        by_folder = classes_named[file.stem] or classes_named[Path(file.stem).stem]
        if file.parent in by_folder or len(set(by_folder.values())) == 1:
            labels_of[by_folder.get(file.parent, min(by_folder.values()))].add(label.casefold())
    for name, labels in sorted(labels_of.items()):
        if len(labels) > 1 and name.casefold() not in labels:
            return f"JSON files give the images in {name!r} the labels {some_of(sorted(labels))}."
    return ""
