"""Reading the labels in the files that lie among a folder's images."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from skcl.datasets._class_numbers import CLASS_FILE
from skcl.datasets._formats import read_label_file
from skcl.datasets._imageset import ImageSet
from skcl.datasets._names import is_list, is_table
from skcl.datasets._notes import Note, is_named_for_guesses, is_named_for_labels
from skcl.datasets._rows import NoLabels, Options
from skcl.datasets._text import NotDecoded
from skcl.datasets._walking import Contents


def _labels_in(file: Path, ids: set[str], options: Options) -> ImageSet:
    if is_named_for_guesses(file):
        raise NoLabels(f"{file} is named as a model's own guesses are.")
    with warnings.catch_warnings(record=True, action="always") as remarks:
        images = read_label_file(file, options)
    if images.guessed:
        raise NoLabels(f"{file} has a model's own guesses.")
    if not any(map(os.path.isfile, images.paths)):
        is_of_others = ids.isdisjoint(Path(path).stem for path in images.paths)
        problem = f"{file} lists images that do not exist, such as {images.paths[0]}."
        raise (NoLabels if is_of_others else ValueError)(problem)
    for remark in remarks:
        warnings.warn(remark.message, stacklevel=2)
    return images


def read_labels(
    notes: list[Note], contents: Contents, options: Options
) -> tuple[dict[Path, ImageSet], dict[Note, Exception]]:
    """Return the images of each label file, and why other files that may be such give none.

    A label file that is damaged is refused.
    """
    labelled = {}
    unused: dict[Note, Exception] = {}
    for note in notes:
        file, is_named = note.file, is_named_for_labels(note.file)
        is_believed = is_named or note.split != ""
        if CLASS_FILE.fullmatch(file.name) and not note.lists_most:
            continue
        if not (note.lists_images or is_believed or is_table(file)):
            continue
        try:
            labelled[file] = _labels_in(file, contents.ids, replace(options, guessing=is_believed))
        except NotDecoded as error:
            # Anything but a text that mentions a few images may have labels.
            if is_believed or note.lists_most or not is_list(file):
                raise
            unused[note] = error
        except (ValueError, OSError) as error:
            is_label_file = note.lists_images and (is_named or note.speaks_of_labels)
            if is_label_file and not isinstance(error, NoLabels):
                raise
            # A labels.txt is usually the names of the classes.
            if note.lists_images or (is_named and not is_list(file)) or options.label_column:
                unused[note] = error
    return labelled, unused
