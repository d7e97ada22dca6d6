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
from concurrent.futures import Future, wait
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

from field.device import Device, DeviceError, OutOfMemoryError, UnusableGpuWarning, get_device
from prover import filecoin
from prover.errors import DerivedKeyWarning, InputError, ProofError
from prover.memory.budget import BudgetError
from prover.pipeline.keyring import KeyFiles, Keyring, OpenedKey
from prover.pipeline.prover import Prover
from prover.protocol.proof import Proof
from prover.service.activity import shifted
from prover.service.errors import UnavailableError
from prover.service.heap import keep_freed_memory
from prover.service.jobs import FILECOIN_SHAPES, is_resident
from prover.service.process.explaining import explained
from prover.service.process.keys import UnusableFileWarning, open_served_key
from prover.service.process.messages import REPORT_SECONDS, Answer, Cancel, Evict, LastWords, Report, Request
from prover.service.process.witnesses import Witnesses
from prover.service.provers import Memory, Settings, Spent, Work
from prover.timeline.span import Span


class _Line:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self.requests: queue.SimpleQueue[tuple[int, Request]] = queue.SimpleQueue()
        self.unanswered: dict[int, Future[None]] = {}
        """For each request, a future that is only ever cancelled."""

    def answer(self, answer: Answer) -> None:
        del self.unanswered[answer.number]
        self.send(answer)

    def send(self, message: object) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._connection.send(message)

    def listen(self) -> NoReturn:
        with contextlib.suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                if not isinstance(message, Cancel):
                    self.unanswered[message[0]] = Future()
                    self.requests.put(message)
                elif cancellation := self.unanswered.get(message.number):
                    cancellation.cancel()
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


class _Flight(NamedTuple):
    """A partition that a prover has."""

    number: int
    work: Work
    files: KeyFiles
    check: Callable[[Proof], object]
    spent: Spent
    submitted: float


class _Runner:
    def __init__(self, line: _Line, settings: Settings) -> None:
        self._line = line
        device, budgets = _open_device(settings.device), (settings.host_memory, settings.gpu_memory)
        self._open_files = settings.open_key or open_served_key
        self._keyring = Keyring(device, *budgets, settings.transfer, settings.overlap, self._open_key)
        self._witnesses = Witnesses(device)
        self._current: tuple[KeyFiles, Prover] | None = None
        self._windows: dict[str, int] = {}
        self._in_flight, self._changed, self._short_of_memory = 0, threading.Condition(), False
        self._reporting, self._has_news = threading.RLock(), False
        self._spans_told: dict[str, int] = {}
        self._prepared: set[KeyFiles] = set()
        """Resident keys that need nothing more, though the daemon asks for them again and again."""
        self._last_end = 0.0
        self._cancelled: set[Future[Proof]] = set()
        """The prover may still be busy with these."""
        self._warnings: dict[str, dict[str, bool]] = {}
        """Those of each key since it was read, and whether they stop jobs."""
        self._changing_to: str | None = None

    def _open_key(self, files: KeyFiles) -> OpenedKey:
        self._warnings[files.name] = {}
        return self._open_files(files)

    def warn(self, message: Warning | str, *_: object, **__: object) -> None:
        """One about a job's own file is dropped: it changes no result, and is no business of other clients."""
        with self._reporting:
            if self._changing_to:
                self._warnings.setdefault(self._changing_to, {})[str(message)] = isinstance(
                    message, UnusableFileWarning
                )

    def serve(self) -> None:
        while True:
            number, request = self._line.requests.get()
            try:
                self._handle(number, request)
            except Exception as error:
                self._line.answer(Answer(number, self._told(error)))

    def _handle(self, number: int, request: Request) -> None:
        if isinstance(request, Evict):
            self._leave_key()
            self._keyring.evict(request.name)
            self._prepared = {files for files in self._prepared if files.name != request.name}
        elif request.work:
            return self._prove(number, request.files, request.work)
        elif not (request.files in self._prepared and self._is_on_device(request.files)):
            self._load(request.files)
        self.report()
        self._line.answer(Answer(number, None))

    def _load(self, files: KeyFiles) -> None:
        self._keyring.pin_buffers(prover := self._change_key(files))
        if is_resident(files.name):  # a rehearsal, so that the first real job waits for no kernel to be compiled
            made_up = filecoin.fabricate(FILECOIN_SHAPES[files.name], device=prover.device)
            prover.prove(filecoin.read_job(*made_up, prover.device).inputs(0))
            self._prepared.add(files)

    def _prove(self, number: int, files: KeyFiles, work: Work) -> None:
        began, cancellation = time.monotonic(), self._line.unanswered[number]
        if cancellation.cancelled():
            return self._line.answer(Answer(number, None))
        try:
            given = self._witnesses.of(work, files)
        except (InputError, ProofError) as error:
            raise explained(error, work, files) from None
        read, current = time.monotonic(), None if self._short_of_memory else self._current
        try:
            prover = current[1] if current and current[0] == files else self._change_key(files)
        except InputError as error:  # a key that is being copied, or a budget to be raised: no fault of a job
            raise UnavailableError(str(error)) from None
        submitted = time.monotonic()
        with self._changed:
            self._in_flight += 1
        spent = Spent(loading=submitted - read, synthesis=read - began)
        flight = _Flight(number, work, files, given.check, spent, submitted)
        future = prover.submit(given.witness, insecure_blinding=work.blinding)
        future.add_done_callback(functools.partial(self._answer, flight))
        cancellation.add_done_callback(lambda _: future.cancel())

    def _is_on_device(self, files: KeyFiles) -> bool:
        return any(state.name == files.name and state.place == "device" for state in self._keyring.states())

    def _leave_key(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight)  # no key leaves in mid-partition
        self._cancelled = wait(self._cancelled).not_done
        with self._reporting:
            self.report()
            self._current = None
        if self._short_of_memory:
            self._short_of_memory = False
            self._keyring.evict()

    def _change_key(self, files: KeyFiles) -> Prover:
        self._leave_key()
        try:
            self._changing_to = files.name
            was_loaded, prover = self._is_on_device(files), self._keyring.use(files)
            with self._reporting:
                if not was_loaded:
                    self._spans_told[files.name] = 0
                self._windows[files.name] = prover.window
                self._current, self._has_news = (files, prover), True
            return prover
        finally:
            self._changing_to = None
            self.report()

    def _answer(self, flight: _Flight, future: Future[Proof]) -> None:
        if future.cancelled():
            with self._changed:
                self._cancelled = {future, *wait(self._cancelled, 0).not_done}
                self._line.answer(Answer(flight.number, None))
                self._in_flight -= 1
                return self._changed.notify_all()
        try:
            if not (error := future.exception()):
                flight.check(future.result())
        except Exception as refusal:
            error = refusal
        if isinstance(error, InputError | ProofError) and not isinstance(error, BudgetError):
            error = explained(error, flight.work, flight.files)
        self._short_of_memory |= isinstance(error, OutOfMemoryError | MemoryError)
        with self._changed:
            began, self._last_end = max(flight.submitted, self._last_end), time.monotonic()
            spent, self._has_news = flight.spent._replace(proving=self._last_end - began), True
            self._line.answer(Answer(flight.number, self._told(error) if error else future.result(), spent))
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
            held = [each for state in states for each in self._warnings.get(state.name, {}).items()]
            problems = [text for text, stops_jobs in held if stops_jobs]
            notes = [text for text, stops_jobs in held if not stops_jobs]
            notes += [state.set_aside for state in states if state.set_aside]
            self._line.send(
                Report(device.name, repr(device), memory, states, windows, self._new_spans(), now, notes, problems)
            )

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
    warnings.simplefilter("ignore", DerivedKeyWarning)  # the key's state has it
    warnings.showwarning = runner.warn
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
