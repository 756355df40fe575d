"""One reader for every kind of source."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from skcl._core import map_in_threads, some_of
from skcl._images import read_rgb
from skcl.datasets._folders import IMAGE_NAME, find_images, read_folder
from skcl.datasets._imageset import ImageSet, Item, image_set
from skcl.datasets._manifest import NoHeader, read_manifest
from skcl.datasets._splitfiles import load_coop_split, load_list_file, read_split_files


def _read(source: Path, layout: str, labelled: bool) -> ImageSet:
    if source.is_dir():
        if not labelled:
            return image_set((Item(str(source.joinpath(*p))) for p in find_images(source)), source)
        listed = read_split_files(source) if layout == "auto" else None
        return read_folder(source, layout) if listed is None else listed
    if not source.is_file():
        raise FileNotFoundError(f"There is no folder or file {source}.")
    suffix = source.suffix.lower()
    if IMAGE_NAME.fullmatch(source.name):
        if labelled:
            raise ValueError(
                f"{source} has no label. Give a folder of class folders, or a manifest."
            )
        return image_set([Item(str(source))], source)
    if suffix == ".json":
        return load_coop_split(source)
    try:
        return read_manifest(source, labelled)
    except NoHeader:
        if suffix != ".txt":
            raise
        return load_list_file(source)


def _problem(path: str) -> str | None:
    if not os.path.isfile(path):
        return f"There is no file {path}."
    try:
        read_rgb(path)
    except ValueError as error:
        return str(error)
    return None


def load_images(
    source: str | os.PathLike[str],
    *,
    layout: str = "auto",
    labelled: bool = True,
    skip_unreadable: bool = False,
) -> ImageSet:
    """List the images of a folder tree, a CSV manifest, a CoOp split or a list file.

    Parameters
    ----------
    source : path
        A folder laid out as ``<class>/<image>``, ``<domain>/<class>/<image>``,
        ``<domain>/{train,test}/<class>/<image>`` or ``<domain>/images/<class>/<image>``; a CSV file
        with the columns path and label, and optionally domain and split; or what `load_coop_split`
        or `load_list_file` reads, or a folder that has such files.
    layout : str, default="auto"
        The meaning of each level of a folder, such as ``"split/class"`` or ``"domain/*/class"``.
        It is needed only if the folder could be read in two ways.
    labelled : bool, default=True
        If False, take every image below a folder, or a manifest's paths, or one image.
    skip_unreadable : bool, default=False
        Decode every image now, and move those that fail to ``skipped``. Otherwise such an image
        raises an error when it is embedded.

    Returns
    -------
    images : ImageSet
        Sorted by name for a folder, and otherwise as listed.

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
    images = _read(Path(source).expanduser(), layout, labelled)
    paths = images.paths.tolist()
    if not skip_unreadable:
        if missing := [path for path in paths if not os.path.isfile(path)]:
            raise FileNotFoundError(f"{source} lists images that do not exist: {some_of(missing)}.")
        return images
    problems = map_in_threads(_problem, paths)
    if all(problems):
        raise ValueError(f"No image in {source} can be read. {problems[0]}")
    kept = images[np.array([problem is None for problem in problems])]
    return replace(kept, skipped=tuple(filter(None, problems)))
