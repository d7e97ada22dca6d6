"""Who gets in, and what a bad message gets."""

import asyncio
import collections
import contextlib
import grp
import os
import random
import socket
import stat
from pathlib import Path
from unittest import mock

import grpc
import psutil
import pytest
from grpc import StatusCode

from prover import InputError
from prover.service.server.cuzk.address import free_address
from prover.service.server.cuzk.schema import MOST_MESSAGE_BYTES, SERVICE, caller, messages_of
from prover.service.server.cuzk.server import serve_grpc
from tests.pipeline.support import PATIENCE
from tests.service.server.cuzk.support import FAILED, POREP, SHAPES, SNAP, WINDOW, WINNING, is_proved, request_for
from tests.service.support import FULL, MULTIPLIER, frozen, short_of_disk


def send_bytes(daemon, call, message):
    return daemon.grpc.channel.unary_unary(f"/{SERVICE.full_name}/{call}")(message, timeout=PATIENCE)


def refusal_of(call, *arguments):
    with pytest.raises(grpc.RpcError) as refusal:
        call(*arguments)
    return refusal.value.code(), refusal.value.details()


def test_the_socket_file_is_private_and_is_not_taken_from_a_living_daemon(curio):
    assert stat.S_IMODE(Path(curio.grpc_address.removeprefix("unix://")).stat().st_mode) == 0o600
    with pytest.raises(InputError, match="another daemon listens there"):
        free_address(curio.grpc_address)


def test_a_group_can_be_let_in(tmp_path):
    async def mode():
        async with serve_grpc(address, mock.Mock()):
            return stat.S_IMODE(address.path.stat().st_mode)

    address = free_address(f"unix:{tmp_path}/s", grp.getgrgid(os.getgid()).gr_name)
    assert asyncio.run(mode()) == 0o660


def test_addresses_that_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for text, group, reason in (
            ("localhost:0", None, "could send and cancel jobs.*--grpc-expose-unauthenticated"),
            ("127.0.0.1:0", None, "any user of this machine"),
            ("[::1]:0", None, "any user of this machine"),
            ("9820", None, "write unix:PATH or HOST:PORT"),
            ("unix:", None, "write unix:PATH or HOST:PORT"),
            ("localhost:65536", None, "is no address"),
            ("localhost:0", "root", "is for a socket file"),
            (f"unix:{tmp_path}/{'x' * 108}", None, "at most 107 bytes"),
            (f"unix:{tmp_path}/s", "no such group", "is no group"),
            (f"unix:{tmp_path}/file", None, "is no socket"),
            (f"unix:{tmp_path}/absent/s", None, "is missing"),
            (f"127.0.0.1:{taken.getsockname()[1]}", None, "already in use.*another --grpc"),
        ):
            with pytest.raises(InputError, match=reason):
                free_address(text, group, may_expose="in use" in reason)
    assert free_address("127.0.0.1:0", may_expose=True).text == "127.0.0.1:0"


@pytest.mark.parametrize(
    ("shape", "change", "reason"),
    [
        (WINDOW, {"proof_kind": 0}, "no kind of proof"),
        (WINDOW, {"priority": 9}, "priority 9"),
        (WINDOW, {"request_id": "x" * 256}, "request_id"),
        (WINDOW, {"sector_size": 4096}, "not a sector size"),
        (WINDOW, {"registered_proof": 3}, "no registered WindowPoSt"),
        (WINDOW, {"randomness": b"short"}, "randomness is not 32 bytes"),
        (WINDOW, {"vanilla_proofs": []}, "missing or empty"),
        (WINDOW, {"vanilla_proofs": [b"x"] * 3}, "at most 2 sectors"),
        (WINNING, {"vanilla_proofs": [b"x"] * 2}, "takes 1 vanilla proof"),
        (SNAP, {"comm_r_new": b""}, "lacks its comm_r_new"),
        (POREP, {"registered_proof": 15}, "non-interactive"),
    ],
)
def test_a_request_that_makes_no_sense_is_an_invalid_argument(curio, shape, change, reason):
    code, details = refusal_of(curio.grpc.Prove, {"submit": request_for(shape) | change})
    assert code == StatusCode.INVALID_ARGUMENT and reason in details


def test_other_jobs_and_keys_are_out_of_reach(curio):
    curio.client.wait(job := curio.client.submit("multiplier", MULTIPLIER.witness))
    for call in (curio.grpc.AwaitProof, curio.grpc.CancelProof):
        assert {refusal_of(call, {"job_id": name})[0] for name in (job, "absent")} == {StatusCode.NOT_FOUND}
    assert refusal_of(curio.grpc.EvictSRS, {"circuit_id": "multiplier"})[0] == StatusCode.NOT_FOUND


def test_messages_reach_256_mib(curio):
    request = request_for(WINDOW) | {"vanilla_proofs": [bytes(MOST_MESSAGE_BYTES - 100)], "randomness": b"short"}
    assert "randomness" in refusal_of(curio.grpc.SubmitProof, request)[1], "it was read"
    too_large = bytes(MOST_MESSAGE_BYTES + 1)
    assert refusal_of(send_bytes, curio, "SubmitProof", too_large)[0] == StatusCode.RESOURCE_EXHAUSTED
    assert refusal_of(send_bytes, curio, "Prove", b"\xff" * 9)[0] == StatusCode.INVALID_ARGUMENT
    assert refusal_of(send_bytes, curio, "Absent", b"")[0] == StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize("reason", ["no key named", "queue is full", "--state is full"])
def test_refused_messages_keep_no_memory(curio, reason):
    def size_after(refusals):
        for _ in range(refusals):
            assert reason in refusal_of(curio.grpc.Prove, {"submit": request})[1]
        return psutil.Process(curio.popen.pid).memory_info().rss

    size = 2**23
    request = request_for(WINDOW) | {"vanilla_proofs": [bytes(size)]}
    with contextlib.ExitStack() as stack:
        if reason == "no key named":
            request |= {"sector_size": 2**35, "registered_proof": 13}
        elif reason == "queue is full":
            stack.enter_context(curio.faults.on("hold"))
            stack.callback(curio.client.cancel, curio.client.submit("multiplier", [MULTIPLIER.witness] * 6))
        else:
            stack.enter_context(short_of_disk(curio, size // 4))
        before = size_after(4)
        assert size_after(24) - before < 8 * size


def test_a_burst_of_calls_waits(curio):
    async def burst():
        async with grpc.aio.insecure_channel(curio.grpc_address) as channel:
            await channel.channel_ready()
            with frozen(curio):
                calls = [caller(channel, "AwaitProof")({"job_id": job}) for _ in range(2500)]
                await asyncio.sleep(0.2)
            return collections.Counter([await call.code() for call in calls])

    job = curio.grpc.Prove({"submit": request_for(WINDOW)}).result.job_id
    assert asyncio.run(burst()) == {StatusCode.OK: 2500}


def mutated(message, choices):
    """Most of a message is its vanilla proofs, so its two ends get most of the changes."""
    size, ends = len(message), min(len(message), 100)
    at = choices.choice([choices.randrange(ends), size - 1 - choices.randrange(ends), choices.randrange(size)])
    length = choices.choice([1, 1, 1, 4, 40])
    replacement = choices.choice([choices.randbytes(length), b"\xff" * length, bytes(length), b""])
    return message[:at] + replacement + (message[at + length :] if choices.random() < 0.9 else b"")


def test_mutated_messages_get_a_clear_error_or_a_right_proof(curio, all_keys):
    choices, outcomes = random.Random(19), collections.Counter()
    request, response = messages_of("Prove")
    for shape in SHAPES * (400 if FULL else 20):
        message = mutated(request(submit=request_for(shape, 0, "mutant")).SerializeToString(), choices)
        try:
            result = response.FromString(send_bytes(curio, "Prove", message)).result
        except grpc.RpcError as refusal:
            assert refusal.code() in (StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND) and refusal.details()
            outcomes["refused"] += 1
            continue
        if result.status == FAILED:
            assert curio.client.job(result.job_id)["cause"] in ("input", "proof") and result.error_message
            outcomes["failed"] += 1
        else:  # the change was to a field that this statement does not depend on
            assert is_proved(result, all_keys, shape)
            outcomes["proved"] += 1
    for call in SERVICE.methods_by_name:
        for _ in range(10):
            try:
                send_bytes(curio, call, mutated(b"\n\x08porep-8m\x10\x01", choices))
            except grpc.RpcError as refusal:
                assert refusal.code() in (StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND)
    assert len(outcomes) == 3, outcomes
    assert [device["restarts"] for device in curio.client.status()["devices"]] == [0, 0]
    assert "Traceback" not in curio.output and curio.spooled() == []
