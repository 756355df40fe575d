"""Files of prompt templates."""

from pathlib import Path

from skcl.datasets._imageset import plain_name
from skcl.datasets._tables import Table, find_header, plain_header
from skcl.datasets._text import read_lines


def read_templates(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the templates of each domain. Those for the domain "" are for all others."""
    lines = read_lines(path, encoding)
    found = find_header(
        lines, lambda cells, _: {"domain", "template"} <= {*map(plain_header, cells)}
    )
    if found is None:
        raise ValueError(f"{path} has no header row. Start it with the line: domain,template")
    table = Table.under(path, lines, *found)
    columns = [table.column([name]) or 0 for name in ("domain", "template")]
    templates: dict[str, tuple[str, ...]] = {}
    for line, cells in table.rows:
        domain, template = (plain_name(cells[column]) for column in columns)
        if "{}" not in template:
            raise table.error(line, "the template has no {} in place of the class's name")
        templates[domain] = (*templates.get(domain, ()), template)
    if not templates:
        raise ValueError(f"There are no templates in {path}.")
    return templates
