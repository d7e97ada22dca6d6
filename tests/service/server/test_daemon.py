"""The daemon as a process: load, kills, signals, faults of the device, and what it refuses at its start."""

import contextlib
import itertools
import json
import random
import socket
import sqlite3
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from prover import InputError, Prover, extras
from prover.cli import main
from prover.service import Client, ServerError
from prover.service.server.store import SCHEMA_VERSION
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import (
    FULL,
    MIMC,
    MIXED,
    MULTIPLIER,
    SECRET,
    begin_post,
    has_ended,
    numbers_proved,
    product_witness,
    require_programs,
    verifies,
)

JOBS, CLIENTS, KILLS = (500, 16, 20) if FULL else (48, 16, 2)


def test_many_clients_over_three_keys_leave_no_witness_in_memory(daemon, tmp_path):
    def prove(number):
        with Client(daemon.address) as client:
            if number % 2:
                return numbers_proved([client.prove("multiplier", product_witness(tmp_path, number))]) == [number]
            return verifies(MIMC, client.prove(*large[number % 4 // 2]))

    large = ("mimc", MIMC.witness), ("bare", MIMC.assignment)
    for key, witness in (("multiplier", MULTIPLIER.witness), *large):
        daemon.client.load(key)
        daemon.client.prove(key, witness)
    processes = [psutil.Process(pid) for pid in (daemon.popen.pid, daemon.device()["pid"])]
    descriptors = [process.num_fds() for process in processes]
    with daemon.faults.census(processes) as large_blocks, ThreadPoolExecutor(CLIENTS) as pool:
        assert list(pool.map(prove, range(1, JOBS + 1))) == [True] * JOBS
    assert max(large_blocks) < JOBS // 8, "half of the witnesses are large, and a table that has grown is too"
    assert all(process.num_fds() <= before + 2 for process, before in zip(processes, descriptors, strict=True))
    assert daemon.spooled() == []
    assert daemon.client.status()["queue"]["partitions"] == 0


def test_kills_lose_no_accepted_job(start_daemon, tmp_path, record_property):
    moments, numbers = random.Random(6), itertools.count(1)
    accepted, finished, unfinished = {}, {}, []

    def keep_submitting(daemon, has_accepted):
        with contextlib.suppress(ServerError), Client(daemon.address, patience=0) as client:
            for turn in itertools.count():
                own = [next(numbers) for _ in range(1 + turn % 3)]
                job = client.submit("multiplier", [product_witness(tmp_path, number) for number in own])
                accepted[job] = own
                has_accepted.set()
                if turn % 4 == 3:
                    finished[job] = client.wait(job)

    for kill in range(1, KILLS + 1):
        daemon, has_accepted = start_daemon(), threading.Event()
        prover = daemon.device()["pid"]
        unfinished.append(int(daemon.expect(r"with (\d+) jobs to resume", PATIENCE)))
        with ThreadPoolExecutor(2) as pool, contextlib.ExitStack() as stack:
            clients = [pool.submit(keep_submitting, daemon, has_accepted) for _ in range(2)]
            has_accepted.wait(PATIENCE)
            time.sleep(moments.uniform(0, 1.2))
            if kill == KILLS:  # the seeded kills may all fall between two jobs
                stack.enter_context(daemon.faults.on("hold"))
                last = next(numbers)
                accepted[daemon.client.submit("multiplier", product_witness(tmp_path, last))] = [last]
            daemon.close()
        assert [client.result() for client in clients] == [None, None]
        assert eventually(lambda: has_ended(prover))  # noqa: B023
    daemon = start_daemon()
    unfinished.append(int(daemon.expect(r"with (\d+) jobs to resume", PATIENCE)))
    proofs = {job: daemon.client.wait(job, PATIENCE) for job in accepted}
    assert {job: numbers_proved(own) for job, own in proofs.items()} == accepted
    assert {job: proofs[job] for job in finished} == finished, "a finished proof is kept, not made again"
    assert unfinished[-1] > 0
    assert eventually(lambda: daemon.spooled() == [])
    record_property("accepted, seen finished, resumed at each start", (len(accepted), len(finished), unfinished))


def assert_critical_overtakes(daemon, key, witness):
    with Prover(MIXED.key, device="cpu") as prover:
        count = prover.window + 4  # those in flight, more on more cores, are never overtaken
    daemon.client.load("mixed")
    with daemon.faults.on("hold"):
        batch = daemon.client.submit("mixed", [MIXED.witness] * count)
        assert daemon.has_begun(batch)
        low, critical = (daemon.client.submit(key, witness, priority=priority) for priority in ("low", "critical"))
    assert [len(daemon.client.wait(job)) for job in (batch, critical, low)] == [count, 1, 1]
    order = [path.stem for path in daemon.faults.opened() if path.stem in (batch, critical, low)]
    assert [job for job, _ in itertools.groupby(order)] == [batch, critical, batch, low]
    assert daemon.client.job(critical)["timings"]["finished"] < daemon.client.job(batch)["timings"]["finished"]


def test_a_critical_job_overtakes_a_waiting_batch(daemon):
    assert_critical_overtakes(daemon, "mixed", MIXED.witness)


def test_jobs_outlive_too_small_a_budget_and_overtake_where_only_one_key_fits(start_daemon):
    with contextlib.closing(start_daemon("--gpu-memory", "16")) as cramped:
        job = cramped.client.submit("mixed", MIXED.witness)
        assert cramped.expect(r"jobs for mixed wait, because (this key needs at least)", PATIENCE)
    with Prover(MIXED.key, device="cpu") as prover:
        daemon = start_daemon("--gpu-memory", prover.memory_plan.device_bytes)
    assert verifies(MIXED, *daemon.client.wait(job, PATIENCE))
    assert_critical_overtakes(daemon, "bare", MIMC.assignment)
    assert daemon.places() == {"bare": "device", "mixed": "pinned"}
    memory = daemon.device()["memory"]
    assert 0 < memory["device_used"] <= memory["device_limit"] == prover.memory_plan.device_bytes


def test_sigterm_drains_despite_an_endless_upload_and_a_second_one_loses_nothing(start_daemon, tmp_path):
    witnesses = [product_witness(tmp_path, number) for number in (1, 2)]
    daemon = start_daemon()
    with daemon.faults.on("hold"):
        jobs = [daemon.client.submit("multiplier", witness) for witness in witnesses]
        daemon.popen.terminate()
        assert daemon.expect(r"finishing (2 accepted jobs and 0 uploads)", PATIENCE)
        assert daemon.client.status()["draining"]
        with pytest.raises(ServerError, match="is stopping") as refusal:
            daemon.client.submit("multiplier", witnesses[0])
        assert refusal.value.status == 503
        daemon.popen.terminate()
        assert daemon.popen.wait(PATIENCE) == 0
        assert "Traceback" not in daemon.output
        limits = {"server.daemon._LAST_UPLOAD_SECONDS": 0.1, "server.receiver._SLOWEST_SECONDS": 10 * PATIENCE}
        daemon = start_daemon(limits=limits)
        prover = daemon.device()["pid"]
        endless = begin_post(daemon, f"key=bare&sizes={','.join(['120000'] * 40)}", 4_800_000)
        endless.send(bytes(4_700_000))
        assert eventually(lambda: len(daemon.spooled()) > 2)
        for process in (daemon.popen, psutil.Process(prover)):  # as systemd does
            process.terminate()
        assert eventually(lambda: daemon.client.status()["draining"])
    assert daemon.popen.wait(PATIENCE) == 0
    endless.close()
    assert "finishing 2 accepted jobs and 1 uploads" in daemon.output and "Traceback" not in daemon.output
    assert has_ended(prover) and daemon.spooled() == []
    with contextlib.closing(sqlite3.connect(daemon.state / "jobs.sqlite")) as database:
        rows = database.execute("SELECT id, state, public FROM jobs JOIN proofs ON job = id ORDER BY number")
        stored = [(job, state, json.loads(public)) for job, state, public in rows]
    assert stored == [(job, "done", [str(number * SECRET)]) for number, job in enumerate(jobs, 1)]


def test_jobs_wait_while_their_key_is_missing(daemon, keys):
    try:
        with daemon.faults.on("hold"):
            first, second = daemon.client.submit("mimc", MIMC.witness), daemon.client.submit("mixed", MIXED.witness)
            (keys / "mixed.zkey").rename(keys / "away")
        daemon.client.wait(first)
        assert daemon.expect(r"jobs for mixed wait, because (there is no key)", PATIENCE)
        assert any("there is no key" in (key["obstacle"] or "") for key in daemon.client.status()["keys"])
    finally:
        (keys / "away").rename(keys / "mixed.zkey")
    assert verifies(MIXED, *daemon.client.wait(second, PATIENCE))


def test_advice_names_what_a_daemon_has(daemon, tmp_path):
    (tmp_path / "input.json").write_text('{"a": 1}')
    with pytest.raises(InputError, match=r"wtns calculate .*with mixed\.wasm beside the key, an input\.json"):
        daemon.client.prove("mixed", tmp_path / "input.json")
    with pytest.raises(InputError, match=r"add bare\.r1cs beside the key"):
        daemon.client.prove("bare", MIMC.witness)


def test_a_token_tls_and_forgetting(start_daemon, tmp_path, monkeypatch):
    require_programs("openssl")
    (token := tmp_path / "token").write_text("sesame\n")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    flags = "--token-file", token, "--tls-cert", certificate, "--tls-key", key, "--keep-finished", 3600
    daemon = start_daemon(*flags, limits={"server.results._FORGET_SECONDS": 0.05})
    with Client(daemon.address, token="sesame") as client, pytest.raises(ServerError, match="CERTIFICATE_VERIFY"):
        client.status()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    for wrong in (None, "sesam"):
        with Client(daemon.address, token=wrong) as client, pytest.raises(ServerError, match="token is missing"):
            client.submit("multiplier", MULTIPLIER.witness)
    with httpx.Client(base_url=daemon.address, verify=ssl.create_default_context(), trust_env=False) as stranger:
        for path, methods in stranger.get("/openapi.json").json()["paths"].items():
            assert {stranger.request(method, path).status_code for method in methods} == {401}
    monkeypatch.setenv("GROTH16_TOKEN", "sesame")
    with Client(daemon.address) as client:
        job, kept = (client.submit("multiplier", MULTIPLIER.witness) for _ in range(2))
        assert verifies(MULTIPLIER, *client.wait(job)) and client.wait(kept)
        with contextlib.closing(sqlite3.connect(daemon.state / "jobs.sqlite")) as database, database:
            database.execute("UPDATE jobs SET finished = finished - 3600 WHERE id = ?", (job,))
        assert eventually(lambda: [each["id"] for each in client.jobs()] == [kept])
        with pytest.raises(ServerError, match="no such job"):
            client.job(job)
    assert "sesame" not in daemon.output


@pytest.fixture
def refusal(keys, tmp_path, capfd, monkeypatch):
    monkeypatch.delenv("GROTH16_TOKEN", raising=False)

    def run(*flags):
        assert main(["serve", "--keys", str(keys), "--state", str(tmp_path), "--port", "0", *map(str, flags)]) == 2
        (line,) = capfd.readouterr().err.splitlines()
        return line

    return run


def test_what_is_refused_at_the_start(refusal, daemon, tmp_path, monkeypatch):
    # With no keys either, so that nothing could listen even if this check failed.
    assert "needs a token" in refusal("--host", "0.0.0.0", "--keys", tmp_path / "absent")
    (tmp_path / "token").write_text("sesame")
    beyond = "--host", "0.0.0.0", "--keys", tmp_path / "absent", "--token-file", tmp_path / "token"
    assert "would see the token and the witnesses" in refusal(*beyond)
    assert "is not a directory" in refusal(*beyond, "--expose-token-and-witnesses")
    assert "run code as you" in refusal("--cluster", "tcp://127.0.0.1:0", "--keys", tmp_path / "absent")
    assert "is not a directory" in refusal("--keys", tmp_path / "absent")
    (tmp_path / "empty").touch()
    assert "does not hold a token" in refusal("--token-file", tmp_path / "empty")
    assert "not a PEM certificate" in refusal("--tls-cert", tmp_path / "empty")
    assert daemon.address
    assert "another daemon is using it" in refusal("--state", daemon.state)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal("--port", taken.getsockname()[1])
    with contextlib.closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    assert f"schema version {SCHEMA_VERSION + 1}" in refusal()
    (tmp_path / "jobs.sqlite").write_bytes(b"not a database" * 100)
    assert "cannot hold the jobs" in refusal()
    monkeypatch.setitem(extras.EXTRAS, "serve", ("an_absent_module",))
    assert "pip install '.[serve]'" in refusal()


def test_a_users_own_witnesses_folder_is_left_alone(refusal, tmp_path):
    (own := tmp_path / "witnesses" / "alice.wtns").parent.mkdir(0o755)
    own.write_text("hers")
    assert "no daemon put there" in refusal()
    assert (own.read_text(), own.parent.stat().st_mode & 0o50) == ("hers", 0o50)
