import re

import nbclient
import nbformat
import pytest

from tests.cases import ROOT

FOLDER = ROOT / "notebooks"
every_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plots_in(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@every_notebook
def test_it_runs_and_plots(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=FOLDER, timeout=600, startup_timeout=300)
    assert plots_in(notebook)


@every_notebook
def test_it_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)) and plots_in(notebook)
    assert not [output for output in outputs_of(notebook) if output.get("name") == "stderr"]
    assert not re.search(
        r"/(home|root|tmp|Users)/\w", "".join(output.get("text", "") for output in outputs_of(notebook))
    )
