"""Standard input, broken streams and signals: exit code 1 means "false", and nothing else."""

import io
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import command
from tests.cases import CASE, ROOT, data_file

SMALL = CASE["multiplier"]
VERIFY = "verify", SMALL.vk, SMALL.public, SMALL.proof_fixed

groth16 = command.groth16


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def in_shell(arguments, redirection="", **options):
    line = f"{shlex.join(map(str, [sys.executable, '-m', 'prover', *arguments]))} {redirection}"
    return subprocess.run(line, shell=True, cwd=ROOT, stderr=subprocess.PIPE, text=True, timeout=120, **options)


@pytest.mark.parametrize("position", [1, 2, 3])
def test_a_dash_is_standard_input(groth16, pipe_in, position):
    line = [*VERIFY[:position], "-", *VERIFY[position + 1 :]]
    Path("-").write_bytes(VERIFY[position].read_bytes())
    pipe_in(VERIFY[position].read_bytes())
    assert groth16(*line) == (0, "the proof is valid\n", "")
    for garbage in b"", b"garbage", b"{", bytes(range(256)):
        pipe_in(garbage)
        assert groth16(*line).error(2).startswith("error: standard input: ")
    line[position] = "./-"
    assert groth16(*line).code == 0


def test_proving_from_standard_input_to_standard_output(groth16, pipe_in):
    pipe_in(data_file("snarkjs/multiplier/witness.json").read_bytes())
    assert groth16("prove", SMALL.key, "-", "proof", "-")[:2] == (0, SMALL.public.read_text())
    pipe_in(SMALL.witness.read_bytes())
    assert groth16("batch", SMALL.key, "-", "--out", "out").code == 0
    assert sorted(os.listdir("out")) == ["stdin.proof.json", "stdin.public.json"]
    pipe_in(SMALL.r1cs.read_bytes())
    assert groth16("info", "-").stdout.startswith("standard input: a constraint system")


def test_only_keys_circuits_and_witnesses_may_be_long(groth16, pipe_in, monkeypatch):
    monkeypatch.setattr("prover.formats.json_values.MAX_JSON_BYTES", 2000)
    monkeypatch.setattr("prover.cli.streams._PIECE_BYTES", 500)
    pipe_in(b"y\n" * 10_000)
    assert "check what is piped in" in groth16("info", "-").error(2) and sys.stdin.buffer.tell() < 3000
    pipe_in(SMALL.key.read_bytes())
    assert groth16("verify", "-", SMALL.public, SMALL.proof_fixed).code == 0


def test_a_valid_proof_with_nobody_reading():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb"):
        for arguments in VERIFY, ["--help"]:
            ended = in_shell(arguments, stdout=writing)
            assert (ended.returncode, ended.stderr) == (141, "")


@pytest.mark.parametrize(
    ("arguments", "redirection", "code"),
    [
        (VERIFY, ">/dev/full", 2),
        (VERIFY, ">&- 2>&-", 0),
        (("verify", SMALL.vk, SMALL.public, "absent"), "2>/dev/full", 2),
        (("verify", SMALL.vk, SMALL.public, CASE["mixed"].proof_fixed), "2>/dev/full", 1),
        (("verify", SMALL.vk, SMALL.public, "-"), "<&-", 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_streams_leave_the_exit_code_true(arguments, redirection, code):
    assert in_shell(arguments, redirection).returncode == code


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_proof_is_made_though_nothing_can_be_said(tmp_path, device, redirection):
    arguments = "prove", SMALL.key, SMALL.witness, tmp_path / "proof", tmp_path / "public", "--device", device.name
    assert in_shell(arguments, redirection).returncode == 0
    assert (tmp_path / "public").read_text() == SMALL.public.read_text()


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (KeyError("planted"), 70, "Traceback"),
        (RuntimeError("can't start new thread"), 2, "not enough memory"),
        (MemoryError(), 2, "not enough memory"),
        (SystemExit(1), 2, ""),
    ],
    ids=repr,
)
def test_no_failure_passes_for_a_false_proof(groth16, monkeypatch, error, code, words):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("prover.formats.proofs.read_proofs", fail)
    outcome = groth16(*VERIFY)
    assert outcome.code == code and words in outcome.stderr


def test_a_library_that_finds_no_room_is_not_called_missing(groth16, monkeypatch):
    def fail(*_, **__):
        try:
            raise OSError("libllvmlite.so: failed to map segment from shared object")
        except OSError:
            raise OSError("Could not find/load shared object file") from None

    monkeypatch.setattr("prover.formats.proofs.read_proofs", fail)
    assert "not enough memory (libllvmlite.so: failed to map" in groth16(*VERIFY).error(2)


def test_windows_is_refused_in_one_line(groth16, monkeypatch):
    groth16("proof")  # Imports what complaining needs, for the real platform.
    monkeypatch.setattr(sys, "platform", "win32")
    assert "WSL 2" in groth16(*VERIFY).error(2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_a_pipe_has_no_reader_leaves_every_file_as_it_was(groth16, number, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "proof").write_bytes(b"old")
    with command.signalled_once(lambda: any(path.stat().st_size for path in tmp_path.glob("*.partial")), number):
        assert groth16("prove", SMALL.key, SMALL.witness, "proof", "pipe").code == 128 + number
    assert sorted(os.listdir(tmp_path)) == ["pipe", "proof"]
    assert (tmp_path / "proof").read_bytes() == b"old"


def test_an_output_that_nobody_reads_ends_the_command_quietly(groth16):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb"):
        assert groth16("export-vk", SMALL.vk, f"/dev/fd/{writing}") == (141, "", "")
