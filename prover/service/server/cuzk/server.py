"""The gRPC server: its limits and its status codes. Calls are coroutines, so a wait takes no thread."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator
from typing import Any

import grpc
from fastapi import HTTPException
from google.protobuf.message import DecodeError

from prover.errors import InputError
from prover.service.server.connections import IDLE_SECONDS, connection_limit
from prover.service.server.cuzk.address import Address
from prover.service.server.cuzk.calls import Calls
from prover.service.server.cuzk.schema import MOST_MESSAGE_BYTES, SERVICE, messages_of
from prover.service.server.operations import Operations
from prover.service.server.refusals import REFUSALS, status_of

_HANDSHAKE_SECONDS = 5
"""At the limit of connections, newcomers are turned away until a silent one has had this long."""
_MESSAGE_SECONDS = 600
_FAREWELL_SECONDS = 1
_NO_LIMIT = 2**31 - 1
_CODES = {
    **dict.fromkeys((400, 422), grpc.StatusCode.INVALID_ARGUMENT),
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    **dict.fromkeys((413, 429, 507), grpc.StatusCode.RESOURCE_EXHAUSTED),
    503: grpc.StatusCode.UNAVAILABLE,
}


@contextlib.asynccontextmanager
async def serve_grpc(address: Address, operations: Operations) -> AsyncIterator[str]:
    """Gives the address as a client writes it."""
    options = {
        "grpc.max_receive_message_length": MOST_MESSAGE_BYTES,
        "grpc.max_allowed_incoming_connections": connection_limit(),
        "grpc.server_handshake_timeout_ms": 1000 * _HANDSHAKE_SECONDS,
        "grpc.max_connection_idle_ms": 1000 * IDLE_SECONDS,
        "grpc.keepalive_time_ms": 1000 * IDLE_SECONDS,
        "grpc.so_reuseport": 0,
        # gRPC would cancel, at random and with no reason, calls that come faster than they are taken up.
        "grpc.server.max_pending_requests": _NO_LIMIT,
        "grpc.server.max_pending_requests_hard_limit": _NO_LIMIT,
        "grpc.server_max_unrequested_time_in_server": _MESSAGE_SECONDS,
    }
    # On the wire a request is a stream of one. Taken as such, its bytes need not be held while its proof is awaited.
    calls = Calls(operations)
    handlers = {
        name: grpc.stream_unary_rpc_method_handler(functools.partial(_answer, calls, name))
        for name in SERVICE.methods_by_name
    }
    routes = grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)
    server = grpc.aio.server(handlers=[routes], options=list(options.items()))
    usual = os.umask(0o177)  # so that a socket file is private from its first moment
    try:
        port = server.add_insecure_port(address.text)
    except RuntimeError:
        raise InputError(f"cannot listen on {address.text}: choose another --grpc") from None
    finally:
        os.umask(usual)
    if address.path and address.group is not None:
        os.chown(address.path, -1, address.group)
        address.path.chmod(0o660)
    await server.start()
    try:
        yield address.text if address.path else f"{address.text.rpartition(':')[0]}:{port}"
    finally:
        await server.stop(_FAREWELL_SECONDS)


async def _answer(calls: Calls, name: str, _: object, context: grpc.aio.ServicerContext) -> bytes:
    request, response = messages_of(name)
    try:
        fields = await getattr(calls, name)(await _received(request, context))
    except REFUSALS as error:
        status, reason = status_of(error, calls.keys)
        # Not `abort`, whose exception stays in a cycle that would hold this error's frames, and so the message.
        context.set_code(_CODES.get(status, grpc.StatusCode.INTERNAL))
        context.set_details(reason)
        return b""
    return bytes(response(**fields).SerializeToString())


async def _received(request: Any, context: grpc.aio.ServicerContext) -> Any:
    try:
        async with asyncio.timeout(_MESSAGE_SECONDS):
            message = await context.read()
    except TimeoutError:
        raise HTTPException(408, f"the request did not arrive in {_MESSAGE_SECONDS} seconds") from None
    with contextlib.suppress(DecodeError):
        if isinstance(message, bytes):
            return request.FromString(message)
    raise HTTPException(400, f"the message is not a {request.DESCRIPTOR.full_name}")
