"""Making a circuit's witness program, once for the cache.

It is made in another process. That puts it under the witness's limits on time and memory, and keeps its seconds of
Python from the threads that prove.
"""

import gc
import hashlib
import json
import math
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import psutil

from field.device.compiling.cache import cached, lookup
from field.device.compiling.sources import source_digest
from field.device.host import python_command
from prover.circom.limits import Stop
from prover.circom.program import graph
from prover.circom.program.stored import NoProgramError, Program
from prover.circom.trace.layout import Layout
from prover.circom.trace.tracer import trace
from prover.display import steps_bar

_NAME, _LIMIT_NAME = "witness-program", "witness-limit"
_PROGRAM, _REASON, _LIMIT = b"program\n", b"reason\n", b"limit\n"
"""A cache entry starts with one of these. Before it, the process writes a line for each step of its work."""
_STEPS = 100
_RECURSION_LIMIT = 20_000


class Order(NamedTuple):
    """What has been read from the module or graph, and the limits on making its program."""

    r: int
    wire_count: int
    first_input: int
    input_count: int
    seconds: float
    memory: int


def prepare(code: bytes, order: Order, progress: bool, stop: Stop) -> Program:
    """Raises NoProgramError, with the reason, if there can be none."""
    identity = f"{hashlib.sha256(code).hexdigest()} {source_digest(__name__)}"

    def make() -> bytes:
        """That a limit was reached is kept under that limit, so a program serves all limits."""
        limited = f"{identity} {order}"
        entry = lookup(_LIMIT_NAME, limited) or _in_another_process(code, order, progress, stop)
        if entry.startswith(_LIMIT):
            raise NoProgramError(cached(_LIMIT_NAME, limited, lambda: entry).removeprefix(_LIMIT).decode())
        return entry

    entry = cached(_NAME, identity, make)
    if not entry.startswith(_PROGRAM):
        raise NoProgramError(entry.removeprefix(_REASON).decode())
    return Program.from_bytes(entry.removeprefix(_PROGRAM))


def _in_another_process(code: bytes, order: Order, progress: bool, stop: Stop) -> bytes:
    command, environment = python_command("-c", f"import {__name__} as own; own.serve()", json.dumps(order))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    entry = b""
    try:
        with (
            subprocess.Popen(command, env=environment | {"OPENBLAS_NUM_THREADS": "1"}, **pipes) as child,  # type: ignore[call-overload]
            stop.by(child.kill),
            steps_bar("tracing the circuit", _STEPS, progress) as bar,
        ):
            child.stdin.write(code)
            child.stdin.close()
            while (line := child.stdout.readline()) == b"\n":
                bar.update()
            entry = line + child.stdout.read()
    except OSError as error:
        raise NoProgramError(f"could not be traced this time ({error.strerror})") from None
    if child.returncode == -signal.SIGXCPU:
        return _LIMIT + f"takes more than {order.seconds:g} s to trace".encode()
    if child.returncode:
        raise NoProgramError(f"could not be traced this time (the tracer ended with {child.returncode})")
    return entry


def _lower_limit(kind: int, amount: int) -> None:
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or amount < soft:
        resource.setrlimit(kind, (amount, hard))


def serve() -> None:
    """The other process."""
    order, code, out = Order(*json.loads(sys.argv[1])), sys.stdin.buffer.read(), sys.stdout.buffer
    process = psutil.Process()
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_CPU, math.ceil(min(order.seconds + process.cpu_times().user, 2**31)))
    _lower_limit(resource.RLIMIT_AS, process.memory_info().vms + order.memory)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.disable()  # Nearly all that is made is kept, and looking through it would double the time.
    steps = 0

    def advance(fraction: float) -> None:
        nonlocal steps
        while steps < min(fraction, 1) * _STEPS:
            steps += 1
            out.write(b"\n")
        out.flush()

    too_large = _LIMIT + f"takes more than {order.memory / 2**20:,.0f} MiB to trace".encode()
    try:
        entry = _PROGRAM + make_program(code, order, advance).to_bytes()
    except NoProgramError as reason:
        entry = _REASON + str(reason).encode()
    except MemoryError:
        entry = too_large
    out.write(entry)
    out.flush()
    os._exit(0)  # Freeing each object would take seconds.


def make_program(code: bytes, order: Order, advance: Callable[[float], object]) -> Program:
    """`advance` is told what fraction is done."""
    if code.startswith(graph.SIGNATURES):
        return graph.translate(code, order.r, order.input_count, advance)
    inputs = range(order.first_input, order.first_input + order.input_count)
    return trace(Layout(code, order.r, order.wire_count), inputs, advance)
