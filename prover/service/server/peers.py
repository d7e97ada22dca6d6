"""Which user of this machine holds the other end of a TCP connection."""

import socket
import struct
from pathlib import Path

Endpoint = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")
_REPLY = struct.Struct("=4xH14x4s56xII")
"""Of struct nlmsghdr, the type; of struct inet_diag_msg, the ports, the uid and the inode. See sock_diag(7)."""


def user_at(peer: Endpoint, own: Endpoint) -> int | None:
    """None if no process holds that end. The kernel reports a closed socket as root's, but with no inode."""
    family = socket.AF_INET6 if ":" in own[0] else socket.AF_INET
    try:
        uid, inode = _ask_kernel(family, peer, own)
    except OSError:  # gVisor, which many GPU clouds run, has only the table, and reading that takes milliseconds
        uid, inode = _read_table(family, peer, own)
    return uid if inode else None


def _ask_kernel(family: int, peer: Endpoint, own: Endpoint) -> tuple[int, int]:
    ports = struct.pack("!HH", peer[1], own[1])
    hosts = (socket.inet_pton(family, host) for host, _ in (peer, own))
    any_state = no_cookie = -1
    query = struct.pack("=BB2xi4s16s16s4xq", family, socket.IPPROTO_TCP, any_state, ports, *hosts, no_cookie)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + query)
        kind, found_ports, uid, inode = _REPLY.unpack_from(kernel.recv(4096).ljust(_REPLY.size))
    if kind != _SOCK_DIAG_BY_FAMILY or found_ports != ports:  # lacking a connection, it gives that port's listener
        raise OSError("the kernel names no such connection")
    return uid, inode


def _read_table(family: int, peer: Endpoint, own: Endpoint) -> tuple[int, int]:
    def spelt(host: str, port: int) -> str:
        words = memoryview(socket.inet_pton(family, host)).cast("I")
        return "".join(f"{word:08X}" for word in words) + f":{port:04X}"

    ends = [spelt(*peer), spelt(*own)]
    table = Path("/proc/net/tcp6" if family == socket.AF_INET6 else "/proc/net/tcp").read_text()
    rows = map(str.split, table.splitlines())
    return next(((int(row[7]), int(row[9])) for row in rows if row[1:3] == ends), (0, 0))
