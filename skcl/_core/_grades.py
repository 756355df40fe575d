"""Classes that are grades: their order, and scores that respect it.

A ridge's score s_j estimates the chance of grade j. So ``sum_j s_j (1 - |j - g|)`` is one minus the
error, in grades, to expect from answering g. It rises with g as long as the grades above g have
over half of the scores, so its best grade is their median. That is what fitting "is the grade above
k?" for each k gives, and it needs no other solver, because a ridge is linear in its targets.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias, cast

import numpy as np

from skcl._core._checks import some_of
from skcl._core._labels import check_labels
from skcl._core._types import Label

Ordered: TypeAlias = bool | Sequence[Label]  # False, True for the natural order, or the grades

# Ways to write a grade that show its place. All of a model's must be of one form, and have the
# same text around the number or letter, or else 500um would come after 2mm.
_FORMS = (
    re.compile(r"(?P<before>(?:\D*?[\s=]|))(?P<place>-?\d*\.?\d+)(?P<after>\D*)"),  # stage -1
    re.compile(r"(?P<before>[^\d.]*)(?P<place>\d*\.?\d+)(?P<after>\D*)"),  # grade-1, T2
    re.compile(r"(?P<before>(?:.*[\s_-])?)(?P<place>[A-Fa-f])(?P<after>)"),  # grade B
    # 0-none, 1-mild: only here may the text differ, so it is in no group
    re.compile(r"(?P<before>)(?P<place>\d+)[_-][^\W\d].*(?P<after>)"),
)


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


def _natural_places(labels: Sequence[Label]) -> list[float] | None:
    with suppress(ValueError):
        return [float(label) for label in labels]
    for form in _FORMS:
        matches = [match for label in labels if (match := form.fullmatch(str(label)))]
        around = {match.group("before", "after") for match in matches}
        if len(matches) == len(labels) and len(around) == 1:
            places = [match["place"].lower() for match in matches]
            return [ord(place) if place.isalpha() else float(place) for place in places]
    return None


def _in_natural_order(labels: Sequence[Label]) -> list[Label] | None:
    """Words such as low and high have none: the alphabet would put them in a wrong one."""
    if len(labels) < 2:
        return list(labels)
    places = _natural_places(labels)
    if places is None or len(set(places)) < len(places):
        return None
    return [labels[at] for at in np.argsort(places)]


def _place_among(grades: Sequence[Label], label: Label) -> int | None:
    """A file gives the grade 1 as "1", and a data frame may give it as 1.0."""
    matches = (at for at, grade in enumerate(grades) if grade == label or str(grade) == str(label))
    return next(matches, None)


def grade_numbers(labels: Sequence[Label], ordered: Ordered) -> list[int]:
    """Return the place of each of the distinct `labels` among the grades, or refuse them."""
    grades = _in_natural_order(labels) if isinstance(ordered, bool) else ordered
    how = "from the lowest to the highest, as in --ordered low,medium,high (ordered= in Python)"
    if grades is None:
        raise ValueError(
            f"The grades {some_of(sorted(labels), 10)} do not show their order, as numbers would. "
            f"Name them all {how}. A model that exists takes them in refit."
        )
    numbers = [_place_among(grades, label) for label in labels]
    unknown = [label for label, number in zip(labels, numbers, strict=True) if number is None]
    if unknown:
        raise ValueError(
            f"{some_of(unknown)} is not among the grades {some_of(grades, 20)}. To add a grade, "
            f"refit the model with them all {how}."
        )
    return cast(list[int], numbers)


def closeness(labels: Sequence[Label], ordered: Ordered) -> np.ndarray:
    """Return what turns scores for `labels` into scores for grades, (n_labels, n_labels)."""
    ranks = np.argsort(np.argsort(grade_numbers(labels, ordered)))
    return 1.0 - np.abs(ranks[:, None] - ranks)


def order_after_renaming(
    ordered: Ordered, labels: Sequence[Label], renames: Mapping[Label, Label]
) -> bool | tuple[Label, ...]:
    """Give a new name the place of the old one. A grade that joins another takes that one's."""
    if ordered is False:
        return False
    if ordered is True:
        if _in_natural_order(list({renames.get(label, label) for label in labels})) is not None:
            return True
        ordered = _in_natural_order(labels) or []
    moving = {_place_among(ordered, old): new for old, new in renames.items() if old != new}
    grades = []
    for place, grade in enumerate(ordered):
        name = moving.get(place, grade)
        own_place = _place_among(ordered, name)
        joins_another = place in moving and own_place is not None and own_place not in moving
        grades.append(grade if joins_another else name)
    if len(set(map(type, grades))) > 1:
        grades = list(map(str, grades))
    grades = list(dict.fromkeys(grades))
    return tuple(grades) if len(grades) > 1 else True
