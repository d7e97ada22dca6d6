"""Where the gRPC door listens. Curio sends no token, so the address alone decides who gets in."""

import contextlib
import grp
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prover.errors import InputError
from prover.files.source import file_error
from prover.service.server.connections import Listener

_LONGEST_PATH_BYTES = 107


@dataclass(frozen=True)
class UnixAddress:
    path: Path
    group: int | None

    def require_free(self) -> None:
        """gRPC would replace even a socket that another daemon listens on."""
        if os.path.lexists(self.path) and not self.path.is_socket():
            raise file_error(self.path, "exists, and is no socket", "choose another --grpc")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(os.fspath(self.path))
            except (FileNotFoundError, ConnectionRefusedError):
                if not os.access(self.path.parent, os.W_OK | os.X_OK):
                    raise file_error(self.path.parent, "is missing or not writable", "choose another --grpc") from None
                return
            except BlockingIOError:
                pass
            except OSError as error:
                raise file_error(self.path, f"cannot be used ({error.strerror})", "choose another --grpc") from None
        raise file_error(self.path, "another daemon listens there", "stop that one, or choose another --grpc")

    @contextlib.contextmanager
    def binding(self) -> Iterator[None]:
        """The file is private from its first moment."""
        usual = os.umask(0o077)
        try:
            yield
        finally:
            os.umask(usual)
        if self.group is not None:
            os.chown(self.path, -1, self.group)
        self.path.chmod(0o600 if self.group is None else 0o660)

    def name(self, port: int | None = None) -> str:
        return f"unix://{self.path}"


@dataclass(frozen=True)
class TcpAddress:
    host: str
    port: int

    def require_free(self) -> None:
        """gRPC would not say why it cannot bind."""
        Listener(self.host, self.port, 0, "--grpc").close()

    def binding(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def name(self, port: int | None = None) -> str:
        return f"{f'[{self.host}]' if ':' in self.host else self.host}:{port or self.port}"


Address = UnixAddress | TcpAddress


def parse_address(text: str, group: str | None, may_expose: bool) -> Address:
    if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
        absolute = Path(path).absolute()
        if len(os.fsencode(absolute)) > _LONGEST_PATH_BYTES or set("?#%") & set(str(absolute)):
            cause = f"a socket's whole path has at most {_LONGEST_PATH_BYTES} bytes, and no ?, # or %"
            raise file_error(absolute, cause, "choose another --grpc")
        return UnixAddress(absolute, None if group is None else _group_number(group))
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) >= 2**16:
        raise InputError(f"--grpc {text!r} is no address: write unix:PATH or HOST:PORT, such as 127.0.0.1:9820")
    if group is not None:
        raise InputError("--grpc-group is for a socket file: write --grpc unix:PATH")
    if not may_expose:
        cause = "whoever reaches it, any user of this machine too, could send and cancel jobs, and evict keys"
        remedy = "write unix:PATH, or if so meant, add --grpc-expose-unauthenticated"
        raise InputError(f"--grpc {text} has no token and no TLS, so {cause}: {remedy}")
    return TcpAddress(match[1] or match[2], int(match[3]))


def _group_number(name: str) -> int:
    try:
        number = grp.getgrnam(name).gr_gid
    except KeyError:
        raise InputError(f"--grpc-group {name!r} is no group of this machine: check its name") from None
    if os.geteuid() and number not in (os.getegid(), *os.getgroups()):
        raise InputError(f"the daemon's user is not in the group {name!r}: add it, or choose another --grpc-group")
    return number
