"""The tests and the benchmarks share code only through testbed."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("tests", {"benchmarks"}), ("benchmarks", {"tests"}), ("testbed", {"tests", "benchmarks"})],
)
def test_tests_and_benchmarks_do_not_import_each_other_and_testbed_imports_neither(folder, forbidden):
    modules = list((ROOT / folder).rglob("*.py"))
    assert modules
    assert [path.name for path in modules if forbidden & set(imported_packages(path))] == []
