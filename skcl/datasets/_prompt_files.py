"""Files of class names, and of prompt templates."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._imageset import plain_name
from skcl.datasets._tables import Table, read_lines

_LABEL = ("label", "class", "classname", "name", "category")
_TEXT = ("text", "prompt", "prompttext", "description")


def _is_text(name: str) -> bool:
    return name.rstrip("0123456789").removesuffix("s") in _TEXT


def _class_rows(path: Path, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number, with its label and then its descriptions."""
    spreadsheet = path.suffix.lower() in (".csv", ".tsv")
    table = Table.with_header(
        path, lines, lambda names: bool({*names} & {*_LABEL}) and any(map(_is_text, names))
    )
    if table is None and spreadsheet:
        head = lines[: next((i for i, line in enumerate(lines, 1) if line.strip()), 0)]
        found = Table.with_header(path, head, lambda names: bool({*names} & {*_LABEL}))
        table = found and Table(path, lines, found.start, found.delimiter, found.titles)
    if table is not None:
        texts = [i for i, name in enumerate(table.names) if _is_text(name)]
        columns = [table.column(_LABEL) or 0, *texts]
        if unused := [title for i, title in enumerate(table.titles) if i not in columns]:
            warnings.warn(f"In {path}, the column {some_of(unused)} is not used.", stacklevel=2)
        yield from ((line, [cells[i] for i in columns]) for line, cells in table.rows())
    elif spreadsheet:
        yield from Table.without_header(path, lines).rows()
    else:  # a comma may be part of a name, as in "tench, Tinca tinca"
        cells = ([cell.strip() for cell in line.split("\t")] for line in lines)
        yield from ((number, row) for number, row in enumerate(cells, 1) if any(row))


def read_classes(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return each label with its descriptions, which may be none."""
    classes: dict[str, tuple[str, ...]] = {}
    for line, (label, *texts) in _class_rows(path, read_lines(path, encoding)):
        if not label or "\n" in label or "\r" in label:
            raise ValueError(f"{path}, line {line}: the label is empty or runs over several lines.")
        known = classes.get(plain_name(label), ())
        classes[plain_name(label)] = tuple(
            dict.fromkeys([*known, *map(plain_name, filter(None, texts))])
        )
    if not classes:
        raise ValueError(f"There are no labels in {path}. Give one on each line.")
    return classes


def read_templates(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the templates of each domain. Those for the domain "" are for all others."""
    lines = read_lines(path, encoding)
    table = Table.with_header(path, lines, lambda names: {"domain", "template"} <= {*names})
    if table is None:
        raise ValueError(f"{path} has no header row. Start it with the line: domain,template")
    columns = [table.column([name]) or 0 for name in ("domain", "template")]
    templates: dict[str, tuple[str, ...]] = {}
    for line, cells in table.rows():
        domain, template = (plain_name(cells[column]) for column in columns)
        if "{}" not in template:
            raise table.error(line, "the template has no {} in place of the class's name")
        templates[domain] = (*templates.get(domain, ()), template)
    if not templates:
        raise ValueError(f"There are no templates in {path}.")
    return templates
