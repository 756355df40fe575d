"""Classes that are grades: their order, and scores that respect it.

A ridge's score s_j estimates the chance of grade j. So ``sum_j s_j (1 - |j - g|)`` is one minus the
error, in grades, to expect from answering g. It rises with g as long as the grades above g have
over half of the scores, so its best grade is their median. That is what fitting "is the grade above
k?" for each k gives, and it needs no other solver, because a ridge is linear in its targets.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from skcl._core._checks import some_of
from skcl._core._labels import check_labels
from skcl._core._types import Label

Ordered: TypeAlias = bool | Sequence[Label]  # False, True for the natural order, or the grades

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_LETTER_GRADE = re.compile(r"(?:.*[\s_-])?([a-f])", re.IGNORECASE)


def check_ordered(ordered: object) -> bool | tuple[Label, ...]:
    if isinstance(ordered, bool | np.bool_):
        return bool(ordered)
    if isinstance(ordered, Iterable) and not isinstance(ordered, str | set | frozenset | Mapping):
        grades = tuple(check_labels(list(ordered), "ordered").tolist())
        if len(set(grades)) == len(grades) > 1:
            return grades
    raise ValueError(
        "ordered must be True, False, or a list of two grades or more, each once, from the lowest "
        f"to the highest; got {ordered!r}."
    )


def _natural_key(label: Label) -> tuple[float, ...] | str | None:
    """Return the numbers in a label, or else its letter from A to F, or else None."""
    with suppress(ValueError):
        return (float(label),)
    numbers = _NUMBER.findall(str(label))
    if numbers:
        return tuple(map(float, numbers))
    letter = _LETTER_GRADE.fullmatch(str(label))
    return None if letter is None else letter[1].lower()


def _in_natural_order(labels: Sequence[Label]) -> list[Label] | None:
    """Words such as low and high have none: the alphabet would put them in a wrong one."""
    keys: list[Any] = list(map(_natural_key, labels))
    are_comparable = None not in keys and len(set(map(type, keys))) == 1
    if len(labels) > 1 and not (are_comparable and len(set(keys)) == len(keys)):
        return None
    return [labels[at] for at in sorted(range(len(labels)), key=keys.__getitem__)]


def grade_numbers(labels: Sequence[Label], ordered: Ordered) -> list[int]:
    """Return the place of each of the distinct `labels` among the grades, or refuse them."""
    grades = _in_natural_order(labels) if isinstance(ordered, bool) else ordered
    how = "from the lowest to the highest, as in --ordered low,medium,high (ordered= in Python)"
    if grades is None:
        raise ValueError(
            f"The grades {some_of(sorted(labels), 10)} do not show their order, as numbers would. "
            f"Name them all {how}. For a model that exists, do that with refit."
        )
    # As text, because a file gives the grade 1 as "1".
    number_of = {str(grade): number for number, grade in enumerate(grades)}
    unknown = [label for label in labels if str(label) not in number_of]
    if unknown:
        raise ValueError(
            f"{some_of(unknown)} is not among the grades {some_of(grades, 20)}. To add a grade, "
            f"refit the model with them all {how}."
        )
    return [number_of[str(label)] for label in labels]


def closeness(labels: Sequence[Label], ordered: Ordered) -> np.ndarray:
    """Return what turns scores for `labels` into scores for grades, (n_labels, n_labels)."""
    ranks = np.argsort(np.argsort(grade_numbers(labels, ordered)))
    return 1.0 - np.abs(ranks[:, None] - ranks)


def order_after_renaming(
    ordered: Ordered, labels: Sequence[Label], renames: Mapping[Label, Label]
) -> bool | tuple[Label, ...]:
    """Give a new name the place of the old one, unless it has a place of its own."""
    if ordered is False:
        return False
    if ordered is True:
        if _in_natural_order(list({renames.get(label, label) for label in labels})) is not None:
            return True
        ordered = _in_natural_order(labels) or []
    new_names = {str(old): new for old, new in renames.items()}
    taken = set(map(str, ordered))
    renamed = (new_names.get(str(grade), grade) for grade in ordered)
    pairs = zip(ordered, renamed, strict=True)
    grades = tuple(dict.fromkeys(str(old if str(new) in taken else new) for old, new in pairs))
    return grades if len(grades) > 1 else True
