"""A state folder that is old, damaged, full or partly removed."""

import contextlib
import shutil
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest

from prover import InputError, filecoin
from prover.service import ServerError
from prover.service.errors import StorageError
from prover.service.server.spool import Spool
from prover.service.server.store import SCHEMA_VERSION, Store
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import MULTIPLIER, numbers_proved, product_witness, short_of_disk, verifies

DONE, FAILED, WAITING = (digit * 32 for digit in "123")
PAGE_BYTES = 4096


@pytest.fixture
def old_state(tmp_path):
    """As version 1 left it: a job that is done, one that failed, and one with the second of two partitions left."""
    (state := tmp_path / "state").mkdir()
    (state / "witnesses").mkdir()
    with contextlib.closing(sqlite3.connect(state / "jobs.sqlite")) as database:
        database.executescript(Path(__file__).with_name("store_version_1.sql").read_text())
    product_witness(tmp_path, 9).rename(state / "witnesses" / f"{WAITING}.1")
    return state


def test_a_store_of_version_1_is_migrated_and_damage_under_a_daemon_ends_it(old_state, start_daemon):
    daemon = start_daemon()
    kept, made = daemon.client.wait(WAITING, PATIENCE)
    assert [kept] == daemon.client.wait(DONE) and verifies(MULTIPLIER, kept) and numbers_proved([made]) == [9]
    with pytest.raises(InputError, match="is truncated"):
        daemon.client.wait(FAILED)
    assert daemon.client.submit("multiplier", MULTIPLIER.witness, idempotency_key="sector 1") == DONE
    assert [job["id"] for job in daemon.client.jobs()] == [WAITING, FAILED, DONE]

    with daemon.faults.on("hold"), contextlib.closing(sqlite3.connect(old_state / "jobs.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        job = daemon.client.submit("multiplier", MULTIPLIER.witness)
        database.execute("DROP TABLE proofs")
    assert daemon.popen.wait(PATIENCE) == 2
    assert "cannot hold the jobs" in daemon.output.splitlines()[-1] and "Traceback" not in daemon.output
    assert [path.stem for path in daemon.spooled()] == [job]


def test_a_store_of_version_2_is_migrated_and_only_the_daemons_own_leftovers_are_deleted(keys, tmp_path, start_daemon):
    statement, (vanilla,) = filecoin.fabricate(filecoin.Shape("window", 2048), sectors=1)
    (state := tmp_path / "state" / "witnesses").mkdir(parents=True)
    (state / f"{WAITING}.0").write_bytes(vanilla)
    with contextlib.closing(sqlite3.connect(state.with_name("jobs.sqlite"))) as database:
        database.executescript(Path(__file__).with_name("store_version_2.sql").read_text())
    for name in ("alice.wtns", f"{'0' * 32}.0"):
        (state / name).touch()
    daemon = start_daemon()
    client = daemon.client
    assert filecoin.verify(statement, client.wait(WAITING, PATIENCE)[0].to_bytes(), keys)
    assert [path.name for path in daemon.spooled()] == ["alice.wtns"] and "deleting 1 files" in daemon.output
    assert verifies(MULTIPLIER, *client.wait(DONE))
    _, failed, done = client.jobs()
    assert (failed["kind"], failed["miner"], failed["cause"]) == ("window", 1000, "input")
    assert done["timings"]["running_seconds"] == done["timings"]["finished"] - done["timings"]["started"]


def test_any_zeroed_page_is_refused_at_the_start(old_state):
    sound = (path := old_state / "jobs.sqlite").read_bytes()
    assert len(sound) > 5 * PAGE_BYTES
    for start in range(0, len(sound), PAGE_BYTES):
        path.write_bytes(sound[:start] + bytes(PAGE_BYTES) + sound[start + PAGE_BYTES :])
        with pytest.raises(InputError, match="cannot hold the jobs"):
            Store(path)


def test_another_programs_database_is_left_as_it_is(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "jobs.sqlite")) as database:
        database.executescript("CREATE TABLE jobs (title); PRAGMA user_version = 1")
    before = path.read_bytes()
    with pytest.raises(InputError, match="cannot hold the jobs"):
        Store(path)
    assert path.read_bytes() == before


def test_waiting_witnesses_are_kept_when_the_store_is_empty(old_state):
    (old_state / "jobs.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="is missing or empty, but witnesses are waiting"):
        Spool(old_state)
    assert (old_state / "witnesses" / f"{WAITING}.1").exists()


def test_a_full_disk_at_the_start_is_not_called_damage(old_state, monkeypatch):
    def fail(*_):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_IOERR_SHMSIZE
        raise error

    monkeypatch.setattr(Store, "_prepare", fail)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(StorageError, match=r"is full .*; free some space"):
        Store(old_state / "jobs.sqlite")


def test_a_full_disk_shows_in_the_status_and_loses_nothing(daemon, tmp_path):
    with contextlib.ExitStack() as full:
        with daemon.faults.on("hold"):
            job, other = (daemon.client.submit("multiplier", product_witness(tmp_path, number)) for number in (1, 2))
            full.enter_context(short_of_disk(daemon, 1))
            with pytest.raises(ServerError, match="cannot be stored yet"):
                daemon.client.cancel(other)
        assert "results wait in memory, because the disk of --state" in daemon.client.status()["problems"][-1]
    assert numbers_proved(daemon.client.wait(job, PATIENCE)) == [1]
    assert daemon.client.job(other, PATIENCE)["state"] == "cancelled"
    assert eventually(lambda: daemon.client.status()["problems"] == [])


def test_a_removed_folder_of_witnesses_is_made_again_and_the_lock_holds(daemon):
    assert daemon.address
    (daemon.state / "witnesses").rmdir()
    assert verifies(MULTIPLIER, daemon.client.prove("multiplier", MULTIPLIER.witness))
    with pytest.raises(InputError, match="another daemon is using it"):
        Spool(daemon.state)


@pytest.mark.parametrize("name", ["jobs.sqlite", "lock"])
def test_a_removed_store_or_lock_is_noticed(tmp_path, name):
    with contextlib.closing(Spool(tmp_path)) as spool:
        spool.require_intact()
        (tmp_path / name).unlink()
        with pytest.raises(InputError, match="was removed or replaced"):
            spool.require_intact()
