"""The compile cache costs only time when it is damaged or cannot be written, and never serves stale code."""

import ast
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace

import pytest

from field.device.compiling import cache, sources
from field.device.kinds import I64
from tests.cases import ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetch(if_compiled, identity="source"):
    return cache.cached("kernel", identity, lambda: if_compiled)


def test_an_entry_is_compiled_once_for_each_identity(folder):
    assert [fetch(b"first"), fetch(b"second"), fetch(b"third", "edited")] == [b"first", b"first", b"third"]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(folder, damage):
    fetch(b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [fetch(b"second"), fetch(b"third")] == [b"second", b"second"]


def test_an_unwritable_folder_only_costs_time(folder):
    folder.write_text("a file in the way stops even root")
    with pytest.warns(cache.CacheWarning, match="cannot be written") as said:
        assert [fetch(b"first"), fetch(b"second")] == [b"first", b"second"]
    assert len(said) == 1 and str(folder) in str(said[0].message)


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o770])
def test_nothing_is_loaded_from_a_folder_that_others_can_write(folder, mode):
    fetch(b"first")
    folder.chmod(mode)
    with pytest.warns(cache.CacheWarning) as said:
        assert fetch(b"second") == b"second"
    assert "another user can write" in str(said[0].message)


def test_an_entry_that_others_can_write_is_replaced(folder):
    fetch(b"first")
    (entry,) = folder.iterdir()
    entry.chmod(0o666)
    assert [fetch(b"second"), fetch(b"third")] == [b"second", b"second"]
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


def test_another_users_files_are_not_private():
    owners = 0, os.geteuid(), os.geteuid() + 1
    assert [cache._is_private(SimpleNamespace(st_uid=uid, st_mode=0o600)) for uid in owners] == [True, True, False]


def test_the_entries_used_longest_ago_make_room_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for age, identity in enumerate("ab"):
        fetch(bytes(1000), identity)
        os.utime(folder / cache._file_name("kernel", identity), (age, age))
    (folder / "my-notes.bin").write_bytes(bytes(5000))
    fetch(b"", "a"), fetch(bytes(1000), "c"), fetch(bytes(3000), "too large")
    assert [name for name in ("a", "b", "c", "too large") if cache.lookup("kernel", name)] == ["a", "c"]
    assert (folder / "my-notes.bin").exists()


@pytest.mark.parametrize(("patience", "expected"), [(600, b"first"), (0, b"second")])
def test_a_second_caller_waits_for_the_first_but_not_for_ever(folder, monkeypatch, patience, expected):
    waiting, second = threading.Event(), []
    monkeypatch.setattr(cache, "_MOST_WAIT_SECONDS", patience)
    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: waiting.set()))

    def compile_first():
        second.append(pool.submit(fetch, b"second"))
        second[0].add_done_callback(lambda _: waiting.set())
        waiting.wait()
        return b"first"

    with ThreadPoolExecutor() as pool:
        assert [cache.cached("kernel", "source", compile_first), second[0].result()] == [b"first", expected]


def test_an_unwritable_home_falls_back_to_a_private_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("GROTH16_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(cache.tempfile, "gettempdir", lambda: str(tmp_path))
    (tmp_path / "home").touch()
    assert [fetch(b"first"), fetch(b"second")] == [b"first", b"first"]
    list(cache.cache_folders())[-1].chmod(0o777)
    with pytest.warns(cache.CacheWarning):
        assert fetch(b"third") == b"third"


IMPORTS = {
    "a name": "from field.bottom import LIMIT",
    "a module": "from field import middle, bottom",
    "a dotted module": "import os, field.bottom",
    "a renamed module": "import field.bottom as bottom",
    "several lines": "from field import (  # (both)\n    middle,\n    bottom,\n)",
    "in a function": "def f():\n    try:\n        pass\n    except OSError:\n        from field.bottom import LIMIT",
    "a lazy name": "from field import LIMIT",
    "a lazy attribute": "import field",
}


@pytest.fixture
def digest(tmp_path, monkeypatch):
    """Of top.py, which imports middle.py, which holds `statement`."""

    def of(statement, limit):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        (root / "field").mkdir(parents=True)
        texts = {"top": "from field.middle import f", "middle": statement, "bottom": f"LIMIT = {limit}"}
        for name, text in texts.items():
            (root / f"field/{name}.py").write_text(text)
        monkeypatch.setattr(sources, "_ROOT", root)
        monkeypatch.setattr(sources, "_file_of", sources._file_of.__wrapped__)
        (root / "field/__init__.py").write_text("if TYPE_CHECKING:\n    from field.bottom import LIMIT")
        monkeypatch.setitem(sys.modules, str(root), SimpleNamespace(__file__=root / "field/top.py"))
        try:
            return sources.source_digest(str(root))
        finally:
            monkeypatch.undo()

    return of


@pytest.mark.parametrize("statement", IMPORTS.values(), ids=IMPORTS)
def test_an_edit_to_a_callee_changes_the_identity(digest, statement):
    assert digest(statement, 1) == digest(statement, 1) != digest(statement, 2)


def test_an_edit_to_plumbing_keeps_the_identity(digest, monkeypatch):
    digests = []
    for limit in (1, 2):
        monkeypatch.setattr(sources, "PLUMBING", ["field.bottom"])
        digests.append(digest("from field.bottom import LIMIT", limit))
    assert digests[0] == digests[1]


def test_no_compiled_function_lies_in_plumbing_or_uses_its_names():
    compiling, seen = {"kernel", "kernel_over", "device_function", "overload", "intrinsic"}, 0
    for path in (path for package in sources.PACKAGES for path in (ROOT / package).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and sources.is_plumbing(node.module)]
        forbidden = {alias.asname or alias.name for node in imports for alias in node.names}
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
            if compiling & {ast.unparse(each).split("(")[0].split(".")[-1] for each in function.decorator_list}:
                seen += 1
                assert not sources.is_plumbing(".".join(path.relative_to(ROOT).with_suffix("").parts))
                assert not forbidden & {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}, path
    assert seen > 100


CELL = """
from __future__ import annotations

from field.device.kernel import kernel
from field.device.kinds import I64Array
from field.device.language import device_function, lanes

@device_function
def answer():
    return {}

@kernel(threads=32)
def write_answer(block: int, out: I64Array):
    for lane in lanes(1):
        out[lane] = answer()
"""


@pytest.mark.parametrize("has_file", [False, True], ids=["a cell", "a script that is run again"])
def test_a_redefined_kernel_runs_its_new_code(stream, has_file, tmp_path, monkeypatch):
    module, answers = ModuleType("notebook"), []
    monkeypatch.setitem(sys.modules, "notebook", module)
    out = stream.device.empty(I64, 1)
    for answer in (1, 2):
        if has_file:
            module.__file__ = tmp_path / "notebook.py"
            module.__file__.write_text(CELL.format(answer))
        exec(CELL.format(answer), vars(module))
        stream.launch(module.write_answer, 1, out)
        answers += stream.to_host(out).tolist()
    assert answers == [1, 2]


def test_only_the_projects_code_is_stored(folder):
    def build(module, code):
        return cache.compiled("kernel", module, cache.__name__, "settings", lambda: code)

    assert [build("__main__", b"first"), build("__main__", b"second")] == [b"first", b"second"]
    assert not folder.exists()
    assert [build(sources.__name__, b"first"), build(sources.__name__, b"second")] == [b"first", b"first"]
