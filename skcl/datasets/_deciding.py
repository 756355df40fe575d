"""How a folder is read: by the names of its folders, only if nothing in it says otherwise."""

import os
import shlex
import warnings
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._annotations import TOOLS
from skcl.datasets._archives import refuse_packed_images
from skcl.datasets._finding import read_labels
from skcl.datasets._folders import FOLDERS_OF, read_folder
from skcl.datasets._formats import read_label_file
from skcl.datasets._held_out import later_folds, read_splits, refuse_unread_splits, with_held_out
from skcl.datasets._imageset import ImageSet, Item, image_set, items_of
from skcl.datasets._joining import joined
from skcl.datasets._labels import labelled_only, no_label_marks, with_whole_numbers
from skcl.datasets._names import (
    HELD_OUT,
    are_batches,
    split_in,
    suffix_of,
)
from skcl.datasets._notes import Note, is_named_for_labels, notes_and_sidecars
from skcl.datasets._rows import Options, UnclearLabels
from skcl.datasets._sidecars import not_read, read_shards, why_no_classes
from skcl.datasets._splitfiles import read_coop_splits, read_domain_lists
from skcl.datasets._tables import plain_header
from skcl.datasets._walking import Contents, find_files

Pairs = set[tuple[str, str]]  # an image's label in a file, and that of its folder


@dataclass(frozen=True)
class _Folders:
    """What the names of the folders say."""

    images: ImageSet | None = None
    class_of: dict[str, str] = field(default_factory=dict)  # by path
    advice: str = ""  # how to have the source read by these names
    problem: str = ""  # if they cannot be read


def _labelled(images: ImageSet, options: Options) -> list[Item]:
    marks = no_label_marks(images, options.no_label)
    return [item for item in items_of(images) if item.label not in marks]


def _read_folders(contents: Contents, options: Options) -> _Folders:
    try:
        images = read_folder(contents, "auto", options.no_label is None)
    except ValueError as error:
        return _Folders(problem=str(error))
    layout = shlex.quote(images.kind.removeprefix(FOLDERS_OF).split(" and ")[0])
    advice = f" For the folders' names give --layout {layout} (layout= in Python)."
    items = _labelled(images, options) if contents.notes else []  # else nothing is compared
    return _Folders(images, {os.path.normpath(item.path): item.label for item in items}, advice)


def _say_the_same(pairs: Pairs, may_be_numbered: bool) -> bool:
    listed, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
    if may_be_numbered and all(map(str.isdecimal, listed)) and not any(map(str.isdecimal, folders)):
        return len(listed) == len(folders) == len(pairs)
    spellings = ({plain_header(name).lstrip("0") for name in pair} for pair in pairs)
    return len(listed) == len(pairs) and all(len(pair) == 1 for pair in spellings)


def _overrule_folders(read: dict[Path, ImageSet], pairs: Pairs, options: Options) -> bool:
    """Say whether the label files are right if they differ from the folders, with no doubt."""
    listed, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
    # A file that is merely out of date has the folders' own names.
    cut_across = len(pairs) > len(folders) and listed.isdisjoint(folders)
    return options.label_column is not None or all(
        file.stem == "metadata"  # Hugging Face's rule
        or images.kind.startswith(TOOLS)
        or (cut_across and is_named_for_labels(file))
        for file, images in read.items()
    )


def _with_rows(images: ImageSet, rows: list[Item], pairs: Pairs) -> list[Item]:
    """Keep the names of the folders' classes, and add what else the rows of the files say."""
    rows_of = defaultdict(list)
    for row in rows:
        rows_of[row.path].append(row)
    name_of, items = dict(pairs), list[Item]()
    for item in items_of(images):
        for row in rows_of.get(os.path.normpath(item.path), [item]):
            # The folder's spelling also goes to images that are in no class folder.
            label = item.label or name_of.get(row.label, row.label)
            domain, split = row.domain or item.domain, row.split or item.split
            items.append(Item(item.path, label, domain, split, row.group, row.looked_for))
    return list(dict.fromkeys(items))


def _by_label_files(
    contents: Contents, folders: _Folders, read: dict[Path, ImageSet], options: Options
) -> ImageSet:
    """Return every image, with the labels of the files unless the folders say the same and more."""
    root, class_of = contents.root, folders.class_of
    listed, names = joined(contents, read, options), some_of([file.name for file in read])
    paths, rows = set(map(os.path.normpath, contents.paths)), _labelled(listed, options)
    pairs = {(row.label, class_of[row.path]) for row in rows if row.path in class_of}
    classes = set(class_of.values())
    are_classes = len(classes) > 1 and not are_batches(classes)
    overrule = _overrule_folders(read, pairs, options)
    agree = _say_the_same(pairs, are_classes and not overrule)
    if folders.images and agree and any(row.path in paths for row in rows):
        kind = f"{folders.images.kind}, with {names}"
        return image_set(_with_rows(folders.images, rows, pairs), root, kind)

    unlisted = paths.difference(listed.paths.tolist())
    if are_classes:
        if not overrule or unlisted.intersection(class_of):
            raise ValueError(
                f"In {root}, {names} and the folders do not give the same images the same labels. "
                f"For the file's labels, give the file.{folders.advice}"
            )
        warnings.warn(f"The labels are those of {names} in {root}.{folders.advice}", stacklevel=2)
    images = image_set([*items_of(listed), *map(Item, sorted(unlisted))], root, listed.kind)
    return replace(images, class_numbers=listed.class_numbers)


def _by_folders(
    folders: _Folders, unused: dict[Note, Exception], sidecars: list[Path], options: Options
) -> ImageSet:
    """Return the folders' reading, unless a file that gave no labels may be needed for them."""
    is_asked_for = options.label_column or options.path_column
    for note, problem in unused.items():
        is_for_training = split_in(note.file.stem) not in HELD_OUT
        is_label_file = note.lists_images and is_named_for_labels(note.file) and is_for_training
        if is_label_file or is_asked_for or are_batches(set(folders.class_of.values())):
            raise ValueError(f"{problem}{folders.advice}")
    remark = not_read(sidecars[0]) if sidecars else ""
    if folders.images is None:
        doubt = next(iter(unused.values()), remark)
        raise ValueError(f"{doubt} {folders.problem}".strip())
    if sidecars:
        reason = why_no_classes(sidecars, folders.class_of)
        if reason:
            raise ValueError(f"{reason} {remark}{folders.advice}")
        warnings.warn(remark, stacklevel=2)
    return folders.images


def _by_label_files_or_folders(contents: Contents, options: Options) -> ImageSet:
    shards = read_shards(contents, options)
    folders = _Folders() if shards else _read_folders(contents, options)
    notes, sidecars = notes_and_sidecars(contents, options)
    try:
        read, unused = read_labels(notes, contents, options)
    except (ValueError, OSError) as error:
        raise ValueError(f"{error}{folders.advice}") from error
    read |= shards
    lists = read_splits([note for note in notes if note.file not in read], contents, options)
    unused = {
        note: problem
        for note, problem in unused.items()
        if note.file not in lists or isinstance(problem, UnclearLabels)
    }
    for file in later_folds(lists | read):
        read.pop(file, None)
        lists.pop(file, None)

    if read:
        images = _by_label_files(contents, folders, read, options)
    else:
        images = _by_folders(folders, unused, sidecars, options)
    images = with_held_out(images, lists)
    refuse_unread_splits(notes, lists | read, images, contents, options)
    if unused:
        names = some_of([note.file.relative_to(contents.root).as_posix() for note in unused])
        first_problem = next(iter(unused.values()))
        warnings.warn(f"No labels are taken from {names}. {first_problem}", stacklevel=2)
    return images


def _by_layout(contents: Contents, layout: str, options: Options) -> ImageSet:
    images = read_folder(contents, layout)
    notes, _ = notes_and_sidecars(contents, options)
    lists = read_splits(notes, contents, options)
    for file in later_folds(lists):
        del lists[file]
    images = with_held_out(images, lists)
    refuse_unread_splits(notes, lists, images, contents, options)
    return images


def _without_labels(contents: Contents, options: Options) -> ImageSet:
    tables = [file for file in contents.notes if suffix_of(file) == ".parquet"]
    if tables and not contents.images:
        return ImageSet.concatenate([read_label_file(file, options) for file in tables])
    return image_set(map(Item, contents.paths), contents.root, "a folder of images")


def read_source_folder(root: Path, layout: str, options: Options) -> ImageSet:
    """Read a folder by its `layout` if one is given, else by its label files, else by its names."""
    if options.labelled and layout == "auto":
        images = read_coop_splits(root, options.encoding) or read_domain_lists(
            root, options.encoding
        )
        if images:
            return images
    contents = find_files(root)
    refuse_packed_images(contents, options.labelled)
    if not options.labelled:
        return _without_labels(contents, options)
    options = replace(options, found_in=root)
    if layout == "auto":
        images = _by_label_files_or_folders(contents, options)
    else:
        images = _by_layout(contents, layout, options)
    return labelled_only(with_whole_numbers(images), root, options.no_label, "image")
