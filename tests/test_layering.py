"""Imports point only down: prover, then msm and ntt side by side, then field."""

import ast
import collections
import functools
import graphlib

import pytest

import prover
from tests.cases import ROOT

PACKAGES_BELOW = {"field": set(), "ntt": {"field"}, "msm": {"field"}, "prover": {"field", "ntt", "msm"}}
PROVER_LAYERS = [
    *("errors", "extras", "display", "files", "formats", "r1cs", "circuit", "protocol", "timeline", "memory"),
    *("circom", "pipeline", "description", "filecoin", "service", "bench", "cli"),
]
"""Each builds on those before it."""


@functools.cache
def import_statements(path):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)]


def imports_under(folder):
    """(file, dotted name in parts) for every import, those inside functions included."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in import_statements(path):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((path, (prefix + alias.name).split(".")) for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES_BELOW)
def test_packages_import_only_those_below(package):
    forbidden = {*PACKAGES_BELOW, "tests"} - PACKAGES_BELOW[package] - {package}
    imports = list(imports_under(package))
    assert imports
    assert [(path, name) for path, name in imports if name[0] in forbidden] == []


@pytest.mark.parametrize("layer", sorted(path.parent.name for path in ROOT.glob("prover/*/__init__.py")))
def test_the_provers_layers_import_only_those_below(layer):
    allowed = PROVER_LAYERS[: PROVER_LAYERS.index(layer) + 1]
    if "pipeline" in allowed[:-1]:  # these may use the public names, which come from the pipeline
        allowed += prover.__all__
    own = [(path, name) for path, name in imports_under(f"prover/{layer}") if name[0] == "prover"]
    assert [(path, name) for path, name in own if name[1:] and name[1] not in allowed] == []


def test_devices_know_no_arithmetic():
    lowest = "device", "files", "integers", "lazy", "workers"
    own = [(path.relative_to(ROOT).with_suffix("").parts, name) for path, name in imports_under("field")]
    imported = {name[1] for module, name in own if module[1] in lowest and name[0] == "field"}
    assert imported <= set(lowest)


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for typing alone, count too."""
    graph = collections.defaultdict(set)
    for path, name in (each for package in PACKAGES_BELOW for each in imports_under(package)):
        files = (ROOT.joinpath(*name[:length]).with_suffix(".py") for length in range(2, len(name) + 1))
        graph[path].update(file for file in files if file.is_file() and file != path)
    assert graph[ROOT / "prover/timeline/timeline.py"] >= {ROOT / "prover/timeline/chart.py"}
    graphlib.TopologicalSorter(graph).prepare()


def test_arkworks_has_one_door():
    users = {path for package in PACKAGES_BELOW for path, name in imports_under(package) if "arkworks_" in name[0]}
    assert users == {ROOT / "prover/protocol/verification/arkworks.py"}
