"""Keeps a prover process for one device: starts it on demand, replaces it after a fault, and ends it when idle."""

import collections
import contextlib
import dataclasses
import itertools
import logging
import select
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing import Pipe
from typing import Any

from field.device import DeviceError
from field.device.host import python_command
from field.workers import Workers
from prover.protocol.proof import Proof
from prover.service.activity import Activity
from prover.service.errors import UnavailableError
from prover.service.process.messages import REPORT_SECONDS, Answer, Cancel, Crash, Report, Request
from prover.service.provers import DeviceStatus, Proved, Settings, settle
from prover.timeline.span import Span

MOST_CRASHES = 3
"""A request that was in flight in a crash is repeated alone, so all but the first of these are its own doing."""
_WORRY_SECONDS, _GIVE_UP_SECONDS = 15, 300
"""Of silence from a process that should report twice a second. Pinning a large key can hold it up for a while."""

log = logging.getLogger("groth16")


@dataclasses.dataclass(eq=False)
class _Call:
    request: Request
    future: Future[Any] = dataclasses.field(default_factory=Future)
    crashes: int = 0


class _Child:
    def __init__(self, settings: Settings, variables: dict[str, str]) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command, environment = python_command("-m", "prover.service.process.child", str(theirs.fileno()))
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                env=environment | variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the supervisor
            )
        self._readable = select.poll()
        self._readable.register(self.connection, select.POLLIN)
        self.report: Report | None = None
        self.crash_reason: str | None = None
        self.last_heard = time.monotonic()
        self._sender = Workers("send")  # the pipe of a frozen process fills, and must not block the caller
        self.send(settings)

    def send(self, message: object) -> None:
        def task() -> None:
            with contextlib.suppress(OSError):  # the listener sees why
                self.connection.send(message)

        self._sender.post(task)

    def receive(self) -> object:
        if not self._readable.poll(1000 * _GIVE_UP_SECONDS):
            return Crash(f"it was silent for {_GIVE_UP_SECONDS} seconds")
        self.last_heard = time.monotonic()
        return self.connection.recv()

    @property
    def is_silent(self) -> bool:
        return self.report is not None and time.monotonic() - self.last_heard > _WORRY_SECONDS

    def hang_up(self) -> None:
        self._sender.post(self.connection.close)
        self._sender.stop()

    def end(self) -> int:
        self.process.kill()
        return self.process.wait()


class Supervisor:
    """Any thread may call it. `variables` are added to the process's environment."""

    def __init__(
        self, settings: Settings, name: str, variables: dict[str, str] | None, on_change: Callable[[], None]
    ) -> None:
        self.settings = settings
        self.name = name
        self._variables = variables or {}
        self._on_change = on_change
        self._changed = threading.Condition()
        self._child: _Child | None = None
        self._held: collections.deque[_Call] = collections.deque()
        self._sent: dict[int, _Call] = {}
        self._numbers = itertools.count()
        self._activity = Activity()
        self.windows: dict[str, int] = {}
        self._device = settings.device
        self._restarts = 0
        self._last_used = time.time()
        self._closed = False

    def open(self) -> str:
        """Waits until the device is open, and describes it."""
        with self._changed:
            child = self._child or self._start()
            self._changed.wait_for(lambda: child.report or self._child is not child)
            if not child.report:
                raise DeviceError(child.crash_reason)
            return self._device

    def call(self, request: Request) -> Future[Any]:
        call = _Call(request)
        call.future.add_done_callback(self._stop_if_cancelled)
        with self._changed:
            try:
                if self._closed:
                    raise OSError("it was stopped")
                if request.files and not self._child:
                    self._start()
            except OSError as error:
                call.future.set_exception(UnavailableError(f"the prover does not start: {error}"))
            else:
                if self._child:
                    self._held.append(call)
                    self._send_held()
                else:  # no process, so no key to evict
                    call.future.set_result(None)
        return call.future

    def status(self) -> DeviceStatus:
        child = self._child
        status = DeviceStatus(self.name, self._device, self._restarts, *self._activity.rates())
        if child:
            status.state = "silent" if child.is_silent else "ready" if child.report else "starting"
            status.pid = child.process.pid
        if child and (report := child.report):
            status.memory, status.keys, status.warnings = report.memory, report.keys, report.warnings
        return status

    def problems(self) -> list[str]:
        child = self._child
        if child and child.is_silent:
            remedy = f"it is replaced after {_GIVE_UP_SECONDS} seconds, or if you kill it"
            return [f"the prover of {self.name}, process {child.process.pid}, does not answer; {remedy}"]
        return child.report.problems if child and child.report else []

    def spans(self, start: float, end: float, complete: bool) -> list[Span]:
        def has_arrived() -> bool:
            return not (self._child and self._child.report) or self._child.report.time >= end

        if complete:
            with self._changed:
                self._changed.wait_for(has_arrived, 10 * REPORT_SECONDS)
        return self._activity.between(start, end)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            calls = self._take_calls()
            self._end_child()
        for call in calls:
            settle(call.future, UnavailableError("the prover was stopped"))

    def _stop_if_cancelled(self, future: Future[Proved]) -> None:
        if future.cancelled():
            with self._changed:
                for number, call in self._sent.items():
                    if call.future is future and self._child:
                        self._child.send(Cancel(number))

    def _start(self) -> _Child:
        self._child = child = _Child(self.settings, self._variables)
        threading.Thread(target=self._listen, args=(child,), name="supervise", daemon=True).start()
        return child

    def _end_child(self) -> None:
        if self._child:
            self._child.end()
        self._child = None
        self._changed.notify_all()

    def _send_held(self) -> None:
        while self._held and self._child:
            if self._sent and (self._held[0].crashes or next(iter(self._sent.values())).crashes):
                return
            if not (call := self._held.popleft()).future.cancelled():
                self._sent[number := next(self._numbers)] = call
                self._child.send((number, call.request))

    def _take_calls(self) -> list[_Call]:
        calls = [*self._sent.values(), *self._held]
        self._sent.clear()
        self._held.clear()
        return calls

    def _listen(self, child: _Child) -> None:
        while True:
            try:
                message = child.receive()
            except (EOFError, OSError):
                break
            if isinstance(message, Answer):
                self._take_answer(message)
            elif isinstance(message, Report):
                self._take_report(child, message)
            elif isinstance(message, Crash):
                child.crash_reason = message.reason
                break  # with a broken driver, even exiting may hang
        self._replace(child)
        child.hang_up()

    def _take_answer(self, answer: Answer) -> None:
        with self._changed:
            call = self._sent.pop(answer.number, None)
            self._last_used = time.time()
            self._send_held()
        if call:
            result = answer.result
            settle(call.future, Proved(result, self.name, answer.spent) if isinstance(result, Proof) else result)

    def _take_report(self, child: _Child, report: Report) -> None:
        self._activity.add(report.spans)
        for text in report.warnings:
            if not (child.report and text in child.report.warnings):
                log.warning("%s", text)
        with self._changed:
            if not child.report:
                # From here on "auto" means this device, even if another process has filled it by the next start.
                self.settings = dataclasses.replace(self.settings, device=report.device_name)
                self._device = report.device
                self._last_used = report.time
            child.report = report
            grown = not report.windows.items() <= self.windows.items()
            self.windows |= report.windows
            self._changed.notify_all()
            patience = self.settings.idle_release
            idle = self._child is child and not (self._sent or self._held)
            if patience is not None and idle and report.time - self._last_used > patience:
                log.info("released %s after %g idle seconds", self._device, patience)
                self._end_child()
        if grown:
            self._on_change()

    def _replace(self, child: _Child) -> None:
        code = child.end()
        reason = child.crash_reason = child.crash_reason or f"the process ended with status {code}"
        with self._changed:
            if self._child is not child:
                return
            self._end_child()
            failed = []
            if child.report:
                log.warning("replacing the prover on %s, because %s", self._device, reason)
                self._restarts += 1
                for call in reversed(self._sent.values()):
                    call.crashes += 1
                    if call.crashes < MOST_CRASHES:
                        self._held.appendleft(call)
                    else:
                        failed.append(call)
                self._sent.clear()
                with contextlib.suppress(OSError):
                    self._start()
                self._send_held()
            stranded = [] if self._child else self._take_calls()
        for call in failed:
            subject = call.request.work.name if call.request.work else "the key"
            settle(call.future, DeviceError(f"{subject} brought the prover down {call.crashes} times: {reason}"))
        for call in stranded:
            settle(call.future, UnavailableError(f"the prover does not start: {reason}"))
