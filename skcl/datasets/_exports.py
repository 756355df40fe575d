"""Folders that carry their label file, in the root or in each split: Hugging Face's, Roboflow's."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from skcl.datasets._imageset import SPLITS, ImageSet
from skcl.datasets._json_lines import read_json_lines
from skcl.datasets._manifest import NoLabels, Options, read_manifest

_LABEL_FILES = ("metadata.csv", "metadata.jsonl", "_classes.csv")


def _label_file(folder: Path) -> Path | None:
    found = [folder / name for name in _LABEL_FILES if (folder / name).is_file()]
    if len(found) > 1:
        raise ValueError(f"{folder} has {found[0].name} and {found[1].name}. Give one of them.")
    return found[0] if found else None


def _read(file: Path, root: Path, options: Options) -> ImageSet:
    images = (read_json_lines if file.suffix == ".jsonl" else read_manifest)(file, options)
    # An image in a folder such as train/ belongs to that split, unless the folder is its class.
    tops = [Path(os.path.relpath(path, root)).parts[0] for path in images.paths.tolist()]
    pairs = zip(tops, images.labels.tolist(), strict=True)
    splits = ["" if top == label else SPLITS.get(top.lower(), "") for top, label in pairs]
    return replace(images, splits=np.where(images.splits == "", splits, images.splits))


def read_export(root: Path, options: Options) -> ImageSet | None:
    """Read such a folder. Returns None if it has no label file, or one without labels."""
    folders = sorted(f for f in root.iterdir() if f.name.lower() in SPLITS and f.is_dir())
    in_root = _label_file(root)
    files = [in_root] if in_root else [file for f in folders if (file := _label_file(f))]
    parts, unlabelled = [], []
    for file in files:
        try:
            parts.append(_read(file, root, options))
        except NoLabels:  # captions, say, or a test split whose labels are withheld
            unlabelled.append(file)
    if not parts:
        return None
    read = [file for file in files if file not in unlabelled]
    if not in_root and (left := [f for f in folders if f not in {file.parent for file in read}]):
        warnings.warn(f"Left out {left[0]}, which has no labels.", stacklevel=2)
    kind = f"a folder labelled by {', '.join(str(file.relative_to(root)) for file in read)}"
    return replace(ImageSet.concatenate(parts), kind=kind)
