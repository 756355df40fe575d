"""Files that say which images are for validation or testing."""

import os
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from skcl._core import some_of
from skcl.datasets._formats import read_label_file
from skcl.datasets._imageset import ImageSet, Item, image_set, items_of, plain_name
from skcl.datasets._names import (
    HELD_OUT,
    SPLITS,
    is_table,
    split_in,
    suffix_of,
    words_of,
)
from skcl.datasets._notes import Note, is_named_for_guesses, split_named_by
from skcl.datasets._rows import Options
from skcl.datasets._text import NotDecoded, read_lines
from skcl.datasets._walking import IMAGE_NAME, Contents

_CUB_SPLIT, _CUB_IMAGES = "train_test_split.txt", "images.txt"


def _by_id(path: Path, options: Options) -> dict[str, str]:
    """Read lines that each have an image's id, a space and a value."""
    lines = filter(None, map(str.strip, read_lines(path, options.encoding)))
    pairs = [line.split(maxsplit=1) for line in lines]
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError(f"{path} has an id twice.")
    return values


def _without_suffix(path: str) -> tuple[str, ...]:
    return tuple(re.split(r"[/\\]", plain_name(os.path.splitext(path)[0])))


def _read_cub_split(folder: Path, contents: Contents, options: Options) -> ImageSet:
    """Read CUB's 1 (train) or 0 (test) for each id in ``images.txt``.

    An image is known by how its path ends, so that a cropped copy has its split too.
    """
    flags = _by_id(folder / _CUB_SPLIT, options)
    names = _by_id(folder / _CUB_IMAGES, options)
    if flags.keys() != names.keys() or set(flags.values()) != {"0", "1"}:
        raise ValueError(f"The lists in {folder} are not like CUB's.")
    splits = {_without_suffix(names[i]): "train" if flags[i] == "1" else "test" for i in names}
    items = []
    for path in contents.paths:
        parts = _without_suffix(path)
        endings = (parts[i:] for i in range(len(parts)))
        split = next(filter(None, map(splits.get, endings)), "")
        if split and Path(path).is_relative_to(folder):
            items.append(Item(path, split=split))
    return image_set(items, folder)


def _listed_images(file: Path, options: Options) -> ImageSet:
    with warnings.catch_warnings(action="ignore"):
        return read_label_file(file, replace(options, labelled=False, path_column=None))


def _splits_in(note: Note, contents: Contents, options: Options) -> ImageSet:
    if note.file.name in (_CUB_SPLIT, _CUB_IMAGES):
        with suppress(ValueError, OSError):
            return _read_cub_split(note.file.parent, contents, options)
    images = _listed_images(note.file, options)
    return images if any(images.splits) else images.assign(split=note.split)


def read_splits(notes: list[Note], contents: Contents, options: Options) -> dict[Path, ImageSet]:
    """Return the images of each file that gives them a split, by a column or by its name."""
    lists = {}
    for note in notes:
        file = note.file
        may_split = note.split or note.lists_images or is_table(file) or file.name == _CUB_SPLIT
        if may_split and suffix_of(file) != ".parquet":  # reading that would unpack its images
            with suppress(ValueError, OSError):
                images = _splits_in(note, contents, options)
                if any(images.splits) and any(map(os.path.isfile, images.paths)):
                    lists[file] = images
    return lists


def later_folds(lists: dict[Path, ImageSet]) -> list[Path]:
    """Of numbered sets of lists that divide the same images in several ways, all but the first."""
    numbered = defaultdict(list)
    for file in lists:
        numbers = re.findall(r"\d+", f"{file.parent.name}/{file.stem}")
        numbered[tuple(map(int, numbers))].append(file)
    folds, trained, held_out = [], set[str](), set[str]()
    for _, files in sorted(numbered.items()):
        paths_in = defaultdict(set)
        for file in files:
            named = split_in(file.stem)
            for item in items_of(lists[file]):
                paths_in[item.split or named].add(item.path)
        if set(paths_in) > {"train"} and "" not in paths_in:
            folds.append(files)
            trained |= paths_in["train"]
            held_out |= paths_in["val"] | paths_in["test"]
    if len(folds) < 2 or trained.isdisjoint(held_out):
        return []
    first = some_of(list(map(str, folds[0])))
    warnings.warn(f"The lists of images are several folds. Only {first} count.", stacklevel=2)
    return [file for files in folds[1:] for file in files]


def with_held_out(images: ImageSet, lists: dict[Path, ImageSet]) -> ImageSet:
    """Add the splits of `lists`.

    One for testing does not overrule "train": a competition may use the same ids in both.
    """
    if not lists:
        return images
    held_out: dict[str, str] = {}
    for split in ("test", "val"):  # an image that is listed for both is for validation
        for listed in lists.values():
            paths = listed.paths[listed.splits == split].tolist()
            held_out |= dict.fromkeys(map(os.path.abspath, paths), split)
    splits = []
    for item in items_of(images):
        split = held_out.get(os.path.abspath(item.path), item.split)
        splits.append("train" if (item.split, split) == ("train", "test") else split)
    kind = f"{images.kind}, with splits from {some_of([file.name for file in lists])}"
    return replace(images, splits=np.array(splits), kind=kind)


def _may_mark_images(note: Note) -> bool:
    words = {SPLITS.get(word, word) for word in words_of(note.file.stem)}
    is_named = not words.isdisjoint([*HELD_OUT, "split", "splits", "setid"])
    has_column = note.lists_images and note.has_split_column
    return (is_named or has_column) and not is_named_for_guesses(note.file)


def _is_settled(file: Path, images: ImageSet) -> bool:
    """Say whether the images have from elsewhere the split that `file` may give."""
    each_has_one = "" not in images.splits[images.labels != ""]
    if split_in(file.stem) == "test" and each_has_one:
        return True  # a list for testing would not overrule "train"
    named = split_named_by(file)
    return any(split in images.splits for split in ([named] if named in HELD_OUT else HELD_OUT))


def _lists_only_other_images(file: Path, ids: set[str], options: Options) -> bool:
    """So it is with the list of a test set that was not downloaded."""
    try:
        paths = _listed_images(file, options).paths
    except NotDecoded:
        raise
    except (ValueError, OSError):
        return False
    return all(IMAGE_NAME.fullmatch(path) and Path(path).stem not in ids for path in paths)


def refuse_unread_splits(
    notes: list[Note],
    read: dict[Path, ImageSet],
    images: ImageSet,
    contents: Contents,
    options: Options,
) -> None:
    """Refuse images of which some may be for testing, by `notes` from which no split was `read`."""
    for note in filter(_may_mark_images, notes):
        file = note.file
        if file in read and any(read[file].splits):
            continue
        if _is_settled(file, images) or _lists_only_other_images(file, contents.ids, options):
            continue
        wanted = "val.txt" if split_in(file.stem) == "val" else "test.txt"
        raise ValueError(
            f"{file} may mark images for validation or testing, which must not be learned, and "
            f"skcl cannot tell from it which. List their paths, one on each line, in a {wanted} "
            "beside it. If it marks none, rename or move it, or give a folder further down or a "
            "label file as the source."
        )
