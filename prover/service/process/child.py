"""The process that holds a device. It does what its supervisor sends, in order, and exits when that hangs up.

Only a new process cures a poisoned CUDA context or frees one, so after a fault this one cleans nothing up.
"""

import contextlib
import functools
import os
import queue
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import NoReturn

from field.device import Device, DeviceError, OutOfMemoryError, UnusableGpuWarning, get_device
from prover.errors import InputError, ProofError
from prover.memory.budget import BudgetError
from prover.pipeline.keyring import KeyFiles, Keyring
from prover.pipeline.prover import Prover
from prover.protocol.proof import Proof
from prover.service.activity import shifted
from prover.service.errors import UnavailableError
from prover.service.heap import keep_freed_memory
from prover.service.process.explaining import explained
from prover.service.process.messages import REPORT_SECONDS, Answer, LastWords, Notice, Report, Request
from prover.service.provers import Memory, Settings, Work
from prover.timeline.span import Span


class _Line:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self.requests: queue.SimpleQueue[tuple[int, Request]] = queue.SimpleQueue()

    def send(self, message: object) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._connection.send(message)

    def listen(self) -> NoReturn:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self.requests.put(self._connection.recv())
        os._exit(0)

    def die(self, error: BaseException) -> NoReturn:
        """The text of an error that we did not write might hold a witness value, so only its place is told."""
        reason = str(error)
        if not isinstance(error, DeviceError | InputError):
            places = traceback.extract_tb(error.__traceback__)[-1:]
            reason = type(error).__name__ + "".join(f" in {place.name}, line {place.lineno}" for place in places)
        self.send(LastWords(reason))
        os._exit(1)

    def guard(self, task: Callable[[], object]) -> None:
        try:
            task()
        except BaseException as error:
            self.die(error)


class _Runner:
    def __init__(self, line: _Line, settings: Settings) -> None:
        self._line = line
        budgets = settings.host_memory, settings.gpu_memory
        self._keyring = Keyring(_open_device(settings.device), *budgets, settings.transfer, settings.overlap)
        self._current: tuple[KeyFiles, Prover] | None = None
        self._windows: dict[str, int] = {}
        self._in_flight, self._changed, self._short_of_memory = 0, threading.Condition(), False
        self._reporting, self._has_news = threading.RLock(), False
        self._spans_told: dict[str, int] = {}

    def serve(self) -> None:
        while True:
            number, request = self._line.requests.get()
            try:
                self._handle(number, request)
            except Exception as error:
                self._line.send(Answer(number, self._told(error)))

    def _handle(self, number: int, request: Request) -> None:
        if request.action != "prove" or self._short_of_memory or not self._is_current(request.files):
            try:
                self._change_key(request)
            except InputError as error:  # a key that is being copied, or a budget to be raised: no fault of a job
                if request.action != "prove":
                    raise
                raise UnavailableError(str(error)) from None
        if self._current and request.work:
            with self._changed:
                self._in_flight += 1
            future = self._current[1].submit(request.work.path, insecure_blinding=request.work.blinding)
            future.add_done_callback(functools.partial(self._answer, number, request.work, request.files))
        else:
            self._line.send(Answer(number, None))

    def _is_current(self, files: KeyFiles) -> bool:
        return self._current is not None and self._current[0] == files

    def _change_key(self, request: Request) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight)  # no key leaves in mid-partition
        with self._reporting:
            self.report()
            self._current = None
        try:
            if self._short_of_memory:
                self._short_of_memory = False
                self._keyring.evict()
            if request.action == "evict":
                self._keyring.evict(request.files.name)
                return
            was_loaded = any(s.name == request.files.name and s.place == "device" for s in self._keyring.states())
            prover = self._keyring.use(request.files)
            if request.action == "load":
                self._keyring.pin_buffers(prover)
            with self._reporting:
                if not was_loaded:
                    self._spans_told[request.files.name] = 0
                self._windows[request.files.name] = prover.window
                self._current, self._has_news = (request.files, prover), True
        finally:
            self.report()

    def _answer(self, number: int, work: Work, files: KeyFiles, future: Future[Proof]) -> None:
        error = future.exception()
        if isinstance(error, InputError | ProofError) and not isinstance(error, BudgetError):
            error = explained(error, work, files)
        self._short_of_memory |= isinstance(error, OutOfMemoryError | MemoryError)
        self._has_news = True
        self._line.send(Answer(number, self._told(error) if error else future.result()))
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()

    def _told(self, error: BaseException) -> Exception:
        """The error as the supervisor gets it. One that may have left the device broken ends the process."""
        if isinstance(error, OutOfMemoryError | MemoryError | BudgetError | UnavailableError):
            return UnavailableError(str(error) or "there is not enough host memory")
        if isinstance(error, InputError):
            return InputError(str(error))
        return error if isinstance(error, ProofError) else self._line.die(error)

    def report(self) -> None:
        keyring = self._keyring
        with self._reporting:
            device, host, now = keyring.device, keyring.host, time.time()
            memory = Memory(host.used, host.limit, keyring.device_bytes, keyring.device_limit, device.memory()[0])
            states, windows = keyring.states(), dict(self._windows)
            self._line.send(Report(device.name, repr(device), memory, states, windows, self._new_spans(), now))

    def _new_spans(self) -> list[Span]:
        if not (self._current and self._has_news):
            return []
        (files, prover), self._has_news = self._current, False
        timeline, origin = prover.timeline, time.time() - prover.clock()
        first = max(0, self._spans_told[files.name] - timeline.dropped)
        self._spans_told[files.name] = timeline.dropped + len(timeline.spans)
        return shifted(timeline.spans[first:], origin)

    def keep_reporting(self) -> None:
        while True:
            time.sleep(REPORT_SECONDS)
            self.report()


def _open_device(name: str) -> Device:
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnusableGpuWarning)
        try:
            return get_device(name)
        except UnusableGpuWarning as warning:
            raise DeviceError(f"{warning.__context__}; or choose --device cpu") from None


def _run(line: _Line, settings: Settings) -> None:
    runner = _Runner(line, settings)
    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, *_, **__: line.send(Notice(str(message)))
    runner.report()
    threading.Thread(target=line.guard, args=(runner.keep_reporting,), name="report", daemon=True).start()
    runner.serve()


def main(descriptor: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to a whole group, they must let the daemon drain
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold witnesses
    keep_freed_memory()
    connection = Connection(descriptor)
    line = _Line(connection)
    try:
        settings = connection.recv()
    except (EOFError, OSError):
        return
    threading.Thread(target=line.listen, name="listen", daemon=True).start()
    line.guard(functools.partial(_run, line, settings))


if __name__ == "__main__":
    main(int(sys.argv[1]))
