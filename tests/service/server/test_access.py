"""Who gets in without a token."""

import contextlib
import http.client
import os
import socket

import pytest

from prover import InputError
from prover.service import Client
from prover.service.server import peers

NOBODY = 65534


@contextlib.contextmanager
def socket_of(uid, family=socket.AF_INET):
    own = os.geteuid()
    os.seteuid(uid)
    try:
        made = socket.socket(family)
    finally:
        os.seteuid(own)
    with made:
        yield made


@pytest.mark.parametrize("has_netlink", [True, False])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connections_user_is_known_only_while_it_is_open(host, has_netlink, monkeypatch):
    if not has_netlink:
        monkeypatch.setattr(peers, "_NETLINK_SOCK_DIAG", 255)
    family, uid = socket.AF_INET6 if ":" in host else socket.AF_INET, os.geteuid() or NOBODY
    with socket.create_server((host, 0), family=family) as listener, socket_of(uid, family) as client:
        client.connect(own := listener.getsockname()[:2])
        peer = client.getsockname()[:2]
        assert peers.user_at(peer, own) == uid
        assert peers.user_at(own, (host, 1)) is None, "a listener is no peer"
        client.close()
        assert peers.user_at(peer, own) is None


def test_another_user_is_refused_even_if_it_names_the_owners_connection(daemon):
    address = "127.0.0.1", int(daemon.address.rpartition(":")[2])
    if os.geteuid():  # only root can open another user's socket, so the daemon is told that it is another user
        stranger, other_owner = socket_of(os.geteuid()), daemon.faults.on("another user")
    else:
        stranger, other_owner = socket_of(NOBODY), contextlib.nullcontext()
    connection = http.client.HTTPConnection(*address)
    with socket.create_connection(address) as owners, stranger as connection.sock, other_owner:
        connection.sock.connect(address)
        for route in ("GET /v1/jobs", "GET /metrics", "POST /v1/jobs?key=mixed", "DELETE /v1/jobs/1", "GET /absent"):
            connection.request(*route.split(), headers={"X-Forwarded-For": "{}:{}".format(*owners.getsockname())})
            answer = connection.getresponse()
            assert (answer.status, b"own user" in answer.read()) == (403, True)


def test_pages_of_other_sites_are_refused(daemon):
    for headers in ({"Host": "site.invalid"}, {"Origin": "http://site.invalid"}):
        assert daemon.http.get("/v1/status", headers=headers).status_code == 403
    assert daemon.http.get("/v1/status", headers={"Origin": daemon.address}).status_code == 200


def test_a_client_sends_nothing_in_the_clear_beyond_loopback():
    """A client connects only for its first request."""
    with pytest.raises(InputError, match="would see the token and the witnesses"):
        Client("http://prover.invalid:8016", token="sesame")
    Client("http://prover.invalid:8016", expose_token_and_witnesses=True).close()
    Client("https://prover.invalid:8016").close()
    Client("http://[::1]:8016").close()
