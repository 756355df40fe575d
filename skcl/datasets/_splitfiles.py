"""The split files that research data sets come with."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from skcl._core import FilePath
from skcl.datasets._imageset import ImageSet, Item, image_set, listed_path
from skcl.datasets._locating import locate
from skcl.datasets._names import SPLITS
from skcl.datasets._text import read_lines, read_text
from skcl.datasets._walking import IMAGE_SUFFIX

LIST_FILES = "lists of paths and class numbers"
# Where CoOp's instructions put the images, beside the split file.
_COOP_IMAGE_FOLDERS = (
    "images",
    "101_ObjectCategories",
    "jpg",
    "2750",
    "SUN397",
    "UCF-101-midframes",
    ".",
)
# A second number after an image, such as a coarser class, is not used.
_SECOND_NUMBER = re.compile(rf"({IMAGE_SUFFIX}\s+-?\d+)\s+-?\d+\s*$", re.IGNORECASE)


def _folder_with(file: str, folders: Iterable[Path]) -> Path | None:
    return next((f for f in folders if os.path.isfile(listed_path(f, file))), None)


def load_coop_split(
    path: FilePath, *, root: FilePath | None = None, encoding: str | None = None
) -> ImageSet:
    """Read one of CoOp's ``split_zhou_*.json`` files.

    The file maps ``train``, ``val`` and ``test`` to lists of ``[path, number, class name]``.

    Parameters
    ----------
    path : path
        The split file.
    root : path, default=None
        The folder that its paths start from. By default it is found beside the file, where CoOp's
        instructions put it.
    encoding : str, default=None
        Of the file. By default UTF-8. A byte-order mark comes first.

    Returns
    -------
    images : ImageSet
        Labelled by class name; two classes of one name get their numbers added. The domain is the
        name of the file's folder.
    """
    path = Path(path)
    try:
        content = json.loads(read_text(path, encoding))
        rows: list[Any] = [
            (*row, SPLITS[split]) for split, listed in content.items() for row in listed
        ]
        if not rows or any(tuple(map(type, row)) != (str, int, str, str) for row in rows):
            raise ValueError("an entry is missing or has another form")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a CoOp split, which maps train, val and test to lists of "
            f"[path, number, class name]: {error}."
        ) from error
    if root is None:
        root = _folder_with(rows[0][0], (path.parent / name for name in _COOP_IMAGE_FOLDERS))
        if root is None:
            raise FileNotFoundError(f"{rows[0][0]} is not beside {path}. Pass its folder as root.")
    numbers: dict[str, set[int]] = {}
    for _, number, name, _ in rows:
        numbers.setdefault(name, set()).add(number)
    folder, domain = Path(root), path.absolute().parent.name
    items = (
        Item(
            listed_path(folder, file),
            name if len(numbers[name]) == 1 else f"{name} ({n})",
            domain,
            split,
        )
        for file, n, name, split in rows
    )
    return replace(image_set(items, path), kind="a CoOp split")


def _path_and_number(line: str) -> list[str]:
    return _SECOND_NUMBER.sub(r"\1", line).strip().rsplit(maxsplit=1)


def is_list_file(path: Path, encoding: str | None) -> bool:
    """Say whether a text file starts with a path, a space and a number."""
    first = next((line for line in read_lines(path, encoding) if line.strip()), "")
    *_, file, number = ["", "", *_path_and_number(first)]
    # A manifest's title may end in a number too, but has nothing of a path before it.
    return number.lstrip("-").isdecimal() and bool(re.search(r"[/\\.]\S*[^\s,;|]$", file[-300:]))


def _label(file: str, number: str, domain: str) -> str:
    """Return the label of one line, which no other line may change."""
    parts = file.replace("\\", "/").split("/")
    return parts[1] if len(parts) == 3 and parts[0] == domain else number


def _listed(path: Path, root: Path | None, encoding: str | None) -> list[Item]:
    lines, second_numbers = [], set()
    for count, line in enumerate(read_lines(path, encoding), 1):
        cells = _path_and_number(line)
        if cells and not (len(cells) == 2 and re.fullmatch(r"-?[0-9]{1,18}", cells[1])):
            raise ValueError(f"{path}, line {count}: expected a path and a class number.")
        if cells:
            lines.append(cells)
            second_numbers.add(bool(_SECOND_NUMBER.search(line)))
        if len(second_numbers) > 1:
            raise ValueError(f"{path}, line {count}: some images have several labels, some one.")
    if root is None:  # the lists lie beside the images, or in a folder such as splits/
        folders = (path.parent, path.absolute().parent.parent)
        root = (_folder_with(lines[0][0], folders) if lines else None) or path.parent
    domain, _, ending = path.stem.rpartition("_")
    split = SPLITS.get(ending.lower(), "")
    domain = domain if split else path.stem
    items, numbers = [], dict[str, int]()
    files = locate([file for file, _ in lines], root, path)
    for (file, number), found in zip(lines, files, strict=True):
        label = _label(file, str(int(number)), domain)
        if numbers.setdefault(label, int(number)) != int(number):
            raise ValueError(
                f"In {path}, the folder {domain}/{label} has several class numbers. If folders are "
                "not classes, rename the file, so that its name is not that of the top folder."
            )
        items.append(Item(found, label, domain, split))
    return items


def load_list_file(
    *paths: FilePath, root: FilePath | None = None, encoding: str | None = None
) -> ImageSet:
    """Read text files with a path and a class number on each line, as DomainNet has.

    Parameters
    ----------
    *paths : paths
        The files. A name such as ``clipart_train.txt`` gives the domain and the split.
    root : path, default=None
        The folder that their paths start from. By default the file's own, or the one above it.
    encoding : str, default=None
        Of the files. By default UTF-8. A byte-order mark comes first.

    Returns
    -------
    images : ImageSet
        Labelled by the number, as text. A path ``<domain>/<class>/<image>`` in that domain's file
        is labelled by its class's name.
    """
    folder = None if root is None else Path(root)
    items = [item for path in paths for item in _listed(Path(path), folder, encoding)]
    images = image_set(items, ", ".join(map(str, paths)))
    return replace(images, kind=LIST_FILES)


def read_split_files(root: Path) -> ImageSet | None:
    """Read the CoOp splits or the ``<domain>_train.txt`` lists of a folder, if it has any."""
    coop = sorted([*root.glob("split_zhou_*.json"), *root.glob("*/split_zhou_*.json")])
    if coop:
        covered = {file.parent for file in coop}
        others = [d for d in root.iterdir() if d.is_dir() and d not in covered and d.name[0] != "."]
        if others and root not in covered:
            raise ValueError(
                f"{min(others)} has no split_zhou_*.json, and other folders in {root} do. Move it "
                "away, or list all images in a manifest."
            )
        images = ImageSet.concatenate([load_coop_split(file) for file in coop])
        return replace(images, kind="CoOp splits")
    for folder in (root, root / "splits"):
        train = sorted(file for file in folder.glob("[!.]*_train.txt"))
        test = [file.with_name(file.name.removesuffix("train.txt") + "test.txt") for file in train]
        if train and all((root / file.name.removesuffix("_train.txt")).is_dir() for file in train):
            pairs = zip(train, test, strict=True)
            return load_list_file(
                *(file for pair in pairs for file in pair if file.exists()), root=root
            )
    return None
