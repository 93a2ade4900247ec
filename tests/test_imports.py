"""Imports point one way, in the order that docs/architecture.md gives."""

import ast
import re
from pathlib import Path

import wengert

SOURCE = Path(wengert.__file__).parent
MANUAL = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (`.*?`) \|", MANUAL.partition("\n## ")[0], re.MULTILINE)
BASE = ["errors", "locks", "atomic", "optional", "warning_filters"]
ORDER = [*BASE, *re.findall(r"\w+", " ".join(ROWS)), "interop", "sparse"]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (parts := node.module.split("."))[0] == "wengert":
            yield from parts[1:2] or (alias.name for alias in node.names)


def test_each_package_imports_only_earlier_ones():
    backwards = [
        (path, imported)
        for path in SOURCE.rglob("*.py")
        if (package := path.relative_to(SOURCE).parts[0].removesuffix(".py")) != "__init__"
        for imported in imported_packages(path)
        if ORDER.index(imported) > ORDER.index(package)
    ]
    assert backwards == []
