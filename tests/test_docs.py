import importlib.util
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python-api.md",
        "docs/arrays.md",
        "docs/aggregation.md",
        "docs/cards.md",
        "docs/circuits.md",
        "docs/gadgets.md",
        "docs/circom.md",
        "docs/ceremony.md",
        "docs/filecoin.md",
        "docs/contributing.md",
    ],
)
@pytest.mark.extended
def test_python_examples_run(page, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    (script := tmp_path / "example.py").write_text("\n".join(examples))
    spec = importlib.util.spec_from_file_location("example", script)
    monkeypatch.setitem(sys.modules, "example", module := importlib.util.module_from_spec(spec))
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.chdir(ROOT)
    spec.loader.exec_module(module)


def anchors_of(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
