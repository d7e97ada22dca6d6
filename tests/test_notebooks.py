import ast
import importlib
import os
import re
import shutil

import nbclient
import nbformat
import pytest

from field.device.compiling.sources import PACKAGES
from tests.cases import ROOT

FOLDER = ROOT / "notebooks"
PRINTED = {
    "6-replacing-a-stage": ["the replaced MSM of h, hasty", "times as long"],
    "9-anonymous-membership": ["year = 2026, born = 1990", "at In[2]:21: enforce_range(born - year, 18, 130)"],
}
every_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(notebook):
    return "".join(output.get("text", "") for output in outputs_of(notebook))


def plots_in(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@pytest.mark.extended
@every_notebook
def test_it_runs_and_plots(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(ROOT / ".node/node_modules/.bin"), prepend=os.pathsep)
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=FOLDER, timeout=600, startup_timeout=300)
    assert plots_in(notebook)
    for words in PRINTED.get(path.stem, []):
        assert words in text_of(notebook)
    if "membership" in path.stem and shutil.which("snarkjs"):
        assert "OK!" in text_of(notebook)


@every_notebook
def test_it_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)) and plots_in(notebook)
    assert not [output for output in outputs_of(notebook) if output.get("name") == "stderr"]
    assert not re.search(r"/(home|root|tmp|Users)/\w", text_of(notebook))


@every_notebook
def test_it_uses_only_public_names(path):
    cells = [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    for node in ast.walk(ast.parse("\n".join(cells))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in PACKAGES:
            module = importlib.import_module(node.module)
            for name in {alias.name for alias in node.names} - {*getattr(module, "__all__", ()), "cuda"}:
                assert importlib.import_module(f"{node.module}.{name}").__all__
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))


def test_the_own_pippenger_is_short():
    cells = nbformat.read(FOLDER / "6-replacing-a-stage.ipynb", as_version=4).cells
    assert "def pippenger" in cells[1].source and len(cells[1].source.splitlines()) < 80
