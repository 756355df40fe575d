"""Finding the files in a folder that give its images labels or splits.

A file is believed if its name tells that it has labels, or its content does: by a header, or by
the form of a known tool. Any other that lists images may be about anything, and is only named.
"""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from skcl.datasets._class_numbers import CLASS_FILE
from skcl.datasets._formats import SUFFIXES, read_label_file
from skcl.datasets._held_out import (
    CUB_IMAGES,
    CUB_SPLIT,
    first_fold,
    is_named_for_held_out,
    read_cub_split,
    read_splits,
    split_named_by,
)
from skcl.datasets._imageset import ImageSet
from skcl.datasets._names import SPLITS, split_in, splits_among, words_of
from skcl.datasets._rows import NoLabels, Options
from skcl.datasets._text import TABLES, NotDecoded, read_text
from skcl.datasets._walking import IMAGE_SUFFIX, Parts

_TEXT = (*TABLES, ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
_ARRAYS = (".mat", ".npy", ".pkl", ".h5")  # as likely to be somebody's features
_EXAMPLE = re.compile(r"submission|sample.?solution", re.IGNORECASE)  # of a competition's answer
_GUESSES = {"prediction", "predictions", "pred", "preds", "predicted", "result", "results"}


@dataclass
class Findings:
    read: dict[Path, ImageSet] = field(default_factory=dict)
    held_out: dict[Path, ImageSet] = field(default_factory=dict)  # these give splits alone
    unused: dict[Path, str] = field(default_factory=dict)  # may be meant as labels; with the reason
    needed: list[Path] = field(default_factory=list)  # those of them that clearly are
    broken: list[Path] = field(default_factory=list)  # and those that are label files, with a fault
    sidecars: list[Path] = field(default_factory=list)  # each is named after one image
    about_splits: list[Path] = field(default_factory=list)  # whether or not they can be read

    @property
    def unread_splits(self) -> list[Path]:
        """The files that may mark images for testing, and that gave no image a split."""
        with_splits = [file for file, images in self.read.items() if any(images.splits)]
        return [file for file in self.about_splits if file not in [*with_splits, *self.held_out]]


class _Signs(NamedTuple):
    """What a glance at a file shows."""

    lists_images: bool
    lists_most: bool = False
    speaks_of_labels: bool = False
    speaks_of_splits: bool = False
    has_split_column: bool = False


def _signs(file: Path, ids: set[str], options: Options) -> _Signs:
    """`ids` are the names of the folder's images, without their suffixes."""
    if (suffix := file.suffix.lower()) not in _TEXT:
        return _Signs(suffix not in _ARRAYS, speaks_of_labels=suffix == ".parquet")
    try:
        # A file in another encoding still shows its ASCII, in UTF-16 with NULs between.
        text = read_text(file, options.encoding, errors="replace").replace("\0", "")
    except (ValueError, OSError):
        return _Signs(suffix in TABLES, speaks_of_labels=True)
    text, n_images = re.subn(rf"(?<=\S){IMAGE_SUFFIX}\b", "", text, flags=re.IGNORECASE)
    found = ids.intersection(re.findall(r"[\w.-]+", text))
    if suffix == ".txt":  # its small numbers may be anything
        found = {name for name in found if not name.isdecimal() or len(name) > 3}
    most = 2 * len(found) > len(ids)
    labels = re.search(r"label|class|categor|choices", text, re.IGNORECASE)
    splits = re.search(r"\b(test|val)", text, re.IGNORECASE)
    column = "split" in words_of(text[:1000].partition("\n")[0])
    return _Signs(most or n_images > 0, most, bool(labels), bool(splits), column)


def is_named_for_labels(file: Path) -> bool:
    """A ``train.txt`` may list only paths."""
    for_training = split_in(file.stem) == "train" and file.suffix.lower() != ".txt"
    for_training &= {"log", "history"}.isdisjoint(words_of(file.stem))
    return for_training or bool(re.search(r"label|annot|truth|^_classes", file.stem.lower()))


def _is_sidecar(file: Path, ids: set[str]) -> bool:
    of_one_image = not ids.isdisjoint([file.stem, Path(file.stem).stem])
    named = file.stem.isalpha() and (is_named_for_labels(file) or file.stem.lower() in SPLITS)
    return of_one_image and not named


def ids_of(images: Sequence[Parts]) -> set[str]:
    return {os.path.splitext(parts[-1])[0] for parts in images}


def _candidates(root: Path, ids: set[str], notes: Sequence[Parts]) -> tuple[list[Path], list[Path]]:
    """Return the files that may be about many images, and those that are about one each."""
    files, sidecars = list[Path](), list[Path]()
    for file in (root.joinpath(*parts) for parts in notes):
        if file.suffix.lower() in SUFFIXES and not _EXAMPLE.search(file.stem):
            (sidecars if _is_sidecar(file, ids) else files).append(file)
    return files, sidecars


def _without_other_label_sets(files: list[Path], options: Options) -> list[Path]:
    """Lists have no header, so ``--label-column variant`` chooses among them by their names."""
    lists = [file for file in files if file.suffix == ".txt"]
    chosen = [file for file in lists if (options.label_column or "").lower() in words_of(file.stem)]
    return [file for file in files if file not in lists or file in chosen] if chosen else files


def _is_of_guesses(file: Path) -> bool:
    return not _GUESSES.isdisjoint(words_of(file.stem))


def _is_about_splits(file: Path, signs: _Signs) -> bool:
    if _is_of_guesses(file):
        return False
    return is_named_for_held_out(file) or (signs.lists_images and signs.has_split_column)


def _labels_in(file: Path, ids: set[str], options: Options) -> ImageSet:
    if _is_of_guesses(file):
        raise NoLabels(f"{file} is named as a model's own guesses are.")
    with warnings.catch_warnings(record=True, action="always") as remarks:
        images = read_label_file(file, options)
    if images.guessed:
        raise NoLabels(f"{file} has a model's own guesses.")
    if not any(map(os.path.isfile, images.paths)):
        same_names = not ids.isdisjoint(Path(path).stem for path in images.paths)
        problem = f"{file} lists images that do not exist, such as {images.paths[0]}."
        raise (ValueError if same_names else NoLabels)(problem)
    for remark in remarks:
        warnings.warn(remark.message, stacklevel=2)
    return images


def _look_at(file: Path, ids: set[str], options: Options, found: Findings) -> None:
    signs, named = _signs(file, ids, options), is_named_for_labels(file)
    split = split_named_by(file)
    if CLASS_FILE.fullmatch(file.name) and not signs.lists_most:
        return
    if _is_about_splits(file, signs):
        found.about_splits.append(file)
    if not (signs.lists_images or named or split or file.suffix.lower() in TABLES):
        return
    options = replace(options, guessing=named or bool(split))
    try:
        found.read[file] = _labels_in(file, ids, options)
    except NotDecoded as error:
        found.unused[file] = str(error)
        # Anything but a note that mentions a few images may have labels.
        if named or split or signs.lists_most or file.suffix.lower() != ".txt":
            found.broken.append(file)
    except (ValueError, OSError) as error:
        may_split = (split or signs.speaks_of_splits) and file.suffix.lower() in _TEXT
        if may_split and isinstance(error, NoLabels):
            if images := read_splits(file, split, options):
                found.held_out[file] = images
            if images and not error.has_other_columns:
                return
        # A labels.txt is usually the names of the classes.
        if signs.lists_images or (named and file.suffix != ".txt") or options.label_column:
            found.unused[file] = str(error)
        if not signs.lists_images:
            return
        if not isinstance(error, NoLabels) and (named or signs.speaks_of_labels):
            found.broken.append(file)
        elif named and split_in(file.stem) not in ("val", "test"):
            found.needed.append(file)


def _read_twin_lists(
    files: list[Path], found: Findings, ids: set[str], n_images: int, options: Options
) -> None:
    """Read ``x-test.txt`` beside ``x-train.txt``, unless they are short, like lists of errors."""
    unread = (file for file in files if file not in found.read and file not in found.held_out)
    files = [file for file in unread if file.suffix == ".txt" and not _is_of_guesses(file)]
    splits, lists = splits_among({file.stem for file in [*files, *found.held_out]}), {}
    for file in files:
        listed = read_splits(file, splits[file.stem], options) if file.stem in splits else None
        if listed:
            lists[file] = listed
    paths = {path for listed in (found.held_out | lists).values() for path in listed.paths}
    if 2 * len(paths) <= n_images:
        return
    has_labels = bool(found.read)
    for file, listed in lists.items():
        found.held_out[file] = listed
        if not has_labels:
            with suppress(ValueError):
                found.read[file] = _labels_in(file, ids, options)
                del found.held_out[file]
                found.unused.pop(file, None)


def _look_for_splits(file: Path, ids: set[str], options: Options, found: Findings) -> None:
    """As `_look_at`, without reading any labels."""
    signs, split = _signs(file, ids, options), split_named_by(file)
    if _is_about_splits(file, signs):
        found.about_splits.append(file)
    may_split = split or signs.lists_images
    if may_split and file.suffix.lower() in _TEXT and not _is_of_guesses(file):
        images = read_splits(file, split, options)
        if images is not None:
            found.held_out[file] = images


def find_label_files(
    root: Path,
    images: Sequence[Parts],
    notes: Sequence[Parts],
    options: Options,
    splits_only: bool = False,
) -> Findings:
    """Read each of the `notes` below `root` that is about its `images`, or holds its own."""
    ids = ids_of(images)
    files, sidecars = _candidates(root, ids, notes)
    files, found = _without_other_label_sets(files, options), Findings(sidecars=sidecars)
    for file in [f for f in files if f.name == CUB_SPLIT and f.with_name(CUB_IMAGES) in files]:
        if listed := read_cub_split(file, root, images, options):
            found.held_out[file] = listed
            files = [other for other in files if other not in (file, file.with_name(CUB_IMAGES))]
    look_at = _look_for_splits if splits_only else _look_at
    for file in sorted(files, key=lambda f: not is_named_for_labels(f)):
        look_at(file, ids, options, found)
    _read_twin_lists(files, found, ids, len(images), options)
    counting = first_fold(found.held_out | found.read)
    found.read = {file: listed for file, listed in found.read.items() if file in counting}
    found.held_out = {file: listed for file, listed in found.held_out.items() if file in counting}
    return found
