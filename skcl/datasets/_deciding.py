"""How a folder is read: by the names of its folders, only if nothing in it says otherwise."""

import os
import shlex
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._annotations import TOOLS
from skcl.datasets._archives import refuse_packed_images
from skcl.datasets._finding import Findings, find_label_files, ids_of, is_named_for_labels
from skcl.datasets._folders import FOLDERS_OF, read_folder
from skcl.datasets._formats import read_label_file
from skcl.datasets._held_out import refuse_unread_splits, with_held_out
from skcl.datasets._imageset import ImageSet, Item, image_set, items_of
from skcl.datasets._joining import joined
from skcl.datasets._labels import labelled_only, no_label_marks, with_whole_numbers
from skcl.datasets._names import are_batches
from skcl.datasets._rows import Options
from skcl.datasets._shards import are_shards, read_shards
from skcl.datasets._sidecars import contradiction, not_read
from skcl.datasets._splitfiles import read_split_files
from skcl.datasets._tables import plain_header
from skcl.datasets._walking import Parts, find_files


def _labelled(images: ImageSet | None, options: Options) -> list[Item]:
    if images is None:
        return []
    marks = no_label_marks(images, options.no_label)
    return [
        v._replace(path=os.path.normpath(v.path)) for v in items_of(images) if v.label not in marks
    ]


def _names(files: Iterable[Path]) -> str:
    return some_of([file.name for file in files])


def _way_to_folders(folders: ImageSet | None) -> str:
    if folders is None:
        return ""
    layout = folders.kind.removeprefix(FOLDERS_OF).split(" and ")[0]
    return f" For the folders' names give --layout {shlex.quote(layout)} (layout= in Python)."


def _say_the_same(pairs: set[tuple[str, str]], may_be_numbered: bool) -> bool:
    """Compare each image's label in a file with that of its folder."""
    listed, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
    if may_be_numbered and all(map(str.isdecimal, listed)) and not any(map(str.isdecimal, folders)):
        return len(listed) == len(folders) == len(pairs)
    plain = ({plain_header(name).lstrip("0") for name in pair} for pair in pairs)
    return len(listed) == len(pairs) and all(len(spellings) == 1 for spellings in plain)


def _overrule_folders(found: Findings, pairs: set[tuple[str, str]], options: Options) -> bool:
    """Say whether the label files are right if they differ from the folders, with no doubt."""
    listed, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
    # A file that is merely out of date has the folders' own names.
    cut_across = len(pairs) > max(len(folders), 1) and listed.isdisjoint(folders)
    return options.label_column is not None or all(
        file.stem == "metadata"  # Hugging Face's rule
        or images.kind.startswith(TOOLS)
        or (cut_across and is_named_for_labels(file))
        for file, images in found.read.items()
    )


def _both(by_folder: Item, by_file: Sequence[Item]) -> list[Item]:
    """Keep the name of the folder's class, and add what else each row of a file says."""
    items = []
    for row in by_file:
        others = (said or seen for said, seen in zip(row[2:], by_folder[2:], strict=True))
        items.append(Item(by_folder.path, by_folder.label or row.label, *others))
    return list(dict.fromkeys(items)) or [by_folder]


def _with_label_files(
    root: Path, files: Sequence[Parts], folders: ImageSet | None, found: Findings, options: Options
) -> ImageSet:
    """Return every image, with the labels of the files unless the folders say the same and more."""
    listed, named = joined(root, files, found.read, options), _names(found.read)
    paths = dict.fromkeys(os.path.normpath(root.joinpath(*parts)) for parts in files)
    rows, by_folder = _labelled(listed, options), {v.path: v for v in _labelled(folders, options)}
    pairs = {(row.label, by_folder[row.path].label) for row in rows if row.path in by_folder}
    classes = {item.label for item in by_folder.values()}
    are_classes = len(classes) > 1 and not are_batches(classes)
    overrule = _overrule_folders(found, pairs, options)
    agree = _say_the_same(pairs, are_classes and not overrule)
    names = dict(pairs)  # the folder's spelling also goes to images that are in no class folder
    by_file = defaultdict[str, list[Item]](list)
    for row in rows:
        by_file[row.path].append(row._replace(label=names.get(row.label, row.label)))
    if folders is not None and agree and not by_file.keys().isdisjoint(paths):
        in_folders = zip(items_of(folders), paths, strict=True)
        items = [item for seen, path in in_folders for item in _both(seen, by_file[path])]
        return replace(image_set(items, root), kind=f"{folders.kind}, with {named}")

    unlisted = paths.keys() - set(listed.paths.tolist())
    if are_classes and (not overrule or unlisted & by_folder.keys()):
        raise ValueError(
            f"In {root}, {named} and the folders do not give the same images the same labels. For "
            f"the file's labels, give the file.{_way_to_folders(folders)}"
        )
    if are_classes:
        message = f"The labels are those of {named} in {root}.{_way_to_folders(folders)}"
        warnings.warn(message, stacklevel=2)
    items = [*items_of(listed), *(Item(path) for path in paths if path in unlisted)]
    return replace(image_set(items, root), kind=listed.kind, class_numbers=listed.class_numbers)


def _not_to_pass_over(found: Findings, folders: ImageSet | None, options: Options) -> list[Path]:
    """Return the files that cannot be used, and without which the labels would be wrong."""
    if found.broken or found.read:
        return found.broken
    asked = options.label_column is not None or options.path_column is not None
    batches = folders is not None and are_batches(set(folders.labels.tolist()))
    return found.needed or (list(found.unused) if asked or batches else [])


def _by_folders(folders: ImageSet, found: Findings, options: Options) -> ImageSet:
    """Return the folders' reading, where no label file was found."""
    if found.sidecars:
        advice = not_read(found.sidecars[0])
        problem = contradiction(found.sidecars, _labelled(folders, options))
        if are_shards(folders, len(found.sidecars)):
            problem = "The folders look like WebDataset shards, and have no labels in .cls files."
        if problem:
            raise ValueError(f"{problem} {advice}{_way_to_folders(folders)}")
        warnings.warn(advice, stacklevel=2)
    return folders


def _with_splits(
    images: ImageSet, files: Sequence[Parts], found: Findings, options: Options
) -> ImageSet:
    if found.held_out:
        kind = f"{images.kind}, with splits from {_names(found.held_out)}"
        images = replace(with_held_out(images, found.held_out.values()), kind=kind)
    refuse_unread_splits(found.unread_splits, images, ids_of(files), options)
    return images


def _decided(root: Path, files: list[Parts], notes: list[Parts], options: Options) -> ImageSet:
    try:
        folders, problem = read_folder(root, files, "auto", options.no_label is None), ""
    except ValueError as error:
        folders, problem = None, str(error)
    found = find_label_files(root, files, notes, options)
    doubt = next(iter(found.unused.values()), "")
    if needed := _not_to_pass_over(found, folders, options):
        raise ValueError(found.unused[needed[0]] + _way_to_folders(folders))
    if found.read:
        images = _with_label_files(root, files, folders, found, options)
    elif folders is None:
        doubt = doubt or "".join(map(not_read, found.sidecars[:1]))
        raise ValueError(f"{doubt} {problem}".strip())
    else:
        images = _by_folders(folders, found, options)
    images = _with_splits(images, files, found, options)
    if found.unused:
        names = some_of([file.relative_to(root).as_posix() for file in found.unused])
        warnings.warn(f"No labels are taken from {names}. {doubt}", stacklevel=2)
    return images


def _without_labels(
    root: Path, images: list[Parts], notes: list[Parts], options: Options
) -> ImageSet:
    tables = [root.joinpath(*parts) for parts in notes if parts[-1].lower().endswith(".parquet")]
    if tables and not images:
        return ImageSet.concatenate([read_label_file(file, options) for file in tables])
    items = (Item(str(root.joinpath(*parts))) for parts in images)
    return replace(image_set(items, root), kind="a folder of images")


def read_source_folder(root: Path, layout: str, options: Options) -> ImageSet:
    """Read a folder by its `layout` if one is given, else by its label files, else by its names."""
    images = read_split_files(root) if options.labelled and layout == "auto" else None
    if images is not None:
        return images
    files, notes = find_files(root)
    refuse_packed_images(root, files, notes, options.labelled)
    if not options.labelled:
        return _without_labels(root, files, notes, options)
    options = replace(options, found_in=root)
    if layout == "auto":
        images = read_shards(root, files, notes, options) or _decided(root, files, notes, options)
    else:
        images = read_folder(root, files, layout)
        found = find_label_files(root, files, notes, options, splits_only=True)
        images = _with_splits(images, files, found, options)
    return labelled_only(with_whole_numbers(images), root, options.no_label, "image")
