"""Where the gRPC server listens. Curio sends no token, so the address alone decides who gets in."""

import errno
import grp
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from prover.errors import InputError
from prover.files.source import file_error
from prover.service.server.connections import listen

_LONGEST_PATH_BYTES = 107
_ANOTHER = "choose another --grpc"


class Address(NamedTuple):
    text: str
    """As gRPC takes it."""
    path: Path | None = None
    group: int | None = None


def free_address(text: str, group: str | None = None, may_expose: bool = False) -> Address:
    """gRPC would not say why it cannot bind, and would replace even a socket that another daemon listens on."""
    if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
        _require_free(absolute := Path(path).absolute())
        return Address(f"unix://{absolute}", absolute, None if group is None else _group_number(group))
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) >= 2**16:
        raise InputError(f"--grpc {text!r} is no address: write unix:PATH or HOST:PORT, such as 127.0.0.1:9820")
    if group is not None:
        raise InputError("--grpc-group is for a socket file: write --grpc unix:PATH")
    if not may_expose:
        cause = "whoever reaches it, any user of this machine too, could send and cancel jobs, and evict keys"
        remedy = "write unix:PATH, or if so meant, add --grpc-expose-unauthenticated"
        raise InputError(f"--grpc {text} has no token and no TLS, so {cause}: {remedy}")
    listen(match[1] or match[2], int(match[3]), "--grpc").close()
    return Address(text)


def _require_free(path: Path) -> None:
    if len(os.fsencode(path)) > _LONGEST_PATH_BYTES or set("?#%") & set(str(path)):
        raise file_error(
            path, f"a socket's whole path has at most {_LONGEST_PATH_BYTES} bytes, and no ?, # or %", _ANOTHER
        )
    if os.path.lexists(path) and not path.is_socket():
        raise file_error(path, "exists, and is no socket", _ANOTHER)
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise file_error(path.parent, "is missing or not writable", _ANOTHER)
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(os.fspath(path)) not in (errno.ENOENT, errno.ECONNREFUSED):
            raise file_error(path, "another daemon listens there, or it is another user's", f"stop that, or {_ANOTHER}")


def _group_number(name: str) -> int:
    try:
        number = grp.getgrnam(name).gr_gid
    except KeyError:
        raise InputError(f"--grpc-group {name!r} is no group of this machine: check its name") from None
    if os.geteuid() and number not in (os.getegid(), *os.getgroups()):
        raise InputError(f"the daemon's user is not in the group {name!r}: add it, or choose another --grpc-group")
    return number
