"""Whatever stops jobs is named."""

import contextlib
import shutil

import pytest

from prover import filecoin
from prover.errors import InputError
from prover.filecoin import Shape
from prover.filecoin.keys import key_path
from prover.service.server.keys import KeyFolder
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import MIMC, MIXED, verifies

WINDOW = Shape("window", 2048)


@contextlib.contextmanager
def key_file(path, content):
    path.write_bytes(content)
    try:
        yield path
    finally:
        path.unlink()


def test_a_disk_without_room_is_named_before_any_job_comes(daemon):
    with daemon.faults.on("no room"):
        assert daemon.names_problem("new jobs are refused, because the disk of --state is full")
    assert daemon.problems() == []


def test_a_key_that_is_cut_short_is_named(daemon, keys):
    with key_file(keys / "short.zkey", MIXED.key.read_bytes()[:1000]):
        assert daemon.names_problem("the key short cannot be used, because short.zkey: is truncated")
    assert daemon.problems() == []


def test_a_folder_without_keys_is_named(tmp_path):
    assert KeyFolder(tmp_path).survey().problems == ["--keys holds no .zkey or .params; add one"]


def test_a_job_whose_key_has_bad_points_is_named_and_only_waits(daemon, keys):
    sound = MIMC.key.read_bytes()
    at = len(sound) // 2
    with key_file(keys / "rotten.params", sound[:at] + b"\1" * 40 + sound[at + 40 :]) as path:
        job = daemon.client.submit("rotten", MIMC.assignment)
        assert daemon.names_problem("jobs for rotten wait, because")
        waiting = daemon.client.job(job)
        assert (waiting["state"], waiting["timings"]["started"]) == ("queued", None)
        path.write_bytes(sound)
        assert verifies(MIMC, *daemon.client.wait(job, PATIENCE))
    timings = daemon.client.job(job)["timings"]
    assert timings["queued_seconds"] >= waiting["timings"]["queued_seconds"] > 0
    assert timings["running_seconds"] == pytest.approx(timings["finished"] - timings["started"])
    assert daemon.problems() == []


def test_a_development_key_works_with_a_warning(daemon):
    daemon.client.prove_filecoin(*filecoin.fabricate(WINDOW, sectors=1))
    status, text = daemon.client.status(), "WindowPoSt key's digest is not mainnet's"
    assert status["problems"] == [] and any(text in warning for warning in status["warnings"])
    assert eventually(lambda: text in daemon.output)


def test_a_development_key_is_refused_in_lotus_folder(keys, tmp_path, monkeypatch):
    monkeypatch.setenv("FIL_PROOFS_PARAMETER_CACHE", str(tmp_path))
    shutil.copy(key_path(WINDOW, keys), tmp_path)
    with pytest.raises(InputError, match="is in Lotus's folder"):
        KeyFolder(tmp_path).find("wpost-2k")
    (problem,) = KeyFolder(tmp_path).survey().problems
    assert problem.startswith("the key wpost-2k cannot be used") and "not mainnet's" in problem


def test_a_damaged_derived_key_is_named_and_stops_no_job(daemon, keys):
    def is_named():
        return any("mimc.params.derived" in warning for warning in daemon.client.status()["warnings"])

    with key_file(keys / "mimc.params.derived", b"damaged"):
        assert verifies(MIMC, daemon.client.prove("mimc", MIMC.witness))
        assert is_named() and daemon.output.count("mimc.params.derived") == 1 and daemon.problems() == []
    daemon.client.load("mimc")
    assert not is_named()
