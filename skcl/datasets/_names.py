"""What the name of a folder or a file says: a split, what it holds, or that labels are missing."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
HELD_OUT = ("val", "test")
TABLES = (".csv", ".tsv", ".xlsx")
# These are splits only beside one for training.
_RARER_SPLITS = {
    **dict.fromkeys(("dev", "eval", "evaluation", "validate"), "val"),
    **dict.fromkeys(("tests", "holdout", "heldout", "pred", "predict", "prediction"), "test"),
}
_ALSO_CLASSES = ("train", "training", "valid")  # as beside car, match and invalid
_CONTAINERS = {
    *("images", "image", "imgs", "img", "photos", "pictures", "pics", "frames", "files", "data"),
    *("jpg", "jpeg", "jpegimages", "png", "raw", "originals", "crops", "samples", "masks"),
    *("segmentationclass", "segmentationobject"),
}
# Words beside which a split's own still means a split, as it does not in "test tube".
_FILLERS = _CONTAINERS | {
    *("set", "dataset", "split", "part", "batch", "stage", "stg", "folder", "dir", "input", "of"),
    *("public", "private", "full", "final", "v", "x", "a", "b"),
    *("labels", "label", "list", "annotations", "instances", "metadata"),
}
_MASKS = {
    "masks",
    "trimaps",
    "segmentations",
    "segmentationclass",
    "segmentationobject",
    "groundtruth",
}
_NO_LABEL = re.compile(
    r"_?((un|not[ _-]?)labell?ed|no[ _-]?labels?)([ _-](images|data))?|#?n/a|nan|null"
    r"|#(ref!|div/0!|value!|name\?|num!|null!)",  # a spreadsheet's errors
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_JOINED = re.compile(f"({'|'.join(SPLITS)})(val|{'|'.join(_FILLERS)})")


def suffix_of(file: Path) -> str:
    """Return the suffix in lower case."""
    return file.suffix.lower()


def is_table(file: Path) -> bool:
    return suffix_of(file) in TABLES


def is_list(file: Path) -> bool:
    return suffix_of(file) == ".txt"


def words_of(name: str) -> list[str]:
    """Return the words of a name such as ``trainLabels_2``, in lower case."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        joined = _JOINED.fullmatch(word)
        words += joined.groups() if joined else [word]
    return words


def _split_and_rest(name: str) -> tuple[str, tuple[str, ...]]:
    words, known = words_of(name), SPLITS | _RARER_SPLITS
    splits = {known[word] for word in words if word in known}
    splits = {"train"} if splits == {"train", "val"} else splits
    rest = tuple(word for word in words if word not in known and word not in _FILLERS)
    return splits.pop() if len(splits) == 1 else "", rest


def split_in(name: str) -> str:
    """Return the split that a name mentions, if it mentions one: "train", "val" or "test"."""
    return _split_and_rest(name)[0]


def is_container(name: str) -> bool:
    """Say whether a name tells what a folder holds, and not which class that is."""
    return name.lower() in _CONTAINERS


def is_for_masks(name: str) -> bool:
    return "".join(words_of(name)) in _MASKS


def splits_among(names: Collection[str], may_be_classes: bool = True) -> dict[str, str]:
    """Return the split of each of these neighbours that is one.

    ``test1`` is one by itself, ``seg_test`` beside ``seg_train``, and ``train`` not beside ``car``.
    """
    mentions = {name: _split_and_rest(name) for name in names}
    named = {name: split for name, (split, _) in mentions.items() if split}
    if "train" not in named.values():
        named = {name: split for name, split in named.items() if SPLITS.keys() & words_of(name)}
    rest_of = {name: rest for name, (_, rest) in mentions.items()}
    n_splits, has_plain_name = len(set(named.values())), not all(map(rest_of.get, named))
    if n_splits > 1 and (not may_be_classes or (has_plain_name and n_splits == len(names))):
        return named
    # Twins differ in their splits alone. Where there are no classes, birds is birds_test's twin.
    splits_with = defaultdict(set)
    for name in named if may_be_classes else names:
        splits_with[rest_of[name]].add(named.get(name))
    splits = {
        name: split
        for name, split in named.items()
        if not rest_of[name] or len(splits_with[rest_of[name]]) > 1
    }
    beside_classes = may_be_classes and not all(
        name in splits or is_container(name) for name in names
    )
    if beside_classes and len(splits) == 1 and min(splits).lower() in _ALSO_CLASSES:
        return {}
    return splits


def means_no_label(name: str) -> bool:
    """Say whether a name is a tool's word for images that nobody has labelled."""
    return bool(_NO_LABEL.fullmatch(name))


def are_batches(names: Collection[str]) -> bool:
    """Say whether names only count, as ``batch1`` and ``batch2`` do. They may yet be classes."""
    words = {tuple(words_of(name)) for name in names}
    return len(words) == 1 < len(names) and not {"batch", "part", "images"}.isdisjoint(*words)
