"""Sorting copies of images into folders, by a model's answers."""

import filecmp
import hashlib
import re
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from skcl._core import NO_TAGS, Label, Record

_UNSURE = "_unsure"
_UNKNOWN = "_unknown"
# What would make a label a path, hide its folder, take one of those two names, or fail on Windows.
_NOT_FOR_A_NAME = re.compile(
    r'[\x00-\x1f/\\:*?"<>|%]|^[._]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.IGNORECASE
)
_LONGEST_NAME = 200  # bytes


def _shortened(name: str) -> str:
    as_bytes = name.encode(errors="replace")
    if len(as_bytes) <= _LONGEST_NAME:
        return name
    start = as_bytes[:_LONGEST_NAME].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(as_bytes).hexdigest()[:8]}"


def _folder_name(label: Label) -> str:
    """Return the label, with such characters written as in a URL."""
    return _shortened(_NOT_FOR_A_NAME.sub(lambda match: f"%{ord(match[0]):02X}", str(label)))


def _folders_for(answer: Record) -> list[Path]:
    has_tags = "labels" in answer
    given = answer["labels" if has_tags else "label"]
    if given is None:
        return [Path(_UNKNOWN)]
    labels = (given or [NO_TAGS]) if has_tags else [given]
    parent = _UNSURE if answer["sure"] is False else ""
    return [Path(parent, _folder_name(label)) for label in labels]


def _copy_into(folder: Path, source: Path) -> None:
    """Take the first free name, unless one before it has this very file."""
    for number in count(1):
        numbered = f"{_shortened(source.stem)}-{number}{source.suffix}"
        target = folder / (source.name if number == 1 else numbered)
        try:
            copy = target.open("xb")
        except FileExistsError:
            if target.is_file() and filecmp.cmp(source, target, shallow=False):
                return
            continue
        try:
            with copy, source.open("rb") as original:
                shutil.copyfileobj(original, copy)
        except BaseException:
            target.unlink()
            raise
        return


def copy_by_answer(answers: Sequence[Record], root: Path) -> None:
    if any(answer["path"] is None for answer in answers):
        raise ValueError("Only images that were given as files can be copied.")
    copies = [
        (root / one, Path(answer["path"])) for answer in answers for one in _folders_for(answer)
    ]
    for folder in dict.fromkeys(folder for folder, _ in copies):
        if not folder.resolve().is_relative_to(root.resolve()):
            raise ValueError(f"{folder} is a link that leads out of {root}. Nothing is copied.")
    for folder, source in copies:
        folder.mkdir(parents=True, exist_ok=True)
        _copy_into(folder, source)
