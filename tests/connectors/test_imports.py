"""Imports run one way in both packages, and nothing reaches for what is private."""

import ast
import importlib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARY, CONNECTORS = "stream_ocsvm", "stream_ocsvm_connectors"
NAMED_TUPLE = ("_asdict", "_fields", "_make", "_replace")  # public, for all their underscores
FILES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for package, folder in ((LIBRARY, "stream_ocsvm"), (CONNECTORS, "connectors"))
    for path in (ROOT / folder).rglob("*.py")
}


def imports():
    """Yield the importer, the module it imports from and the name. Those in functions and for types count too."""
    for module, path in FILES.items():
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name, None) for alias in node.names if alias.name in FILES)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((module, source, alias.name) for alias in node.names if source in FILES)


def assert_no_circle(name_of):
    graph = defaultdict(set)
    for module, source, name in imports():
        importer, imported = name_of(module), name_of(f"{source}.{name}" if f"{source}.{name}" in FILES else source)
        if importer != imported:
            graph[importer].add(imported)
    assert len(list(TopologicalSorter(graph).static_order())) > 10


def test_no_modules_import_each_other():
    assert_no_circle(lambda module: module)


def test_no_folders_import_each_other():
    assert_no_circle(lambda module: ".".join(module.split(".")[:2]))


def test_the_library_knows_nothing_of_the_connectors():
    assert [each for each in imports() if each[1].startswith(CONNECTORS) and not each[0].startswith(CONNECTORS)] == []


def test_the_connectors_take_only_what_the_library_exports():
    def is_exported(source, name):
        exported = ["__version__", *getattr(importlib.import_module(source), "__all__", ())]
        return FILES[source].name == "__init__.py" and name in exported

    taken = [each for each in imports() if each[0].startswith(CONNECTORS) and not each[1].startswith(CONNECTORS)]
    assert taken
    assert [(module, source, name) for module, source, name in taken if not is_exported(source, name)] == []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE


def test_no_private_name_is_imported():
    assert [each for each in imports() if is_private(each[2] or "")] == []


def test_no_module_uses_a_private_member_that_another_defines():
    defined, used = defaultdict(set), set()
    for module, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[node.name].add(module)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[node.id].add(module)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                if ast.unparse(node.value) not in ("self", "cls", "super()"):
                    used.add((module, node.attr))
                elif isinstance(node.ctx, ast.Store):
                    defined[node.attr].add(module)
    assert sorted((module, name) for module, name in used if defined[name] and module not in defined[name]) == []
