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
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._names import split_in, suffix_of
from skcl.datasets._rows import Options
from skcl.datasets._text import read_text
from skcl.datasets._walking import Contents

_SAMPLE = 200
_SHARD = re.compile(r"(.*[-_])?0\d{3,5}")


def _label_files(contents: Contents) -> dict[str, Path]:
    """Return the ``.cls`` file of each image that has one.

    It has the image's name, or if no other image shares that, the name up to its first point.
    """
    files = {str(file)[:-4]: file for file in contents.notes if file.suffix == ".cls"}
    if not files:
        return {}
    of_sample = defaultdict(list)
    for path in contents.paths:
        folder, name = os.path.split(path)
        of_sample[os.path.join(folder, name.partition(".")[0])].append(path)
    label_files = {}
    for sample, paths in of_sample.items():
        for path in paths:
            names = [path, os.path.splitext(path)[0], sample if len(paths) == 1 else ""]
            file = next(filter(None, map(files.get, names)), None)
            if file is not None:
                label_files[path] = file
    return label_files


def read_shards(contents: Contents, options: Options) -> dict[Path, ImageSet]:
    """Return what the ``.cls`` files say, as if they were one label file, if there are any."""
    items, split_of, label_files = [], cache(split_in), _label_files(contents)
    for path, file in label_files.items():
        label = read_text(file, options.encoding).strip()
        if len(label.splitlines()) > 1:
            raise ValueError(f"{file} has several lines, and must have one label.")
        folders = file.parent.relative_to(contents.root).parts
        items.append(Item(path, label, split=next(filter(None, map(split_of, folders)), "")))
    if not items:
        return {}
    return {contents.root / "*.cls": image_set(items, contents.root, "WebDataset shards")}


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
    files = [file for file in sidecars if suffix_of(file) == ".json"]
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
