"""What the command tells its user on stderr, and the exit code that goes with a failure."""

import itertools
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FALSE, UNUSABLE, INTERRUPTED = 1, 2, 130
"""Exit codes: a proof or witness that is well formed but false; bad usage or input; Ctrl-C."""


def exit_code_of(error: Exception) -> int:
    """Raises the error again if it is a bug rather than something that a user can mend."""
    from prover.errors import InputError, ProofError

    if isinstance(error, ProofError):
        return FALSE
    if isinstance(error, InputError | OSError | MemoryError):
        return UNUSABLE
    from field.device import DeviceError  # This needs Numba, which a verifier is spared.

    if isinstance(error, DeviceError):
        return UNUSABLE
    raise error


def say(message: str) -> None:
    """One line, above any progress bar. stdout is left to results, which may be a proof."""
    from tqdm import tqdm

    tqdm.write(" ".join(message.splitlines()), sys.stderr)


def complain(message: str) -> None:
    say(f"error: {message}")


def on_terminal() -> bool:
    return sys.stderr.isatty()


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
    from tqdm import tqdm

    from field.device.cache import observe_compiles

    numbers = itertools.count(1)

    def line(name: str) -> tqdm:
        text = f"compiling kernel {next(numbers)}, {name.lstrip('_')} (first run only)"
        return tqdm(desc=text, bar_format="{desc}", leave=False, disable=not on_terminal())

    with observe_compiles(line):
        yield
