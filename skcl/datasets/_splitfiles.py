"""The split files that research data sets come with."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from skcl._core import FilePath
from skcl.datasets._collecting import collected
from skcl.datasets._imageset import ImageSet, Item, existing_path
from skcl.datasets._json_files import parse_json
from skcl.datasets._names import SPLITS
from skcl.datasets._rows import Listing, Options
from skcl.datasets._text import first_filled_line, read_lines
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
_SECOND_NUMBER = re.compile(rf"({IMAGE_SUFFIX}\s+-?\d+)\s+-?\d+\s*$")


def read_coop_split(path: Path, content: Any, options: Options) -> Listing:
    entries: list[Any] = []
    with suppress(KeyError, TypeError, AttributeError):
        entries = [(*entry, SPLITS[split]) for split, some in content.items() for entry in some]
    if not entries or any(tuple(map(type, entry)) != (str, int, str, str) for entry in entries):
        raise ValueError(
            f"{path} is not a CoOp split, which maps train, val and test to lists of "
            "[path, number, class name]."
        )
    first, folders = entries[0][0], [path.parent / name for name in _COOP_IMAGE_FOLDERS]
    if options.root is None and not any(existing_path(folder, first) for folder in folders):
        raise FileNotFoundError(f"{first} is not beside {path}. Pass its folder as root.")
    n_classes_named = Counter(name for _, name in {entry[1:3] for entry in entries})
    domain, items = path.absolute().parent.name, []
    for file, number, name, split in entries:
        label = name if n_classes_named[name] == 1 else f"{name} ({number})"
        items.append(Item(file, label, domain, split))
    return Listing(items, "a CoOp split", folders=folders, may_join_labels=False)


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
    path, options = Path(path), Options(root=None if root is None else Path(root))
    return collected(read_coop_split(path, parse_json(path, encoding), options), path, options)


def _path_and_number(line: str) -> tuple[list[str], int]:
    """Return the two cells of a line, and how many further numbers were left off."""
    line, n_further = _SECOND_NUMBER.subn(r"\1", line)
    return line.strip().rsplit(maxsplit=1), n_further


def is_list_file(lines: list[str]) -> bool:
    """Say whether a text file starts with a path, a space and a number."""
    cells, _ = _path_and_number(first_filled_line(lines))
    file, number = ["", "", *cells][-2:]
    if re.search(rf"{IMAGE_SUFFIX}\s", file):  # more than a number follows it
        return False
    # A manifest's title may end in a number too, but has nothing of a path before it.
    return number.lstrip("-").isdecimal() and bool(re.search(r"[/\\.]\S*[^\s,;|]$", file[-300:]))


def read_list_file(path: Path, lines: list[str], options: Options) -> Listing:
    domain, _, ending = path.stem.rpartition("_")
    split = SPLITS.get(ending.lower(), "")
    domain = domain if split else path.stem
    items, number_of_label, further_counts = [], dict[str, int](), set()
    for count, line in enumerate(lines, 1):
        cells, n_further = _path_and_number(line)
        if not cells:
            continue
        if len(cells) != 2 or not re.fullmatch(r"-?[0-9]{1,18}", cells[1]):
            raise ValueError(f"{path}, line {count}: expected a path and a class number.")
        further_counts.add(n_further)
        if len(further_counts) > 1:
            raise ValueError(f"{path}, line {count}: some images have several labels, some one.")
        file, number = cells[0], int(cells[1])
        parts = file.replace("\\", "/").split("/")
        label = parts[1] if len(parts) == 3 and parts[0] == domain else str(number)
        if number_of_label.setdefault(label, number) != number:
            raise ValueError(
                f"In {path}, the folder {domain}/{label} has several class numbers. If folders are "
                "not classes, rename the file, so that its name is not that of the top folder."
            )
        items.append(Item(file, label, domain, split))
    # The lists lie beside the images, or in a folder such as splits/.
    folders = path.parent, path.absolute().parent.parent
    return Listing(items, LIST_FILES, folders=folders, may_join_labels=False)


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
    options, parts = Options(root=None if root is None else Path(root)), []
    for path in map(Path, paths):
        listing = read_list_file(path, read_lines(path, encoding), options)
        if listing.items:
            parts.append(collected(listing, path, options))
    if not parts:
        raise ValueError(f"There are no images in {', '.join(map(str, paths))}.")
    return ImageSet.concatenate(parts)


def read_coop_splits(root: Path, encoding: str | None) -> ImageSet | None:
    """Read the CoOp splits of a folder or of the folders in it, if there are any."""
    files = sorted([*root.glob("split_zhou_*.json"), *root.glob("*/split_zhou_*.json")])
    if not files:
        return None
    covered = {file.parent for file in files}
    others = set(root.glob("[!.]*/")) - covered
    if others and root not in covered:
        raise ValueError(
            f"{min(others)} has no split_zhou_*.json, and other folders in {root} do. Move it "
            "away, or list all images in a manifest."
        )
    return ImageSet.concatenate([load_coop_split(file, encoding=encoding) for file in files])


def read_domain_lists(root: Path, encoding: str | None) -> ImageSet | None:
    """Read ``<domain>_train.txt`` and ``<domain>_test.txt``, if each domain has its folder."""
    for folder in (root, root / "splits"):
        domains = [
            file.name.removesuffix("_train.txt") for file in sorted(folder.glob("[!.]*_train.txt"))
        ]
        if domains and all((root / domain).is_dir() for domain in domains):
            files = (
                folder / f"{name}_{split}.txt" for name in domains for split in ("train", "test")
            )
            return load_list_file(*filter(Path.exists, files), root=root, encoding=encoding)
    return None
