"""Files of class names: a list, a table or JSON, as people and programs write them."""

import re
import warnings
from pathlib import Path
from typing import Any

from skcl._core import Record, some_of
from skcl.datasets._columns import has_numbers
from skcl.datasets._imageset import plain_name
from skcl.datasets._json_files import are_objects
from skcl.datasets._labels import parse_literal, without_point
from skcl.datasets._names import is_list, is_table, suffix_of
from skcl.datasets._tables import (
    Column,
    Table,
    plain_header,
    rows_of,
    table_of_objects,
    table_of_rows,
    table_under_header,
    table_without_header,
    titles_of,
)
from skcl.datasets._text import first_filled_line, has_line_break, read_lines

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
_NUMBER_AT_AN_END = re.compile(r"^\s*(\d+)(?:[.):]? +|, *)|[ ,:]+(\d+)\s*$")


def _is_text(name: str) -> bool:
    return name.rstrip("0123456789").removesuffix("s") in _TEXT


def _lines(path: Path, encoding: str | None) -> list[str]:
    """Return the lines, with all blank that are outside a code fence if there is one."""
    if suffix_of(path) in (".yaml", ".yml"):
        raise ValueError(f"{path} is YAML. Give the class names one on each line, or as JSON.")
    lines = read_lines(path, encoding)
    fences = [i for i, line in enumerate(lines) if _FENCE.match(line)]
    if len(fences) > 2:
        raise ValueError(f"{path}, line {fences[2] + 1}: a second code fence. Keep one list.")
    if not fences:
        return lines
    start, end, *_ = *fences, len(lines)  # a fence may be left open
    return [line if start < i < end else "\n" for i, line in enumerate(lines)]


def _as_json(path: Path, lines: list[str]) -> object:
    """Return the content if it is JSON, or a list or dictionary as Python prints it; else None."""
    text = re.sub(r"^\w+\s*=\s*(?=[\[{])", "", "".join(lines).strip().strip("`"))
    if suffix_of(path) != ".json" and not _LISTED.match(text):
        return None
    content = parse_literal(text)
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


def _as_objects(path: Path, content: Any) -> list[Record]:
    """Return the rows of a table that says what the JSON does."""
    if are_objects(content):
        return content
    if isinstance(content, list):
        return [{"label": name} for name in _texts(path, content)]
    if all(map(_is_number, content.values())):
        return [{"label": name, "id": number} for name, number in content.items()]
    texts_of = {str(key): _texts(path, value) or [""] for key, value in content.items()}
    if all(map(str.isdecimal, texts_of)):  # ImageNet's index has a code before each name
        return [{"label": texts[-1], "id": number} for number, texts in texts_of.items()]
    return [{"label": name, "text": text} for name, texts in texts_of.items() for text in texts]


def _has_label(cells: list[str], below: list[str]) -> bool:
    return any(plain_header(cell.removesuffix(":")) in _LABEL for cell in cells)


def _has_two_fields(cells: list[str], below: list[str]) -> bool:
    others = (_is_text(name) or name in _NUMBER for name in map(plain_header, cells))
    return _has_label(cells, below) and any(others)


def _titled_table(path: Path, lines: list[str]) -> Table | None:
    """Return the table in JSON or under a header, if the file has one."""
    content = _as_json(path, lines)
    if content is not None:
        return table_of_objects(path, enumerate(_as_objects(path, content), 1), "entry")
    table = table_under_header(path, lines, _has_two_fields)
    # A lone word such as "name" is a header only in a table's first line.
    first = first_filled_line(lines)
    if not table and is_table(path) and table_under_header(path, [first], _has_label):
        return table_under_header(path, lines, _has_label)
    return table


def _name_column(table: Table) -> Column:
    """Of a ``label`` that is a number and a ``name``, the latter is the class."""
    columns = list(filter(None, map(table.column, _LABEL)))
    if not columns:
        raise ValueError(f"{table.path} has no header 'label' or 'name', or no classes.")
    return min(columns, key=has_numbers)


def _unwrapped(line: str) -> str:
    """Take off the quotes of a list in code, and the bars of a table of one column."""
    wrapped = _AROUND_NAME.fullmatch(line)
    return "".join(wrapped.groups("")) if wrapped else line


def _is_heading(line: str, is_first: bool) -> bool:
    is_title = line.endswith(":") or _has_label([line], [])
    return bool(re.match("#+ ", line)) or (is_first and is_title)


def _untitled_table(path: Path, lines: list[str]) -> Table:
    """Read a name on each line. A comma may be part of one, as in "tench, Tinca tinca"."""
    if is_table(path):
        return table_without_header(path, lines)
    filled = {
        n: _unwrapped(line)
        for n, line in enumerate(lines, 1)
        if line.strip() and not _RULE.match(line)
    }
    names = {n: _BULLET.sub("", line, count=1) for n, line in filled.items() if _BULLET.match(line)}
    if 2 * len(names) <= len(filled):
        first = min(filled, default=0)
        names = {n: line for n, line in filled.items() if not _is_heading(line.strip(), n == first)}
    headings = [line.strip() for n, line in filled.items() if n not in names]
    if headings:
        warnings.warn(
            f"In {path}, {some_of(headings)} is taken as a header, not a class.", stacklevel=2
        )
    return table_of_rows(
        path, {n: list(map(str.strip, line.split("\t"))) for n, line in names.items()}
    )


def _plain_rows(columns: list[Column]) -> list[list[str]]:
    return [list(map(plain_name, row)) for row in rows_of(columns)]


def read_classes(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return each label with its descriptions, which may be none."""
    lines = _lines(path, encoding)
    table = _titled_table(path, lines)
    if table:
        columns = [_name_column(table), *(c for c in table.columns if _is_text(c.name))]
        unused = [c for c in table.columns if c not in columns and c.name not in ("", *_NUMBER)]
        if unused:
            warnings.warn(f"In {path}, the column {titles_of(unused)} is not used.", stacklevel=2)
    else:
        table = _untitled_table(path, lines)
        columns = table.columns
    classes: dict[str, tuple[str, ...]] = {}
    for row, (label, *texts) in enumerate(_plain_rows(columns)):
        if not label or has_line_break(label):
            raise ValueError(f"{table.place(row)}: the label is empty or runs over several lines.")
        classes[label] = tuple(dict.fromkeys([*classes.get(label, ()), *filter(None, texts)]))
    if not classes:
        raise ValueError(f"There are no labels in {path}. Give one on each line.")
    return classes


def _with_tab_at_number(line: str) -> str:
    """As in "3 oak", "3,oak" and "oak 3"."""
    return _NUMBER_AT_AN_END.sub(lambda m: f"{m[1]}\t" if m[1] else f"\t{m[2]}", line, 1)


def numbered_classes(path: Path, encoding: str | None = None) -> dict[int, str] | list[str]:
    """Return the name of each class number, or the names in order if they have no numbers."""
    lines = _lines(path, encoding)
    table = _titled_table(path, lines)
    if table:
        numbers = filter(None, map(table.column, (*_NUMBER, *_LABEL, "text")))
        columns = list(dict.fromkeys([_name_column(table), *numbers]))
    else:
        if is_list(path):
            lines = list(map(_with_tab_at_number, lines))
        columns = _untitled_table(path, lines).columns
    rows = [[*map(without_point, cells), ""] for cells in _plain_rows(columns)]
    for number, name in ((0, 1), (1, 0)):  # either way round
        numbered = [cells for cells in rows if cells[number].isdecimal() and cells[name]]
        if 2 * len(numbered) > len(rows):
            names = {int(cells[number]): cells[name] for cells in numbered}
            if len(names) < len(numbered):
                raise ValueError(f"{path} has a class number twice.")
            return names
    return [cells[0] for cells in rows]
