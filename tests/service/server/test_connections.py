"""Connections that say nothing, or say it slowly."""

import contextlib
import socket
import time

import pytest

from prover.service import Client
from tests.pipeline.support import PATIENCE
from tests.service.support import GRPC_ON_LOOPBACK, MULTIPLIER, Daemon, frozen, verifies

DESCRIPTORS = 200


@pytest.fixture(scope="module")
def cramped(keys, tmp_path_factory):
    limits = {"descriptors": DESCRIPTORS}
    folder = tmp_path_factory.mktemp("cramped")
    with contextlib.closing(Daemon(keys, folder, *GRPC_ON_LOOPBACK, limits=limits)) as daemon:
        yield daemon


def connect(address):
    return socket.create_connection(("127.0.0.1", address.rpartition(":")[2]), PATIENCE)


def wait_for_the_end(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(4096):
            pass


def test_silent_connections_are_dropped_by_both_servers_and_jobs_go_on(cramped):
    assert cramped.grpc.GetStatus({}).queues
    with contextlib.ExitStack() as stack:
        grpc_ones = [stack.enter_context(connect(cramped.grpc_address)) for _ in range(DESCRIPTORS + 20)]
        with frozen(cramped):  # so that they all come in one turn of its loop
            http_ones = [stack.enter_context(connect(cramped.address)) for _ in range(DESCRIPTORS + 20)]
        with Client(cramped.address) as newcomer:
            assert verifies(MULTIPLIER, newcomer.prove("multiplier", MULTIPLIER.witness))
        assert cramped.grpc.GetStatus({}).queues
        for connection in grpc_ones + http_ones[: DESCRIPTORS // 2]:
            wait_for_the_end(connection)
    assert len(cramped.output.splitlines()) < 10


def test_a_request_that_never_comes_is_not_waited_for(cramped):
    with cramped.limited({"server.connections.FIRST_REQUEST_SECONDS": 0.1}), connect(cramped.address) as connection:
        with contextlib.suppress(BrokenPipeError):
            connection.sendall(b"GET /v1/status HTTP/1.1\r\nHo")
        wait_for_the_end(connection)


def test_a_long_head_may_come_in_pieces(cramped):
    head = f"POST /v1/jobs?key=typo&sizes={'%2C'.join(['33554432'] * 4000)} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with connect(cramped.address) as connection:
        for start in range(0, len(head), 14480):
            connection.sendall(head[start : start + 14480].encode())
            time.sleep(0.05)
        assert connection.recv(12) == b"HTTP/1.1 404"
