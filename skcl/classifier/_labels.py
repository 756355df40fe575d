"""From names that were typed, or read from folders and files, to a model's labels."""

import re
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from skcl._core import Label, TagSet
from skcl.classifier._state import ModelState
from skcl.datasets import LIST_FILES, ImageSet, plain_name, without_point

_PAIRS_SHOWN = 10
_LONGEST_TYPED = 100  # the slips of a label take the square of its length


def renames_in_force(state: ModelState) -> dict[Label, Label]:
    """Return today's label for each former one, unless a class has that name again."""
    classes = set(state.classes) if state.renames else ()
    return {old: now for old, now in state.renames.items() if old not in classes}


def as_renamed(state: ModelState, labels: Iterable[Label]) -> list[Label]:
    """Return what `labels` stand for today. A former number may have been read as text."""
    renames = {str(old): now for old, now in renames_in_force(state).items()}
    if state.has_tags:
        return list(map(cache(lambda label: str(TagSet.of(label).renamed(renames))), labels))
    return [renames.get(str(label), label) for label in labels]


def as_labels(classes: Sequence[Label], names: Sequence[Label]) -> list[Label]:
    """Return the labels for names that were typed or read as text. New ones take their type."""
    if not all(isinstance(name, str) for name in names):
        return list(names)
    known = {plain_name(str(label)): label for label in classes}
    if classes and not isinstance(classes[0], str):
        for name in set(map(str, names)).difference(known):
            if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name):
                raise ValueError(
                    f"The model's labels are numbers, and {name!r} is not a plain integer. "
                    "Use numbers, or give the model names with rename_classes."
                )
            known[name] = int(name)
    plain_names = (plain_name(str(name)) for name in names)
    return [known.get(name, name) for name in plain_names]


def labels_from_file(classes: Sequence[Label], names: Sequence[str]) -> list[Label]:
    """As `as_labels`, with "1" and "1.0" as one class, under the spelling that came first."""
    known = list(map(str, classes))
    first = {without_point(name): name for name in reversed([*known, *names])}
    spellings = {name: first[without_point(name)] for name in set(names).difference(known)}
    return as_labels(classes, [spellings.get(name, name) for name in names])


def tag_labels(texts: Iterable[Label]) -> list[Label]:
    """Return the labels for tags that were typed or read as text, with ``;`` between them."""
    return list(map(cache(lambda text: str(TagSet.of(plain_name(str(text))))), texts))


def labels_for(classes: Sequence[Label], images: ImageSet) -> list[Label]:
    """As `labels_from_file`. A class with a name and a number keeps the one that the model has."""
    names, known = images.labels.tolist(), set(map(str, classes))
    others = [images.class_numbers.get(name) for name in names]
    if LIST_FILES in images.kind:
        folders = (plain_name(Path(path).parent.name) for path in images.paths)
        others = [v if v in known else folder for v, folder in zip(others, folders, strict=True)]
    pairs = zip(names, others, strict=True)
    names = [other if other in known and name not in known else name for name, other in pairs]
    if not all(isinstance(label, str) for label in classes):  # it can take no names
        names = [images.class_numbers.get(name, name) for name in names]
    return labels_from_file(classes, names)


def _bare(label: str) -> str:
    """Take away case and spacing, but not the sign of a number."""
    return re.sub(r"[\s_]|(?<!^)-|-(?!\d)", "", label).casefold() or label


def _slips(label: str) -> list[str]:
    """Return a label without case and spacing, and that without each of its letters in turn."""
    bare = _bare(label)
    if not 2 < len(bare) <= _LONGEST_TYPED:
        return [bare]
    return [bare, *(bare[:i] + bare[i + 1 :] for i, letter in enumerate(bare) if letter.isalpha())]


def warn_of_look_alikes(classes: Iterable[Label], labels: Iterable[Label]) -> None:
    """Point out new `labels` that differ from one of `classes` by case, spacing or a letter."""
    known = dict.fromkeys(label for label in classes if isinstance(label, str))
    new = [v for v in dict.fromkeys(labels) if isinstance(v, str) and v not in known]
    if not new:
        return
    class_of_slip = {slip: label for label in known for slip in _slips(label)}
    first_spelling: dict[str, str] = {}  # two new labels are often a letter apart, and meant to be
    pairs = []
    for label in new:
        near = next((class_of_slip[slip] for slip in _slips(label) if slip in class_of_slip), None)
        near = near or first_spelling.setdefault(_bare(label), label)
        if near != label:
            pairs.append(f"{label!r} looks like {near!r}")
    if pairs:
        more = f", and {len(pairs) - _PAIRS_SHOWN} more" if len(pairs) > _PAIRS_SHOWN else ""
        warnings.warn(
            f"The new label {'; '.join(pairs[:_PAIRS_SHOWN])}{more}. If that is a slip, undo this "
            "or rename the class.",
            stacklevel=2,
        )
