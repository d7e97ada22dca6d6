"""The client, and `groth16 prove --server`."""

import socket
import threading

import pytest

from field.workers import map_in_threads
from prover import InputError, Timeline
from prover.cli import main
from prover.service import Client, ServerError, client
from tests.service.support import MIMC, MIXED, frozen, product_witness, verifies


def test_the_client_refuses_what_it_cannot_send(daemon):
    for call, message in (
        (lambda: daemon.client.prove("mixed", [MIXED.witness] * 2), "path of a file, not list"),
        (lambda: daemon.client.submit("mixed", MIXED.witness.read_bytes()), "path of a file, not bytes"),
        (lambda: daemon.client.submit("mixed", [MIXED.witness] * 9000), "at most 4,000 partitions"),
        (lambda: daemon.client.submit("mixed", MIXED.witness, idempotency_key="é"), "ASCII"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_proof_that_outlasts_its_upload_is_still_waited_for(daemon, monkeypatch):
    monkeypatch.setattr(client, "_POLL_SECONDS", 0)
    assert verifies(MIXED, daemon.client.prove("mixed", MIXED.witness))


def test_many_threads_keep_their_connections(daemon, monkeypatch):
    opened, connect, together = [], socket.create_connection, threading.Barrier(32)

    def connect_together(*given, **options):
        together.wait(10)
        opened.append(given)
        return connect(*given, **options)

    monkeypatch.setattr(socket, "create_connection", connect_together)
    with Client(daemon.client.url) as shared:
        for _ in range(2):
            map_in_threads(lambda _: list(shared.jobs(key="none")), range(32), 32)
    assert len(opened) == 32


def test_prove_with_a_server(daemon, tmp_path, capfd):
    def prove(key, witness, *flags):
        return main(["prove", "--server", daemon.address, key, str(witness), proof, public, *map(str, flags)])

    proof, public = str(tmp_path / "proof.json"), str(tmp_path / "public.json")
    assert prove("multiplier", product_witness(tmp_path, 3, error=1)) == 1
    assert prove("absent", MIXED.witness) == prove("mixed", MIXED.witness, "--device", "cpu") == 2
    (tmp_path / "circuit.wasm").write_bytes(b"\0asm" + bytes(10**6))
    assert prove("mixed", tmp_path / "circuit.wasm") == 2
    lines = capfd.readouterr().err.splitlines()
    assert [line[:7] for line in lines] == ["error: "] * 4
    assert "3-false.wtns does not satisfy" in lines[0] and "groth16 witness" in lines[3]
    assert not (tmp_path / "proof.json").exists()
    assert prove("mixed", MIXED.witness, "--priority", "high", "--timeline", tmp_path / "trace.json") == 0
    assert main(["verify", str(MIXED.vk), public, proof]) == 0
    assert Timeline.load(tmp_path / "trace.json").spans


def test_a_client_says_when_no_daemon_is_there():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        with (
            Client(f"http://127.0.0.1:{taken.getsockname()[1]}") as lonely,
            pytest.raises(ServerError, match="not answer"),
        ):
            lonely.status()
    with pytest.raises(InputError, match="is not a daemon's URL"):
        Client("prover:8016")


def test_a_wait_keeps_its_timeout_when_the_daemon_is_frozen(daemon, monkeypatch):
    daemon.client.wait(job := daemon.client.submit("mixed", MIXED.witness))
    with frozen(daemon), Client(daemon.address) as patient:
        with pytest.raises(TimeoutError, match="does not answer"):
            patient.wait(job, timeout=0.01)
        with monkeypatch.context() as patch, pytest.raises(ServerError, match="does not answer"):
            patch.setattr(client, "_ANSWER_SECONDS", 0.05)
            daemon.client.load("mixed")


def test_a_large_body_is_not_sent_to_be_refused(daemon, monkeypatch):
    blocks, uploads = client.Source.blocks, []
    monkeypatch.setattr(client, "_ASK_FIRST_BYTES", 1000)
    monkeypatch.setattr(client.Source, "blocks", lambda source, size: uploads.append(source) or blocks(source, size))
    with pytest.raises(ServerError, match="no key named 'typo'"):
        daemon.client.submit("typo", MIMC.assignment)
    with daemon.faults.on("hold"):
        filling = daemon.client.submit("bare", [MIMC.assignment] * 40)
        with pytest.raises(ServerError, match="queue is full"):
            daemon.client.submit("bare", MIMC.assignment)
        daemon.client.cancel(filling)
    assert len(uploads) == 40
    assert verifies(MIMC, daemon.client.prove("bare", MIMC.assignment))
