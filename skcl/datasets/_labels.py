"""From the text of a cell to a label: lists, whole numbers, and marks for having none."""

import ast
import contextlib
import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from decimal import Decimal

import numpy as np

from skcl._core import some_of, text_array
from skcl.datasets._imageset import ImageSet, plain_name
from skcl.datasets._names import means_no_label

TAGS_OPTION = "For tags, give --multilabel (multilabel=True in Python)"
SEVERAL = f"the image has several labels, and a class must be one. {TAGS_OPTION}"
_LONGEST_LIST = 10_000  # characters that are parsed of a list in a cell
_WRAPPED = re.compile(r"""\[\s*(["'{\[]|[-\d\s.,]*]$)|\{\s*["']|\(["'].*,""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_MARK_OPTION = "--no-label (no_label= in Python) says which labels mean none"


def is_wrapped(cell: str) -> bool:
    """Say whether a cell starts as a list or an object does."""
    return bool(_WRAPPED.match(cell))


def parse_literal(text: str) -> object:
    """Return what JSON or Python wrote as `text`, or else the text."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text


def _parsed(cell: str) -> object:
    """Return a list or an object that JSON, Python or NumPy wrote, and other text as it is."""
    if not is_wrapped(cell):
        return cell
    if "'" not in cell and '"' not in cell:
        return cell.strip("[]").replace(",", " ").split()
    with_commas = re.sub(r"'\s+'", "', '", cell[:_LONGEST_LIST])  # which NumPy leaves out
    value = parse_literal(with_commas)
    return cell if isinstance(value, str) else value


def _leaves(value: object, place: str) -> list[str]:
    if isinstance(value, dict):
        keys = [key for key in ("choices", "classifications", "label") if key in value]
        if not keys:
            raise ValueError(f"{place}: the label is not text or a number.")
        return _leaves(value[keys[0]], place)
    if isinstance(value, list | tuple | set):
        return [label for item in value for label in _leaves(item, place)]
    return [] if value is None else [str(value).strip()]


def labels_listed(cell: str, place: str) -> list[str]:
    """Return the labels in the cell at `place`, which tools may wrap in lists and objects."""
    return _leaves(_parsed(cell), place)


def one_label(cell: str, place: str) -> str:
    """As `labels_listed`, where there may be one at most."""
    labels = labels_listed(cell, place)
    if len(labels) > 1:
        raise ValueError(f"{place}: {SEVERAL}.")
    return labels[0] if labels else ""


def parts_of(cell: str, separator: str = "[;|]") -> list[str]:
    """Split a cell at the pattern `separator`, and leave out the parts that are blank."""
    return list(filter(None, map(str.strip, re.split(separator, cell))))


def joined_by_marks(labels: Collection[str], enough: Callable[..., bool]) -> str | None:
    """Return a label such as "Banana;Kiwi", of whose parts `enough` stand elsewhere."""
    distinct_parts = {label: dict.fromkeys(parts_of(label)) for label in labels}
    places = defaultdict(set)
    for parts in distinct_parts.values():
        for place, part in enumerate(parts):
            places[part].add(place)
    for label, parts in distinct_parts.items():
        # A comma is also part of names such as "tench, Tinca tinca", and so needs all.
        listed = [part.strip() for part in label.strip("[]").split(",")]
        if len(listed) > 1 and all(part in labels or f"[{part}]" in labels for part in listed):
            return label
        # "Fruit|Apple" and "Fruit|Kiwi" are one label each, as long as Fruit always comes first.
        if len(parts) > 1 and enough(part in labels or len(places[part]) > 1 for part in parts):
            return label
    return None


def joined_by_words(labels: Collection[str], tags: bool) -> str | None:
    """Return a label such as "scab rust" or "scab+rust", where "scab" and "rust" are labels too.

    Of `tags`, it is enough that a word comes again.
    """
    uses = Counter(word for label in labels for word in set(label.split()))
    numbered = any(map(str.isdecimal, labels))
    for label in labels:
        words = re.findall(r"[^\s+/&]+", label)
        if len(words) < 2:
            continue
        if all(word in labels or (numbered and word.isdecimal()) for word in words):
            return label
        if tags and any(uses[word] > 1 for word in words):
            return label
    return None


def without_point(label: str) -> str:
    """Return "1" for "1.0", as pandas may write a whole number, and for NumPy's "1.00e+00"."""
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})\.[0-9]+([eE][-+][01][0-9])?", label):
        number = Decimal(label)
        return str(int(number)) if number == int(number) else label
    return label


def relabelled(images: ImageSet, new: Mapping[str, str]) -> ImageSet:
    """Return the images with `new` labels in place of some."""
    if not new:
        return images
    labels = [new.get(label, label) for label in images.labels.tolist()]
    return replace(images, labels=text_array(labels, "the labels"))


def with_whole_numbers(images: ImageSet) -> ImageSet:
    """Drop the ".0" of labels, unless they stand beside others such as "1.5" and have no twin."""
    labels = set(images.labels.tolist()) - {""}
    whole = {label: without_point(label) for label in labels}
    every = all(re.fullmatch(r"[-+]?\d+", v) or means_no_label(v) for v in whole.values())
    return relabelled(
        images, {k: v for k, v in whole.items() if k != v and (every or v in labels or v == "-1")}
    )


def _minus_one_is_a_class(images: ImageSet, others: set[str]) -> bool:
    if not all(map(_NUMBER.fullmatch, others)):
        return False
    numbers, splits = set(map(float, others)), images.splits[images.labels == "-1"]
    if numbers == {1} or min(numbers, default=0) < 0:
        return True
    withheld = set(splits.tolist()) - set(images.splits[images.labels != "-1"].tolist())
    return numbers <= {0, 1} and not withheld & {"val", "test"}


def no_label_marks(images: ImageSet, given: Collection[str] | None) -> set[str]:
    """Return the labels that stand for none: those `given`, or else the usual ones."""
    if given is not None:
        return {"", *map(plain_name, given)}
    labels = set(images.labels.tolist())
    marks = {"", *filter(means_no_label, labels)}
    if "-1" in labels and not _minus_one_is_a_class(images, labels - marks - {"-1"}):
        marks.add("-1")
    return marks


def labelled_only(
    images: ImageSet, source: object, given: Collection[str] | None, noun: str
) -> ImageSet:
    """Leave out the images that have no label, and say so. Each is a `noun` of the source."""
    missing = np.isin(images.labels, list(no_label_marks(images, given)))
    marks = sorted(set(images.labels[missing].tolist()) - {""})
    why = f" {some_of(marks)} is taken as none; {_MARK_OPTION}." if marks else ""
    if missing.all():
        raise ValueError(f"No image in {source} has a label.{why}")
    if given is None and {"-1", "0"} <= set(images.labels[~missing].tolist()) <= {"-1", "0", "1"}:
        raise ValueError(
            f"In {source}, -1 may be a class or a mark for no label. For a mark give "
            '--no-label -1, and for a class --no-label "" (no_label= in Python).'
        )
    count = int(missing.sum())
    if count:
        paths = some_of(images.paths[missing].tolist(), 3)
        message = f"Left out {count} {noun}{'s' * (count > 1)} of {source} with no label: {paths}."
        warnings.warn(message + why, stacklevel=2)
    return images[~missing]


def warn_of_disagreement(images: ImageSet, source: object) -> None:
    """Point out the images that have several rows with different labels."""
    paths = map(os.path.normpath, images.paths.tolist())
    pairs = set(zip(paths, images.labels.tolist(), strict=True))
    n_labels = Counter(path for path, _ in pairs)
    disputed = sorted(path for path, count in n_labels.items() if count > 1)
    if disputed:
        warnings.warn(
            f"The labels in {source} disagree on {len(disputed)} of its images: "
            f"{some_of(disputed)}. Keep one label for an image. {TAGS_OPTION}.",
            stacklevel=2,
        )
