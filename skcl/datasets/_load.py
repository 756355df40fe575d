"""One reader for every kind of source."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import filterfalse
from pathlib import Path

import numpy as np

from skcl._core import map_in_threads, some_of
from skcl._images import Reading, starts_like_image, why_unreadable
from skcl.datasets._class_numbers import with_class_names
from skcl.datasets._deciding import read_source_folder
from skcl.datasets._folders import Tree
from skcl.datasets._formats import SUFFIXES, read_label_file
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._labels import labelled_only, warn_of_disagreement
from skcl.datasets._names import suffix_of
from skcl.datasets._rows import Options
from skcl.datasets._walking import ARCHIVE_NAME, IMAGE_NAME


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(72)
    return start[68:] == b"skcl" or start[8:].startswith(b'{"__metadata__"')  # SQLite, safetensors


def _with_splits_of_folders(images: ImageSet) -> ImageSet:
    """Take splits from the paths, if a file gives none and lists train's folder beside others."""
    if any(images.splits):
        return images
    parents = list(map(os.path.dirname, images.paths.tolist()))
    folders = {parent: Path(parent).parts for parent in set(parents)}
    split_of = cache(Tree(folders.values()).split_of)
    splits = list(map(split_of, map(folders.get, parents), images.labels.tolist()))
    has_both = set(splits) - {""} > {"train"}
    return replace(images, splits=np.array(splits)) if has_both else images


def _read_file(source: Path, options: Options) -> ImageSet:
    if not source.is_file():
        raise FileNotFoundError(f"There is no folder or file {source}.")
    if _is_model(source):
        raise ValueError(
            f"{source} is a model, not images. To test it, use skcl score MODEL [SOURCE]; to add "
            "it to another, skcl merge. Other commands take MODEL first, and then the images."
        )
    if ARCHIVE_NAME.fullmatch(source.name):
        raise ValueError(f"{source} is an archive. Unpack it, and give the folder.")
    if IMAGE_NAME.fullmatch(source.name) or (
        suffix_of(source) not in SUFFIXES and starts_like_image(source)
    ):
        if options.labelled:
            raise ValueError(
                f"{source} has no label. Give a folder of class folders or a manifest, or for skcl "
                "learn, --label NAME."
            )
        return image_set([Item(str(source))], source, "one image")
    images = read_label_file(source, options)
    if not options.labelled:
        return images
    images = with_class_names(_with_splits_of_folders(images), source, options)
    return labelled_only(images, source, options.no_label, "row")


def _with_groups(images: ImageSet, column: str, source: object) -> ImageSet:
    groups = images.groups
    if groups is None and column.lower() == "domain" and any(images.domains):
        groups = images.domains
    if groups is None:
        raise ValueError(
            f"{source} gives no image a {column!r} to group by. Use a manifest with that column, "
            "or <domain>/<class>/ folders and --group-by domain. --group NAME makes all one group."
        )
    n_empty = np.sum(groups == "")
    if n_empty:
        message = f"{n_empty} of the images in {source} have no {column!r}, and are in no group."
        warnings.warn(message, stacklevel=3)
    return replace(images, groups=groups)


def load_images(
    source: str | os.PathLike[str],
    *,
    layout: str = "auto",
    labelled: bool = True,
    multilabel: bool = False,
    known_tags: Sequence[object] = (),
    skip_unreadable: bool = False,
    encoding: str | None = None,
    label_column: str | None = None,
    root: str | os.PathLike[str] | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    no_label: str | Sequence[str] | None = None,
    bands: Sequence[int] | None = None,
) -> ImageSet:
    """List the images of a folder or of a label file.

    A folder's names are its classes only if no label file in it says otherwise. What could be read
    in two ways is refused, and images without a label are left out with a warning.

    Parameters
    ----------
    source : path
        A folder of class folders, which may be below domains and splits; a CSV, Excel, JSON or
        Parquet file with a path and a label for each image; an export of Hugging Face, Kaggle,
        Roboflow, Label Studio, FiftyOne or CVAT; what `load_coop_split` or `load_list_file` reads;
        or a folder that has such files.
    layout : str, default="auto"
        The meaning of each level of a folder, such as ``"domain/*/class"``, or ``".../class"`` for
        the last folder at any depth. With a layout, files give only splits, and no labels.
    labelled : bool, default=True
        If False, take every image below a folder, or a manifest's paths, or one image.
    multilabel : bool, default=False
        Each image has any number of tags: listed in a cell, in a column for each, or in a row or a
        folder for each. An empty cell is no tag, and ``?`` is unknown.
    known_tags : sequence of str, default=()
        A model's tags, by which a cell such as ``rust miner`` is seen to name two.
    skip_unreadable : bool, default=False
        Decode every image now, and move those that fail to ``skipped``. Otherwise such an image
        raises an error when it is embedded.
    encoding : str, default=None
        Of a label file, such as ``"cp1252"``. By default UTF-8. A byte-order mark comes first.
    label_column : str, default=None
        The header of a manifest's labels, if it is not a usual one.
    root : path, default=None
        The folder that has a label file's images. By default the file's own.
    group_by : str, default=None
        The column that says which images were taken together, such as ``"visit"``. For folders
        it can be ``"domain"``.
    path_column : str, default=None
        The header of a manifest's paths, if it cannot be found.
    no_label : str or sequence of str, default=None
        The labels that stand for none. By default they are such as ``"unlabeled"``, and ``"-1"``
        unless the others show it to be a class.
    bands : sequence of int, default=None
        For `skip_unreadable`: the bands that an image must have.

    Returns
    -------
    images : ImageSet
        Sorted by name for a folder, and otherwise as listed. An image that the source gives two
        labels has a row for each.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from skcl.datasets import load_images
    >>> with tempfile.TemporaryDirectory() as root:
    ...     folder = pathlib.Path(root, "sketch", "dog")
    ...     folder.mkdir(parents=True)
    ...     Image.new("RGB", (8, 8)).save(folder / "1.png")
    ...     images = load_images(root)
    >>> images.domains.tolist(), images.labels.tolist()
    (['sketch'], ['dog'])
    """
    path, folder = Path(source).expanduser(), None if root is None else Path(root).expanduser()
    marks = None if no_label is None else tuple(map(str, np.ravel(no_label)))
    tags = tuple(map(str, known_tags))
    options = Options(
        labelled, encoding, label_column, path_column, folder, group_by, marks, multilabel, tags
    )
    images = (
        read_source_folder(path, layout, options) if path.is_dir() else _read_file(path, options)
    )
    images = images if group_by is None else _with_groups(images, group_by, source)
    images = replace(images, source=os.fspath(source))
    if not multilabel:
        warn_of_disagreement(images, source)
    paths = images.paths.tolist()
    if not skip_unreadable:
        missing = list(filterfalse(os.path.isfile, paths))
        if missing:
            raise FileNotFoundError(f"{source} lists images that do not exist: {some_of(missing)}.")
        return images
    problems = map_in_threads(partial(why_unreadable, reading=Reading.checked(bands, None)), paths)
    if all(problems):
        raise ValueError(f"No image in {source} can be read. {problems[0]}")
    kept = images[np.array([problem is None for problem in problems])]
    return replace(kept, skipped=tuple(filter(None, problems)))
