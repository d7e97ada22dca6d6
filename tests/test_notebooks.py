import os
import re
import shutil

import nbclient
import nbformat
import pytest

from tests.cases import ROOT

FOLDER = ROOT / "notebooks"
PRINTED = {
    "6-replacing-a-stage": ["the replaced MSM, hasty"],
    "9-anonymous-membership": ["year = 2026, born = 1990", "at In[2]:21: enforce_range(born - year, 18, 130)"],
}
every_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(notebook):
    return "".join(output.get("text", "") for output in outputs_of(notebook))


def plots_in(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@pytest.mark.artefact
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
