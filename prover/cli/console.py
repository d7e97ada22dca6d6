"""What the command tells its user, and the exit code that goes with a failure."""

import errno
import itertools
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, TextIO

from prover.cli.streams import STANDARD_INPUT
from prover.errors import InputError, ProofError

FALSE, UNUSABLE, BUG = 1, 2, 70
"""Exit codes: a proof or witness that is well formed but false; bad usage or input; a fault of this program."""
_SIGNALLED = 128
INTERRUPTED, NO_READER = _SIGNALLED + 2, _SIGNALLED + 13
"""As a shell reports SIGINT and SIGPIPE."""


def exit_code_of(error: Exception) -> int:
    """BUG for what no user can mend."""
    if isinstance(error, ProofError):
        return FALSE
    if isinstance(error, InputError | OSError) or is_lack_of_memory(error):
        return UNUSABLE
    device = sys.modules.get("field.device")  # A verifier never imports it, nor Numba with it.
    return UNUSABLE if isinstance(error, getattr(device, "DeviceError", ())) else BUG


def is_lack_of_memory(error: Exception) -> bool:
    """Under `ulimit -v`, it is as often a thread's stack or a library that finds no room."""
    signs = "can't start new thread", "failed to map segment", os.strerror(errno.ENOMEM)
    told = f"{error} {error.__context__}"  # llvmlite hides the loader's reason behind its own guesses
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | ImportError | OSError) and any(sign in told for sign in signs)
    )


def report(result: str) -> None:
    """On stdout, which may be full, or a pipe that nobody reads any more."""
    try:
        print(result.replace(STANDARD_INPUT, "standard input"), flush=True)
    except OSError as error:
        discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"standard output: cannot be written ({error.strerror}); redirect it elsewhere") from None


def say(message: str) -> None:
    """One line on stderr, above any progress bar. If that cannot be written, the exit code still tells the outcome."""
    line = " ".join(message.splitlines()).replace(STANDARD_INPUT, "standard input")
    try:
        if bars := getattr(sys.modules.get("tqdm"), "tqdm", None):  # Only a bar imports it, which takes a while.
            bars.write(line, sys.stderr)
        else:
            sys.stderr.write(f"{line}\n")
    except OSError:
        discard(sys.stderr)


def complain(message: str) -> None:
    say(f"error: {message}")


def on_terminal() -> bool:
    return sys.stderr.isatty()


def discard(stream: TextIO) -> None:
    """Python would try the unwritten text again as it exits, and change the exit code when that fails."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def replace_closed_streams() -> None:
    """Otherwise the next file to be opened would take a closed stream's descriptor, and receive its text."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDONLY)  # It takes the lowest free descriptor.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115


@contextmanager
def signals_as_exits() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block as Ctrl-C does, so that it removes its unfinished files."""

    def end(number: int, _: object) -> None:
        if not isinstance(sys.exception(), SystemExit):  # A second signal must not cut the cleanup short.
            raise SystemExit(_SIGNALLED + number)

    with ExitStack() as restore:
        for number in signal.SIGTERM, signal.SIGHUP:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, end))
        yield


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Shows each warning once, as one line that names no source file."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}")

    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It advises at length where home is read-only.
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


@contextmanager
def compile_progress() -> Iterator[None]:
    """On a terminal, a line for each kernel while it compiles. tqdm keeps those of several threads apart."""
    from field.device.compiling.cache import observe_compiles

    numbers = itertools.count(1)

    def line(name: str) -> Any:
        if not on_terminal():
            return nullcontext()
        from tqdm import tqdm

        text = f"compiling kernel {next(numbers)}, {name.lstrip('_')} (first run only)"
        return tqdm(desc=text, bar_format="{desc}", leave=False)

    with observe_compiles(line):
        yield
