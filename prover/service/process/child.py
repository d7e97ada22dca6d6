"""The process that holds a device. It does what its supervisor sends, in order, and exits when that hangs up.

Only a new process cures a poisoned CUDA context or frees one, so after a fault this one cleans nothing up.
"""

import contextlib
import os
import queue
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
import weakref
from concurrent.futures import CancelledError, Future, wait
from multiprocessing.connection import Connection
from typing import NoReturn

from field.device import Device, DeviceError, OutOfMemoryError, UnusableGpuWarning, get_device
from prover.errors import DerivedKeyWarning, InputError, ProofError
from prover.memory.budget import BudgetError
from prover.pipeline.keyring import KeyFiles, Keyring, OpenedKey
from prover.pipeline.prover import Prover
from prover.protocol.proof import Proof
from prover.service.allocator import keep_freed_memory
from prover.service.errors import UnavailableError
from prover.service.filecoin import is_resident, open_served_key, rehearse
from prover.service.kinds import UnusableFileWarning, Work
from prover.service.process.messages import REPORT_SECONDS, Answer, Cancel, Crash, Report, Request
from prover.service.provers import Memory, Settings, Spent
from prover.timeline.span import Span, shifted


class _Channel:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self.requests: queue.SimpleQueue[tuple[int, Request]] = queue.SimpleQueue()
        self.cancellations: dict[int, Future[None]] = {}
        """For each request that is not answered yet, a future that is only ever cancelled."""

    def send(self, message: Answer | Report | Crash) -> None:
        if isinstance(message, Answer):
            del self.cancellations[message.number]
        with self._lock, contextlib.suppress(OSError):
            self._connection.send(message)

    def listen(self) -> NoReturn:
        with contextlib.suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                if not isinstance(message, Cancel):
                    self.cancellations[message[0]] = Future()
                    self.requests.put(message)
                elif cancellation := self.cancellations.get(message.number):
                    cancellation.cancel()
        os._exit(0)

    def die(self, error: BaseException) -> NoReturn:
        """The text of an error that we did not write might hold a witness value, so only its place is told."""
        reason = str(error)
        if not isinstance(error, DeviceError | InputError):
            places = traceback.extract_tb(error.__traceback__)[-1:]
            reason = type(error).__name__ + "".join(f" in {place.name}, line {place.lineno}" for place in places)
        self.send(Crash(reason))
        os._exit(1)


class _Runner:
    def __init__(self, channel: _Channel, settings: Settings) -> None:
        self._channel = channel
        limits = {"time_limit": settings.time_limit, "memory_limit": settings.memory_limit}
        self._open_files = settings.open_key or (lambda files: open_served_key(files, **limits))
        budgets = settings.host_memory, settings.gpu_memory
        self._keyring = Keyring(
            _open_device(settings.device), *budgets, settings.transfer, settings.overlap, self._open
        )
        self._current: tuple[KeyFiles, Prover] | None = None
        self._windows: dict[str, int] = {}
        self._in_flight: weakref.WeakSet[Future[Proof]] = weakref.WeakSet()
        self._short_of_memory = False
        self._last_end = 0.0
        self._reporting = threading.RLock()
        self._has_news = False
        self._spans_told: dict[str, int] = {}
        self._rehearsed: set[KeyFiles] = set()
        """Resident keys that need nothing more, though the daemon asks for them again and again."""
        self._warnings: dict[str, list[Warning | str]] = {}
        """Those that each key gave when it was read."""
        self._opening: list[Warning | str] | None = None

    def serve(self) -> None:
        while True:
            number, request = self._channel.requests.get()
            try:
                self._handle(number, request)
            except Exception as error:
                self._channel.send(Answer(number, self._told(error, request)))

    def _handle(self, number: int, request: Request) -> None:
        key, files, work = request
        if self._channel.cancellations[number].cancelled():
            return self._channel.send(Answer(number))
        if not files:
            self._leave_key()
            self._keyring.evict(key)
        elif work:
            return self._prove(number, files, work)
        elif not (files in self._rehearsed and self._is_on_device(key)):
            self._keyring.pin_buffers(prover := self._change_key(files))
            if is_resident(key):
                rehearse(key, prover)
                self._rehearsed.add(files)
        self.report()
        self._channel.send(Answer(number))

    def _prove(self, number: int, files: KeyFiles, work: Work) -> None:
        def answer(future: Future[Proof]) -> None:
            result: Proof | Exception | None = None
            try:
                check(result := future.result())
            except CancelledError:
                pass
            except Exception as error:
                self._short_of_memory |= isinstance(error, OutOfMemoryError | MemoryError)
                result = self._told(error, Request(files.name, files, work))
                error.__traceback__ = None
            proving = time.monotonic() - max(submitted, self._last_end)
            self._last_end = time.monotonic()
            self._has_news = True
            self._channel.send(Answer(number, result, Spent(submitted - read, read - began, proving)))

        cancellation = self._channel.cancellations[number]
        began = time.monotonic()
        witness, check = work.kind.read(work, files, self._keyring.device)
        read = time.monotonic()
        current = None if self._short_of_memory else self._current
        try:
            prover = current[1] if current and current[0] == files else self._change_key(files)
        except InputError as error:  # a key that is being copied, or a budget to be raised: no fault of a job
            raise UnavailableError(str(error)) from None
        submitted = time.monotonic()
        self._in_flight.add(future := prover.submit(witness, insecure_blinding=work.blinding))
        future.add_done_callback(answer)
        cancellation.add_done_callback(lambda _: future.cancel())

    def _told(self, error: Exception, request: Request) -> Exception:
        """The error as the supervisor gets it. One that may have left the device broken ends the process."""
        if isinstance(error, OutOfMemoryError | MemoryError | BudgetError | UnavailableError):
            return UnavailableError(str(error) or "there is not enough host memory")
        if not isinstance(error, InputError | ProofError):
            self._channel.die(error)
        _, files, work = request
        text = work.kind.explain(error, work, files) if work and files else str(error)
        error.args = (text, *error.args[1:])
        return InputError(text) if isinstance(error, InputError) else error

    def _is_on_device(self, key: str) -> bool:
        return any(state.name == key and state.place == "device" for state in self._keyring.states())

    def _leave_key(self) -> None:
        wait(list(self._in_flight))  # also for one that was cancelled, until the device has finished with it
        with self._reporting:
            self._has_news = True
            self.report()
            self._current = None
        if self._short_of_memory:
            self._short_of_memory = False
            self._keyring.evict()

    def _change_key(self, files: KeyFiles) -> Prover:
        self._leave_key()
        try:
            was_loaded = self._is_on_device(files.name)
            prover = self._keyring.use(files)
            with self._reporting:
                if not was_loaded or self._opening is not None:
                    self._spans_told[files.name] = 0
                self._windows[files.name] = prover.window
                self._current = files, prover
                self._has_news = True
            return prover
        finally:
            self._opening = None
            self.report()

    def _open(self, files: KeyFiles) -> OpenedKey:
        self._opening = self._warnings[files.name] = []
        return self._open_files(files)

    def warn(self, message: Warning | str, *_: object, **__: object) -> None:
        """One about a job's own file is dropped: it changes no result, and is no business of other clients."""
        if self._opening is not None and not isinstance(message, DerivedKeyWarning):  # which the key's state has
            self._opening.append(message)

    def report(self) -> None:
        keyring = self._keyring
        device = keyring.device
        with self._reporting:
            now = time.time()
            on_device = keyring.device_bytes, keyring.device_limit, device.memory()[0]
            memory = Memory(keyring.host.used, keyring.host.limit, *on_device)
            keys = keyring.states()
            held = [each for key in keys for each in (*self._warnings.get(key.name, ()), key.set_aside) if each]
            problems = [str(each) for each in held if isinstance(each, UnusableFileWarning)]
            notes = [str(each) for each in held if str(each) not in problems]
            facts = device.name, repr(device), memory, keys, dict(self._windows)
            self._channel.send(Report(*facts, self._new_spans(), now, notes, problems))

    def _new_spans(self) -> list[Span]:
        if not (self._current and self._has_news):
            return []
        self._has_news = False
        files, prover = self._current
        timeline = prover.timeline
        first = max(0, self._spans_told[files.name] - timeline.dropped)
        self._spans_told[files.name] = timeline.dropped + len(timeline.spans)
        return shifted(timeline.spans[first:], time.time() - prover.clock())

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


def main(descriptor: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to a whole group, they must let the daemon drain
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold witnesses
    keep_freed_memory()
    connection = Connection(descriptor)
    try:
        settings = connection.recv()
    except (EOFError, OSError):
        return
    channel = _Channel(connection)
    threading.Thread(target=channel.listen, name="listen", daemon=True).start()
    try:
        runner = _Runner(channel, settings)
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = runner.warn
        threading.excepthook = lambda failure: channel.die(failure.exc_value or SystemExit())
        runner.report()
        threading.Thread(target=runner.keep_reporting, name="report", daemon=True).start()
        runner.serve()
    except BaseException as error:
        channel.die(error)


if __name__ == "__main__":
    main(int(sys.argv[1]))
