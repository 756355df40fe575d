"""What a glance shows of the files that lie among a folder's images.

A file is believed if its name tells that it has labels, or its content does: by a header, or by
the form of a known tool. Any other that lists images may be about anything.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from skcl.datasets._formats import SUFFIXES
from skcl.datasets._names import (
    SPLITS,
    TABLES,
    is_list,
    is_table,
    split_in,
    splits_among,
    suffix_of,
    words_of,
)
from skcl.datasets._rows import Options
from skcl.datasets._text import read_text
from skcl.datasets._walking import IMAGE_SUFFIX, Contents

_TEXT = (*TABLES, ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
_ARRAYS = (".mat", ".npy", ".pkl", ".h5")  # as likely to be somebody's features
_EXAMPLE = re.compile(r"submission|sample.?solution", re.IGNORECASE)  # of a competition's answer
_GUESSES = {"prediction", "predictions", "pred", "preds", "predicted", "result", "results"}


@dataclass(frozen=True)
class Note:
    """A file that may be about many of the images."""

    file: Path
    lists_images: bool
    speaks_of_labels: bool
    lists_most: bool = False  # of the folder's own images
    n_listed: int = 0
    has_split_column: bool = False
    split: str = ""  # that it is named for


def split_named_by(file: Path) -> str:
    """Return the split of a name such as ``test_list.mat``, and none for ``blood_test.csv``."""
    return splits_among([file.stem]).get(file.stem, "")


def is_named_for_guesses(file: Path) -> bool:
    return not _GUESSES.isdisjoint(words_of(file.stem))


def is_named_for_labels(file: Path) -> bool:
    """A ``train.txt`` may list only paths."""
    is_log = not {"log", "history"}.isdisjoint(words_of(file.stem))
    is_for_training = split_in(file.stem) == "train" and not (is_list(file) or is_log)
    return is_for_training or bool(re.search(r"label|annot|truth|^_classes", file.stem.lower()))


def _is_sidecar(file: Path, ids: set[str]) -> bool:
    is_of_one_image = file.stem in ids or Path(file.stem).stem in ids
    is_of_all = file.stem.isalpha() and (is_named_for_labels(file) or file.stem.lower() in SPLITS)
    return is_of_one_image and not is_of_all


def _glance_at(file: Path, ids: set[str], options: Options) -> Note:
    suffix = suffix_of(file)
    if suffix not in _TEXT:
        return Note(file, suffix not in _ARRAYS, speaks_of_labels=suffix == ".parquet")
    try:
        # A file in another encoding still shows its ASCII, in UTF-16 with NULs between.
        text = read_text(file, options.encoding, errors="replace").replace("\0", "")
    except (ValueError, OSError):
        return Note(file, is_table(file), speaks_of_labels=True)
    text, n_suffixes = re.subn(rf"(?<=\S){IMAGE_SUFFIX}\b", "", text)
    mentioned = ids.intersection(re.findall(r"[\w.-]+", text))
    n_listed = max(n_suffixes, len(mentioned))
    if is_list(file):  # its small numbers may be anything
        mentioned = {name for name in mentioned if not name.isdecimal() or len(name) > 3}
    lists_most = 2 * len(mentioned) > len(ids)
    lists_images = lists_most or n_suffixes > 0
    speaks_of_labels = bool(re.search(r"label|class|categor|choices", text, re.IGNORECASE))
    has_split_column = "split" in words_of(text[:1000].partition("\n")[0])
    return Note(file, lists_images, speaks_of_labels, lists_most, n_listed, has_split_column)


def _with_splits(notes: list[Note], n_images: int) -> list[Note]:
    """Give each note the split of its name.

    ``x-test.txt`` has one beside ``x-train.txt``, unless they are short, like lists of errors.
    """
    lists = [note for note in notes if is_list(note.file) and not is_named_for_guesses(note.file)]
    twins = splits_among({note.file.stem for note in lists})
    if 2 * sum(note.n_listed for note in lists if note.file.stem in twins) <= n_images:
        twins = {}
    return [
        replace(note, split=twins.get(note.file.stem) or split_named_by(note.file))
        for note in notes
    ]


def notes_and_sidecars(contents: Contents, options: Options) -> tuple[list[Note], list[Path]]:
    """Return the files that may be about many images, and those that are about one each."""
    files, sidecars = list[Path](), list[Path]()
    for file in contents.notes:
        if suffix_of(file) in SUFFIXES and not _EXAMPLE.search(file.stem):
            (sidecars if _is_sidecar(file, contents.ids) else files).append(file)
    # Lists have no header, so --label-column variant chooses among them by their names.
    wanted = (options.label_column or "").lower()
    chosen = [file for file in filter(is_list, files) if wanted in words_of(file.stem)]
    if chosen:
        files = [file for file in files if file in chosen or not is_list(file)]
    files = sorted(files, key=is_named_for_labels, reverse=True)
    notes = [_glance_at(file, contents.ids, options) for file in files]
    return _with_splits(notes, len(contents.images)), sidecars
