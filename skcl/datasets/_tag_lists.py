"""Cells that list an image's tags."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from skcl._core import TagSet
from skcl.datasets._labels import is_wrapped, labels_listed, parts_of, without_point
from skcl.datasets._names import means_no_label

UNKNOWN = "?"
_BRACKETS = re.compile(r"\[(.*)]|\{(.*)}|(?:set)?\(\)")  # around names that have no quotes


def is_unknown(cell: str) -> bool:
    return cell.lower() in (UNKNOWN, "na", "unknown") or means_no_label(cell)


def is_a_list(cell: str) -> bool:
    """Say whether a cell leaves no doubt where one name ends."""
    return is_wrapped(cell) or bool(re.search("[;|]", cell))


def tag_label(names: Sequence[str], place: str) -> str:
    """Return the label for some names, or nothing if they say that nobody has looked."""
    if list(names) == [UNKNOWN]:
        return ""
    try:
        return str(TagSet.of(map(without_point, map(str.strip, names))))
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _clear_names(cell: str, place: str) -> list[str] | None:
    """Return the names in a cell, unless its commas or spaces could be read in two ways."""
    if is_wrapped(cell):
        return labels_listed(cell, place)
    brackets = _BRACKETS.fullmatch(cell)
    if brackets:
        return parts_of("".join(brackets.groups("")), "[,;|]")
    if is_a_list(cell) or not re.search(r"[\s,+/&]", cell):
        return parts_of(cell) if cell != "-" else []
    return None


def labels_in_lists(
    cells: Sequence[str],
    place_of: Callable[[int], str],
    known: Collection[str] = (),
    is_one_a_row: bool = False,
) -> list[str]:
    """Return the label for each cell, or an empty one where nobody has looked.

    Commas and spaces may belong to a name. They part a cell if each part is a tag by itself: one
    that is `known`, or clear from another cell. Otherwise commas still do, unless the table has
    clearer lists or `is_one_a_row`.
    """
    places: dict[str, str] = {}  # where each different cell first stands
    for row, cell in enumerate(cells):
        if cell not in places:
            places[cell] = place_of(row)
    written = [cell for cell in places if not is_unknown(cell)]
    clear = {cell: _clear_names(cell, places[cell]) for cell in written}
    tags = {*known, *(name for names in clear.values() for name in names or ())}
    has_other_form = is_one_a_row or any(map(is_a_list, written))
    has_commas = not has_other_form and any("," in cell for cell in written)
    uses = Counter(word for cell in written for word in set(cell.split()))

    def names_in(cell: str) -> list[str]:
        if cell in tags:
            return [cell]
        listed, words = parts_of(cell, ","), parts_of(cell, r"[\s,+/&]")
        if has_commas or tags.issuperset(listed):
            return listed
        if all(word in tags or word.isdecimal() for word in words):
            return words
        shares_words = not has_other_form and any(uses[word] > 1 for word in words)
        if shares_words or not tags.isdisjoint(listed):
            raise ValueError(
                f"{places[cell]}: {cell!r} may be one tag or several. Put ; between tags. If it is "
                "one, put ; after it."
            )
        return [cell]

    label_of = {}
    for cell, names in clear.items():
        names = names_in(cell) if names is None else names
        if len(names) > 2 and set(map(without_point, names)) <= {"0", "1"}:
            raise ValueError(
                f"{places[cell]}: skcl reads no lists of 0 and 1. Give each tag a column."
            )
        label_of[cell] = tag_label(names, places[cell])
    return [label_of.get(cell, "") for cell in cells]
