"""Imports run one way: notebooks -> widgets -> analyses -> runtime, and cli and bench -> analyses."""

import ast
import importlib.util
from pathlib import Path

import pytest

import gpubio

PACKAGE = Path(gpubio.__file__).parent
PARTS = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
ANALYSES = PARTS - {"runtime", "cli", "bench"}
NOTEBOOK_STACK = {"gpubio_widgets", "ipywidgets", "anywidget", "holoviews", "bokeh", "jupyter_bokeh", "IPython"}


def imported_names(folder):
    """Every dotted name that is imported under a folder, inside functions too."""
    for path in folder.rglob("*.py"):
        package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def parts_used_by(part):
    used = {name.split(".")[1] for name in imported_names(PACKAGE / part) if name.startswith("gpubio.")}
    return (used & PARTS) - {part}


def test_gpubio_needs_no_notebook_library():
    assert not {name.partition(".")[0] for name in imported_names(PACKAGE)} & NOTEBOOK_STACK


def test_the_runtime_imports_no_other_part():
    assert parts_used_by("runtime") == set()


@pytest.mark.parametrize("analysis", sorted(ANALYSES))
def test_an_analysis_imports_only_the_runtime(analysis):
    assert parts_used_by(analysis) == {"runtime"}


def test_bench_does_not_import_the_command():
    assert "cli" not in parts_used_by("bench")
