"""Files of class names: a list, a table or JSON, as people and programs write them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._imageset import plain_name
from skcl.datasets._labels import without_point
from skcl.datasets._tables import Table, find_header, plain_header
from skcl.datasets._text import TABLES, read_lines

_LABEL = (
    *("label", "class", "classname", "name", "category", "labelname", "categoryname"),
    *("labels", "classes", "classnames", "names", "categories", "species", "breed"),
)
_NUMBER = ("id", "classid", "labelid", "categoryid", "index", "classindex", "number")
_TEXT = ("text", "prompt", "prompttext", "description")
_FENCE = re.compile(r"\s*(```|~~~)[^`]*$")
_RULE = re.compile(r"[\s|:]*[-=]{3}[-=\s|:]*$")  # under a heading of Markdown's
_AROUND_NAME = re.compile(r"""\s*(?:\|([^|]*)\||"([^"]*)",?|'([^']*)',?)\s*""")
_LISTED = re.compile(r"""[\[{]\s*(["'{]|\d+\s*:)|\[[^\]]*,[^\]]*]$""")
_BULLET = re.compile(r"\s*([-*•]|\d+[.)])\s+")

Entry = tuple[int, list[str]]  # a line's number, with its label and then its descriptions


def _is_text(name: str) -> bool:
    return name.rstrip("0123456789").removesuffix("s") in _TEXT


def _lines(path: Path, encoding: str | None) -> list[str]:
    """Return the lines, with all blank that are outside a code fence if there is one."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ValueError(f"{path} is YAML. Give the class names one on each line, or as JSON.")
    lines = read_lines(path, encoding)
    fences = [i for i, line in enumerate(lines) if _FENCE.match(line)]
    if len(fences) > 2:
        raise ValueError(f"{path}, line {fences[2] + 1}: a second code fence. Keep one list.")
    start, end = [*fences, len(lines)][:2] if fences else (-1, len(lines))
    return [line if start < i < end else "\n" for i, line in enumerate(lines)]


def _as_json(path: Path, lines: list[str]) -> object:
    """Return the content if it is JSON, or a list or dictionary as Python prints it; else None."""
    text = re.sub(r"^\w+\s*=\s*(?=[\[{])", "", "".join(lines).strip().strip("`"))
    if path.suffix.lower() != ".json" and not _LISTED.match(text):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            content = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        for key, value in content.items() if isinstance(content, dict) else ():
            if plain_header(str(key)) in (*_LABEL, "id2label") and isinstance(value, list | dict):
                return value
        if isinstance(content, list | dict):
            return content
    raise ValueError(f'{path} is not valid JSON for class names, such as ["oak", "elm"].')


def _texts(path: Path, values: object) -> list[str]:
    listed = [] if values is None else values if isinstance(values, list) else [values]
    if not all(isinstance(value, str | int) for value in listed):
        raise ValueError(f'The JSON in {path} is not of class names, such as ["oak", "elm"].')
    return [str(value).strip() for value in listed]


def _is_number(value: object) -> bool:
    return not isinstance(value, str) and without_point(str(value)).isdecimal()


def _numbered_json(path: Path, content: object) -> dict[int, str] | None:
    """Read a mapping from number to name or from name to number."""
    if isinstance(content, dict) and all(map(_is_number, content.values())):
        return {int(number): str(name) for name, number in content.items()}
    if isinstance(content, dict) and all(str(key).isdecimal() for key in content):
        # ImageNet's index has a code before each name.
        return {int(key): ["", *_texts(path, value)][-1] for key, value in content.items()}
    return None


def _has_label(cells: list[str], below: list[str]) -> bool:
    return any(plain_header(cell.removesuffix(":")) in _LABEL for cell in cells)


def _table(path: Path, lines: list[str], content: object) -> Table | None:
    """Return the table under a header, if the file has one."""
    if isinstance(content, list) and all(isinstance(entry, dict) for entry in content):
        return Table.of_objects(path, list(enumerate(content, 1)), "entry")

    def has_two_fields(cells: list[str], below: list[str]) -> bool:
        others = (_is_text(n) or n in _NUMBER for n in map(plain_header, cells))
        return _has_label(cells, below) and any(others)

    found = find_header(lines, has_two_fields)
    if found is None and path.suffix.lower() in TABLES:
        first = next((i for i, line in enumerate(lines, 1) if line.strip()), 0)
        found = find_header(lines[: first + 1], _has_label)
        found = found if found and found[0] == first else None
    return found and Table.under(path, lines, *found)


def _name_column(table: Table) -> int:
    """Of a ``label`` that is a number and a ``name``, the latter is the class."""
    found = [i for name in _LABEL for i in [table.column([name])] if i is not None]
    if not found:
        raise ValueError(f"{table.path} has no header 'label' or 'name'.")
    return next((i for i in found if not all(map(str.isdecimal, table.sample(i)))), found[0])


def _unwrapped(line: str) -> str:
    """Take off the quotes of a list in code, and the bars of a table of one column."""
    found = _AROUND_NAME.fullmatch(line)
    return line if found is None else "".join(filter(None, found.groups()))


def _is_heading(number: int, line: str, first: int) -> bool:
    titles = line.rstrip().endswith(":") or _has_label([line.strip()], [])
    return bool(re.match(r"\s*#+ ", line)) or (number == first and titles)


def _listed(path: Path, lines: list[str]) -> list[Entry]:
    """Read a name on each line. A comma may be part of one, as in "tench, Tinca tinca"."""
    if path.suffix.lower() in TABLES:
        return Table.without_header(path, lines).rows
    filled = (
        (n, line) for n, line in enumerate(lines, 1) if line.strip() and not _RULE.match(line)
    )
    entries = [(number, _unwrapped(line)) for number, line in filled]
    bullets = [(n, _BULLET.sub("", line, count=1)) for n, line in entries if _BULLET.match(line)]
    if 2 * len(bullets) <= len(entries):
        bullets = []
    names = bullets or [entry for entry in entries if not _is_heading(*entry, entries[0][0])]
    kept = {number for number, _ in names}
    if others := [line.strip() for number, line in entries if number not in kept]:
        warnings.warn(
            f"In {path}, {some_of(others)} is taken as a header, not a class.", stacklevel=2
        )
    return [(number, [cell.strip() for cell in line.split("\t")]) for number, line in names]


def _entries(path: Path, lines: list[str]) -> Iterator[Entry]:
    content = _as_json(path, lines)
    if (numbered := _numbered_json(path, content)) is not None:
        yield from ((place, [name]) for place, name in enumerate(numbered.values(), 1))
    elif isinstance(content, dict):
        described = ([str(label).strip(), *_texts(path, text)] for label, text in content.items())
        yield from enumerate(described, 1)
    elif (table := _table(path, lines, content)) is not None:
        columns = [_name_column(table), *(i for i, n in enumerate(table.names) if _is_text(n))]
        if unused := [t for i, t in enumerate(table.titles) if t and i not in columns]:
            warnings.warn(f"In {path}, the column {some_of(unused)} is not used.", stacklevel=2)
        yield from ((line, [cells[i] for i in columns]) for line, cells in table.rows)
    elif content is not None:
        yield from ((place, [name]) for place, name in enumerate(_texts(path, content), 1))
    else:
        yield from _listed(path, lines)


def read_classes(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return each label with its descriptions, which may be none."""
    classes: dict[str, tuple[str, ...]] = {}
    for line, (label, *texts) in _entries(path, _lines(path, encoding)):
        if not label or "\n" in label or "\r" in label:
            raise ValueError(f"{path}, line {line}: the label is empty or runs over several lines.")
        known = classes.get(plain_name(label), ())
        classes[plain_name(label)] = tuple(
            dict.fromkeys([*known, *map(plain_name, filter(None, texts))])
        )
    if not classes:
        raise ValueError(f"There are no labels in {path}. Give one on each line.")
    return classes


def _numbered_rows(path: Path, rows: list[list[str]]) -> dict[int, str] | list[str]:
    """Read rows of a name and its number, either way round, or of a name alone."""
    rows = [[*(without_point(plain_name(cell)) for cell in cells), ""] for cells in rows]
    for number, name in ((0, 1), (1, 0)):
        numbered = [cells for cells in rows if cells[number].isdecimal() and cells[name]]
        if 2 * len(numbered) > len(rows):
            names = {int(cells[number]): cells[name] for cells in numbered}
            if len(names) < len(numbered):
                raise ValueError(f"{path} has a class number twice.")
            return names
    return [cells[0] for cells in rows]


def numbered_classes(path: Path, encoding: str | None = None) -> dict[int, str] | list[str]:
    """Return the name of each class number, or the names in order if they have no numbers."""
    lines = _lines(path, encoding)
    content = _as_json(path, lines)
    if (names := _numbered_json(path, content)) is not None:
        rows = [[str(number), name] for number, name in names.items()]
    elif (table := _table(path, lines, content)) is not None:
        name = _name_column(table)
        numbers = (table.column([title]) for title in (*_NUMBER, *_LABEL))
        columns = [name, *(i for i in numbers if i is not None and i != name)][:2]
        rows = [[cells[i] for i in columns] for _, cells in table.rows]
    elif content is not None:
        rows = [[name] for name in _texts(path, content)]
    elif path.suffix.lower() == ".txt":  # also "3 oak", "3,oak" and "oak 3"
        number = re.compile(r"^\s*(\d+)(?:[.):]? +|, *)|[ ,:]+(\d+)\s*$")
        tabbed = [number.sub(lambda m: f"{m[1]}\t" if m[1] else f"\t{m[2]}", v, 1) for v in lines]
        rows = [cells for _, cells in _listed(path, tabbed)]
    else:
        rows = [cells for _, cells in _listed(path, lines)]
    return _numbered_rows(path, rows)
