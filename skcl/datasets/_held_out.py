"""Files that say which images are for validation or testing."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skcl._core import some_of
from skcl.datasets._formats import read_label_file
from skcl.datasets._imageset import ImageSet, Item, image_set, plain_name
from skcl.datasets._names import SPLITS, split_in, splits_among, words_of
from skcl.datasets._rows import Options
from skcl.datasets._text import NotDecoded, read_lines
from skcl.datasets._walking import IMAGE_NAME, Parts

CUB_SPLIT, CUB_IMAGES = "train_test_split.txt", "images.txt"


def is_named_for_held_out(file: Path) -> bool:
    words = {SPLITS.get(word, word) for word in words_of(file.stem)}
    return not words.isdisjoint(["val", "test", "split", "splits", "setid"])


def split_named_by(file: Path) -> str:
    """Return the split of a name such as ``test_list.mat``, and none for ``blood_test.csv``."""
    return splits_among([file.stem]).get(file.stem, "")


def _listed_images(file: Path, options: Options) -> ImageSet:
    with warnings.catch_warnings(action="ignore"):
        return read_label_file(file, replace(options, labelled=False, path_column=None))


def read_splits(file: Path, named: str, options: Options) -> ImageSet | None:
    """Return a file's images, if a column or the split that it is `named` for gives them one."""
    try:
        images = _listed_images(file, options)
    except (ValueError, OSError):
        return None
    images = images if any(images.splits) else images.assign(split=named)
    return images if any(images.splits) and any(map(os.path.isfile, images.paths)) else None


def _by_id(path: Path, encoding: str | None) -> dict[str, str]:
    """Read lines that each have an image's id, a space and a value."""
    pairs = [line.strip().split(maxsplit=1) for line in read_lines(path, encoding) if line.strip()]
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError(f"{path} has an id twice.")
    return values


def _without_suffix(path: str) -> Parts:
    return tuple(re.split(r"[/\\]", plain_name(os.path.splitext(path)[0])))


def read_cub_split(
    file: Path, root: Path, images: Sequence[Parts], options: Options
) -> ImageSet | None:
    """Read CUB's 1 (train) or 0 (test) for each id in ``images.txt``, if the files are like that.

    An image is known by how its path ends, so that a cropped copy has its split too.
    """
    try:
        flags, names = (_by_id(f, options.encoding) for f in (file, file.with_name(CUB_IMAGES)))
    except (ValueError, OSError):
        return None
    if flags.keys() != names.keys() or set(flags.values()) != {"0", "1"}:
        return None
    splits = {_without_suffix(names[i]): "train" if flags[i] == "1" else "test" for i in names}
    top, items = file.parent.relative_to(root).parts, []
    for parts in (parts for parts in images if parts[: len(top)] == top):
        whole = _without_suffix("/".join(parts))
        if split := next(filter(None, (splits.get(whole[i:]) for i in range(len(whole)))), ""):
            items.append(Item(str(root.joinpath(*parts)), split=split))
    return image_set(items, root) if items else None


def first_fold(lists: dict[Path, ImageSet]) -> dict[Path, ImageSet]:
    """Of numbered sets of lists that divide the same images in several ways, keep the first."""
    numbered = defaultdict[tuple[int, ...], list[Path]](list)
    for file in lists:
        numbers = re.findall(r"\d+", f"{file.parent.name}/{file.stem}")
        numbered[tuple(map(int, numbers))].append(file)
    folds, train, held_out = [], set(), set()
    for _, files in sorted(numbered.items()):
        parts = (
            lists[file]
            if any(lists[file].splits)
            else lists[file].assign(split=split_in(file.stem))
            for file in files
        )
        images = ImageSet.concatenate(list(parts))
        for_training = images.splits == "train"
        if for_training.any() and not for_training.all() and all(images.splits):
            folds.append(files)
            train.update(images.paths[for_training])
            held_out.update(images.paths[~for_training])
    if len(folds) < 2 or train.isdisjoint(held_out):
        return lists
    message = (
        f"The lists of images are several folds. Only {some_of(list(map(str, folds[0])))} count."
    )
    warnings.warn(message, stacklevel=2)
    return {file: listed for file, listed in lists.items() if not any(file in f for f in folds[1:])}


def with_held_out(images: ImageSet, lists: Iterable[ImageSet]) -> ImageSet:
    """Add the splits of `lists`.

    One for testing does not overrule "train": a competition may use the same ids in both.
    """
    splits = images.splits.tolist()
    paths = list(map(os.path.normpath, images.paths))
    for listed in lists:
        said = dict(zip(map(os.path.normpath, listed.paths), listed.splits.tolist(), strict=True))
        for at, path in enumerate(paths):
            if said.get(path) == "val" or (said.get(path) == "test" and splits[at] != "train"):
                splits[at] = said[path]
    return replace(images, splits=np.array(splits))


def _is_settled(file: Path, images: ImageSet) -> bool:
    """Say whether the images have from elsewhere the split that `file` may give."""
    splits = set(images.splits.tolist())
    each_has_one = "" not in images.splits[images.labels != ""]
    if split_in(file.stem) == "test" and each_has_one:
        return True  # a list for testing would not overrule "train"
    if split_named_by(file) in ("val", "test"):
        return split_named_by(file) in splits
    return not splits.isdisjoint(["val", "test"])


def _lists_only_other_images(file: Path, ids: set[str], options: Options) -> bool:
    """So it is with the list of a test set that was not downloaded."""
    try:
        paths = _listed_images(file, options).paths.tolist()
    except NotDecoded:
        raise
    except (ValueError, OSError):
        return False
    return all(IMAGE_NAME.fullmatch(path) and Path(path).stem not in ids for path in paths)


def refuse_unread_splits(
    files: Iterable[Path], images: ImageSet, ids: set[str], options: Options
) -> None:
    """Refuse images of which some may be for testing, by `files` that give no split.

    `ids` are the names of the images, without their suffixes.
    """
    for file in files:
        if _is_settled(file, images) or _lists_only_other_images(file, ids, options):
            continue
        wanted = "val.txt" if split_in(file.stem) == "val" else "test.txt"
        raise ValueError(
            f"{file} may mark images for validation or testing, which must not be learned, and "
            f"skcl cannot tell from it which. List their paths, one on each line, in a {wanted} "
            "beside it. If it marks none, rename or move it, or give a folder further down or a "
            "label file as the source."
        )
