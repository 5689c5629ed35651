"""Imports point one way, and only the Slicer side knows of Slicer."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SLICER = {"slicer", "vtk", "vtkmodules", "qt", "ctk", "SampleData"}
SLICER_SIDE = {"scene", "panel"}
OFF_LIMITS = {
    "emphysema_core": {"emphysema_llp", "emphysema_relearn"},
    "emphysema_llp": {"emphysema_relearn"},
    "emphysema_relearn": {"emphysema_llp"},
}
TESTING_ONLY = {"PySide6", "harness", "pytest", "matplotlib", "pandas"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", OFF_LIMITS)
def test_imports_point_one_way(package):
    paths = [path.relative_to(ROOT) for path in ROOT.glob(f"Emphysema*/{package}/**/*.py")]
    assert paths
    for path in paths:
        for top, *rest in imports(ROOT / path):
            assert top not in OFF_LIMITS[package] | TESTING_ONLY, f"{path} imports {top}"
            if not SLICER_SIDE & set(path.parts):
                needs_slicer = top in SLICER or (top in OFF_LIMITS and SLICER_SIDE & set(rest[:1]))
                assert not needs_slicer, f"{path} imports {'.'.join([top, *rest])}"
