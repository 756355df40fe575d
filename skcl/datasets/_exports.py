"""Folders that carry their label file, in the root or in each split: Hugging Face's, Roboflow's."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from skcl._core import some_of
from skcl.datasets._folders import read_folder
from skcl.datasets._imageset import SPLITS, ImageSet
from skcl.datasets._json_lines import read_json_lines
from skcl.datasets._manifest import NoLabels, Options, read_manifest
from skcl.datasets._one_hot import ROBOFLOW
from skcl.datasets._walking import named_images

_LABEL_FILES = ("metadata.csv", "metadata.jsonl", ROBOFLOW)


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


def _labels_by_path(images: ImageSet) -> dict[str, str]:
    return dict(zip(map(os.path.normpath, images.paths), images.labels.tolist(), strict=True))


def _class_folders(root: Path) -> dict[str, str]:
    """Return the label that its folder gives each image, if the folders can be classes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            images = read_folder(root, "auto")
    except ValueError:
        return {}
    labels = _labels_by_path(images)
    return labels if len(set(labels.values())) > 1 else {}


def _beside_folders(images: ImageSet, root: Path, file: Path) -> ImageSet | None:
    """Return the listed `images`, or None if the folders say the same and more."""
    listed = _labels_by_path(images)
    found = (os.path.normpath(root.joinpath(*parts)) for parts in named_images(root))
    by_folder, unlisted = _class_folders(root), [path for path in found if path not in listed]
    agree = listed.items() <= by_folder.items()
    option = "For the folders' names give --layout, such as class (layout= in Python)"
    if agree and unlisted:
        return None
    if by_folder and unlisted:
        raise ValueError(
            f"{file} labels some images, and otherwise than their folders. {option}; for its "
            "labels, give the file."
        )
    if by_folder and not agree:
        warnings.warn(f"The labels are those of {file}. {option}.", stacklevel=2)
    if unlisted:
        warnings.warn(f"Left out, as they have no label: {some_of(unlisted)}.", stacklevel=2)
    return images


def read_export(root: Path, options: Options) -> ImageSet | None:
    """Read such a folder. Returns None if it has no label file, or one without labels."""
    folders = sorted(f for f in root.iterdir() if f.name.lower() in SPLITS and f.is_dir())
    in_root = _label_file(root)
    files = [in_root] if in_root else [file for f in folders if (file := _label_file(f))]
    parts, unlabelled = [], []
    for file in files:
        try:
            parts.append(_read(file, root, replace(options, guessing=False)))
        except NoLabels:  # captions, say, or a test split whose labels are withheld
            unlabelled.append(file)
            if options.label_column is not None and unlabelled == files:
                raise
    if not parts:
        return None
    read = [file for file in files if file not in unlabelled]
    kind = f"a folder labelled by {', '.join(str(file.relative_to(root)) for file in read)}"
    return _beside_folders(replace(ImageSet.concatenate(parts), kind=kind), root, read[0])
