"""Files of prompt templates."""

from pathlib import Path

from skcl.datasets._imageset import plain_name
from skcl.datasets._tables import naming, table_under_header
from skcl.datasets._text import read_lines


def read_templates(path: Path, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the templates of each domain. Those for the domain "" are for all others."""
    table = table_under_header(path, read_lines(path, encoding), naming(["domain"], ["template"]))
    if table is None:
        raise ValueError(f"{path} has no header row. Start it with the line: domain,template")
    domains = table.cells(table.column("domain"))
    templates: dict[str, tuple[str, ...]] = {}
    for row, template in enumerate(table.cells(table.column("template"))):
        if "{}" not in template:
            raise ValueError(
                f"{table.place(row)}: the template has no {{}} in place of the class's name."
            )
        domain = plain_name(domains[row])
        templates[domain] = (*templates.get(domain, ()), plain_name(template))
    if not templates:
        raise ValueError(f"There are no templates in {path}.")
    return templates
