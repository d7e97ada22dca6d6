"""Ending a witness that has used up its time, or that nobody wants any more."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.02


class Stop:
    """Lets another thread interrupt the native code that a task is in."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._interrupt: Callable[[], object] | None = None
        self.is_requested = False

    def request(self) -> None:
        with self._lock:
            self.is_requested = True
            if self._interrupt:
                self._interrupt()

    @contextlib.contextmanager
    def by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Within the block, a request calls `interrupt`. After it, none does."""
        with self._lock:
            if self.is_requested:
                raise CancelledError
            self._interrupt = interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None


def on_thread(task: Callable[[], T]) -> Future[T]:
    """Native code is deaf to Ctrl-C, but the wait for it is not."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="groth16 witness", daemon=True).start()
    return future


def run_limited(
    task: Callable[[Stop], T],
    seconds: float,
    out_of_time: Callable[[], Exception],
    cancelled: Callable[[], bool] | None = None,
) -> T:
    """Stops the task at Ctrl-C, once it is `cancelled`, or with `out_of_time()` after `seconds` of its own CPU time.

    So neither a pause of the process nor other work on its core counts against it.
    """
    stop = Stop()
    clocks: list[int] = []

    def run() -> T:
        clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
        return task(stop)

    def used() -> float:
        try:
            return time.clock_gettime(clocks[0])
        except (IndexError, OSError):  # its thread has not begun, or has ended
            return 0

    future = on_thread(run)
    try:
        while not wait([future], POLL_SECONDS).done:
            is_cancelled = cancelled is not None and cancelled()
            if is_cancelled or used() > seconds:
                stop.request()
                wait([future])
                raise CancelledError if is_cancelled else out_of_time()
    finally:
        stop.request()
    return future.result()
