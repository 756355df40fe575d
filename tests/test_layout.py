"""The shape of the package: which way imports run, and what is public."""

import ast
import importlib
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

# A module may import only from its own layer and those before it.
LAYERS = [
    ["_core", "_version"],
    ["_images", "_store"],
    ["_pages", "datasets"],
    ["runtime"],
    ["_compute"],
    ["_linalg"],
    ["_holdout", "_training"],
    ["embedding"],
    ["rail", "duct", "metrics"],
    ["pipeline", "_similarity"],
    ["classifier"],
    ["inspection", "model_selection", "persistence"],
    ["export", "plotting"],
    ["server"],
    ["cli", "__init__", "__main__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
PACKAGE = ROOT / "skcl"
MODULES = {
    path: (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), ast.parse(path.read_text()))
    for path in PACKAGE.rglob("*.py")
}


def imported(tree):
    """Yield the parts of each dotted name that a module imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}".split(".") for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name.split(".") for name in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_imports_run_one_way():
    for path, (own, tree) in MODULES.items():
        for top, *parts in imported(tree):
            assert not (top == "sklearn" and own == "_linalg"), path
            if top == "skcl" and parts:
                assert LEVEL[parts[0]] <= LEVEL[own], f"{path} imports {parts[0]}"


def test_no_module_imports_itself_by_way_of_others():
    names = {path: ("skcl", *path.relative_to(PACKAGE).with_suffix("").parts) for path in MODULES}
    known = {name for name in names.values() if name[-1] != "__init__"}
    uses = {
        names[path]: {tuple(parts[:3]) for parts in imported(tree)} & known
        for path, (_, tree) in MODULES.items()
    }
    assert len(list(TopologicalSorter(uses).static_order())) == len(MODULES)


def test_a_package_is_used_only_through_its_init():
    for path, (own, tree) in MODULES.items():
        for top, *parts in imported(tree):
            if top != "skcl":
                assert not any(map(is_private, parts)), f"{path} imports {top}.{'.'.join(parts)}"
            elif parts[1:] and parts[0] != own:
                assert len(parts) == 2, f"{path} imports from {parts[0]}.{parts[1]}"
                assert not is_private(parts[1]), f"{path} imports {parts[0]}.{parts[1]}"


def test_no_module_reads_another_packages_private_attributes():
    defined = defaultdict(set)
    for own, tree in MODULES.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                defined[own].add(node.name)
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                defined[own].add(getattr(node, "attr", getattr(node, "id", None)))
    allowed = {
        "_replace",
        "_asdict",
        "_fields",
        "_field_defaults",
        *LEVEL,
    }
    for path, (own, tree) in MODULES.items():
        for node in ast.walk(tree):
            name = node.attr if isinstance(node, ast.Attribute) else ""
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
                name = ast.unparse(node.args[1]).strip("'")
            assert not is_private(name) or name in defined[own] | allowed, f"{path} reads {name}"


@pytest.mark.parametrize("name", [name for name in LEVEL if name[0] != "_" and name != "cli"])
def test_every_public_name_is_in_the_reference(name):
    reference = (ROOT / "docs" / "api.md").read_text().split()
    for public in importlib.import_module(f"skcl.{name}").__all__:
        assert {f"skcl.{name}.{public}", f"skcl.{public}"} & set(reference)
    assert all(path.name[0] == "_" for path in (PACKAGE / name).glob("*.py"))


@pytest.mark.parametrize("package", ["cli", "server", "inspection", "export"])
def test_the_faces_read_no_state(package):
    for path in (PACKAGE / package).glob("*.py"):
        assert not re.search(r"\bstate_\b|state_of", path.read_text(encoding="utf-8")), path
